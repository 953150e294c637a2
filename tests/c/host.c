// Living in somebody else's program: its forks, signals, descriptors, output and death.

#include "harness.h"

static int obey_with_a_child(tymeac_job *job, void *child) {
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) {
        // Bounds its life if the case fails.
        sleep(2 * PATIENCE_MS / 1000);
        _exit(0);
    }
    *(atomic_int *)child = pid;
    return obey(job, NULL);
}

PROCESS_CASE(a_killed_host_leaves_no_worker_or_descendant) {
    atomic_int *child = shared_memory(sizeof *child);
    pid_t host = fork();
    CHECK(host >= 0);
    if (host == 0) {
        declare(obey_with_a_child, child, "max_workers=3 min_workers=3");
        CHECK_OK(tymeac_start(scheduler));
        call(0, HANG);
        _exit(1);
    }
    AWAIT(seen->runs[0]);
    CHECK(is_running(*child) && kill(host, SIGKILL) == 0);
    AWAIT(reap_orphans());
}

PROCESS_CASE(the_children_of_a_worker_end_with_it) {
    atomic_int *child = shared_memory(sizeof *child);
    declare(obey_with_a_child, child, "");
    CHECK_OK(tymeac_start(scheduler));

    CHECK_STATUS(call(0, SEGFAULT), TYMEAC_WORKER_CRASH);
    AWAIT(!is_running(*child));

    CHECK_OK(call(1, RETIRE));
    AWAIT(!is_running(*child));

    tymeac_request *request = hold(2);
    CHECK_OK(tymeac_cancel(request, true));
    tymeac_request_free(request);
    AWAIT(!is_running(*child));

    CHECK_OK(call(3, RETURN));
    set_options("work", "run_timeout=200ms");
    CHECK_STATUS(call(4, HANG), TYMEAC_RUN_TIMEOUT);
    AWAIT(!is_running(*child));

    set_options("work", "run_timeout=none");
    CHECK_OK(call(5, RETURN));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    AWAIT(reap_orphans());
}

static atomic_int *farewells;
static void bid_farewell(void) { ++*farewells; }

PROCESS_CASE(workers_repeat_neither_atexit_handlers_nor_unflushed_output) {
    farewells = shared_memory(sizeof *farewells);
    atexit(bid_farewell);
    begin_capture(STDOUT_FILENO);
    printf("once");
    start("");
    CHECK_STATUS(call(0, EXIT), TYMEAC_WORKER_CRASH);
    CHECK_OK(call(1, RETIRE));
    CHECK_OK(call(2, RETURN));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    fflush(stdout);
    CHECK(strcmp(end_capture(), "once") == 0);
    CHECK_EQUAL(*farewells, 0);
}

static int print_and_obey(tymeac_job *job, void *user_data) {
    printf("hello\n");
    return obey(job, user_data);
}

PROCESS_CASE(what_a_handler_prints_appears_once_even_if_a_crash_follows) {
    begin_capture(STDOUT_FILENO);
    declare(print_and_obey, NULL, "");
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(call(0, RETIRE));
    CHECK_STATUS(call(1, EXIT), TYMEAC_WORKER_CRASH);
    CHECK_STATUS(call(2, SEGFAULT), TYMEAC_WORKER_CRASH);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    const char *printed = end_capture(), *expected = "hello\nhello\nhello\n";
    CHECK_MENTIONS(printed, expected);
    CHECK_EQUAL(strlen(printed), strlen(expected));
}

static int write_to_descriptor(tymeac_job *job, void *user_data) {
    (void)user_data;
    int fd;
    memcpy(&fd, tymeac_job_input(job).data, sizeof fd);
    return write(fd, "8 bytes!", 8) == 8 ? 0 : errno;
}

PROCESS_CASE(workers_inherit_only_the_descriptors_in_keep_fds) {
    int dropped[2], kept[2];
    CHECK(pipe(dropped) == 0 && pipe2(kept, O_CLOEXEC) == 0);
    char number[16], bytes[8];
    snprintf(number, sizeof number, "%d", kept[1]);
    declare(write_to_descriptor, NULL, "");
    CHECK_OK(tymeac_set(scheduler, "work", "keep_fds", number));
    CHECK_OK(tymeac_start(scheduler));

    CHECK_OK(tymeac_call(work, &kept[1], sizeof(int), NULL, NULL));
    CHECK_EQUAL(read(kept[0], bytes, sizeof bytes), 8);
    for (int end = 0; end < 2; end++)
        CHECK_STATUS(tymeac_call(work, &dropped[end], sizeof(int), NULL, NULL), TYMEAC_FAILED);
    close(dropped[1]);
    CHECK(is_readable(dropped[0], PATIENCE_MS));
    CHECK_EQUAL(read(dropped[0], bytes, sizeof bytes), 0);
    close(dropped[0]), close(kept[0]), close(kept[1]);
}

static int reply_with_user_data(tymeac_job *job, void *number) {
    return tymeac_job_reply(job, number, sizeof(int));
}

