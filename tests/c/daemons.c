// Hosts that live as servers do: they detach, fork a pool, hold sockets and logs, or just exit.

#include "harness.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

static void serve_in_copy(int id) {
    CHECK_STATUS(call(id, RETURN), TYMEAC_FORKED);
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(call(id, RETURN));
    CHECK(seen->tid[id] != seen->tid[0]);
    tymeac_free(scheduler);
}

static void start_and_detach(void) {
    start("");
    CHECK_OK(call(0, RETURN));
    AWAIT(other_threads_are_asleep());
    CHECK(daemon(0, 1) == 0);
    AWAIT(!is_running(seen->pid[0]));
    serve_in_copy(1);
    release(1);
}

CASE(a_host_that_becomes_a_daemon_starts_afresh_and_its_old_workers_end) {
    CHECK_EQUAL(await_end(fork_copy(start_and_detach)), 0);
    AWAIT(seen->gate[1]);
    AWAIT(reap_orphans());
}

static int next_id;
static void serve_next(void) { serve_in_copy(next_id); }

CASE(each_copy_in_a_pre_fork_server_has_workers_of_its_own) {
    start("");
    tymeac_request *held = hold(0);
    pid_t copies[4];
    for (int n = 0; n < COUNT(copies); n++) {
        next_id = 1 + n;
        copies[n] = fork_copy(serve_next);
    }
    for (int n = 0; n < COUNT(copies); n++)
        CHECK_EQUAL(await_end(copies[n]), 0);
    release(0);
    FINISH(held, TYMEAC_OK);
    CHECK_OK(call(5, RETURN));
    CHECK_EQUAL(seen->tid[5], seen->tid[0]);
}

static int print_and_obey(tymeac_job *job, void *user_data) {
    dprintf(STDOUT_FILENO, "to standard output\n");
    dprintf(STDERR_FILENO, "to standard error\n");
    return obey(job, user_data);
}

static void serve_with_no_standard_streams(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    declare(print_and_obey, NULL, "");
    CHECK_OK(tymeac_start(scheduler));
    for (int id = 0; id < 3; id++) {
        CHECK_OK(tymeac_post(work, &(task){id, FAIL, 1}, sizeof(task), NULL));
        FINISH(submit(id, RETURN), TYMEAC_OK);
        FINISH(submit(id, RETIRE), TYMEAC_OK);
    }
    CHECK_OK(tymeac_shutdown(scheduler, -1));
}

CASE(a_host_may_have_closed_its_standard_streams) {
    CHECK_EQUAL(await_end(fork_copy(serve_with_no_standard_streams)), 0);
}

static void *go_on_alone(void *main_thread) {
    pthread_join(*(pthread_t *)main_thread, NULL);
    CHECK_OK(call(1, RETIRE));
    CHECK_EQUAL(seen->tid[1], seen->tid[0]);
    CHECK_OK(call(2, RETURN));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    _exit(0);
}

static void start_and_end_the_main_thread(void) {
    static pthread_t main_thread;
    main_thread = pthread_self();
    start("");
    CHECK_OK(call(0, RETURN));
    spawn(go_on_alone, &main_thread);
    pthread_exit(NULL);
}

CASE(workers_outlive_the_main_thread_that_started_them) {
    CHECK_EQUAL(await_end(fork_copy(start_and_end_the_main_thread)), 0);
    CHECK_EQUAL(seen->runs[2], 1);
}

static void exit_beside_a_hung_worker(void) {
    start("");
    submit(0, HANG);
    AWAIT(seen->runs[0]);
    exit(7);
}

CASE(a_host_may_exit_while_a_worker_hangs) {
    CHECK_EQUAL(await_end(fork_copy(exit_beside_a_hung_worker)), 7 << 8);
    AWAIT(reap_orphans());
}

PROCESS_CASE(workers_do_not_keep_the_hosts_address_in_use) {
    // Given no name, the kernel picks an unused one.
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t len = sizeof address;
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), successor = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&address, sizeof address.sun_family) == 0);
    CHECK(listen(listener, 1) == 0 &&
          getsockname(listener, (struct sockaddr *)&address, &len) == 0);
    start("");
    CHECK_OK(call(0, RETURN));
    CHECK(bind(successor, (struct sockaddr *)&address, len) == -1 && errno == EADDRINUSE);
    close(listener);
    CHECK(bind(successor, (struct sockaddr *)&address, len) == 0);
    close(successor);
}

static FILE *log_file;

static off_t size_of(int fd) {
    struct stat status;
    CHECK(fstat(fd, &status) == 0);
    return status.st_size;
}

// Were the log's number free, one of these files would get it.
static void open_files_and_log(tymeac_job *job) {
    (void)job;
    int files[16];
    for (int n = 0; n < COUNT(files); n++)
        files[n] = memfd_create("the handler's", 0);
    fputs("from the handler\n", log_file);
    CHECK(fflush(log_file) == EOF && errno == EBADF);
    for (int n = 0; n < COUNT(files); n++)
        CHECK_EQUAL(size_of(files[n]), 0);
}

PROCESS_CASE(a_handlers_write_to_the_hosts_log_fails_and_lands_nowhere) {
    CHECK((log_file = fdopen(memfd_create("log", 0), "w")));
    fputs("unflushed\n", log_file);
    start_with_front("", "");
    CHECK_OK(call_script(front, open_files_and_log));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    fflush(log_file);
    CHECK_EQUAL(size_of(fileno(log_file)), strlen("unflushed\n"));
    fclose(log_file);
}
