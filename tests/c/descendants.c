// What a worker has started ends with it, however far it has run from its parent.

#include "harness.h"

enum { CHILD, IN_OWN_GROUP, IN_OWN_SESSION, DAEMON, BELOW_DAEMON, KINDS };

// The descendants of each task's job.
static atomic_int (*families)[KINDS];

static _Noreturn void settle(atomic_int *pid) {
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    *pid = getpid();
    // Bounds its life if the case fails.
    sleep(PATIENCE_MS / 1000 + 5);
    _exit(0);
}

static void start_family(atomic_int *family) {
    if (fork() == 0)
        settle(&family[CHILD]);
    if (fork() == 0 && setpgid(0, 0) == 0)
        settle(&family[IN_OWN_GROUP]);
    if (fork() == 0 && setsid() > 0)
        settle(&family[IN_OWN_SESSION]);
    if (fork() == 0 && setsid() > 0) {
        if (fork() != 0)
            _exit(0);
        settle(&family[fork() == 0 && setsid() > 0 ? BELOW_DAEMON : DAEMON]);
    }
    for (int kind = 0; kind < KINDS; kind++)
        AWAIT(family[kind]);
}

static int obey_with_a_family(tymeac_job *job, void *user_data) {
    task todo;
    memcpy(&todo, tymeac_job_input(job).data, sizeof todo);
    start_family(families[todo.id]);
    return obey(job, user_data);
}

static void prepare(const char *options) {
    families = shared_memory(8 * sizeof *families);
    declare(obey_with_a_family, NULL, options);
}

static int count_living(int id) {
    int count = 0;
    for (int kind = 0; kind < KINDS; kind++)
        count += is_running(families[id][kind]);
    return count;
}

PROCESS_CASE(descendants_in_sessions_of_their_own_end_with_their_worker) {
    prepare("");
    CHECK_OK(tymeac_start(scheduler));

    CHECK_STATUS(call(0, ABORT), TYMEAC_WORKER_CRASH);
    AWAIT(count_living(0) == 0);

    CHECK_OK(call(1, RETIRE));
    AWAIT(count_living(1) == 0);

    tymeac_request *request = hold(2);
    CHECK_EQUAL(count_living(2), KINDS);
    set_options("work", "run_timeout=1ms");
    FINISH(request, TYMEAC_RUN_TIMEOUT);
    AWAIT(count_living(2) == 0);

    set_options("work", "run_timeout=none");
    CHECK_OK(call(3, RETURN));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_EQUAL(count_living(3), 0);
}

PROCESS_CASE(the_death_of_one_worker_spares_the_descendants_of_another) {
    prepare("max_workers=2");
    CHECK_OK(tymeac_start(scheduler));
    tymeac_request *bystander = hold(0);
    CHECK_STATUS(call(1, ABORT), TYMEAC_WORKER_CRASH);
    AWAIT(count_living(1) == 0);
    CHECK_EQUAL(count_living(0), KINDS);
    release(0);
    FINISH(bystander, TYMEAC_OK);
}

PROCESS_CASE(the_children_of_a_worker_end_when_its_template_is_killed) {
    prepare("");
    CHECK_OK(tymeac_start(scheduler));
    tymeac_request *request = hold(0);
    CHECK(kill(parent_of(seen->pid[0]), SIGKILL) == 0);
    FINISH(request, TYMEAC_WORKER_CRASH);
    AWAIT(!is_running(families[0][CHILD]));
    for (int kind = 0; kind < KINDS; kind++)
        kill(families[0][kind], SIGKILL);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    AWAIT(reap_orphans());
}

static void wait_for_release(void) { pass_gate(&seen->gate[0]); }

// It has a copy of every descriptor of the host's, so none of them shows the host's end.
static atomic_int *surviving_copy;

static void be_a_busy_host(void) {
    CHECK_OK(tymeac_start(scheduler));
    submit(0, HANG);
    AWAIT(seen->runs[0]);
    CHECK_OK(call(1, RETURN));
    *surviving_copy = fork_copy(wait_for_release);
    pause();
}

PROCESS_CASE(a_killed_host_leaves_no_descendant_even_if_a_copy_of_it_lives_on) {
    surviving_copy = shared_memory(sizeof *surviving_copy);
    prepare("max_workers=2");
    pid_t host = fork_copy(be_a_busy_host);
    AWAIT(*surviving_copy);
    pid_t template = parent_of(seen->pid[0]);
    stop_process(seen->pid[1]);
    CHECK(kill(host, SIGKILL) == 0);
    AWAIT(!is_running(seen->pid[0]) && !is_running(seen->pid[1]) && !is_running(template));
    AWAIT(count_living(0) + count_living(1) == 0);
    CHECK(is_running(*surviving_copy));
    release(0);
    AWAIT(reap_orphans());
}
