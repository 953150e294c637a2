// A host for an operator to rescue. Its queue "gateway" has one worker, which hangs, and a full
// wait list. A post to "ledger" has stalled, and works when it is tried again. It ends with its
// input.

#define _GNU_SOURCE

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include <tymeac.h>

__attribute__((noinline)) void wait_for_the_mainframe(void) {
    for (;;)
        pause();
}

static int gateway(tymeac_job *job, void *user_data) {
    (void)user_data;
    if (tymeac_job_input(job).len > 0)
        wait_for_the_mainframe();
    return 0;
}

static int ledger(tymeac_job *job, void *user_data) {
    (void)user_data;
    if (tymeac_job_attempt(job) == 1)
        return tymeac_job_fail(job, "the ledger is locked");
    puts("booked");
    return fflush(stdout);
}

int main(int count, char **arguments) {
    tymeac_scheduler *scheduler = tymeac_new(arguments[count - 1]);
    tymeac_add_queue(scheduler, "gateway", TYMEAC_PROCESS, gateway, NULL);
    tymeac_add_queue(scheduler, "ledger", TYMEAC_THREAD, ledger, NULL);
    tymeac_set(scheduler, "gateway", "max_workers", "1");
    tymeac_set(scheduler, "gateway", "capacity", "5");
    if (tymeac_start(scheduler) != TYMEAC_OK)
        return 1;
    tymeac_post(tymeac_lookup(scheduler, "ledger"), NULL, 0, NULL);
    tymeac_request *hung;
    tymeac_submit(tymeac_lookup(scheduler, "gateway"), "hang", 4, NULL, &hung);
    puts("started");
    fflush(stdout);
    while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 20) == 0)
        tymeac_post(tymeac_lookup(scheduler, "gateway"), NULL, 0, NULL);
    puts(tymeac_status_name(tymeac_wait(hung, 0)));
    tymeac_request_free(hung);
    tymeac_shutdown(scheduler, 0);
    tymeac_free(scheduler);
}
