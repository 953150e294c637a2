// Each way to die, by a real fault, fails one job and spares those that were sent ahead.

#include "../harness.h"

#include <sys/mman.h>

enum { WARM_UP = 500, FOLLOWERS = 100, DYING = WARM_UP };

static script *die;

static int obey_or_die(tymeac_job *job, void *user_data) {
    int status = obey(job, user_data);
    if (memcmp(tymeac_job_input(job).data, &(int){DYING}, sizeof(int)) == 0)
        die(job);
    return status;
}

// Tiny jobs come first, so that the followers are sent ahead.
static void check_death(script *how, int signal, int exit_code) {
    die = how;
    declare(obey_or_die, NULL, "");
    CHECK_OK(tymeac_start(scheduler));
    for (int id = 0; id < WARM_UP; id++)
        CHECK_OK(call(id, RETURN));
    tymeac_request *dying = submit(DYING, HOLD), *followers[FOLLOWERS];
    for (int n = 0; n < FOLLOWERS; n++)
        followers[n] = submit(DYING + 1 + n, RETURN);
    release(DYING);

    CHECK_STATUS(tymeac_wait(dying, PATIENCE_MS), TYMEAC_WORKER_CRASH);
    CHECK_EQUAL(tymeac_output(dying).len, 0);
    CHECK_EQUAL(tymeac_error_signal(dying), signal);
    CHECK_EQUAL(tymeac_error_exit_code(dying), exit_code);
    tymeac_request_free(dying);
    for (int n = 0; n < FOLLOWERS; n++)
        FINISH(followers[n], TYMEAC_OK);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    for (int id = 0; id <= DYING + FOLLOWERS; id++)
        CHECK_EQUAL(seen->runs[id], 1);
}

static void store_through_null(tymeac_job *job) {
    tymeac_job *volatile *volatile nowhere = NULL;
    *nowhere = job;
}

PROCESS_CASE(a_null_pointer_fails_one_job) { check_death(store_through_null, SIGSEGV, -1); }

static void store_past_the_end_of_a_file(tymeac_job *job) {
    int empty = memfd_create("empty", 0);
    *(tymeac_job *volatile *)mmap(NULL, 8, PROT_WRITE, MAP_SHARED, empty, 0) = job;
}

PROCESS_CASE(a_bus_error_fails_one_job) { check_death(store_past_the_end_of_a_file, SIGBUS, -1); }

static void divide_by_zero(tymeac_job *job) {
    volatile size_t zero = 0;
    zero = tymeac_job_input(job).len / zero;
    // Not every processor traps.
    raise(SIGFPE);
}

PROCESS_CASE(a_division_by_zero_fails_one_job) { check_death(divide_by_zero, SIGFPE, -1); }

static void recurse(tymeac_job *job) {
    volatile char frame[512] = {1};
    if (frame[0])
        recurse(job);
    frame[1] = 1;
}

PROCESS_CASE(a_stack_overflow_fails_one_job) { check_death(recurse, SIGSEGV, -1); }

static void *recurse_on_thread(void *job) {
    recurse(job);
    return NULL;
}

static void overflow_another_thread(tymeac_job *job) {
    pthread_join(spawn(recurse_on_thread, job), NULL);
}

PROCESS_CASE(a_stack_overflow_on_a_thread_of_the_handlers_fails_one_job) {
    check_death(overflow_another_thread, SIGSEGV, -1);
}

static void free_twice(tymeac_job *job) {
    void *volatile block = malloc(4096 + tymeac_job_input(job).len);
    free(block);
    free(block);
}

PROCESS_CASE(an_abort_inside_the_allocator_fails_one_job) { check_death(free_twice, SIGABRT, -1); }

static void fault_with_signals_blocked(tymeac_job *job) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    store_through_null(job);
}

PROCESS_CASE(a_fault_with_every_signal_blocked_fails_one_job) {
    check_death(fault_with_signals_blocked, SIGSEGV, -1);
}

static void exit_at_once(tymeac_job *job) {
    (void)job;
    _exit(0);
}

PROCESS_CASE(a_bare_exit_with_status_0_fails_one_job) { check_death(exit_at_once, 0, 0); }

static void end_thread(tymeac_job *job) { pthread_exit(job); }

PROCESS_CASE(pthread_exit_fails_one_job) { check_death(end_thread, 0, 0); }

static void *linger(void *unused) {
    pass_gate(&(atomic_int){0});
    return unused;
}

static void end_thread_beside_another(tymeac_job *job) {
    spawn(linger, NULL);
    end_thread(job);
}

PROCESS_CASE(pthread_exit_fails_one_job_though_another_thread_would_live_on) {
    check_death(end_thread_beside_another, 0, 0);
}
