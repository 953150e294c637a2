// Workers come and go, and run their hooks.

#include "harness.h"

typedef enum { OPEN_WORKS, OPEN_FAILS, OPEN_CRASHES, OPEN_HANGS, CLOSE_HANGS } hook_mode;

static struct {
    atomic_int mode, gate, attempts, opened, closed, open_now;
    int most_allowed;
    char config[32];
} * hooks;

static int open_worker(tymeac_job *job, void *user_data, void **state) {
    CHECK(user_data == hooks);
    hooks->attempts++;
    if (hooks->mode == OPEN_FAILS) {
        tymeac_job_fail(job, "no licence");
        return 17;
    }
    if (hooks->mode == OPEN_CRASHES)
        abort();
    if (hooks->mode == OPEN_HANGS)
        pass_gate(&hooks->gate);

    CHECK(++hooks->open_now <= hooks->most_allowed);
    tymeac_bytes config = tymeac_job_input(job);
    CHECK(config.len == strlen(hooks->config) && !memcmp(config.data, hooks->config, config.len));
    pid_t *opener = malloc(sizeof *opener);
    *opener = gettid();
    *state = opener;
    hooks->opened++;
    return 0;
}

static int obey_with_state(tymeac_job *job, void *user_data) {
    CHECK_EQUAL(*(pid_t *)tymeac_job_state(job), gettid());
    return obey(job, user_data);
}

static void close_worker(void *user_data, void *state) {
    CHECK(user_data == hooks);
    CHECK_EQUAL(*(pid_t *)state, gettid());
    free(state);
    if (hooks->mode == CLOSE_HANGS)
        pass_gate(&hooks->gate);
    // Gives a successor that opens too early the chance to be caught.
    usleep(500);
    hooks->open_now--;
    hooks->closed++;
}

static void start_with_hooks(int most_allowed, const char *options) {
    hooks = shared_memory(sizeof *hooks);
    hooks->most_allowed = most_allowed;
    strcpy(hooks->config, "port=5432 naïve");
    declare(obey_with_state, hooks, options);
    CHECK_OK(tymeac_set(scheduler, "work", "config", hooks->config));
    CHECK_OK(tymeac_set_hooks(scheduler, "work", open_worker, close_worker));
    CHECK_OK(tymeac_start(scheduler));
}

// A check that fails in a worker process's hook shows up here, as an open with no close.
static void check_every_worker_closes(void) {
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_EQUAL(hooks->opened, hooks->attempts);
    CHECK_EQUAL(hooks->closed, hooks->opened);
}

CASE(open_jobs_and_close_share_one_thread_its_state_and_the_config) {
    start_with_hooks(1, "");
    for (int id = 0; id < 10; id++)
        CHECK_OK(call(id, RETURN));
    CHECK(hooks->opened == 1 && hooks->closed == 0);
    check_every_worker_closes();
}

CASE(workers_start_on_demand_up_to_max_workers) {
    start_with_hooks(3, "max_workers=3");
    CHECK_EQUAL(count_workers(), 0);
    tymeac_request *requests[4];
    for (int id = 0; id < 3; id++) {
        requests[id] = hold(id);
        CHECK_EQUAL(count_workers(), id + 1);
    }
    requests[3] = submit(3, HOLD);
    CHECK_STATUS(tymeac_wait(requests[3], 20), TYMEAC_PENDING);
    CHECK(count_workers() == 3 && !seen->runs[3]);
    for (int id = 0; id < 4; id++) {
        release(id);
        FINISH(requests[id], TYMEAC_OK);
    }
    check_every_worker_closes();
}

CASE(max_workers_holds_while_workers_churn) {
    start_with_hooks(3, "max_workers=3 recycle_after=5 idle_timeout=1ms");
    tymeac_request *requests[30];
    for (int round = 0; round < 10; round++) {
        for (int id = 0; id < COUNT(requests); id++)
            requests[id] = submit(id, id % 7 ? RETURN : RETIRE);
        for (int id = 0; id < COUNT(requests); id++)
            FINISH(requests[id], TYMEAC_OK);
    }
    check_every_worker_closes();
}

CASE(idle_workers_retire_down_to_min_workers) {
    start_with_hooks(4, "max_workers=4 min_workers=2 idle_timeout=20ms");
    AWAIT(hooks->opened == 2);
    tymeac_request *requests[] = {hold(0), hold(1), hold(2), hold(3)};
    for (int id = 0; id < COUNT(requests); id++) {
        release(id);
        FINISH(requests[id], TYMEAC_OK);
    }
    AWAIT(hooks->closed >= 2 && count_workers() == 2);
    CHECK_EQUAL(hooks->opened, 4);
    set_options("work", "min_workers=0");
    AWAIT(hooks->closed == 4 && count_workers() == 0);
    CHECK_OK(call(4, RETURN));
    check_every_worker_closes();
}

