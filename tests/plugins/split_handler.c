// One half of a plugin of two files. Only this half ever sees a job.

#include <tymeac_plugin.h>

int64_t next_number(tymeac_scheduler *scheduler);

int number(tymeac_job *job, void *user_data) {
    (void)user_data;
    return tymeac_job_reply(job, &(char){(char)('0' + next_number(tymeac_job_scheduler(job)))}, 1);
}
