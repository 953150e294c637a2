// The three ways in which a request can fail to be scheduled, each with its counter and message.

#include "harness.h"

static void check_counts(int request_timeout, int wait_list_full, int no_worker) {
    AWAIT(statistic("request_timeout") + statistic("wait_list_full") + statistic("no_worker") >=
          request_timeout + wait_list_full + no_worker);
    CHECK_EQUAL(statistic("request_timeout"), request_timeout);
    CHECK_EQUAL(statistic("wait_list_full"), wait_list_full);
    CHECK_EQUAL(statistic("no_worker"), no_worker);
}

static void check_call(tymeac_call_options options, tymeac_status expected, const char *words) {
    CHECK_STATUS(tymeac_call(work, &(task){.id = 9}, sizeof(task), &options, NULL), expected);
    CHECK_MENTIONS(tymeac_last_error(), "\"work\"");
    CHECK_MENTIONS(tymeac_last_error(), words);
}

CASE(a_full_wait_list_is_counted_for_each_refusal_but_not_for_an_overflow) {
    start("capacity=1");
    tymeac_request_free(hold(0));
    for (int id = 1; id <= 2; id++)
        tymeac_request_free(submit_with((task){.id = id}, with_priority(1)));
    check_counts(0, 0, 0);
    for (int priority = 1; priority <= 2; priority++)
        check_call(with_priority(priority), TYMEAC_WAIT_LIST_FULL, "capacity");
    check_counts(0, 2, 0);
    CHECK(statistic("rejected") == 2 && statistic("backed_out") == 0);
    release(0);
}

CASE(a_request_timeout_is_counted_for_either_clock_and_for_a_wait_for_room) {
    start("capacity=1 when_full=wait");
    tymeac_request_free(hold(0));
    check_call(with_timeout(5), TYMEAC_REQUEST_TIMEOUT, "timeout (5ms)");
    check_counts(1, 0, 0);
    set_options("work", "wait_timeout=5ms");
    check_call(with_timeout(-1), TYMEAC_REQUEST_TIMEOUT, "wait_timeout");
    check_counts(2, 0, 0);
    set_options("work", "wait_timeout=none");
    tymeac_request_free(submit(1, RETURN));
    check_call(with_timeout(5), TYMEAC_REQUEST_TIMEOUT, "capacity");
    check_counts(3, 0, 0);
    release(0);
}

static int fail_to_open(tymeac_job *job, void *user_data, void **state) {
    (void)user_data, (void)state;
    return tymeac_job_fail(job, "no licence");
}

CASE(no_worker_is_counted_for_what_waited_in_a_disabled_queue_and_what_it_refuses) {
    declare(obey, NULL, "");
    CHECK_OK(tymeac_set_hooks(scheduler, "work", fail_to_open, NULL));
    CHECK_OK(tymeac_start(scheduler));
    check_call(with_priority(2), TYMEAC_STARTUP, "no licence");
    check_counts(0, 0, 1);
    check_call(with_priority(2), TYMEAC_NO_WORKER, "no licence");
    check_counts(0, 0, 2);
    CHECK(statistic("rejected") == 1 && statistic("failed") == 1);
}

THREAD_CASE(no_worker_is_counted_when_every_worker_stays_stuck) {
    start("run_timeout=30ms");
    FINISH(hold(0), TYMEAC_RUN_TIMEOUT);
    for (int i = 0; i < 2; i++)
        check_call(with_priority(2), TYMEAC_NO_WORKER, "stuck");
    check_counts(0, 0, 2);
    release(0);
}

CASE(a_failure_a_cancel_or_a_run_timeout_is_no_scheduling_failure) {
    start("");
    tymeac_request *held = hold(0), *waiting = submit(1, RETURN);
    CHECK_OK(tymeac_cancel(waiting, false));
    release(0);
    FINISH(held, TYMEAC_OK);
    FINISH(waiting, TYMEAC_CANCELLED);
    FINISH(submit_with((task){2, FAIL, TYMEAC_NO_WORKER}, with_priority(2)), TYMEAC_FAILED);
    set_options("work", "run_timeout=30ms");
    CHECK_STATUS(call(3, LINGER), TYMEAC_RUN_TIMEOUT);
    AWAIT(statistic("failed") == 3);
    check_counts(0, 0, 0);
}
