// Reloading a plugin from C, against callers, operators and a shutdown that do not hold still.

#include "plugin_builder.h"

enum { CALLERS = 3, BATCH = 64 };

static atomic_bool is_over;
// No request that is submitted after this has risen may get an older version.
static atomic_int least_version = 1;
static atomic_long served;

static void *keep_submitting(void *size) {
    while (!is_over) {
        int least = least_version;
        tymeac_request *requests[BATCH];
        for (intptr_t i = 0; i < (intptr_t)size; i++)
            CHECK_OK(tymeac_submit(work, "", 0, NULL, &requests[i]));
        for (intptr_t i = 0; i < (intptr_t)size; i++, served++) {
            CHECK_OK(tymeac_wait(requests[i], PATIENCE_MS));
            CHECK(tymeac_output(requests[i]).data[0] - '0' >= least);
            tymeac_request_free(requests[i]);
        }
        // Leaves a processor for the compiler.
        usleep(100);
    }
    return NULL;
}

static void start_version_1(const char *options) {
    build_plugin("versioned.c");
    work = add_plugin("work", "serve", options);
    CHECK_OK(tymeac_start(scheduler));
    CHECK_REPLY(work, "", "1");
}

static void under_load(void (*act)(void)) {
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        callers[i] = spawn(keep_submitting, (void *)(intptr_t)(i ? 1 : BATCH));
    AWAIT(served > BATCH);
    act();
    is_over = true;
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    CHECK_EQUAL(statistic("failed"), 0);
}

static void fail_twice_and_succeed(void) {
    build_plugin("versioned.c -DVERSION=0 -DON_OPEN=refuse");
    CHECK_STATUS(tymeac_reload(scheduler, "work", NULL), TYMEAC_STARTUP);
    CHECK_MENTIONS(tymeac_last_error(), "no licence");
    CHECK_STATUS(tymeac_reload(scheduler, "work", "/nowhere.so"), TYMEAC_STARTUP);
    CHECK_REPLY(work, "", "1");

    build_plugin("versioned.c -DVERSION=2");
    CHECK_OK(tymeac_reload(scheduler, "work", NULL));
    least_version = 2;
    CHECK_EQUAL(counter("closed 1"), counter("opened 1"));
    CHECK_REPLY(work, "", "2");
}

CASE(a_reload_under_load_loses_nothing_whether_it_fails_or_not) {
    start_version_1("min_workers=3 max_workers=3");
    AWAIT(counter("3 open"));
    under_load(fail_twice_and_succeed);
    CHECK_EQUAL(counter("4 open"), 0);
}

static void *reload_often(void *unused) {
    for (int i = 0; i < 8; i++)
        CHECK_OK(tymeac_reload(scheduler, "work", NULL));
    return unused;
}

static void *meddle(void *is_done) {
    while (!*(atomic_bool *)is_done) {
        CHECK_OK(tymeac_pause(scheduler, "work"));
        set_options("work", "max_workers=1");
        usleep(300);
        CHECK_OK(tymeac_resume(scheduler, "work"));
        set_options("work", "max_workers=2");
        usleep(700);
    }
    return NULL;
}

static void reload_from_two_threads_and_meddle(void) {
    atomic_bool is_done = false;
    pthread_t meddler = spawn(meddle, &is_done), other = spawn(reload_often, NULL);
    reload_often(NULL);
    pthread_join(other, NULL);
    is_done = true;
    pthread_join(meddler, NULL);
}

CASE(reloads_race_each_other_pauses_resizing_and_retirements) {
    start_version_1("max_workers=2 recycle_after=50 idle_timeout=1ms");
    under_load(reload_from_two_threads_and_meddle);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_EQUAL(counter("3 open"), 0);
    CHECK_EQUAL(counter("open"), 0);
}

static void *reload_until_over(void *unused) {
    while (!is_over) {
        tymeac_status status = tymeac_reload(scheduler, "work", NULL);
        if (status != TYMEAC_OK)
            CHECK_STATUS(status, TYMEAC_SHUTDOWN);
    }
    return unused;
}

CASE(reloads_race_shutdowns_and_starts) {
    start_version_1("min_workers=2 max_workers=2");
    pthread_t reloader = spawn(reload_until_over, NULL);
    for (int round = 0; round < 30; round++) {
        CHECK_OK(tymeac_start(scheduler));
        tymeac_request *request;
        CHECK_OK(tymeac_submit(work, "", 0, NULL, &request));
        usleep(round * 300);
        CHECK_OK(tymeac_shutdown(scheduler, -1));
        FINISH(request, TYMEAC_OK);
        CHECK_EQUAL(counter("open"), 0);
    }
    is_over = true;
    pthread_join(reloader, NULL);
}

static void reload_from_handler(tymeac_job *job) {
    CHECK_STATUS(tymeac_reload(tymeac_job_scheduler(job), "work", NULL), TYMEAC_DEADLOCK);
}

CASE(a_handler_that_reloads_is_told_of_the_deadlock) {
    build_plugin("versioned.c");
    front = add_queue("front", run_script, NULL, "");
    add_plugin("work", "serve", "");
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(call_script(front, reload_from_handler));
}

static void operate_in_copy(void) {
    CHECK_STATUS(tymeac_reload(scheduler, "work", NULL), TYMEAC_FORKED);
    CHECK_STATUS(tymeac_pause(scheduler, "work"), TYMEAC_FORKED);
    CHECK_STATUS(tymeac_kill(scheduler, "work", 1), TYMEAC_FORKED);
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(tymeac_reload(scheduler, "work", NULL));
    CHECK_REPLY(work, "", "2");
    CHECK_OK(tymeac_shutdown(scheduler, -1));
}

CASE(a_forked_copy_reloads_only_a_scheduler_that_it_has_started) {
    start_version_1("");
    build_plugin("versioned.c -DVERSION=2");
    CHECK_EQUAL(await_end(fork_copy(operate_in_copy)), 0);
    CHECK_REPLY(work, "", "1");
}
