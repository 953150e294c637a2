// The plugin of the C rows over NATS, and of the rows that call a plugin.
#include <string.h>
#include <tymeac_plugin.h>

int increment(tymeac_job *job, void *user_data) {
    (void)user_data;
    uint64_t value;
    if (tymeac_job_input(job).len != sizeof value)
        return tymeac_job_fail(job, "the input is no number");
    memcpy(&value, tymeac_job_input(job).data, sizeof value);
    return tymeac_job_reply(job, &(uint64_t){value + 1}, sizeof value);
}
