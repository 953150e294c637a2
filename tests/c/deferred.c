// Jobs that stay open after their handler has returned.

#include "harness.h"

typedef enum {
    RETURNS,      // at once, and another thread performs the task
    JOINS,        // that thread before it returns
    NEVER_RETURNS // until the task is released
} handler_manner;

// The input of a job that is to be deferred. A bare task is performed as usual.
typedef struct {
    task todo;
    handler_manner manner;
} deferral;

static struct {
    atomic_int worker[MAX_TASKS]; // the thread that deferred the task
    atomic_int unfinished, closed, closed_early;
} * deferrals;

static deferral input_of(const tymeac_job *job) {
    deferral input;
    CHECK_EQUAL(tymeac_job_input(job).len, sizeof input);
    memcpy(&input, tymeac_job_input(job).data, sizeof input);
    return input;
}

static void *perform_and_finish(void *job) {
    task todo = input_of(job).todo;
    int code = perform(job, todo);
    CHECK_EQUAL(input_of(job).todo.id, todo.id);
    deferrals->unfinished--;
    CHECK_OK(tymeac_job_finish(job, code));
    return NULL;
}

static int defer(tymeac_job *job, void *user_data) {
    if (tymeac_job_input(job).len == sizeof(task))
        return obey(job, user_data);
    deferral input = input_of(job);
    tymeac_id id = tymeac_job_id(job);
    tymeac_job *deferred = tymeac_job_defer(job);
    CHECK(deferred && strcmp(tymeac_job_id(deferred).text, id.text) == 0);
    deferrals->worker[input.todo.id] = gettid();
    deferrals->unfinished++;
    pthread_t thread = spawn(perform_and_finish, deferred);
    if (input.manner == JOINS)
        pthread_join(thread, NULL);
    else
        pthread_detach(thread);
    if (input.manner != RETURNS)
        pass_gate(&seen->gate[input.todo.id]);
    return 99;
}

static void count_close(void *user_data, void *state) {
    (void)user_data, (void)state;
    deferrals->closed_early += deferrals->unfinished > 0;
    deferrals->closed++;
}

static void start_deferring(const char *options) {
    deferrals = shared_memory(sizeof *deferrals);
    declare(defer, NULL, options);
    CHECK_OK(tymeac_set_hooks(scheduler, "work", NULL, count_close));
    CHECK_OK(tymeac_start(scheduler));
}

static tymeac_request *submit_deferral(deferral input, int64_t timeout_ms) {
    tymeac_call_options options = with_timeout(timeout_ms);
    tymeac_request *request;
    CHECK_OK(tymeac_submit(work, &input, sizeof input, &options, &request));
    return request;
}

static tymeac_request *submit_deferred(int id, task_action action) {
    return submit_deferral((deferral){{id, action, FAILURE_CODE}, RETURNS}, 0);
}

// Returns once the job is open.
static tymeac_request *open_job(int id, task_action action) {
    tymeac_request *request = submit_deferred(id, action);
    AWAIT(seen->runs[id]);
    return request;
}

static void check_closes(int workers) {
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_EQUAL(deferrals->closed, workers);
    CHECK_EQUAL(deferrals->closed_early, 0);
}

CASE(one_worker_keeps_many_jobs_open_and_other_threads_finish_them_in_any_order) {
    start_deferring("");
    tymeac_request *requests[20];
    for (int id = 0; id < COUNT(requests); id++)
        requests[id] = open_job(id, HOLD);
    CHECK_OK(call(100, RETURN));
    CHECK_EQUAL(statistic("deferred"), COUNT(requests));
    for (int i = 0; i < COUNT(requests); i++) {
        int id = (7 * i + 3) % COUNT(requests);
        CHECK_STATUS(tymeac_wait(requests[id], 0), TYMEAC_PENDING);
        release(id);
        CHECK_OK(tymeac_wait(requests[id], PATIENCE_MS));
        CHECK(output_is(requests[id], &(task){id, HOLD, FAILURE_CODE}, sizeof(task)));
        CHECK_EQUAL(deferrals->worker[id], seen->tid[100]);
        tymeac_request_free(requests[id]);
    }
    check_closes(1);
}

