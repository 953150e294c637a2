// The ways to ask, and to learn the outcome.

#include "harness.h"

CASE(a_call_returns_the_reply_from_where_the_isolation_says) {
    start("");
    task todo = {.id = 7};
    tymeac_request *request;
    CHECK_OK(tymeac_call(work, &todo, sizeof todo, NULL, &request));
    CHECK(output_is(request, &todo, sizeof todo));
    CHECK_EQUAL(tymeac_error_code(request), 0);
    CHECK_EQUAL(tymeac_error_signal(request), 0);
    CHECK_EQUAL(tymeac_error_exit_code(request), -1);
    CHECK_EQUAL(seen->pid[7] == getpid(), isolation == TYMEAC_THREAD);
    CHECK(seen->tid[7] != gettid());
    FINISH(request, TYMEAC_OK);
}

CASE(a_failing_handler_gives_its_code_and_message_and_keeps_its_worker) {
    start("");
    tymeac_request *request;
    CHECK_STATUS(tymeac_call(work, &(task){0, FAIL, -42}, sizeof(task), NULL, &request),
                 TYMEAC_FAILED);
    CHECK_MENTIONS(tymeac_last_error(), "told to fail");
    CHECK_MENTIONS(tymeac_error(request), "told to fail");
    CHECK_EQUAL(tymeac_error_code(request), -42);
    FINISH(request, TYMEAC_FAILED);
    CHECK_OK(call(1, RETURN));
    CHECK_EQUAL(seen->tid[1], seen->tid[0]);
}

CASE(giving_up_a_wait_does_nothing_to_the_request) {
    start("");
    tymeac_request *request = hold(0);
    CHECK_STATUS(tymeac_wait(request, 0), TYMEAC_PENDING);
    int64_t began = now_us();
    CHECK_STATUS(tymeac_wait(request, 20), TYMEAC_PENDING);
    CHECK(now_us() - began >= 20000);
    CHECK(!tymeac_error(request) && output_is(request, "", 0));
    release(0);
    CHECK_OK(tymeac_wait(request, INT64_MAX));
    FINISH(request, TYMEAC_OK);
}

static void *wait_for_success(void *request) {
    CHECK_OK(tymeac_wait(request, -1));
    return NULL;
}

CASE(several_threads_wait_for_one_request) {
    start("");
    tymeac_request *request = hold(0);
    pthread_t threads[4];
    for (int i = 0; i < COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, wait_for_success, request) == 0);
    AWAIT(other_threads_are_asleep());
    release(0);
    for (int i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    FINISH(request, TYMEAC_OK);
}

static void *call_many_times(void *next_id) {
    for (int id; (id = (*(atomic_int *)next_id)++) < 4000;) {
        task todo = {.id = id};
        tymeac_request *request;
        CHECK_OK(tymeac_call(work, &todo, sizeof todo, NULL, &request));
        CHECK(output_is(request, &todo, sizeof todo) && seen->runs[id] == 1);
        tymeac_request_free(request);
    }
    return NULL;
}

