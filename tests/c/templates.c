// A template that is killed or stopped. A copy of the host cannot be made again while it runs.

#include "harness.h"

// Runs a job, and returns the parent of its worker.
static pid_t find_template(int id) {
    CHECK_OK(call(id, RETURN));
    pid_t template = parent_of(seen->pid[id]);
    CHECK(template != getpid());
    return template;
}

static void shut_down_and_reap(int64_t grace_ms) {
    CHECK_OK(tymeac_shutdown(scheduler, grace_ms));
    AWAIT(reap_orphans());
}

PROCESS_CASE(a_queue_whose_template_was_killed_says_so_and_works_after_a_new_start) {
    start_with_front("", "");
    CHECK(kill(find_template(0), SIGKILL) == 0);
    AWAIT(!is_running(seen->pid[0]));
    CHECK_STATUS(call(1, RETURN), TYMEAC_STARTUP);
    CHECK_MENTIONS(tymeac_last_error(), "template");
    CHECK_STATUS(call(1, RETURN), TYMEAC_NO_WORKER);
    CHECK_OK(call_script(front, do_nothing));
    shut_down_and_reap(-1);

    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(call(1, RETURN));
    CHECK_EQUAL(seen->runs[1], 1);
}

PROCESS_CASE(a_template_that_is_killed_during_a_shutdown_does_not_hold_it_up) {
    start("");
    pid_t template = find_template(0);
    tymeac_request *running = hold(1), *waiting = submit(2, RETURN);
    pthread_t shutdown = begin_shutdown();
    CHECK(kill(template, SIGKILL) == 0);
    FINISH(running, TYMEAC_WORKER_CRASH);
    FINISH(waiting, TYMEAC_STARTUP);
    pthread_join(shutdown, NULL);
    AWAIT(reap_orphans());
}

PROCESS_CASE(a_template_that_is_stopped_for_a_while_costs_no_request) {
    start("max_workers=2");
    pid_t template = find_template(0);
    stop_process(template);
    CHECK_OK(call(1, RETURN));
    tymeac_request *crash = submit(2, ABORT), *next = submit(3, RETURN);
    AWAIT(seen->runs[2] && !is_running(seen->pid[2]));
    CHECK(kill(template, SIGCONT) == 0);
    FINISH(crash, TYMEAC_WORKER_CRASH);
    FINISH(next, TYMEAC_OK);
}

PROCESS_CASE(run_timeout_is_reported_while_the_template_is_stopped) {
    start("");
    pid_t template = find_template(0);
    stop_process(template);
    tymeac_request *request = hold(1);
    set_options("work", "run_timeout=50ms");
    FINISH(request, TYMEAC_RUN_TIMEOUT);
    CHECK(kill(template, SIGCONT) == 0);
    set_options("work", "run_timeout=none");
    AWAIT(!is_running(seen->pid[1]));
}

PROCESS_CASE(a_stopped_template_does_not_hold_up_a_shutdown_past_its_grace) {
    start("");
    stop_process(find_template(0));
    tymeac_request *request = hold(1);
    shut_down_and_reap(MOMENT_MS);
    FINISH(request, TYMEAC_SHUTDOWN);
}

PROCESS_CASE(a_stopped_template_does_not_hold_up_a_shutdown_with_no_limit) {
    start("");
    pid_t template = find_template(0);
    stop_process(template);
    set_options("work", "open_timeout=100ms");
    pthread_t shutdown = begin_shutdown();
    AWAIT(!is_running(template));
    pthread_join(shutdown, NULL);
    AWAIT(reap_orphans());
}

PROCESS_CASE(open_timeout_bounds_the_wait_for_a_stopped_template) {
    start("");
    stop_process(find_template(0));
    set_options("work", "open_timeout=100ms");
    CHECK_OK(call(1, RETIRE));
    tymeac_request *request = submit(2, RETURN);
    tymeac_status outcome = tymeac_wait(request, PATIENCE_MS);
    CHECK(outcome == TYMEAC_OK || outcome == TYMEAC_STARTUP);
    tymeac_request_free(request);
    shut_down_and_reap(-1);
}

static void call_for_ever(void) {
    start("");
    call(0, HANG);
}

PROCESS_CASE(a_stopped_template_ends_with_its_killed_host) {
    pid_t host = fork_copy(call_for_ever);
    AWAIT(seen->runs[0]);
    stop_process(parent_of(seen->pid[0]));
    CHECK(kill(host, SIGKILL) == 0);
    AWAIT(reap_orphans());
}
