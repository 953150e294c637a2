// Jobs that outstay run_timeout, and what that costs the others.

#include "harness.h"

static void deadlock(tymeac_job *job) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    perform(job, (task){.id = 0});
    pthread_mutex_lock(&lock);
}

static void deadlock_ignoring_signals(tymeac_job *job) {
    for (int number = 1; number <= SIGRTMAX; number++)
        signal(number, SIG_IGN);
    deadlock(job);
}

static void shrug(int number) { (void)number; }

static void spin_catching_signals(tymeac_job *job) {
    for (int number = 1; number <= SIGRTMAX; number++)
        signal(number, shrug);
    perform(job, (task){.id = 0});
    while (seen->runs[0])
        continue;
}

static void check_it_is_killed(script *hang) {
    start_with_front("", "");
    tymeac_request *hung = submit_script(front, hang), *next = submit_script(front, do_nothing);
    AWAIT(seen->runs[0]);
    set_options("front", "run_timeout=500ms");
    FINISH(hung, TYMEAC_RUN_TIMEOUT);
    AWAIT(!is_running(seen->pid[0]));
    FINISH(next, TYMEAC_OK);
}

PROCESS_CASE(a_deadlocked_worker_is_killed) { check_it_is_killed(deadlock); }
PROCESS_CASE(a_worker_that_ignores_signals_is_killed) {
    check_it_is_killed(deadlock_ignoring_signals);
}
PROCESS_CASE(a_worker_that_spins_and_catches_signals_is_killed) {
    check_it_is_killed(spin_catching_signals);
}

CASE(a_line_that_is_longer_than_run_timeout_is_served_to_its_end) {
    start("run_timeout=500ms");
    tymeac_request *requests[40];
    for (int id = 0; id < COUNT(requests); id++)
        requests[id] = submit_with((task){id, NAP, 20000}, with_priority(2));
    for (int id = 0; id < COUNT(requests); id++)
        FINISH(requests[id], TYMEAC_OK);
}

THREAD_CASE(a_thread_that_returns_a_little_late_costs_the_backlog_nothing) {
    start("run_timeout=500ms");
    tymeac_request *late = hold(0), *backlog[100];
    for (int n = 0; n < COUNT(backlog); n++)
        backlog[n] = submit(1 + n, RETURN);
    CHECK_STATUS(tymeac_wait(late, PATIENCE_MS), TYMEAC_RUN_TIMEOUT);
    release(0);
    for (int n = 0; n < COUNT(backlog); n++)
        FINISH(backlog[n], TYMEAC_OK);
    CHECK(seen->returned[0] && seen->tid[1] == seen->tid[0] && tymeac_output(late).len == 0);
    FINISH(late, TYMEAC_RUN_TIMEOUT);
}