CASE(a_deferred_job_fails_with_the_code_that_finishes_it) {
    start_deferring("");
    tymeac_request *request = submit_deferred(0, FAIL);
    CHECK_STATUS(tymeac_wait(request, PATIENCE_MS), TYMEAC_FAILED);
    CHECK_EQUAL(tymeac_error_code(request), FAILURE_CODE);
    CHECK_MENTIONS(tymeac_error(request), "told to fail");
    tymeac_request_free(request);
}

CASE(a_job_may_be_finished_before_its_handler_returns) {
    start_deferring("");
    tymeac_request *request = submit_deferral((deferral){{.id = 0}, JOINS}, 0);
    AWAIT(seen->returned[0] && !deferrals->unfinished);
    release(0);
    CHECK_OK(tymeac_wait(request, PATIENCE_MS));
    CHECK(output_is(request, &(task){0}, sizeof(task)));
    tymeac_request_free(request);
    CHECK_OK(call(1, RETURN));
    check_closes(1);
}

CASE(jobs_that_finish_just_as_their_handler_returns_each_end_once) {
    start_deferring("max_deferred=8");
    tymeac_request *requests[1000];
    for (int id = 0; id < COUNT(requests); id++)
        requests[id] = id % 3 ? submit_deferred(id, RETURN) : submit(id, RETURN);
    for (int id = 0; id < COUNT(requests); id++) {
        FINISH(requests[id], TYMEAC_OK);
        CHECK_EQUAL(seen->runs[id], 1);
    }
    AWAIT(statistic("completed") == COUNT(requests));
    check_closes(1);
}

CASE(at_max_deferred_the_next_part_waits_until_a_job_ends_or_the_limit_grows) {
    start_deferring("max_deferred=2");
    tymeac_request *requests[5];
    for (int id = 0; id < COUNT(requests); id++)
        requests[id] = submit_deferred(id, HOLD);
    AWAIT(seen->runs[0] && seen->runs[1]);
    CHECK_STATUS(tymeac_wait(requests[2], MOMENT_MS), TYMEAC_PENDING);
    CHECK(seen->started == 2 && count_in_stats("\"waiting\":[0,3]"));
    release(1);
    AWAIT(seen->runs[2]);
    CHECK_STATUS(tymeac_wait(requests[3], MOMENT_MS), TYMEAC_PENDING);
    CHECK_OK(tymeac_cancel(requests[3], false));
    set_options("work", "max_deferred=3");
    AWAIT(seen->runs[4]);
    for (int id = 0; id < COUNT(requests); id++) {
        release(id);
        FINISH(requests[id], id == 3 ? TYMEAC_CANCELLED : TYMEAC_OK);
    }
}

CASE(another_worker_starts_for_what_a_full_one_cannot_take) {
    start_deferring("max_deferred=1 max_workers=2");
    tymeac_request *first = open_job(0, HOLD), *second = open_job(1, HOLD);
    CHECK(deferrals->worker[0] != deferrals->worker[1]);
    release(0);
    release(1);
    FINISH(first, TYMEAC_OK);
    FINISH(second, TYMEAC_OK);
}

CASE(a_forced_cancel_ends_only_its_job_and_a_worker_that_responds_lives_on) {
    start_deferring("");
    tymeac_request *bystander = open_job(0, HOLD), *victim = open_job(1, LINGER);
    CHECK_OK(call(2, RETURN));
    CHECK_STATUS(tymeac_cancel(victim, false), TYMEAC_PENDING);
    CHECK_OK(tymeac_cancel(victim, true));
    FINISH(victim, TYMEAC_CANCELLED);
    AWAIT(seen->returned[1]);
    // Longer than the second that an unresponsive worker has.
    CHECK_STATUS(tymeac_wait(bystander, 1200), TYMEAC_PENDING);
    CHECK_EQUAL(count_in_stats("stuck"), 0);
    release(0);
    FINISH(bystander, TYMEAC_OK);
    check_closes(1);
}

