// The other half of split_handler.c. It has no job from which to take the table.

#include <tymeac_plugin.h>

int64_t next_number(tymeac_scheduler *scheduler) {
    int64_t sum = 0;
    tymeac_storage_add(scheduler, "number", 1, &sum);
    return sum;
}
