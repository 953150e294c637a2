// With no descriptor, process or memory left, or under a file size limit, a request gets a named
// error, and the queue recovers once the shortage is over.

#include "../../hardship/hardship.h"
#include "../harness.h"

#include <sys/resource.h>

enum { MiB = 1 << 20, LARGE = 256 * MiB };

// Sets a soft limit of this process (0) or of one that it has started, and returns the old one.
static rlim_t set_limit(pid_t pid, int resource, rlim_t value) {
    struct rlimit old;
    CHECK(prlimit(pid, resource, NULL, &old) == 0);
    CHECK(prlimit(pid, resource, &(struct rlimit){value, old.rlim_max}, NULL) == 0);
    return old.rlim_cur;
}

static void check_shortage(const char *place, tymeac_status status, const char *cause) {
    if (status != TYMEAC_OVERLOADED && status != TYMEAC_STARTUP && status != TYMEAC_NO_WORKER)
        fail(place, "%s does not name a shortage", tymeac_status_name(status));
    check_mentions(place, tymeac_last_error(), cause);
}

#define CHECK_SHORTAGE(status, cause) check_shortage(HERE, status, cause)

static tymeac_status call_patiently(int id, task_action action) {
    tymeac_call_options options = with_timeout(PATIENCE_MS);
    return tymeac_call(work, &(task){id, action, 0}, sizeof(task), &options, NULL);
}

static int hoard[256], hoarded;

static void leave_descriptors(int spare) {
    set_limit(0, RLIMIT_NOFILE, COUNT(hoard));
    while ((hoard[hoarded] = dup(STDIN_FILENO)) >= 0)
        hoarded++;
    while (spare-- > 0)
        close(hoard[--hoarded]);
}

static void return_descriptors(void) {
    while (hoarded > 0)
        close(hoard[--hoarded]);
}

// Each number of spare descriptors makes a different step fail.
PROCESS_CASE(a_start_with_too_few_descriptors_fails_cleanly_at_each_step) {
    declare(obey, NULL, "");
    int descriptors = count_descriptors(), spare = 0;
    for (tymeac_status status = TYMEAC_PENDING; status != TYMEAC_OK; spare++) {
        leave_descriptors(spare);
        if ((status = tymeac_start(scheduler)) == TYMEAC_OK)
            status = call_patiently(0, RETURN);
        if (status != TYMEAC_OK)
            CHECK_SHORTAGE(status, "");
        return_descriptors();
        CHECK_OK(tymeac_shutdown(scheduler, -1));
        CHECK_EQUAL(count_descriptors(), descriptors);
        CHECK(spare < 32);
    }
    CHECK(spare > 1 && seen->runs[0] == 1);
}

PROCESS_CASE(a_queue_recovers_from_the_hosts_lack_of_descriptors) {
    start("");
    CHECK_OK(call(0, RETIRE));
    AWAIT(count_workers() == 0);
    rlim_t before = set_limit(0, RLIMIT_NOFILE, 3);
    // There may be a spare, which has its descriptors already.
    tymeac_status status = call_patiently(0, RETIRE);
    CHECK_SHORTAGE(status == TYMEAC_OK ? call_patiently(0, RETIRE) : status, "Too many open files");
    set_limit(0, RLIMIT_NOFILE, before);
    await_recovery();
}

CASE(open_workers_need_no_descriptor) {
    start("");
    CHECK_OK(call(0, RETURN));
    // Not a hoard, since the host may yet close one that it has for a spare worker.
    rlim_t before = set_limit(0, RLIMIT_NOFILE, 3);
    CHECK_OK(call(1, RETURN));
    CHECK(tymeac_fd(scheduler) == -1);
    CHECK_MENTIONS(tymeac_last_error(), "Too many open files");
    set_limit(0, RLIMIT_NOFILE, before);
    CHECK(tymeac_fd(scheduler) >= 0);
}

// Retires workers until one cannot be had, since the template may have had one in stock.
static void check_template_recovers(int resource, const char *cause) {
    start("");
    CHECK_OK(call(0, RETURN));
    pid_t template = parent_of(seen->pid[0]);
    rlim_t plenty = set_limit(template, resource, resource == RLIMIT_NOFILE ? 4 : 0);
    tymeac_status status;
    for (int id = 1; (status = call_patiently(id, RETIRE)) == TYMEAC_OK; id++)
        CHECK(id < 5);
    CHECK_SHORTAGE(status, cause);
    set_limit(template, resource, plenty);
    await_recovery();
}

PROCESS_CASE(a_queue_recovers_from_its_templates_lack_of_descriptors) {
    check_template_recovers(RLIMIT_NOFILE, "Too many open files");
}

// Root has no limit on processes.
PROCESS_CASE(a_queue_recovers_from_its_templates_lack_of_processes) {
    drop_privileges();
    check_template_recovers(RLIMIT_NPROC, "Resource temporarily unavailable");
}

CASE(a_start_with_no_process_or_thread_to_be_had_can_be_tried_again) {
    drop_privileges();
    declare(obey, NULL, "");
    rlim_t plenty = set_limit(0, RLIMIT_NPROC, 0);
    tymeac_status status = tymeac_start(scheduler);
    CHECK_SHORTAGE(status == TYMEAC_OK ? call_patiently(0, RETURN) : status, "unavailable");
    set_limit(0, RLIMIT_NPROC, plenty);
    CHECK_OK(tymeac_start(scheduler));
    await_recovery();
}

