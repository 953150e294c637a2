// Hosts that are allowed little: no file, privilege or pidfd, one core, a share of the time, or a
// wall clock that cannot be trusted.

#include "../../hardship/hardship.h"
#include "../harness.h"

#include <sched.h>
#include <sys/syscall.h>
#include <time.h>

static void reply_much_and_call(tymeac_job *job) {
    static uint8_t much[1 << 20];
    CHECK_OK(tymeac_job_reply(job, much, sizeof much));
    CHECK_OK(call(0, RETURN));
}

// Goes through all that needs the system's help.
static void check_everything_works(void) {
    CHECK_OK(call_script(front, reply_much_and_call));
    CHECK_OK(call(1, RETIRE));
    set_options("work", "run_timeout=20ms");
    FINISH(submit(2, LINGER), TYMEAC_RUN_TIMEOUT);
    set_options("work", "run_timeout=none");
    if (isolation == TYMEAC_PROCESS) {
        tymeac_request *request = submit(3, SEGFAULT);
        CHECK_STATUS(tymeac_wait(request, PATIENCE_MS), TYMEAC_WORKER_CRASH);
        CHECK_EQUAL(tymeac_error_signal(request), SIGSEGV);
        tymeac_request_free(request);
    }
    CHECK_OK(call(4, RETURN));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
}

static void open_for_writing(void) { open("/dev/null", O_WRONLY); }

CASE(no_file_is_made_or_opened_for_writing_on_disk_or_in_dev_shm) {
    forbid_writing_files();
    CHECK_EQUAL(WTERMSIG(await_end(fork_copy(open_for_writing))), SIGSYS);
    start_with_front("", "");
    check_everything_works();
}

CASE(no_pidfd_is_needed) {
    deny_pidfds();
    CHECK(syscall(SYS_pidfd_open, getpid(), 0) == -1 && errno == ENOSYS);
    start_with_front("", "");
    check_everything_works();
}

CASE(no_privilege_is_needed) {
    drop_privileges();
    CHECK(setuid(0) == -1);
    start_with_front("", "");
    check_everything_works();
}

CASE(a_host_may_drop_its_privileges_after_the_start) {
    start_with_front("", "");
    drop_privileges();
    check_everything_works();
}

static void hang_with_no_pidfd(void) {
    deny_pidfds();
    start("");
    call(0, HANG);
}

PROCESS_CASE(with_no_pidfd_a_killed_host_leaves_no_worker) {
    pid_t host = fork_copy(hang_with_no_pidfd);
    AWAIT(seen->runs[0]);
    CHECK(kill(host, SIGKILL) == 0);
    AWAIT(reap_orphans());
}

static void keep_to_one_core(void) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(sched_getcpu(), &cores);
    CHECK(sched_setaffinity(0, sizeof cores, &cores) == 0);
}

// If either side spun until it was preempted, each call would use a time slice of a millisecond or
// more. Processor time, unlike time on the clock, does not depend on the machine's load.
CASE(on_one_core_neither_side_spins_away_the_others_time) {
    enum { CALLS = 2000, MOST_US_EACH = 500 };
    keep_to_one_core();
    start_with_front("", "");
    CHECK_OK(call(10, RETURN));
    clockid_t clocks[2];
    CHECK(clock_getcpuclockid(getpid(), &clocks[0]) == 0);
    CHECK(clock_getcpuclockid(seen->pid[10], &clocks[1]) == 0);
    for (int n = 0; n < CALLS; n++)
        CHECK_OK(call(10, RETURN));
    for (int side = 0; side < COUNT(clocks); side++) {
        struct timespec used;
        CHECK(clock_gettime(clocks[side], &used) == 0);
        CHECK(used.tv_sec * 1000000 + used.tv_nsec / 1000 < CALLS * MOST_US_EACH);
    }
    check_everything_works();
}

enum { THROTTLED = 10, ENOUGH };

static void call_until_told(void) {
    start("");
    while (!seen->gate[ENOUGH])
        CHECK_OK(call(THROTTLED, RETURN));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
}

// A control group takes a privilege, so this does to the processes what its quota would.
CASE(calls_go_on_when_host_and_worker_are_throttled) {
    pid_t host = fork_copy(call_until_told);
    AWAIT(seen->runs[THROTTLED]);
    pid_t sides[] = {host, seen->pid[THROTTLED]};
    for (int period = 0; period < 40; period++) {
        stop_process(sides[period % 2]);
        stop_process(sides[1 - period % 2]);
        usleep(5000);
        int runs = seen->runs[THROTTLED];
        CHECK(kill(sides[period / 2 % 2], SIGCONT) == 0);
        CHECK(kill(sides[1 - period / 2 % 2], SIGCONT) == 0);
        AWAIT(seen->runs[THROTTLED] > runs + 1);
    }
    release(ENOUGH);
    CHECK_EQUAL(await_end(host), 0);
}

static void check_no_timer_moves(long jump) {
    set_wall_clock_jump(jump);
    time_t before = time(NULL);
    CHECK(labs(time(NULL) - before) >= labs(jump) - 60);
    start("run_timeout=60s wait_timeout=60s timeout=60s idle_timeout=60s");

    tymeac_request *held = hold(0), *waiting = submit(1, RETURN);
    int64_t began = now_us();
    CHECK_STATUS(tymeac_wait(held, 50), TYMEAC_PENDING);
    CHECK(now_us() - began >= 50000);
    FINISH(submit_with((task){.id = 2}, with_timeout(50)), TYMEAC_REQUEST_TIMEOUT);
    CHECK(now_us() - began >= 100000);
    release(0);
    FINISH(held, TYMEAC_OK);
    FINISH(waiting, TYMEAC_OK);
    CHECK_EQUAL(seen->tid[1], seen->tid[0]);

    set_options("work", "run_timeout=50ms idle_timeout=50ms");
    began = now_us();
    FINISH(submit(3, LINGER), TYMEAC_RUN_TIMEOUT);
    CHECK(now_us() - began >= 50000);
    AWAIT(count_workers() == 0);
}

CASE(no_timer_moves_when_the_wall_clock_jumps_forward) { check_no_timer_moves(86400); }
CASE(no_timer_moves_when_the_wall_clock_jumps_back) { check_no_timer_moves(-86400); }