CASE(a_timeout_ends_only_its_job_which_is_told) {
    start_deferring("");
    tymeac_request *bystander = open_job(0, HOLD);
    // On a busy machine the request may time out before its job starts.
    for (int timeout_ms = 30; !seen->runs[1]; timeout_ms *= 2)
        FINISH(submit_deferral((deferral){{1, LINGER, 0}, RETURNS}, timeout_ms),
               TYMEAC_REQUEST_TIMEOUT);
    AWAIT(seen->returned[1]);
    release(0);
    FINISH(bystander, TYMEAC_OK);
    check_closes(1);
}

CASE(run_timeout_ends_only_the_job_that_has_been_open_that_long) {
    start_deferring("");
    // On a busy machine the younger job's own time may run out too.
    for (int id = 0, limit_ms = 200;; id += 2, limit_ms *= 2) {
        char option[32];
        snprintf(option, sizeof option, "run_timeout=%dms", limit_ms);
        set_options("work", option);
        tymeac_request *older = open_job(id, LINGER);
        tymeac_wait(older, limit_ms / 2);
        int64_t began = now_us();
        tymeac_request *younger = open_job(id + 1, HOLD);
        FINISH(older, TYMEAC_RUN_TIMEOUT);
        AWAIT(seen->returned[id]);
        release(id + 1);
        bool was_in_time = tymeac_wait(younger, PATIENCE_MS) == TYMEAC_OK;
        FINISH(younger, was_in_time ? TYMEAC_OK : TYMEAC_RUN_TIMEOUT);
        if (was_in_time)
            break;
        CHECK(now_us() - began >= limit_ms * 1000);
    }
    check_closes(1);
}

// Of the worker that deferred task 0.
static bool is_given_up(void) {
    return isolation == TYMEAC_THREAD ? count_in_stats("\"state\":\"stuck\"")
                                      : !is_running(deferrals->worker[0]);
}

// Task 0 has been ended, but keeps its worker from going on until it is released.
static void check_the_worker_is_given_up(int64_t ended_after, tymeac_request *next) {
    AWAIT(is_given_up());
    CHECK(now_us() - ended_after >= 1000000);
    release(0);
    FINISH(next, TYMEAC_OK);
    CHECK_EQUAL(seen->tid[1] == deferrals->worker[0], isolation == TYMEAC_THREAD);
    AWAIT(tymeac_shutdown(scheduler, -1) == TYMEAC_OK);
}

CASE(a_worker_that_stays_full_of_ended_jobs_is_killed_or_stuck_a_second_later) {
    start_deferring("max_deferred=1");
    tymeac_request *request = open_job(0, HOLD), *next = submit(1, RETURN);
    AWAIT(statistic("deferred") == 1);
    int64_t began = now_us();
    CHECK_OK(tymeac_cancel(request, true));
    FINISH(request, TYMEAC_CANCELLED);
    check_the_worker_is_given_up(began, next);
}

CASE(a_handler_that_defers_and_then_hangs_does_not_escape_run_timeout) {
    start_deferring("run_timeout=200ms");
    tymeac_request *request = submit_deferral((deferral){{0, HOLD, 0}, NEVER_RETURNS}, 0);
    FINISH(request, TYMEAC_RUN_TIMEOUT);
    AWAIT(is_given_up());
    release(0);
    AWAIT(call(1, RETURN) == TYMEAC_OK);
    AWAIT(tymeac_shutdown(scheduler, -1) == TYMEAC_OK);
}

PROCESS_CASE(an_unresponsive_worker_is_killed_a_second_later_with_its_other_open_jobs) {
    start_deferring("");
    tymeac_request *victim = open_job(0, HOLD), *bystander = open_job(2, HOLD);
    CHECK_OK(call(3, RETURN));
    CHECK(kill(seen->pid[0], SIGSTOP) == 0);
    int64_t began = now_us();
    CHECK_OK(tymeac_cancel(victim, true));
    FINISH(victim, TYMEAC_CANCELLED);
    FINISH(bystander, TYMEAC_WORKER_CRASH);
    check_the_worker_is_given_up(began, submit(1, RETURN));
}

CASE(a_worker_with_an_open_job_is_not_idle_and_closes_after_the_last) {
    start_deferring("idle_timeout=1ms");
    tymeac_request *first = open_job(0, HOLD), *last = open_job(1, HOLD);
    release(0);
    FINISH(first, TYMEAC_OK);
    CHECK_STATUS(tymeac_wait(last, MOMENT_MS), TYMEAC_PENDING);
    CHECK(count_in_stats("\"state\":\"busy\"") && !deferrals->closed);
    release(1);
    FINISH(last, TYMEAC_OK);
    AWAIT(count_workers() == 0);
    check_closes(1);
}