CASE(a_queue_recovers_from_the_hosts_lack_of_threads) {
    drop_privileges();
    start("");
    rlim_t plenty = set_limit(0, RLIMIT_NPROC, 0);
    tymeac_status status = call_patiently(0, RETURN);
    if (isolation == TYMEAC_THREAD || status != TYMEAC_OK)
        CHECK_SHORTAGE(status, "unavailable");
    set_limit(0, RLIMIT_NPROC, plenty);
    await_recovery();
}

static uint8_t zeros[LARGE];

// Replies with as many bytes as the start of its input says.
static int reply_as_asked(tymeac_job *job, void *user_data) {
    (void)user_data;
    size_t len;
    memcpy(&len, tymeac_job_input(job).data, sizeof len);
    seen->pid[0] = getpid();
    return tymeac_job_reply(job, zeros, len);
}

static tymeac_status exchange(size_t in, size_t out) {
    tymeac_call_options options = with_timeout(PATIENCE_MS);
    memcpy(zeros, &out, sizeof out);
    return tymeac_call(work, zeros, in + sizeof out, &options, NULL);
}

static void start_exchanges(void) {
    declare(reply_as_asked, NULL, "");
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(exchange(0, 0));
}

static rlim_t leave_memory(pid_t pid, size_t spare) {
    return set_limit(pid, RLIMIT_AS, process_status(pid, "VmSize") * 1024 + spare);
}

// A payload is copied more than once, and each amount of spare memory makes another copy fail.
static void check_recovery_from_lack_of_memory(pid_t pid) {
    enum { PAYLOAD = 100 * MiB };
    for (size_t spare = 16 * MiB; spare < PAYLOAD + 32 * MiB; spare += PAYLOAD) {
        rlim_t plenty = leave_memory(pid, spare);
        CHECK_SHORTAGE(exchange(PAYLOAD, 0), "memory");
        CHECK_SHORTAGE(exchange(0, PAYLOAD), "memory");
        CHECK_OK(exchange(0, 0));
        set_limit(pid, RLIMIT_AS, plenty);
        if (isolation == TYMEAC_THREAD)
            break;
    }
    CHECK_OK(exchange(PAYLOAD, PAYLOAD));
}

CASE(a_payload_for_which_the_host_has_no_memory_fails_alone) {
    start_exchanges();
    check_recovery_from_lack_of_memory(getpid());
}

PROCESS_CASE(a_payload_for_which_the_worker_has_no_memory_fails_alone) {
    start_exchanges();
    pid_t worker = seen->pid[0];
    check_recovery_from_lack_of_memory(worker);
    CHECK_EQUAL(seen->pid[0], worker);
}

CASE(a_queue_recovers_from_a_lack_of_memory_for_a_new_worker) {
    start("");
    CHECK_OK(call(0, RETURN));
    set_options("work", "max_workers=2");
    tymeac_request *held = hold(1);
    rlim_t plenty = leave_memory(getpid(), MiB);
    tymeac_request *waiting = submit(2, RETURN);
    CHECK_STATUS(tymeac_wait(waiting, 4 * MOMENT_MS), TYMEAC_PENDING);
    set_limit(0, RLIMIT_AS, plenty);
    FINISH(waiting, TYMEAC_OK);
    release(1);
    FINISH(held, TYMEAC_OK);
}

CASE(a_backlog_that_uses_up_the_hosts_memory_is_refused_and_then_served) {
    start("capacity=100000000");
    tymeac_request *held = hold(0);
    rlim_t plenty = leave_memory(getpid(), 8 * MiB);
    tymeac_status status;
    int accepted = 0;
    while ((status = tymeac_post(work, &(task){.id = 1}, sizeof(task), NULL)) == TYMEAC_OK)
        accepted++;
    set_limit(0, RLIMIT_AS, plenty);
    CHECK_SHORTAGE(status, "memory");
    release(0);
    FINISH(held, TYMEAC_OK);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_EQUAL(seen->runs[1], accepted);
}

PROCESS_CASE(a_file_size_limit_that_leaves_no_room_for_a_channel_is_named) {
    signal(SIGXFSZ, SIG_DFL);
    rlim_t plenty = set_limit(0, RLIMIT_FSIZE, 0);
    declare(obey, NULL, "");
    tymeac_status status = tymeac_start(scheduler);
    CHECK_SHORTAGE(status == TYMEAC_OK ? call_patiently(0, RETURN) : status, "file size limit");
    set_limit(0, RLIMIT_FSIZE, plenty);
    // A template keeps the limits that it was forked with.
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(call(0, RETURN));
}

PROCESS_CASE(a_queue_recovers_from_the_hosts_file_size_limit) {
    signal(SIGXFSZ, SIG_DFL);
    start("");
    rlim_t plenty = set_limit(0, RLIMIT_FSIZE, 0);
    CHECK_SHORTAGE(call_patiently(0, RETURN), "file size limit");
    set_limit(0, RLIMIT_FSIZE, plenty);
    await_recovery();
}

PROCESS_CASE(a_payload_past_the_file_size_limit_fails_alone) {
    signal(SIGXFSZ, SIG_DFL);
    rlim_t plenty = set_limit(0, RLIMIT_FSIZE, 16 * MiB);
    start_exchanges();
    pid_t worker = seen->pid[0];
    CHECK_SHORTAGE(exchange(20 * MiB, 0), "file size limit");
    CHECK_SHORTAGE(exchange(0, 20 * MiB), "file size limit");
    CHECK_OK(exchange(MiB, MiB));
    set_limit(0, RLIMIT_FSIZE, plenty);
    set_limit(worker, RLIMIT_FSIZE, plenty);
    CHECK_OK(exchange(20 * MiB, 40 * MiB));
    CHECK_EQUAL(seen->pid[0], worker);
}
