// How often a queue tries again when its workers cannot open.

#include "harness.h"

static struct { atomic_int tries, licences; } * vendor;

static int take_licence(tymeac_job *job, void *user_data, void **state) {
    (void)user_data, (void)state;
    vendor->tries++;
    int left = vendor->licences;
    while (left > 0 && !atomic_compare_exchange_weak(&vendor->licences, &left, left - 1))
        continue;
    return left > 0 ? TYMEAC_OK : tymeac_job_fail(job, "no licence");
}

static void start_with_licences(int licences, const char *options) {
    vendor = shared_memory(sizeof *vendor);
    vendor->licences = licences;
    declare(obey, NULL, options);
    CHECK_OK(tymeac_set_hooks(scheduler, "work", take_licence, NULL));
    CHECK_OK(tymeac_start(scheduler));
}

CASE(a_queue_that_has_a_worker_backs_off_without_failing_a_request) {
    enum { WORKERS = 8, JOBS = 50 };
    start_with_licences(1, "max_workers=8");
    tymeac_request *held = hold(0), *waiting[JOBS];
    int64_t began = now_us();
    for (int n = 0; n < JOBS; n++)
        waiting[n] = submit(1 + n, RETURN);
    AWAIT(vendor->tries > 4);
    CHECK_STATUS(tymeac_wait(waiting[0], 4 * MOMENT_MS), TYMEAC_PENDING);
    // After the first rush, no pause is shorter than 20 ms.
    int tries = vendor->tries;
    CHECK(tries <= WORKERS + 1 + (now_us() - began) / 20000);
    CHECK_EQUAL(count_in_stats("disabled"), 0);
    release(0);
    FINISH(held, TYMEAC_OK);
    for (int n = 0; n < JOBS; n++)
        FINISH(waiting[n], TYMEAC_OK);
}

CASE(a_disabled_queue_probes_with_no_demand_and_then_fills_min_workers) {
    start_with_licences(0, "min_workers=3 max_workers=3");
    AWAIT(count_in_stats("disabled"));
    vendor->licences = 3;
    AWAIT(count_in_stats("idle") == 3);
    CHECK_OK(call(0, RETURN));
}

CASE(a_new_start_forgets_the_failures_of_the_last) {
    start_with_licences(0, "");
    CHECK_STATUS(call(0, RETURN), TYMEAC_STARTUP);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    vendor->licences = 1;

    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(call(0, RETURN));
}
