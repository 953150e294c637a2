// An operator's pause, resume and kill.

#include "harness.h"

enum { WARM_UP = 500, FOLLOWERS = 100 };

CASE(a_queue_that_is_paused_before_the_start_keeps_its_work_until_a_shutdown) {
    declare(obey, NULL, "min_workers=1");
    CHECK_OK(tymeac_pause(scheduler, "work"));
    CHECK_OK(tymeac_start(scheduler));
    tymeac_request *kept = submit(0, RETURN);
    FINISH(submit_with((task){.id = 1}, with_timeout(MOMENT_MS)), TYMEAC_REQUEST_TIMEOUT);
    CHECK_EQUAL(count_in_stats("\"state\":\"paused\""), 1);
    CHECK_EQUAL(seen->started, 0);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    FINISH(kept, TYMEAC_OK);
}

CASE(a_pause_recalls_what_was_sent_ahead_and_keeps_its_order) {
    start("");
    for (int id = 0; id < WARM_UP; id++)
        CHECK_OK(call(id, RETURN));
    tymeac_request *running = submit(WARM_UP, HOLD), *followers[FOLLOWERS];
    for (int n = 0; n < FOLLOWERS; n++)
        followers[n] = submit(WARM_UP + 1 + n, RETURN);
    AWAIT(seen->runs[WARM_UP]);
    CHECK_OK(tymeac_pause(scheduler, "work"));
    release(WARM_UP);
    FINISH(running, TYMEAC_OK);
    CHECK_STATUS(tymeac_wait(followers[0], MOMENT_MS), TYMEAC_PENDING);
    CHECK_EQUAL(seen->started, WARM_UP + 1);
    CHECK_OK(tymeac_resume(scheduler, "work"));
    for (int n = 0; n < FOLLOWERS; n++) {
        FINISH(followers[n], TYMEAC_OK);
        CHECK_EQUAL(seen->position[WARM_UP + 1 + n], WARM_UP + 1 + n);
    }
}

CASE(nothing_that_is_submitted_after_a_pause_starts_before_the_resume) {
    start("max_workers=2");
    for (int id = 0; id < 4000; id += 2) {
        tymeac_request *before = submit(id, RETURN);
        CHECK_OK(tymeac_pause(scheduler, "work"));
        tymeac_request *after = submit(id + 1, RETURN);
        for (int64_t until = now_us() + id % 50; now_us() < until;)
            continue;
        CHECK_EQUAL(seen->runs[id + 1], 0);
        CHECK_OK(tymeac_resume(scheduler, "work"));
        FINISH(before, TYMEAC_OK);
        FINISH(after, TYMEAC_OK);
    }
}

static void pause_kill_and_resume(tymeac_job *job) {
    tymeac_scheduler *own = tymeac_job_scheduler(job);
    CHECK_OK(tymeac_pause(own, "work"));
    CHECK_OK(tymeac_kill(own, "work", 1));
    tymeac_request *request = submit(1, RETURN);
    CHECK_STATUS(tymeac_wait(request, MOMENT_MS), TYMEAC_PENDING);
    CHECK_OK(tymeac_resume(own, "work"));
    FINISH(request, TYMEAC_OK);
    CHECK_STATUS(tymeac_kill(own, "work", 1), TYMEAC_NOT_FOUND);
}

CASE(a_handler_pauses_kills_and_resumes) {
    start_with_front("", "");
    tymeac_request *victim = hold(0);
    CHECK_OK(call_script(front, pause_kill_and_resume));
    FINISH(victim, TYMEAC_WORKER_CRASH);
    release(0);
    AWAIT(tymeac_shutdown(scheduler, -1) == TYMEAC_OK);
}

CASE(a_kill_hits_one_worker_and_spares_the_other) {
    start("max_workers=2");
    tymeac_request *victim = hold(0), *bystander = hold(1), *waiting = submit(2, RETURN);
    CHECK_OK(tymeac_kill(scheduler, "work", 1));
    CHECK_STATUS(tymeac_wait(victim, PATIENCE_MS), TYMEAC_WORKER_CRASH);
    CHECK_MENTIONS(tymeac_error(victim), "operator");
    CHECK_EQUAL(tymeac_error_signal(victim), isolation == TYMEAC_PROCESS ? SIGKILL : 0);
    tymeac_request_free(victim);
    FINISH(waiting, TYMEAC_OK);
    release(1);
    FINISH(bystander, TYMEAC_OK);
    release(0);
    AWAIT(tymeac_shutdown(scheduler, -1) == TYMEAC_OK);
}

static atomic_int closes;

