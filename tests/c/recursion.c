// A handler can do what a caller can.

#include "harness.h"

static void call_in_each_way(tymeac_job *job) {
    const tymeac_function *found = tymeac_lookup(tymeac_job_scheduler(job), "work");
    task todo = {0, RETURN, 42};
    tymeac_request *request;
    CHECK_OK(tymeac_call(found, &todo, sizeof todo, NULL, &request));
    CHECK(output_is(request, &todo, sizeof todo));
    CHECK(strcmp(tymeac_request_id(request).text, tymeac_job_id(job).text) != 0);
    FINISH(request, TYMEAC_OK);

    request = submit(1, HOLD);
    CHECK_STATUS(tymeac_wait(request, 1), TYMEAC_PENDING);
    release(1);
    FINISH(request, TYMEAC_OK);
    CHECK_OK(tymeac_post(work, &(task){2, HOLD, 0}, sizeof(task), NULL));
}

CASE(a_handler_calls_submits_and_posts_to_the_hosts_queue) {
    start_with_front("", "");
    CHECK_OK(call_script(front, call_in_each_way));
    release(2);
    AWAIT(seen->returned[2]);
    CHECK_OK(call(3, RETURN));
    CHECK_EQUAL(seen->tid[0], seen->tid[3]);
    CHECK_EQUAL(queue_statistic("work", "accepted"), 4);
}

static void meet_each_error(tymeac_job *job) {
    tymeac_request *request = submit_with((task){0, FAIL, 9}, with_priority(2));
    CHECK_STATUS(tymeac_wait(request, -1), TYMEAC_FAILED);
    CHECK_EQUAL(tymeac_error_code(request), 9);
    CHECK_MENTIONS(tymeac_error(request), "told to fail");
    tymeac_request_free(request);
    if (isolation == TYMEAC_PROCESS) {
        request = submit(1, ABORT);
        CHECK_STATUS(tymeac_wait(request, -1), TYMEAC_WORKER_CRASH);
        CHECK_EQUAL(tymeac_error_signal(request), SIGABRT);
        tymeac_request_free(request);
    }

    tymeac_request *held = hold(2), *refused;
    FINISH(submit_with((task){.id = 3}, with_timeout(10)), TYMEAC_REQUEST_TIMEOUT);
    request = submit(4, RETURN);
    CHECK_STATUS(tymeac_submit(work, "", 0, NULL, &refused), TYMEAC_WAIT_LIST_FULL);
    CHECK(!refused);
    CHECK_MENTIONS(tymeac_last_error(), "\"work\"");
    CHECK_STATUS(tymeac_post(work, "", 0, NULL), TYMEAC_WAIT_LIST_FULL);
    CHECK(!tymeac_lookup(tymeac_job_scheduler(job), "wrok"));
    CHECK_MENTIONS(tymeac_last_error(), "did you mean \"work\"");
    release(2);
    FINISH(held, TYMEAC_OK);
    FINISH(request, TYMEAC_OK);
}

CASE(a_handler_gets_the_same_errors_as_a_caller_and_never_waits_for_room) {
    start_with_front("", "capacity=1 when_full=wait");
    CHECK_OK(call_script(front, meet_each_error));
}

static void cancel_and_overtake(tymeac_job *job) {
    (void)job;
    tymeac_request *running = submit(0, LINGER);
    AWAIT(seen->runs[0]);
    tymeac_request *waiting = submit(1, RETURN), *cold = submit(2, RETURN);
    tymeac_request *hot = submit_with((task){.id = 3}, with_priority(1));
    CHECK_OK(tymeac_cancel(waiting, false));
    CHECK_STATUS(tymeac_wait(waiting, 0), TYMEAC_CANCELLED);
    CHECK_STATUS(tymeac_cancel(running, false), TYMEAC_PENDING);
    CHECK_OK(tymeac_cancel(running, true));
    FINISH(running, TYMEAC_CANCELLED);
    FINISH(waiting, TYMEAC_CANCELLED);
    FINISH(cold, TYMEAC_OK);
    CHECK_STATUS(tymeac_cancel(hot, true), TYMEAC_INVALID);
    FINISH(hot, TYMEAC_OK);
}

CASE(a_handler_cancels_its_requests_and_gives_them_priorities) {
    start_with_front("", "");
    CHECK_OK(call_script(front, cancel_and_overtake));
    CHECK(!seen->runs[1] && seen->position[3] < seen->position[2]);
}

static void call_from_callback(tymeac_request *request, void *user_data) {
    (void)user_data;
    FINISH(request, TYMEAC_OK);
    CHECK_OK(call(1, RETURN));
    release(2);
}

static void leave_a_callback(tymeac_job *job) {
    (void)job;
    CHECK_OK(tymeac_on_done(submit(0, HOLD), call_from_callback, NULL));
}

CASE(a_handlers_callback_runs_after_the_handler_has_returned_and_may_call) {
    start_with_front("", "");
    CHECK_OK(call_script(front, leave_a_callback));
    release(0);
    AWAIT(seen->gate[2]);
    CHECK_EQUAL(seen->runs[1], 1);
}