PROCESS_CASE(workers_see_memory_as_it_was_at_the_start) {
    int number = 1;
    declare(reply_with_user_data, &number, "");
    number = 2;
    CHECK_OK(tymeac_start(scheduler));
    number = 3;
    tymeac_request *request;
    CHECK_OK(tymeac_call(work, NULL, 0, NULL, &request));
    CHECK(output_is(request, &(int){2}, sizeof(int)));
    tymeac_request_free(request);
}

// Runs `in_copy` in a forked copy, while the original has a request running and one waiting.
static void fork_while_busy(void (*in_copy)(tymeac_request *inherited)) {
    start("");
    tymeac_request *running = hold(0), *waiting = submit(1, RETURN);
    // The sanitizer's allocator does not survive a fork in the middle of another thread's malloc.
    AWAIT(other_threads_are_asleep());
    pid_t copy = fork();
    CHECK(copy >= 0);
    if (copy == 0) {
        alarm(PATIENCE_MS / 1000);
        in_copy(waiting);
        tymeac_request_free(waiting);
        tymeac_free(scheduler);
        _exit(0);
    }
    int status;
    CHECK(waitpid(copy, &status, 0) == copy);
    CHECK_EQUAL(status, 0);
    release(0);
    FINISH(running, TYMEAC_OK);
    FINISH(waiting, TYMEAC_OK);
    CHECK_EQUAL(seen->runs[1], 1);
}

static void be_refused(tymeac_request *inherited) {
    CHECK_STATUS(call(2, RETURN), TYMEAC_FORKED);
    CHECK_STATUS(tymeac_post(work, NULL, 0, NULL), TYMEAC_FORKED);
    CHECK_STATUS(tymeac_wait(inherited, -1), TYMEAC_FORKED);
    CHECK_STATUS(tymeac_cancel(inherited, true), TYMEAC_FORKED);
}

CASE(a_forked_copy_is_refused_and_leaves_the_original_alone) { fork_while_busy(be_refused); }

static void start_afresh(tymeac_request *inherited) {
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(call(2, RETURN));
    CHECK(seen->pid[2] != seen->pid[0]);
    CHECK_STATUS(tymeac_wait(inherited, -1), TYMEAC_FORKED);
}

CASE(a_forked_copy_can_start_afresh) { fork_while_busy(start_afresh); }

static void *wait_at_gate(void *gate) {
    pass_gate(gate);
    return NULL;
}

PROCESS_CASE(starting_beside_another_thread_is_invalid_until_it_has_ended) {
    atomic_int gate = 0;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, wait_at_gate, &gate) == 0);
    declare(obey, NULL, "");
    CHECK_STATUS(tymeac_start(scheduler), TYMEAC_INVALID);
    CHECK_MENTIONS(tymeac_last_error(), "thread");
    open_gate(&gate);
    pthread_join(thread, NULL);
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(call(0, RETURN));
}

static void *start_and_end(void *unused) {
    start("min_workers=1");
    CHECK_OK(call(0, RETURN));
    return unused;
}

THREAD_CASE(workers_outlive_the_thread_that_started_them) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, start_and_end, NULL) == 0);
    pthread_join(thread, NULL);
    CHECK_OK(call(1, RETURN));
    CHECK_EQUAL(seen->tid[1], seen->tid[0]);
}

static void check_crashes_are_reported(void) {
    start("");
    tymeac_request *crash = submit(0, SEGFAULT), *next = submit(1, RETURN);
    FINISH(next, TYMEAC_OK);
    CHECK_STATUS(tymeac_wait(crash, PATIENCE_MS), TYMEAC_WORKER_CRASH);
    CHECK_EQUAL(tymeac_error_signal(crash), SIGSEGV);
    tymeac_request_free(crash);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
}

PROCESS_CASE(a_host_may_ignore_sigchld) {
    signal(SIGCHLD, SIG_IGN);
    check_crashes_are_reported();
}

static void reap_on_signal(int number) {
    (void)number;
    int saved = errno;
    reap_orphans();
    errno = saved;
}

PROCESS_CASE(a_host_may_reap_every_child) {
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = reap_on_signal}, NULL);
    check_crashes_are_reported();
}

CASE(the_library_neither_handles_nor_takes_the_hosts_signals) {
    struct sigaction before[SIGSYS + 1], after;
    for (int number = 1; number <= SIGSYS; number++)
        sigaction(number, NULL, &before[number]);
    start("run_timeout=60s");
    CHECK_OK(call(0, RETURN));
    for (int number = 1; number <= SIGSYS; number++) {
        sigaction(number, NULL, &after);
        CHECK(after.sa_handler == before[number].sa_handler);
    }

    // A thread of the library that had this unblocked would take it, and end the process.
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    CHECK(kill(getpid(), SIGTERM) == 0);
    CHECK_OK(call(1, RETURN));
    CHECK_EQUAL(sigwaitinfo(&signals, NULL), SIGTERM);
}