static void count_close(void *user_data, void *state) {
    (void)user_data, (void)state;
    closes++;
}

THREAD_CASE(a_shutdown_is_pending_until_a_thread_that_was_given_up_on_has_closed) {
    declare(obey, NULL, "");
    CHECK_OK(tymeac_set_hooks(scheduler, "work", NULL, count_close));
    CHECK_OK(tymeac_start(scheduler));
    tymeac_request *victim = hold(0);
    CHECK_OK(tymeac_kill(scheduler, "work", 1));
    FINISH(victim, TYMEAC_WORKER_CRASH);
    CHECK_STATUS(tymeac_shutdown(scheduler, -1), TYMEAC_PENDING);
    CHECK_STATUS(tymeac_start(scheduler), TYMEAC_SHUTDOWN);
    CHECK_STATUS(tymeac_shutdown(scheduler, -1), TYMEAC_PENDING);
    CHECK_EQUAL(closes, 0);
    release(0);
    AWAIT(tymeac_shutdown(scheduler, -1) == TYMEAC_OK);
    CHECK_EQUAL(closes, 1);
}

PROCESS_CASE(a_kill_ends_the_wait_of_a_shutdown) {
    start("");
    tymeac_request *victim = hold(0);
    pthread_t shutdown = begin_shutdown();
    CHECK_OK(tymeac_kill(scheduler, "work", 1));
    FINISH(victim, TYMEAC_WORKER_CRASH);
    pthread_join(shutdown, NULL);
}

static void *keep_killing(void *is_over) {
    while (!*(atomic_bool *)is_over) {
        char *stats = tymeac_stats(scheduler);
        const char *id = strstr(stats, "\"id\":");
        if (id && !strstr(stats, "starting"))
            tymeac_kill(scheduler, "work", strtoull(id + 5, NULL, 10));
        free(stats);
        usleep(500);
    }
    return NULL;
}

CASE(kills_at_any_moment_run_no_job_twice_and_lose_none) {
    enum { JOBS = 20000, WINDOW = 50 };
    start("max_workers=2");
    atomic_bool is_over = false;
    pthread_t killer = spawn(keep_killing, &is_over);
    for (int first = 0; first < JOBS; first += WINDOW) {
        tymeac_request *requests[WINDOW];
        for (int n = 0; n < WINDOW; n++)
            requests[n] = submit(first + n, RETURN);
        for (int n = 0; n < WINDOW; n++) {
            bool is_done = tymeac_wait(requests[n], PATIENCE_MS) == TYMEAC_OK;
            FINISH(requests[n], is_done ? TYMEAC_OK : TYMEAC_WORKER_CRASH);
            CHECK(seen->runs[first + n] == 1 || (!is_done && seen->runs[first + n] == 0));
        }
    }
    is_over = true;
    pthread_join(killer, NULL);
    CHECK_EQUAL(statistic("completed") + statistic("failed"), JOBS);
    AWAIT(tymeac_shutdown(scheduler, -1) == TYMEAC_OK);
}

THREAD_CASE(wrong_arguments_operate_on_nothing) {
    tymeac_status (*const switches[])(tymeac_scheduler *, const char *) = {tymeac_pause,
                                                                           tymeac_resume};
    declare(obey, NULL, "");
    for (int i = 0; i < COUNT(switches); i++) {
        CHECK_STATUS(switches[i](NULL, "work"), TYMEAC_INVALID);
        CHECK_STATUS(switches[i](scheduler, NULL), TYMEAC_INVALID);
        CHECK_STATUS(switches[i](scheduler, "\xff"), TYMEAC_INVALID);
        CHECK_STATUS(switches[i](scheduler, "wrok"), TYMEAC_NOT_FOUND);
        CHECK_MENTIONS(tymeac_last_error(), "\"work\"");
    }
    CHECK_STATUS(tymeac_kill(NULL, "work", 1), TYMEAC_INVALID);
    CHECK_STATUS(tymeac_kill(scheduler, NULL, 1), TYMEAC_INVALID);
    CHECK_STATUS(tymeac_kill(scheduler, "wrok", 1), TYMEAC_NOT_FOUND);
    CHECK(tymeac_kill(scheduler, "work", 1) != TYMEAC_OK);
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(call(0, RETURN));
    CHECK_STATUS(tymeac_kill(scheduler, "work", 0), TYMEAC_NOT_FOUND);
    CHECK_STATUS(tymeac_kill(scheduler, "work", UINT64_MAX), TYMEAC_NOT_FOUND);
    CHECK_EQUAL(statistic("id"), 1);
}
