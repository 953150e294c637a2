// Shutting down, and starting again.

#include "harness.h"

static void *shut_down(void *unused) {
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    return unused;
}

CASE(shutdown_refuses_new_work_and_finishes_what_it_accepted) {
    int descriptors = count_descriptors();
    start("");
    tymeac_request *requests[1000] = {hold(0)};
    for (int id = 1; id < COUNT(requests); id++)
        requests[id] = submit(id, RETURN);
    pthread_t thread = begin_shutdown();
    release(0);
    pthread_join(thread, NULL);
    for (int id = 0; id < COUNT(requests); id++) {
        CHECK_OK(tymeac_wait(requests[id], 0));
        tymeac_request_free(requests[id]);
    }
    CHECK_STATUS(call(0, RETURN), TYMEAC_SHUTDOWN);
    CHECK_EQUAL(count_descriptors(), descriptors);
    CHECK_OK(tymeac_shutdown(scheduler, 0));
}

static int ask_for_more(tymeac_job *job, void *gate) {
    (void)job;
    pass_gate(gate);
    CHECK_OK(call(0, RETURN));
    return tymeac_post(work, &(task){1, NAP, 5000}, sizeof(task), NULL);
}

CASE(shutdown_finishes_the_requests_that_handlers_make) {
    start("");
    atomic_int gate = 0;
    CHECK_OK(tymeac_add_queue(scheduler, "front", TYMEAC_THREAD, ask_for_more, &gate));
    tymeac_request *request;
    CHECK_OK(tymeac_submit(tymeac_lookup(scheduler, "front"), NULL, 0, NULL, &request));
    pthread_t thread = begin_shutdown();
    open_gate(&gate);
    pthread_join(thread, NULL);
    CHECK(seen->returned[0] && seen->returned[1]);
    FINISH(request, TYMEAC_OK);
}

PROCESS_CASE(shutdown_replaces_crashed_workers_to_finish_the_backlog) {
    start("");
    tymeac_request *held = hold(0), *crash = submit(1, ABORT), *last = submit(2, RETURN);
    pthread_t thread = begin_shutdown();
    release(0);
    pthread_join(thread, NULL);
    FINISH(held, TYMEAC_OK);
    FINISH(crash, TYMEAC_WORKER_CRASH);
    FINISH(last, TYMEAC_OK);
}

CASE(after_the_grace_the_rest_ends_and_only_a_thread_is_left) {
    start("");
    tymeac_request *running = hold(0), *waiting = submit(1, RETURN);
    tymeac_status expected = isolation == TYMEAC_THREAD ? TYMEAC_PENDING : TYMEAC_OK;
    int64_t began = now_us();
    CHECK_STATUS(tymeac_shutdown(scheduler, 30), expected);
    CHECK(now_us() - began >= 30000);
    CHECK_STATUS(tymeac_wait(running, 0), TYMEAC_SHUTDOWN);
    CHECK_STATUS(tymeac_wait(waiting, 0), TYMEAC_SHUTDOWN);
    CHECK_EQUAL(is_running(seen->tid[0]), isolation == TYMEAC_THREAD);
    CHECK_STATUS(tymeac_shutdown(scheduler, 0), expected);

    release(0);
    AWAIT(tymeac_shutdown(scheduler, 0) == TYMEAC_OK);
    CHECK_EQUAL(seen->runs[1], 0);
    FINISH(running, TYMEAC_SHUTDOWN);
    FINISH(waiting, TYMEAC_SHUTDOWN);
}

CASE(shutdown_lets_go_of_cancelled_parts_that_no_worker_came_for) {
    start("");
    tymeac_request *running = hold(0), *waiting = submit(1, RETURN);
    CHECK_OK(tymeac_cancel(waiting, false));
    FINISH(waiting, TYMEAC_CANCELLED);
    CHECK_OK(tymeac_cancel(running, true));
    FINISH(running, TYMEAC_CANCELLED);
    // Nothing is unfinished, so a thread is dismissed before it can look at the list again.
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, shut_down, NULL) == 0);
    AWAIT(other_threads_are_asleep());
    release(0);
    pthread_join(thread, NULL);
}

THREAD_CASE(shutdown_never_waits_for_a_stuck_thread) {
    start("run_timeout=30ms");
    tymeac_request *request = hold(0);
    CHECK_STATUS(tymeac_shutdown(scheduler, -1), TYMEAC_PENDING);
    FINISH(request, TYMEAC_RUN_TIMEOUT);
    release(0);
    AWAIT(tymeac_shutdown(scheduler, -1) == TYMEAC_OK);
}

THREAD_CASE(a_stuck_thread_may_return_after_its_scheduler_is_freed) {
    start("run_timeout=30ms");
    FINISH(hold(0), TYMEAC_RUN_TIMEOUT);
    tymeac_free(scheduler);
    scheduler = NULL;
    release(0);
    AWAIT(seen->returned[0]);
}

static void block_in_callback(tymeac_request *request, void *gates) {
    (void)request;
    open_gate((atomic_int *)gates);
    pass_gate((atomic_int *)gates + 1);
}

CASE(shutdown_is_pending_while_a_callback_outstays_the_grace) {
    start("");
    atomic_int gates[2] = {0};
    tymeac_request *request = hold(0);
    CHECK_OK(tymeac_on_done(request, block_in_callback, gates));
    release(0);
    AWAIT(gates[0]);
    CHECK_STATUS(tymeac_shutdown(scheduler, 10), TYMEAC_PENDING);
    open_gate(&gates[1]);
    AWAIT(tymeac_shutdown(scheduler, 10) == TYMEAC_OK);
    FINISH(request, TYMEAC_OK);
}

static int shut_down_from_handler(tymeac_job *job, void *user_data) {
    (void)job, (void)user_data;
    CHECK_STATUS(tymeac_shutdown(scheduler, -1), TYMEAC_DEADLOCK);
    return 0;
}

THREAD_CASE(a_handler_cannot_shut_its_scheduler_down) {
    declare(shut_down_from_handler, NULL, "");
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(tymeac_call(work, NULL, 0, NULL, NULL));
    CHECK_OK(tymeac_call(work, NULL, 0, NULL, NULL));
}

CASE(a_scheduler_starts_again_after_a_shutdown) {
    declare(obey, NULL, "max_workers=2 min_workers=1");
    for (int id = 0; id < 30; id++) {
        CHECK_OK(tymeac_start(scheduler));
        CHECK_OK(tymeac_start(scheduler));
        if (id % 2)
            CHECK_OK(call(id, RETURN));
        CHECK_OK(tymeac_shutdown(scheduler, -1));
    }
}

static void *call_until_refused(void *successes) {
    tymeac_status status;
    while ((status = call(0, RETURN)) == TYMEAC_OK)
        ++*(atomic_int *)successes;
    CHECK_STATUS(status, TYMEAC_SHUTDOWN);
    return NULL;
}

CASE(a_call_that_races_with_shutdown_is_either_refused_or_served) {
    declare(obey, NULL, "max_workers=2");
    atomic_int successes = 0;
    for (int round = 0; round < 10; round++) {
        CHECK_OK(tymeac_start(scheduler));
        int before = successes;
        pthread_t threads[3];
        for (int i = 0; i < COUNT(threads); i++)
            CHECK(pthread_create(&threads[i], NULL, call_until_refused, &successes) == 0);
        AWAIT(successes > before + 20);
        CHECK_OK(tymeac_shutdown(scheduler, -1));
        for (int i = 0; i < COUNT(threads); i++)
            pthread_join(threads[i], NULL);
        CHECK_EQUAL(seen->runs[0], successes);
    }
}