static void run_an_event_loop(tymeac_job *job) {
    tymeac_scheduler *own = tymeac_job_scheduler(job);
    int deliveries[100] = {0}, fd = tymeac_fd(own);
    CHECK(fd >= 0 && !is_readable(fd, 0));
    for (int id = 0; id < COUNT(deliveries); id++) {
        tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
        options.tag = &deliveries[id];
        submit_with((task){.id = id}, options);
    }
    for (int i = 0; i < COUNT(deliveries); i++) {
        CHECK(is_readable(fd, PATIENCE_MS));
        tymeac_request *request = tymeac_next(own);
        int *count = tymeac_tag(request);
        CHECK(count && ++*count == 1);
        CHECK(output_is(request, &(task){.id = count - deliveries}, sizeof(task)));
        FINISH(request, TYMEAC_OK);
    }
    CHECK(!is_readable(fd, 0) && !tymeac_next(own));
}

CASE(a_handler_gets_its_tagged_requests_from_the_descriptor) {
    start_with_front("", "max_workers=2");
    CHECK_OK(call_script(front, run_an_event_loop));
    CHECK(!tymeac_next(scheduler));
}

static void place_an_order(tymeac_job *job) {
    (void)job;
    order_form form = FORM(0, [STOCK] = FAIL, [AUDIT] = HOLD);
    tymeac_request *request = submit_order(form);
    CHECK_OK(wait_for_part(request, PRICE));
    CHECK(output_is(tymeac_part(request, "price"), &form.tasks[PRICE], sizeof(task)));
    CHECK_STATUS(wait_for_part(request, STOCK), TYMEAC_FAILED);
    CHECK_STATUS(wait_for_part(request, SHIP), TYMEAC_SKIPPED);
    CHECK(tymeac_part_at(request, AUDIT) && !tymeac_part_at(request, PARTS));
    CHECK_STATUS(tymeac_wait(request, 0), TYMEAC_PENDING);
    release(AUDIT);
    CHECK_OK(tymeac_wait(request, -1));
    CHECK(output_is(request, &form.tasks[AUDIT], sizeof(task)));
    tymeac_request_free(request);
}

CASE(a_handler_reads_each_part_of_its_request_as_it_ends) {
    declare_order("", "agent=audit");
    ship_last();
    start_with_front("", "");
    CHECK_OK(call_script(front, place_an_order));
}

static int echo(tymeac_job *job, void *user_data) {
    (void)user_data;
    return tymeac_job_reply(job, tymeac_job_input(job).data, tymeac_job_input(job).len);
}

static int relay(tymeac_job *job, void *next) {
    tymeac_bytes input = tymeac_job_input(job);
    tymeac_request *request;
    CHECK_OK(tymeac_call(next, input.data, input.len, NULL, &request));
    int status = tymeac_job_reply(job, tymeac_output(request).data, tymeac_output(request).len);
    tymeac_request_free(request);
    return status;
}

static const tymeac_function *add_link(tymeac_scheduler *owner, const char *name,
                                       tymeac_isolation where, const tymeac_function *next) {
    CHECK_OK(tymeac_add_queue(owner, name, where, next ? relay : echo, (void *)next));
    return tymeac_lookup(owner, name);
}

static void check_echoes(const tymeac_function *function) {
    const int sizes[] = {0, 1, 4095, 65537, 300000, 5 << 20, 2};
    for (int i = 0; i < COUNT(sizes); i++) {
        uint8_t *input = malloc(sizes[i] + 1);
        for (int at = 0; at < sizes[i]; at++)
            input[at] = at % 251 + i;
        tymeac_request *request;
        CHECK_OK(tymeac_call(function, input, sizes[i], NULL, &request));
        CHECK(output_is(request, input, sizes[i]));
        tymeac_request_free(request);
        free(input);
    }
}

PROCESS_CASE(payloads_of_any_size_pass_through_nested_calls_across_isolations) {
    const tymeac_function *chain = add_link(scheduler, "e", TYMEAC_PROCESS, NULL);
    chain = add_link(scheduler, "d", TYMEAC_THREAD, chain);
    chain = add_link(scheduler, "c", TYMEAC_THREAD, chain);
    chain = add_link(scheduler, "b", TYMEAC_PROCESS, chain);
    chain = add_link(scheduler, "a", TYMEAC_PROCESS, chain);
    CHECK_OK(tymeac_start(scheduler));
    check_echoes(chain);
}

CASE(nested_calls_go_to_and_fro_between_two_schedulers) {
    tymeac_scheduler *other = tymeac_new(NULL);
    const tymeac_function *chain = add_link(scheduler, "back", isolation, NULL);
    chain = add_link(other, "there", TYMEAC_THREAD, chain);
    chain = add_link(scheduler, "here", isolation, chain);
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(tymeac_start(other));
    check_echoes(chain);
    tymeac_free(other);
}

