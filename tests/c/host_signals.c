// The host's signals stay its own, and those that it gets or dislikes make no difference.

#include "harness.h"

#include <sys/time.h>

static atomic_int caught;
static void count_signal(int number) { caught += number != 0; }

static void count_each(int number) {
    CHECK(sigaction(number, &(struct sigaction){.sa_handler = count_signal}, NULL) == 0);
}

typedef struct {
    struct {
        void (*handler)(int);
        int flags, is_blocked;
    } of[NSIG];
    void *alternate_stack;
} signal_state;

static void read_signal_state(signal_state *state) {
    memset(state, 0, sizeof *state);
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        state->of[number].handler = action.sa_handler;
        state->of[number].flags = action.sa_flags;
        state->of[number].is_blocked = sigismember(&mask, number);
    }
    stack_t stack;
    sigaltstack(NULL, &stack);
    state->alternate_stack = stack.ss_sp;
}

static void check_signal_state(const signal_state *expected) {
    signal_state now;
    read_signal_state(&now);
    CHECK(memcmp(&now, expected, sizeof now) == 0);
}

static void block(int number) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, number);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

CASE(the_hosts_handlers_and_mask_are_untouched_from_start_to_shutdown) {
    count_each(SIGCHLD), count_each(SIGRTMIN), block(SIGUSR2);
    signal(SIGHUP, SIG_IGN);
    signal_state before;
    read_signal_state(&before);
    start("run_timeout=60s");
    check_signal_state(&before);
    if (isolation == TYMEAC_PROCESS)
        CHECK_STATUS(call(0, SEGFAULT), TYMEAC_WORKER_CRASH);
    CHECK_OK(call(1, RETURN));
    check_signal_state(&before);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    check_signal_state(&before);
}

static void note_call(tymeac_request *request, void *gate) {
    (void)request;
    open_gate(gate);
}

CASE(no_thread_of_the_library_takes_a_signal_that_the_host_has_blocked) {
    const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGUSR1,  SIGUSR2, SIGPIPE,
                           SIGALRM, SIGTERM, SIGCHLD, SIGWINCH, SIGRTMIN};
    start("run_timeout=60s");
    atomic_int called = 0;
    tymeac_request *request = hold(0);
    CHECK_OK(tymeac_on_done(request, note_call, &called));
    release(0);
    pass_gate(&called);
    FINISH(request, TYMEAC_OK);

    // Only now, so that those threads have not inherited it.
    for (int i = 0; i < COUNT(numbers); i++) {
        count_each(numbers[i]), block(numbers[i]);
        CHECK(kill(getpid(), numbers[i]) == 0);
    }
    CHECK_OK(call(1, RETURN));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_EQUAL(caught, 0);
}

CASE(a_stream_of_signals_cuts_no_call_or_wait_short) {
    count_each(SIGALRM);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL) == 0);
    start("recycle_after=10");
    tymeac_request *held = hold(0);
    int64_t began = now_us();
    CHECK_STATUS(tymeac_wait(held, 50), TYMEAC_PENDING);
    CHECK(now_us() - began >= 50000);
    release(0);
    FINISH(held, TYMEAC_OK);
    for (int id = 1; id < 100; id++)
        CHECK_OK(tymeac_call(work, &(task){id, NAP, 500}, sizeof(task), NULL, NULL));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0 && caught > 0);
}

PROCESS_CASE(a_host_that_blocks_every_signal_still_hears_of_crashes) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    start("");
    FINISH(submit(0, ABORT), TYMEAC_WORKER_CRASH);
    FINISH(submit(1, RETURN), TYMEAC_OK);
}

static void *reap_until_childless(void *reaped) {
    while (waitpid(-1, NULL, 0) > 0)
        ++*(int *)reaped;
    return NULL;
}

PROCESS_CASE(a_thread_of_the_host_may_sit_in_waitpid) {
    start("");
    int reaped = 0;
    pthread_t reaper = spawn(reap_until_childless, &reaped);
    for (int id = 0; id < 10; id++) {
        tymeac_request *request = submit_with((task){id, EXIT, id}, with_priority(2));
        CHECK_STATUS(tymeac_wait(request, PATIENCE_MS), TYMEAC_WORKER_CRASH);
        CHECK_EQUAL(tymeac_error_exit_code(request), id);
        tymeac_request_free(request);
    }
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    pthread_join(reaper, NULL);
    CHECK(reaped <= 1);
}

// Leaves the host with answers for a worker that is gone.
static void ask_and_die(tymeac_job *job) {
    (void)job;
    for (int id = 0; id < 50; id++)
        submit(id, RETURN);
    raise(SIGKILL);
}

PROCESS_CASE(writing_to_a_dead_worker_or_template_raises_no_sigpipe) {
    signal(SIGPIPE, SIG_DFL);
    start_with_front("", "");
    for (int round = 0; round < 10; round++)
        CHECK_STATUS(call_script(front, ask_and_die), TYMEAC_WORKER_CRASH);

    tymeac_request *request = hold(100);
    CHECK(kill(parent_of(seen->pid[100]), SIGKILL) == 0);
    tymeac_cancel(request, true);
    CHECK(tymeac_wait(request, PATIENCE_MS) != TYMEAC_PENDING);
    tymeac_request_free(request);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    AWAIT(reap_orphans());
}

static void log_to_a_broken_pipe(void) {
    int ends[2];
    CHECK(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[0]) == 0);
    signal(SIGPIPE, SIG_DFL);
    start("");
    for (int id = 0; id < 50; id++) {
        CHECK_OK(tymeac_post(work, &(task){id, FAIL, 1}, sizeof(task), NULL));
        CHECK_OK(call(id, RETURN));
    }
    CHECK_OK(tymeac_shutdown(scheduler, -1));
}

CASE(logging_a_failed_post_to_a_broken_pipe_raises_no_sigpipe) {
    CHECK_EQUAL(await_end(fork_copy(log_to_a_broken_pipe)), 0);
}

static void work_through_ctrl_c(void) {
    CHECK(setsid() > 0);
    count_each(SIGINT);
    start("");
    tymeac_request *request = hold(0);
    CHECK(killpg(getpid(), SIGINT) == 0);
    AWAIT(caught == 1);
    release(0);
    FINISH(request, TYMEAC_OK);
    CHECK_OK(call(1, RETURN));
    CHECK(seen->tid[1] == seen->tid[0] && caught == 1);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
}

CASE(ctrl_c_reaches_the_host_once_and_no_worker) {
    CHECK_EQUAL(await_end(fork_copy(work_through_ctrl_c)), 0);
}

static void call_for_ever(void) {
    CHECK(setsid() > 0);
    signal(SIGINT, SIG_DFL);
    start("");
    call(0, HANG);
}

CASE(ctrl_c_ends_a_host_that_does_not_catch_it_and_leaves_no_orphan) {
    pid_t host = fork_copy(call_for_ever);
    AWAIT(seen->runs[0]);
    CHECK(killpg(host, SIGINT) == 0);
    CHECK_EQUAL(await_end(host), SIGINT);
    AWAIT(reap_orphans());
}
