// Exits that are not the worker's own, or that something in the worker could hold up.

#include "../harness.h"

static void run_a_missing_program(tymeac_job *job) {
    seen->pid[0] = getpid();
    pid_t child = vfork();
    if (child == 0) {
        execl("/nowhere", "nowhere", NULL);
        exit(127);
    }
    CHECK(job && WEXITSTATUS(await_end(child)) == 127);
}

PROCESS_CASE(the_exit_of_a_vforked_child_is_not_its_workers) {
    start_with_front("", "");
    CHECK_OK(call_script(front, run_a_missing_program));
    pid_t worker = seen->pid[0];
    CHECK_OK(call_script(front, run_a_missing_program));
    CHECK_EQUAL(seen->pid[0], worker);
}

static void *read_for_ever(void *stream) { return fgets((char[8]){0}, 8, stream) ? NULL : stream; }

static bool is_locked(FILE *stream) {
    if (ftrylockfile(stream) != 0)
        return true;
    funlockfile(stream);
    return false;
}

static void leave_a_thread_reading(tymeac_job *job) {
    int ends[2];
    CHECK(job && pipe(ends) == 0);
    FILE *stream = fdopen(ends[0], "r");
    spawn(read_for_ever, stream);
    AWAIT(is_locked(stream));
    printf("unflushed");
}

static void exit_with_3(tymeac_job *job) { exit(job ? 3 : 0); }

PROCESS_CASE(a_thread_that_is_blocked_in_stdio_does_not_hold_up_an_exit) {
    begin_capture(STDOUT_FILENO);
    start_with_front("", "");
    CHECK_OK(call_script(front, leave_a_thread_reading));
    CHECK_STATUS(call_script(front, exit_with_3), TYMEAC_WORKER_CRASH);
    CHECK_MENTIONS(tymeac_last_error(), "status 3");
    CHECK_MENTIONS(end_capture(), "unflushed");
}

PROCESS_CASE(a_thread_that_is_blocked_in_stdio_does_not_hold_up_a_retirement) {
    begin_capture(STDOUT_FILENO);
    start_with_front("recycle_after=1 open_timeout=none", "");
    CHECK_OK(call_script(front, leave_a_thread_reading));
    CHECK_OK(call_script(front, do_nothing));
    CHECK_MENTIONS(end_capture(), "unflushed");
}
