// A worker that is killed, at each stage of its life.

#include "harness.h"

#include <sys/mman.h>

enum { LARGE = 8 << 20 };

typedef enum { NOWHERE, STARTING, OPENING, READING, REPLYING, CLOSING } stage;

// The stage at which the next worker to get there is killed.
static atomic_int *fatal;
static pid_t host;
static uint8_t large[LARGE];

static bool is_fatal(stage here) {
    return atomic_compare_exchange_strong(fatal, &(int){here}, NOWHERE);
}

static void reach(stage here) {
    if (is_fatal(here))
        raise(SIGKILL);
}

static void after_fork(void) {
    if (getppid() != host)
        reach(STARTING);
}

static int open_worker(tymeac_job *job, void *user_data, void **state) {
    (void)job, (void)user_data, (void)state;
    reach(OPENING);
    return 0;
}

static void close_worker(void *user_data, void *state) {
    (void)user_data, (void)state;
    reach(CLOSING);
}

static void be_killed(int signal) {
    (void)signal;
    raise(SIGKILL);
}

// A large reply takes the place of its input. So touching the middle of either can be made fatal.
static void lay_trap(tymeac_bytes input, int still_allowed) {
    uintptr_t page = (uintptr_t)getpagesize();
    void *middle = (void *)((uintptr_t)(input.data + input.len / 2) / page * page);
    signal(SIGSEGV, be_killed);
    CHECK(mprotect(middle, page, still_allowed) == 0);
}

// Performs the task at the start of its input, and echoes all of it.
static int echo(tymeac_job *job, void *user_data) {
    (void)user_data;
    tymeac_bytes input = tymeac_job_input(job);
    task todo;
    memcpy(&todo, input.data, sizeof todo);
    perform(job, todo);
    if (is_fatal(READING))
        lay_trap(input, PROT_NONE);
    tymeac_status status = tymeac_job_reply(job, input.data, input.len);
    if (is_fatal(REPLYING))
        lay_trap(input, PROT_READ);
    return status;
}

static void start_with_kill_at(stage first) {
    fatal = shared_memory(sizeof *fatal);
    *fatal = first;
    host = getpid();
    CHECK(pthread_atfork(NULL, NULL, after_fork) == 0);
    declare(echo, NULL, "");
    CHECK_OK(tymeac_set_hooks(scheduler, "work", open_worker, close_worker));
    CHECK_OK(tymeac_start(scheduler));
}

static const uint8_t *large_input(int id) {
    memset(large, id, sizeof large);
    return memcpy(large, &(task){.id = id}, sizeof(task));
}

static tymeac_request *submit_large(int id) {
    tymeac_request *request;
    CHECK_OK(tymeac_submit(work, large_input(id), LARGE, NULL, &request));
    return request;
}

static void check_echoed(tymeac_request *request, int id) {
    CHECK_OK(tymeac_wait(request, PATIENCE_MS));
    CHECK(output_is(request, large_input(id), LARGE));
    CHECK_EQUAL(seen->runs[id], 1);
    tymeac_request_free(request);
}

static void check_no_job_fails(stage killed) {
    start_with_kill_at(killed);
    tymeac_request *first = submit(0, RETIRE), *second = submit_large(1);
    FINISH(first, TYMEAC_OK);
    check_echoed(second, 1);
    CHECK(*fatal == NOWHERE && seen->runs[0] == 1);
}

PROCESS_CASE(a_worker_killed_as_it_starts_fails_nothing) { check_no_job_fails(STARTING); }
PROCESS_CASE(a_worker_killed_as_it_opens_fails_nothing) { check_no_job_fails(OPENING); }
PROCESS_CASE(a_worker_killed_as_it_closes_fails_nothing) { check_no_job_fails(CLOSING); }

PROCESS_CASE(a_worker_killed_as_it_closes_does_not_hold_up_a_shutdown) {
    start_with_kill_at(CLOSING);
    CHECK_OK(call(0, RETURN));
    CHECK_OK(tymeac_shutdown(scheduler, PATIENCE_MS));
    CHECK(*fatal == NOWHERE);
}

PROCESS_CASE(jobs_that_a_killed_worker_was_sent_but_had_not_started_run_elsewhere) {
    start_with_kill_at(NOWHERE);
    CHECK_OK(call(0, RETURN));
    stop_process(seen->pid[0]);
    tymeac_request *first = submit_large(1), *second = submit(2, RETURN);
    CHECK_STATUS(tymeac_wait(first, MOMENT_MS), TYMEAC_PENDING);
    CHECK(kill(seen->pid[0], SIGKILL) == 0);
    check_echoed(first, 1);
    FINISH(second, TYMEAC_OK);
}

static void check_one_job_fails(stage killed) {
    start_with_kill_at(killed);
    tymeac_request *first = submit_large(0), *second = submit_large(1);
    CHECK_STATUS(tymeac_wait(first, PATIENCE_MS), TYMEAC_WORKER_CRASH);
    CHECK(tymeac_error_signal(first) == SIGKILL && tymeac_output(first).len == 0);
    tymeac_request_free(first);
    check_echoed(second, 1);
    CHECK_EQUAL(seen->runs[0], 1);
}

PROCESS_CASE(a_worker_killed_halfway_through_its_input_fails_that_job) {
    check_one_job_fails(READING);
}

PROCESS_CASE(a_worker_killed_halfway_through_its_reply_fails_that_job) {
    check_one_job_fails(REPLYING);
}

PROCESS_CASE(a_kill_at_any_moment_fails_at_most_one_job_and_repeats_none) {
    enum { ROUNDS = 100, BATCH = 200 };
    start("");
    for (int round = 0; round < ROUNDS; round++) {
        int first = round * BATCH, crashes = 0;
        CHECK_OK(call(first, RETURN));
        tymeac_request *requests[BATCH];
        for (int n = 1; n < BATCH; n++) {
            requests[n] = submit(first + n, RETURN);
            if (n == 1 + round * 37 % (BATCH - 1))
                CHECK(kill(seen->pid[first], SIGKILL) == 0);
        }
        for (int n = 1; n < BATCH; n++) {
            bool crashed = tymeac_wait(requests[n], PATIENCE_MS) != TYMEAC_OK;
            FINISH(requests[n], crashed ? TYMEAC_WORKER_CRASH : TYMEAC_OK);
            CHECK(seen->runs[first + n] == 1 || (crashed && seen->runs[first + n] == 0));
            crashes += crashed;
        }
        CHECK(crashes <= 1);
        AWAIT(!is_running(seen->pid[first]));
    }
}

static int echo_deferred(tymeac_job *job, void *user_data) {
    tymeac_job *deferred = tymeac_job_defer(job);
    CHECK(deferred);
    return tymeac_job_finish(deferred, echo(deferred, user_data));
}

PROCESS_CASE(a_deferred_reply_that_a_kill_may_cut_short_is_whole_or_a_crash) {
    fatal = shared_memory(sizeof *fatal);
    declare(echo_deferred, NULL, "");
    CHECK_OK(tymeac_start(scheduler));
    // The kill comes ever later, until a reply gets through.
    for (int id = 0, delay_us = 500;; id++, delay_us += delay_us / 4) {
        tymeac_request *request = submit_large(id);
        AWAIT(seen->runs[id]);
        usleep(delay_us);
        CHECK(kill(seen->pid[id], SIGKILL) == 0);
        if (tymeac_wait(request, PATIENCE_MS) == TYMEAC_OK) {
            check_echoed(request, id);
            break;
        }
        FINISH(request, TYMEAC_WORKER_CRASH);
    }
}
