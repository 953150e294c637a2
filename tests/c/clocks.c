// timeout, wait_timeout and run_timeout.

#include "harness.h"

static tymeac_request *submit_within(int id, task_action action, int64_t timeout_ms) {
    tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
    options.timeout_ms = timeout_ms;
    return submit_with((task){id, action, 0}, options);
}

CASE(a_request_that_times_out_while_waiting_never_runs) {
    start("");
    tymeac_request *held = hold(0);
    int64_t began = now_us();
    FINISH(submit_within(1, RETURN, 30), TYMEAC_REQUEST_TIMEOUT);
    CHECK(now_us() - began >= 30000);
    release(0);
    FINISH(held, TYMEAC_OK);
    CHECK_OK(call(2, RETURN));
    CHECK_EQUAL(seen->runs[1], 0);
}

CASE(a_job_whose_request_times_out_is_told_but_not_killed) {
    start("");
    // On a busy machine the request may time out before its job starts.
    for (int timeout_ms = 50; !seen->runs[0]; timeout_ms *= 2) {
        FINISH(submit_within(0, LINGER, timeout_ms), TYMEAC_REQUEST_TIMEOUT);
        CHECK_OK(call(1, RETURN));
    }
    CHECK_EQUAL(seen->returned[0], 1);
    CHECK_EQUAL(seen->tid[1], seen->tid[0]);
}

CASE(a_request_takes_the_timeout_of_its_function_unless_it_has_its_own) {
    start("");
    tymeac_request *held = hold(0);
    set_options("work", "timeout=20ms");
    tymeac_request *unlimited = submit_within(1, RETURN, -1);
    tymeac_request *patient = submit_within(2, RETURN, INT64_MAX);
    CHECK_STATUS(call(3, RETURN), TYMEAC_REQUEST_TIMEOUT);
    release(0);
    FINISH(held, TYMEAC_OK);
    FINISH(unlimited, TYMEAC_OK);
    FINISH(patient, TYMEAC_OK);
}

CASE(a_timeout_expires_with_nobody_waiting) {
    start("");
    tymeac_request *held = hold(0), *request = submit_within(1, RETURN, 10);
    AWAIT(tymeac_error(request));
    FINISH(request, TYMEAC_REQUEST_TIMEOUT);
    release(0);
    FINISH(held, TYMEAC_OK);
}

CASE(wait_timeout_ends_a_waiting_part_and_spares_a_running_one) {
    start("wait_timeout=500ms min_workers=1");
    AWAIT(count_in_stats("\"state\":\"idle\""));
    tymeac_request *running = hold(0), *waiting = submit(1, RETURN);
    CHECK_STATUS(tymeac_wait(waiting, PATIENCE_MS), TYMEAC_REQUEST_TIMEOUT);
    CHECK_MENTIONS(tymeac_error(waiting), "wait_timeout");
    tymeac_request_free(waiting);
    release(0);
    FINISH(running, TYMEAC_OK);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_EQUAL(seen->runs[1], 0);
}

CASE(run_timeout_can_be_set_and_lifted_while_running) {
    start("");
    CHECK_OK(call(0, RETURN));
    set_options("work", "run_timeout=30ms");
    int64_t began = now_us();
    CHECK_STATUS(call(1, LINGER), TYMEAC_RUN_TIMEOUT);
    CHECK(now_us() - began >= 30000);
    CHECK_MENTIONS(tymeac_last_error(), "run_timeout");
    set_options("work", "run_timeout=none");
    FINISH(submit_with((task){2, NAP, 60000}, with_priority(2)), TYMEAC_OK);
}

THREAD_CASE(a_stuck_thread_keeps_its_place_while_the_others_serve) {
    start("max_workers=2 run_timeout=30ms");
    FINISH(hold(0), TYMEAC_RUN_TIMEOUT);
    set_options("work", "run_timeout=none");
    AWAIT(count_in_stats("\"state\":\"stuck\"") == 1);
    tymeac_request *second = hold(1), *third = submit(2, RETURN);
    CHECK_STATUS(tymeac_wait(third, 20), TYMEAC_PENDING);
    release(0);
    FINISH(third, TYMEAC_OK);
    release(1);
    FINISH(second, TYMEAC_OK);
}

THREAD_CASE(a_queue_whose_threads_all_stay_stuck_has_no_worker_until_one_returns) {
    start("run_timeout=30ms");
    int64_t began = now_us();
    tymeac_request *stuck = hold(0), *waiting = submit(1, RETURN);
    FINISH(stuck, TYMEAC_RUN_TIMEOUT);
    FINISH(waiting, TYMEAC_NO_WORKER);
    CHECK(now_us() - began >= 1000000);
    CHECK_STATUS(call(1, RETURN), TYMEAC_NO_WORKER);
    CHECK_EQUAL(seen->runs[1], 0);
    set_options("work", "run_timeout=none");
    release(0);
    AWAIT(call(2, RETURN) == TYMEAC_OK);
}
