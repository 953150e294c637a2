// A worker process that dies or hangs fails its own job, and nothing else.

#include "harness.h"

static void check_post_mortem(tymeac_request *request, tymeac_status status, int signal,
                              int exit_code) {
    CHECK_STATUS(tymeac_wait(request, PATIENCE_MS), status);
    if (status == TYMEAC_WORKER_CRASH)
        CHECK_EQUAL(tymeac_error_signal(request), signal);
    CHECK_EQUAL(tymeac_error_exit_code(request), exit_code);
    CHECK_MENTIONS(tymeac_error(request), "work");
    CHECK_EQUAL(tymeac_output(request).len, 0);
    tymeac_request_free(request);
}

// One in each hundred is bad, at a place that varies, so that some are next to each other.
static task_action action_of(int id) {
    static const task_action faults[] = {SEGFAULT, ABORT, EXIT, HANG};
    int hundred = id / 100, place = hundred % 3 == 0 ? 99 : hundred % 3 == 1 ? 0 : hundred;
    return id % 100 == place ? faults[hundred % 4] : RETURN;
}

PROCESS_CASE(of_ten_thousand_requests_only_the_hundred_bad_ones_fail) {
    enum { TOTAL = 10000 };
    start("max_workers=13 run_timeout=2s");
    tymeac_request *requests[TOTAL];
    for (int id = 0; id < TOTAL; id++)
        requests[id] = submit(id, action_of(id));

    for (int id = 0; id < TOTAL; id++) {
        switch (action_of(id)) {
        case SEGFAULT:
            check_post_mortem(requests[id], TYMEAC_WORKER_CRASH, SIGSEGV, -1);
            break;
        case ABORT:
            check_post_mortem(requests[id], TYMEAC_WORKER_CRASH, SIGABRT, -1);
            break;
        case EXIT:
            check_post_mortem(requests[id], TYMEAC_WORKER_CRASH, 0, 0);
            break;
        case HANG:
            check_post_mortem(requests[id], TYMEAC_RUN_TIMEOUT, 0, -1);
            break;
        default:
            CHECK_OK(tymeac_wait(requests[id], PATIENCE_MS));
            CHECK(output_is(requests[id], &(task){id, RETURN, 0}, sizeof(task)));
            tymeac_request_free(requests[id]);
        }
    }
    AWAIT(statistic("in_flight") == 0);
    CHECK_EQUAL(statistic("completed"), 9900);
    CHECK_EQUAL(statistic("failed"), 100);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    for (int id = 0; id < TOTAL; id++)
        CHECK_EQUAL(seen->runs[id], 1);
}

PROCESS_CASE(a_queue_whose_every_job_crashes_stays_usable) {
    start("max_workers=2");
    tymeac_request *requests[20];
    for (int id = 0; id < COUNT(requests); id++)
        requests[id] = submit_with((task){id, EXIT, id}, with_priority(2));
    for (int id = 0; id < COUNT(requests); id++)
        check_post_mortem(requests[id], TYMEAC_WORKER_CRASH, 0, id);
    CHECK_OK(call(20, RETURN));
}

static int descend(volatile char *above, size_t depth) {
    volatile char frame[512] = {above[0]};
    return depth == SIZE_MAX ? 0 : descend(frame, depth + 1) + frame[1];
}

static int die_as_told(tymeac_job *job, void *user_data) {
    (void)user_data;
    tymeac_job_reply(job, "too soon", 8);
    switch (tymeac_job_input(job).data[0]) {
    case 'o':
        return descend(&(char){0}, 0);
    case 'b':
        return raise(SIGBUS);
    case 'f':
        return raise(SIGFPE);
    case 'e':
        _exit(0);
    }
    return 0;
}

PROCESS_CASE(every_kind_of_death_is_a_crash_even_after_a_reply) {
    declare(die_as_told, NULL, "");
    CHECK_OK(tymeac_start(scheduler));
    const struct {
        const char *how;
        int signal, exit_code;
    } deaths[] = {{"overflow", SIGSEGV, -1}, {"bus", SIGBUS, -1}, {"fpe", SIGFPE, -1}, {"e", 0, 0}};
    for (int i = 0; i < COUNT(deaths); i++) {
        tymeac_request *request;
        CHECK_OK(tymeac_submit(work, deaths[i].how, 1, NULL, &request));
        check_post_mortem(request, TYMEAC_WORKER_CRASH, deaths[i].signal, deaths[i].exit_code);
    }
    CHECK_OK(tymeac_call(work, "live", 4, NULL, NULL));
}