// The worker has task 0 open, and has been told to retire.
static void check_it_retires_after(tymeac_request *open) {
    tymeac_request *next = submit(2, RETURN);
    CHECK_STATUS(tymeac_wait(next, MOMENT_MS), TYMEAC_PENDING);
    CHECK_EQUAL(deferrals->closed, 0);
    release(0);
    FINISH(open, TYMEAC_OK);
    FINISH(next, TYMEAC_OK);
    CHECK(deferrals->closed == 1 && seen->tid[2] != deferrals->worker[0]);
    check_closes(2);
}

CASE(a_deferred_job_retires_its_worker_which_takes_no_more_and_closes_after_the_last) {
    start_deferring("");
    tymeac_request *open = open_job(0, HOLD);
    FINISH(submit_deferred(1, RETIRE), TYMEAC_OK);
    check_it_retires_after(open);
}

CASE(deferred_jobs_count_towards_recycle_after) {
    start_deferring("recycle_after=2");
    tymeac_request *open = open_job(0, HOLD);
    FINISH(submit_deferred(1, RETURN), TYMEAC_OK);
    check_it_retires_after(open);
}

PROCESS_CASE(a_crash_fails_the_open_jobs_and_neither_the_finished_nor_the_waiting) {
    start_deferring("max_deferred=3");
    tymeac_request *first = open_job(0, HOLD), *finished = open_job(1, RETURN);
    CHECK_OK(tymeac_wait(finished, PATIENCE_MS));
    tymeac_request *second = open_job(2, HOLD), *culprit = submit_deferred(3, ABORT);
    tymeac_request *waiting = submit_deferred(4, RETURN);
    CHECK_STATUS(tymeac_wait(first, PATIENCE_MS), TYMEAC_WORKER_CRASH);
    CHECK_EQUAL(tymeac_error_signal(first), SIGABRT);
    FINISH(first, TYMEAC_WORKER_CRASH);
    FINISH(second, TYMEAC_WORKER_CRASH);
    FINISH(culprit, TYMEAC_WORKER_CRASH);
    FINISH(finished, TYMEAC_OK);
    FINISH(waiting, TYMEAC_OK);
    CHECK_EQUAL(seen->started, 5);
}

CASE(shutdown_waits_for_an_open_job_before_it_closes_the_worker) {
    start_deferring("");
    tymeac_request *request = open_job(0, HOLD);
    pthread_t thread = begin_shutdown();
    CHECK_STATUS(tymeac_wait(request, MOMENT_MS), TYMEAC_PENDING);
    release(0);
    pthread_join(thread, NULL);
    FINISH(request, TYMEAC_OK);
    check_closes(1);
}

CASE(after_the_grace_an_open_job_ends_and_may_still_be_finished) {
    start_deferring("");
    tymeac_request *request = open_job(0, HOLD);
    CHECK_STATUS(tymeac_shutdown(scheduler, 10),
                 isolation == TYMEAC_THREAD ? TYMEAC_PENDING : TYMEAC_OK);
    CHECK_STATUS(tymeac_wait(request, 0), TYMEAC_SHUTDOWN);
    release(0);
    AWAIT(tymeac_shutdown(scheduler, 0) == TYMEAC_OK);
    FINISH(request, TYMEAC_SHUTDOWN);
    check_closes(isolation == TYMEAC_THREAD);
}

CASE(shutdown_does_not_wait_for_ever_for_an_ended_job_that_is_never_finished) {
    start_deferring("run_timeout=100ms");
    tymeac_request *request = open_job(0, HOLD);
    CHECK_STATUS(tymeac_shutdown(scheduler, -1),
                 isolation == TYMEAC_THREAD ? TYMEAC_PENDING : TYMEAC_OK);
    FINISH(request, TYMEAC_RUN_TIMEOUT);
    release(0);
    AWAIT(tymeac_shutdown(scheduler, -1) == TYMEAC_OK);
}