CASE(a_worker_retires_after_recycle_after_jobs) {
    start_with_hooks(1, "recycle_after=10");
    tymeac_request *requests[100];
    for (int id = 0; id < COUNT(requests); id++)
        requests[id] = submit(id, RETURN);
    for (int id = 0; id < COUNT(requests); id++) {
        FINISH(requests[id], TYMEAC_OK);
        CHECK(id == 0 || (seen->tid[id] != seen->tid[id - 1]) == (id % 10 == 0));
    }
    check_every_worker_closes();
}

CASE(a_handler_retires_its_worker) {
    start_with_hooks(1, "");
    tymeac_request *last = submit(0, RETIRE), *next = submit(1, RETURN);
    FINISH(last, TYMEAC_OK);
    FINISH(next, TYMEAC_OK);
    CHECK(seen->tid[0] != seen->tid[1] && hooks->closed == 1);
    check_every_worker_closes();
}

CASE(worker_limits_change_while_running) {
    start_with_hooks(3, "");
    tymeac_request *first = hold(0), *second = submit(1, RETURN);
    set_options("work", "max_workers=3");
    FINISH(second, TYMEAC_OK);
    set_options("work", "min_workers=3");
    AWAIT(hooks->opened == 3);
    set_options("work", "min_workers=0 max_workers=1");
    release(0);
    FINISH(first, TYMEAC_OK);
    AWAIT(count_workers() == 1);
    set_options("work", "idle_timeout=1ms");
    AWAIT(count_workers() == 0);
    check_every_worker_closes();
}

// Returns the request that could not be served, after checking what follows from that.
static tymeac_request *fail_to_open(hook_mode mode) {
    hooks->mode = mode;
    tymeac_request *request = submit(0, RETURN);
    CHECK_STATUS(tymeac_wait(request, PATIENCE_MS), TYMEAC_STARTUP);
    bool is_stuck = mode == OPEN_HANGS && isolation == TYMEAC_THREAD;
    CHECK(count_in_stats(is_stuck ? "\"state\":\"stuck\"" : "\"state\":\"disabled\""));
    CHECK_STATUS(call(0, RETURN), TYMEAC_NO_WORKER);
    CHECK(hooks->closed == 0 && seen->runs[0] == 0);
    return request;
}

static void recover(void) {
    set_options("work", "open_timeout=60s");
    hooks->mode = OPEN_WORKS;
    open_gate(&hooks->gate);
    AWAIT(call(1, RETURN) == TYMEAC_OK);
    CHECK(count_in_stats("\"state\":\"normal\""));
}

CASE(a_failing_open_disables_the_queue_until_the_cause_is_gone) {
    start_with_hooks(1, "");
    tymeac_request *request = fail_to_open(OPEN_FAILS);
    CHECK(hooks->attempts >= 3);
    CHECK_MENTIONS(tymeac_error(request), "no licence");
    CHECK_EQUAL(tymeac_error_code(request), 17);
    tymeac_request_free(request);
    recover();
}

PROCESS_CASE(a_crashing_open_disables_the_queue_until_the_cause_is_gone) {
    start_with_hooks(1, "");
    tymeac_request *request = fail_to_open(OPEN_CRASHES);
    CHECK_EQUAL(tymeac_error_signal(request), SIGABRT);
    tymeac_request_free(request);
    recover();
}

CASE(a_hanging_open_stops_the_queue_until_the_cause_is_gone) {
    start_with_hooks(1, "open_timeout=50ms");
    tymeac_request *request = fail_to_open(OPEN_HANGS);
    CHECK_MENTIONS(tymeac_error(request), "open_timeout");
    tymeac_request_free(request);
    recover();
}

CASE(open_timeout_bounds_a_hanging_close) {
    start_with_hooks(1, "");
    CHECK_OK(call(0, RETURN));
    set_options("work", "open_timeout=50ms");
    hooks->mode = CLOSE_HANGS;
    CHECK_STATUS(tymeac_shutdown(scheduler, -1),
                 isolation == TYMEAC_THREAD ? TYMEAC_PENDING : TYMEAC_OK);
    open_gate(&hooks->gate);
    AWAIT(tymeac_shutdown(scheduler, -1) == TYMEAC_OK);
}

CASE(neither_opening_nor_waiting_counts_against_run_timeout) {
    start_with_hooks(1, "run_timeout=500ms");
    hooks->mode = OPEN_HANGS;
    tymeac_request *request = submit(0, RETURN);
    CHECK_STATUS(tymeac_wait(request, 600), TYMEAC_PENDING);
    open_gate(&hooks->gate);
    FINISH(request, TYMEAC_OK);
}

static int use_a_deep_stack(tymeac_job *job, void *user_data) {
    (void)user_data;
    char frame[24 << 20];
    memset(frame, 1, sizeof frame);
    return tymeac_job_reply(job, frame, 1);
}

CASE(a_worker_has_the_stack_size_that_was_asked_for) {
    declare(use_a_deep_stack, NULL, "stack_size=32MiB");
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(tymeac_call(work, NULL, 0, NULL, NULL));
}
