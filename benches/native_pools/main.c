// Takes one measurement of the contender POOL. runner/measure.py describes the dialogue.
#include "chores.h"
#include "workloads.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void pause_for_runner(void) {
    puts("paused");
    fflush(stdout);
    getchar();
}

static void **start(unsigned queues, unsigned workers, enum shape shape) {
    void **selves = calloc(queues, sizeof *selves);
    if (queues > 1 && POOL.start_queues)
        POOL.start_queues(selves, queues);
    else
        for (unsigned index = 0; index < queues; index++)
            selves[index] = POOL.start(workers, shape);
    return selves;
}

int main(int argc, char **argv) {
    if (argc != 6)
        errx(2, "usage: %s WORKLOAD WORKERS AMOUNT WARM_UP_SECONDS SECONDS", argv[0]);
    const struct workload *workload = find_workload(argv[1]);
    struct caller caller = {.pool = &POOL, .amount = strtoull(argv[3], NULL, 10)};
    prepare_handlers(workload->task, caller.amount);
    map_gate();
    unsigned queues = workload->run == in_turn ? (unsigned)caller.amount : 1;
    caller.selves = start(queues, (unsigned)atoi(argv[2]), workload->shape);

    double warm_up_seconds = atof(argv[4]);
    if (warm_up_seconds > 0)
        workload->run(&caller, warm_up_seconds);
    uint64_t warm_up_requests = caller.sent + caller.unseen;

    pause_for_runner();
    double value = workload->run(&caller, atof(argv[5]));
    pause_for_runner();

    if (workload->run == pile_up)
        drain(&caller);
    POOL.stop(*caller.selves);
    check_handled(&caller, workload->shape);
    printf("%.9g %" PRIu64 "\n", value, caller.sent + caller.unseen - warm_up_requests);
    return 0;
}