static void use_a_late_queue(tymeac_job *job) {
    const tymeac_function *late = tymeac_lookup(tymeac_job_scheduler(job), "late");
    CHECK_OK(tymeac_call(late, &(task){0}, sizeof(task), NULL, NULL));
    char *stats = tymeac_stats(tymeac_job_scheduler(job));
    CHECK_MENTIONS(stats, "\"late\":");
    free(stats);
}

CASE(a_handler_finds_a_queue_that_was_added_after_its_worker_started) {
    start_with_front("min_workers=1", "");
    AWAIT(count_in_stats("\"state\":\"idle\""));
    CHECK_OK(tymeac_add_queue(scheduler, "late", TYMEAC_THREAD, obey, NULL));
    CHECK_OK(call_script(front, use_a_late_queue));
    CHECK_EQUAL(seen->pid[0], getpid());
}

static void try_to_be_the_host(tymeac_job *job) {
    tymeac_scheduler *own = tymeac_job_scheduler(job);
    CHECK(tymeac_add_queue(own, "late", TYMEAC_THREAD, obey, NULL) != TYMEAC_OK);
    CHECK_MENTIONS(tymeac_last_error(), "only the host");
    CHECK(tymeac_add_function(own, "alias", (const char *[]){"work"}, 1) != TYMEAC_OK);
    CHECK(!tymeac_lookup(own, "late") && !tymeac_lookup(own, "alias"));
    CHECK_STATUS(tymeac_shutdown(own, 0), TYMEAC_DEADLOCK);
    CHECK_OK(call(0, RETURN));
}

PROCESS_CASE(a_worker_process_can_neither_declare_nor_shut_down) {
    start_with_front("", "");
    CHECK_OK(call_script(front, try_to_be_the_host));
}

static void *call_many(void *first) {
    for (int id = (intptr_t)first; id < 800; id += 4) {
        tymeac_request *request = submit(id, RETURN);
        CHECK_OK(tymeac_wait(request, -1));
        CHECK(output_is(request, &(task){.id = id}, sizeof(task)));
        tymeac_request_free(request);
    }
    return NULL;
}

static void call_from_four_threads(tymeac_job *job) {
    (void)job;
    pthread_t threads[4];
    for (intptr_t i = 0; i < COUNT(threads); i++)
        threads[i] = spawn(call_many, (void *)i);
    for (int i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

CASE(the_threads_of_a_handler_each_get_their_own_reply) {
    start_with_front("", "max_workers=2");
    CHECK_OK(call_script(front, call_from_four_threads));
}

static int call_on_open(tymeac_job *job, void *user_data, void **state) {
    (void)job, (void)user_data, (void)state;
    return call(0, RETURN);
}

CASE(an_open_hook_may_call) {
    front = add_queue("front", run_script, NULL, "");
    CHECK_OK(tymeac_set_hooks(scheduler, "front", call_on_open, NULL));
    start("");
    CHECK_OK(call_script(front, do_nothing));
    CHECK_EQUAL(seen->runs[0], 1);
}

static void post_and_crash(tymeac_job *job) {
    (void)job;
    hold(0);
    CHECK_OK(tymeac_post(work, &(task){.id = 1}, sizeof(task), NULL));
    abort();
}

PROCESS_CASE(a_post_outlives_the_worker_that_made_it) {
    start_with_front("", "");
    CHECK_STATUS(call_script(front, post_and_crash), TYMEAC_WORKER_CRASH);
    release(0);
    AWAIT(seen->returned[1] && statistic("in_flight") == 0);
    CHECK_OK(call_script(front, do_nothing));
}

static void ask_for_more(tymeac_job *job) {
    perform(job, (task){0, HOLD, 0});
    CHECK_OK(call(1, RETURN));
    FINISH(submit_order(FORM(1, RETURN)), TYMEAC_OK);
    tymeac_request_free(submit_with((task){2, NAP, 5000}, with_priority(2)));
    CHECK_OK(tymeac_post(work, &(task){3, NAP, 5000}, sizeof(task), NULL));
}

CASE(shutdown_admits_and_finishes_each_kind_of_request_from_a_handler) {
    declare_order("", "agent=audit");
    start_with_front("", "");
    tymeac_request *request = submit_script(front, ask_for_more);
    pthread_t thread = begin_shutdown();
    release(0);
    pthread_join(thread, NULL);
    FINISH(request, TYMEAC_OK);
    CHECK(seen->returned[2] && seen->returned[3]);
}

static void call_until_shutdown(tymeac_job *job) {
    (void)job;
    CHECK_STATUS(call(0, LINGER), TYMEAC_SHUTDOWN);
}

CASE(the_end_of_the_grace_frees_a_handler_that_is_in_a_nested_call) {
    start_with_front("", "");
    tymeac_request *request = submit_script(front, call_until_shutdown);
    AWAIT(seen->runs[0]);
    tymeac_shutdown(scheduler, 0);
    CHECK(tymeac_wait(request, 0) != TYMEAC_PENDING);
    AWAIT(tymeac_shutdown(scheduler, 0) == TYMEAC_OK);
    tymeac_request_free(request);
}
