// Workers that keep dying are replaced no more often than there is a reason to.

#include "harness.h"

static struct {
    atomic_int count;
    atomic_bool must_crash;
} * opens;

static int count_open(tymeac_job *job, void *user_data, void **state) {
    (void)job, (void)user_data, (void)state;
    opens->count++;
    if (opens->must_crash)
        abort();
    return 0;
}

static void start_counting(const char *options) {
    opens = shared_memory(sizeof *opens);
    declare(obey, NULL, options);
    CHECK_OK(tymeac_set_hooks(scheduler, "work", count_open, NULL));
    CHECK_OK(tymeac_start(scheduler));
}

PROCESS_CASE(when_every_job_crashes_each_costs_one_start) {
    enum { WORKERS = 4, JOBS = 100 };
    start_counting("max_workers=4");
    tymeac_request *requests[JOBS];
    for (int id = 0; id < JOBS; id++)
        requests[id] = submit(id, SEGFAULT);
    for (int id = 0; id < JOBS; id++) {
        FINISH(requests[id], TYMEAC_WORKER_CRASH);
        CHECK_EQUAL(seen->runs[id], 1);
    }
    CHECK_OK(call(JOBS, RETURN));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK(opens->count > JOBS && opens->count <= JOBS + WORKERS);
}

PROCESS_CASE(an_open_that_keeps_crashing_is_tried_ever_less_often_whatever_the_demand) {
    start_counting("");
    opens->must_crash = true;
    int64_t began = now_us();
    AWAIT(call(0, RETURN) == TYMEAC_NO_WORKER && opens->count >= 6);
    // The five pauses double from 20 ms.
    CHECK(now_us() - began >= 600000);
    opens->must_crash = false;
    await_recovery();
}