PROCESS_CASE(a_worker_killed_from_outside_fails_only_its_running_job) {
    start("");
    tymeac_request *running = hold(0), *waiting = submit(1, RETURN);
    CHECK(kill(seen->pid[0], SIGKILL) == 0);
    CHECK_STATUS(tymeac_wait(running, PATIENCE_MS), TYMEAC_WORKER_CRASH);
    CHECK_MENTIONS(tymeac_error(running), "SIGKILL");
    check_post_mortem(running, TYMEAC_WORKER_CRASH, SIGKILL, -1);
    FINISH(waiting, TYMEAC_OK);
}

PROCESS_CASE(a_worker_killed_while_idle_fails_nothing) {
    start("");
    for (int id = 0; id < 20; id++) {
        CHECK_OK(call(id, RETURN));
        CHECK(kill(seen->pid[id], SIGKILL) == 0);
        AWAIT(!is_running(seen->pid[id]));
    }
}

PROCESS_CASE(a_stopped_worker_is_killed_at_run_timeout) {
    start("run_timeout=1s");
    tymeac_request *request = hold(0);
    CHECK(kill(seen->pid[0], SIGSTOP) == 0);
    FINISH(request, TYMEAC_RUN_TIMEOUT);
    AWAIT(!is_running(seen->pid[0]));
}

static int report_parent(tymeac_job *job, void *parent) {
    *(atomic_int *)parent = getppid();
    return obey(job, NULL);
}

PROCESS_CASE(a_killed_template_gives_errors_rather_than_hangs) {
    atomic_int *template = shared_memory(sizeof *template);
    declare(report_parent, template, "");
    CHECK_OK(tymeac_start(scheduler));
    tymeac_request *running = hold(0), *waiting = submit(1, RETURN);
    CHECK(*template != getpid() && kill(*template, SIGKILL) == 0);
    FINISH(running, TYMEAC_WORKER_CRASH);
    FINISH(waiting, TYMEAC_STARTUP);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    AWAIT(reap_orphans());
}

PROCESS_CASE(a_forced_cancel_never_hits_the_next_job) {
    start("");
    for (int id = 0; id < 400; id += 2) {
        tymeac_request *target = submit_with((task){id, NAP, id}, with_priority(2));
        tymeac_request *next = submit_with((task){id + 1, NAP, 300}, with_priority(2));
        AWAIT(seen->runs[id]);
        bool in_time = tymeac_cancel(target, true) == TYMEAC_OK;
        FINISH(target, in_time ? TYMEAC_CANCELLED : TYMEAC_OK);
        FINISH(next, TYMEAC_OK);
        CHECK_EQUAL(seen->runs[id + 1], 1);
    }
}

PROCESS_CASE(a_job_that_ends_just_at_run_timeout_does_not_hurt_the_next) {
    enum { LIMIT_US = 20000, MARGIN_US = 1000 };
    start("run_timeout=20ms");
    for (int round = 0; round < 30; round++) {
        int nap = LIMIT_US - MARGIN_US + round * 70;
        int64_t began = now_us();
        tymeac_request *close_call = submit_with((task){round, NAP, nap}, with_priority(2));
        tymeac_request *next = submit_with((task){100 + round, NAP, 3000}, with_priority(2));
        tymeac_status first = tymeac_wait(close_call, -1), second = tymeac_wait(next, -1);
        CHECK(first == TYMEAC_OK || first == TYMEAC_RUN_TIMEOUT);
        // On a busy machine the next job may well use up an allowance of its own.
        bool had_its_time = now_us() - began >= 2 * LIMIT_US - MARGIN_US;
        CHECK(second == TYMEAC_OK || (second == TYMEAC_RUN_TIMEOUT && had_its_time));
        CHECK(seen->runs[round] <= 1 && seen->runs[100 + round] <= 1);
        tymeac_request_free(close_call);
        tymeac_request_free(next);
    }
}