CASE(concurrent_callers_each_get_their_own_reply) {
    start("max_workers=3");
    atomic_int next_id = 0;
    pthread_t threads[6];
    for (int i = 0; i < COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, call_many_times, &next_id) == 0);
    for (int i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

CASE(posts_and_freed_requests_run_with_nobody_waiting) {
    start("");
    for (int id = 0; id < 5000; id++)
        CHECK_OK(tymeac_post(work, &(task){.id = id}, sizeof(task), NULL));
    AWAIT(seen->started == 5000);
    for (int id = 5000; id < 10000; id++)
        tymeac_request_free(submit(id, RETURN));
    AWAIT(seen->started == 10000);
}

CASE(a_failed_post_is_counted_and_logged) {
    begin_capture(STDERR_FILENO);
    start("");
    CHECK_OK(tymeac_post(work, &(task){0, FAIL, 1}, sizeof(task), NULL));
    AWAIT(statistic("failed") == 1);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_MENTIONS(end_capture(), "told to fail");
}

static void count_call(tymeac_request *request, void *calls) {
    CHECK(tymeac_wait(request, 0) != TYMEAC_PENDING);
    ++*(atomic_int *)calls;
}

static void note_thread(tymeac_request *request, void *tid) {
    (void)request;
    *(atomic_int *)tid = gettid();
}

CASE(a_callback_runs_on_the_pool_or_at_once_if_the_request_has_ended) {
    start("");
    atomic_int tid = 0;
    tymeac_request *request = hold(0);
    CHECK_OK(tymeac_on_done(request, note_thread, &tid));
    release(0);
    AWAIT(tid);
    CHECK(tid != gettid() && tid != seen->tid[0]);
    CHECK_OK(tymeac_on_done(request, note_thread, &tid));
    CHECK_EQUAL(tid, gettid());
    FINISH(request, TYMEAC_OK);
}

CASE(each_callback_is_called_once_even_if_its_request_was_freed) {
    start("max_workers=2");
    atomic_int calls[3000] = {0};
    for (int id = 0; id < COUNT(calls); id++) {
        tymeac_request *request = submit(id, RETURN);
        CHECK_OK(tymeac_on_done(request, count_call, &calls[id]));
        if (id % 3 == 0)
            tymeac_cancel(request, false);
        CHECK_OK(tymeac_on_done(request, count_call, &calls[id]));
        tymeac_request_free(request);
    }
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    for (int id = 0; id < COUNT(calls); id++)
        CHECK_EQUAL(calls[id], 2);
}

static void block_at_gate(tymeac_request *request, void *gate) {
    pass_gate(gate);
    tymeac_request_free(request);
}

CASE(blocked_callbacks_hold_up_neither_requests_nor_other_callbacks) {
    start("");
    atomic_int gate = 0, calls = 0;
    tymeac_request *held = hold(0);
    for (int id = 1; id <= 4; id++)
        CHECK_OK(tymeac_on_done(submit(id, RETURN), block_at_gate, &gate));
    tymeac_request *last = submit(5, RETURN);
    CHECK_OK(tymeac_on_done(last, count_call, &calls));
    release(0);
    FINISH(held, TYMEAC_OK);
    FINISH(last, TYMEAC_OK);
    AWAIT(calls == 1);
    open_gate(&gate);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
}

static void call_free_and_submit_again(tymeac_request *request, void *links) {
    CHECK_OK(call(0, RETURN));
    FINISH(request, TYMEAC_OK);
    int id = ++*(atomic_int *)links;
    if (id < 100) {
        tymeac_request *next = submit(id, HOLD);
        CHECK_OK(tymeac_on_done(next, call_free_and_submit_again, links));
        release(id);
    }
}

CASE(a_callback_may_call_submit_and_free) {
    start("");
    atomic_int links = 0;
    CHECK_OK(tymeac_on_done(submit(0, HOLD), call_free_and_submit_again, &links));
    release(0);
    AWAIT(links == 100);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
}

static tymeac_request *submit_tagged(int id, task_action action, void *tag) {
    tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
    options.tag = tag;
    return submit_with((task){id, action, 0}, options);
}

CASE(the_descriptor_is_readable_exactly_while_there_is_a_next_request) {
    start("");
    int fd = tymeac_fd(scheduler), tags[2];
    CHECK(fd >= 0 && tymeac_fd(scheduler) == fd);
    tymeac_request *untagged = submit(0, RETURN);
    CHECK(!tymeac_tag(untagged));
    FINISH(untagged, TYMEAC_OK);
    tymeac_request *older = submit_tagged(1, HOLD, &tags[0]);
    tymeac_request *newer = submit_tagged(2, RETURN, &tags[1]);
    CHECK(!is_readable(fd, 0) && !tymeac_next(scheduler));

    CHECK_OK(tymeac_cancel(newer, false));
    CHECK(is_readable(fd, PATIENCE_MS));
    release(1);
    CHECK_OK(call(3, RETURN));
    CHECK(tymeac_next(scheduler) == newer && tymeac_tag(newer) == &tags[1]);
    CHECK(is_readable(fd, PATIENCE_MS));
    CHECK(tymeac_next(scheduler) == older && tymeac_tag(older) == &tags[0]);
    CHECK(!is_readable(fd, 0) && !tymeac_next(scheduler));
    FINISH(newer, TYMEAC_CANCELLED);
    FINISH(older, TYMEAC_OK);
}

CASE(a_tagged_request_that_is_freed_first_is_not_delivered) {
    start("");
    int fd = tymeac_fd(scheduler), tag;
    tymeac_request_free(submit_tagged(0, HOLD, &tag));
    release(0);
    CHECK_OK(call(1, RETURN));
    CHECK(!is_readable(fd, 0) && !tymeac_next(scheduler));

    tymeac_request *ended = submit_tagged(2, RETURN, &tag);
    CHECK(is_readable(fd, PATIENCE_MS));
    tymeac_request_free(ended);
    CHECK(!is_readable(fd, 0) && !tymeac_next(scheduler));
}

CASE(an_event_loop_gets_each_tagged_request_once) {
    start("max_workers=2");
    int deliveries[5000] = {0};
    for (int id = 0; id < COUNT(deliveries); id++)
        submit_tagged(id, RETURN, &deliveries[id]);
    for (int left = COUNT(deliveries); left > 0; left--) {
        CHECK(is_readable(tymeac_fd(scheduler), PATIENCE_MS));
        tymeac_request *request = tymeac_next(scheduler);
        CHECK(request);
        int *count = tymeac_tag(request);
        CHECK_EQUAL(++*count, 1);
        CHECK(output_is(request, &(task){.id = count - deliveries}, sizeof(task)));
        tymeac_request_free(request);
    }
    CHECK(!is_readable(tymeac_fd(scheduler), 0));
}

CASE(stats_describe_the_queue_and_its_workers) {
    start("capacity=2");
    CHECK_OK(call(0, RETURN));
    CHECK_STATUS(tymeac_call(work, &(task){1, FAIL, 1}, sizeof(task), NULL, NULL), TYMEAC_FAILED);
    tymeac_request *requests[] = {hold(2), submit(3, RETURN), submit(4, RETURN)};
    CHECK_STATUS(call(5, RETURN), TYMEAC_WAIT_LIST_FULL);

    CHECK_EQUAL(statistic("in_flight"), 3);
    CHECK_EQUAL(statistic("completed"), 1);
    CHECK_EQUAL(statistic("failed"), 1);
    CHECK_EQUAL(statistic("rejected"), 1);
    CHECK_EQUAL(statistic("pid"), seen->pid[2]);
    CHECK(count_in_stats("\"queues\":{\"work\":{") && count_in_stats("\"state\":\"normal\""));
    CHECK(count_in_stats("\"waiting\":[0,2]") && count_in_stats("\"state\":\"busy\""));

    release(2);
    for (int i = 0; i < COUNT(requests); i++)
        FINISH(requests[i], TYMEAC_OK);
    AWAIT(count_in_stats("\"state\":\"idle\"") && statistic("in_flight") == 0);
    CHECK_EQUAL(statistic("completed"), 4);
}

static int reply_with_id(tymeac_job *job, void *user_data) {
    (void)user_data;
    tymeac_id id = tymeac_job_id(job);
    return tymeac_job_reply(job, id.text, sizeof id.text);
}

CASE(each_request_has_its_own_id_which_its_handler_sees) {
    declare(reply_with_id, NULL, "");
    CHECK_OK(tymeac_start(scheduler));
    tymeac_id ids[200];
    for (int i = 0; i < COUNT(ids); i++) {
        tymeac_request *request;
        CHECK_OK(tymeac_call(work, NULL, 0, NULL, &request));
        ids[i] = tymeac_request_id(request);
        CHECK_EQUAL(strspn(ids[i].text, "0123456789abcdef"), 32);
        CHECK(output_is(request, ids[i].text, sizeof ids[i].text));
        for (int earlier = 0; earlier < i; earlier++)
            CHECK(strcmp(ids[earlier].text, ids[i].text) != 0);
        tymeac_request_free(request);
    }
}

CASE(a_request_outlives_its_scheduler_and_keeps_no_descriptor_open) {
    int descriptors = count_descriptors(), tag;
    start("");
    CHECK(tymeac_fd(scheduler) >= 0);
    tymeac_request *good = submit_tagged(0, RETURN, &tag);
    tymeac_request *bad = submit_with((task){1, FAIL, 3}, with_priority(2));
    tymeac_free(scheduler);
    scheduler = NULL;
    CHECK_EQUAL(count_descriptors(), descriptors);

    atomic_int calls = 0;
    CHECK_OK(tymeac_on_done(good, count_call, &calls));
    CHECK_EQUAL(calls, 1);
    CHECK(output_is(good, &(task){.id = 0}, sizeof(task)) && tymeac_tag(good) == &tag);
    CHECK_EQUAL(strlen(tymeac_request_id(good).text), 32);
    CHECK_STATUS(tymeac_cancel(good, true), TYMEAC_INVALID);
    CHECK_MENTIONS(tymeac_error(bad), "told to fail");
    FINISH(good, TYMEAC_OK);
    FINISH(bad, TYMEAC_FAILED);
}
