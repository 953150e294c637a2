// Named schedulers, keys, delegate and estimates.

#include "harness.h"

static tymeac_call_options with_key(const char *key) {
    tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
    options.key = key;
    return options;
}

static tymeac_status delegate(task todo, const char *key, tymeac_request **out) {
    tymeac_call_options options = with_key(key);
    return tymeac_delegate(work, &todo, sizeof todo, &options, out);
}

static void find_by_name(tymeac_job *job) {
    (void)job;
    CHECK_OK(tymeac_storage_add(tymeac_get("later"), "found", 1, NULL));
    CHECK(tymeac_get("later") == tymeac_get("later"));
    CHECK(!tymeac_get("never"));
    CHECK_STATUS(tymeac_last_status(), TYMEAC_NOT_FOUND);
}

CASE(the_newest_scheduler_of_a_name_is_found_from_anywhere_until_it_is_freed) {
    start_with_front("", "");
    tymeac_scheduler *old = tymeac_new("later"), *new = tymeac_new("later");
    CHECK(tymeac_get("later") == new);
    CHECK_OK(call_script(front, find_by_name));
    int64_t found;
    CHECK_OK(tymeac_storage_add(new, "found", 0, &found));
    CHECK_EQUAL(found, 1);
    CHECK(!tymeac_get("latter"));
    CHECK_MENTIONS(tymeac_last_error(), "did you mean \"later\"");
    tymeac_free(new);
    CHECK(tymeac_get("later") == old);
    tymeac_free(old);
    CHECK(!tymeac_get("later") && !tymeac_get(NULL));
}

enum { RACERS = 32 };
static pthread_barrier_t barrier;

static void *race(void *id) {
    pthread_barrier_wait(&barrier);
    return submit_with((task){(int)(intptr_t)id, HOLD, 0}, with_key("same"));
}

CASE(threads_that_race_on_a_key_run_the_handler_once_and_all_get_its_result) {
    set_options(NULL, "max_in_flight=1");
    start("max_workers=4 capacity=1");
    pthread_barrier_init(&barrier, NULL, RACERS);
    for (int round = 0; round < 20; round++) {
        pthread_t threads[RACERS];
        void *requests[RACERS];
        int firsts = 0, winner = 0;
        for (int i = 0; i < RACERS; i++)
            threads[i] = spawn(race, (void *)(intptr_t)(round * RACERS + i));
        for (int i = 0; i < RACERS; i++) {
            pthread_join(threads[i], &requests[i]);
            if (!tymeac_is_duplicate(requests[i]))
                firsts++, winner = round * RACERS + i;
        }
        CHECK_EQUAL(firsts, 1);
        release(winner);
        for (int i = 0; i < RACERS; i++) {
            CHECK_OK(tymeac_wait(requests[i], PATIENCE_MS));
            CHECK(output_is(requests[i], &(task){winner, HOLD, 0}, sizeof(task)));
            tymeac_request_free(requests[i]);
        }
        CHECK_EQUAL(seen->started, round + 1);
    }
}

enum { CHURN = 3000 };

static void *churn(void *first) {
    for (int i = 0; i < CHURN; i++) {
        tymeac_request *request =
            submit_with((task){(int)(intptr_t)first + i, RETURN, 0}, with_key(i % 2 ? "a" : "b"));
        bool has_left = i % 3 == 0 && tymeac_cancel(request, false) == TYMEAC_OK;
        FINISH(request, has_left ? TYMEAC_CANCELLED : TYMEAC_OK);
    }
    return NULL;
}

CASE(no_holder_is_ended_by_the_cancel_of_another) {
    start("");
    pthread_t threads[4];
    for (int i = 0; i < COUNT(threads); i++)
        threads[i] = spawn(churn, (void *)(intptr_t)(i * CHURN));
    for (int i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    CHECK_EQUAL(statistic("accepted") + statistic("duplicates"), COUNT(threads) * CHURN);
    CHECK_EQUAL(statistic("in_flight"), 0);
}

CASE(a_key_is_copied_and_checked) {
    start("");
    char key[] = "key";
    tymeac_request *first = submit_with((task){0, HOLD, 0}, with_key(key));
    key[0] = '\0';
    tymeac_call_options options = with_key("key");
    CHECK_OK(tymeac_post(work, &(task){1, RETURN, 0}, sizeof(task), &options));
    for (const char **bad = (const char *[]){key, "\xff", NULL}; *bad; bad++) {
        options.key = *bad;
        CHECK_STATUS(tymeac_call(work, NULL, 0, &options, NULL), TYMEAC_INVALID);
        CHECK_MENTIONS(tymeac_last_error(), "key");
    }
    release(0);
    FINISH(first, TYMEAC_OK);
    CHECK_EQUAL(statistic("accepted"), 1);
}

static void delegate_and_fetch(tymeac_job *job) {
    int id = job ? 10 : 0;
    tymeac_request *request, *fetched;
    set_options("work", "sync_max=50 sync_min=3 sync_slow=1min");
    CHECK_OK(delegate((task){id, RETURN, 0}, NULL, &request));
    CHECK(!tymeac_exists(work, tymeac_request_id(request).text, NULL));
    tymeac_request_free(request);
    CHECK_STATUS(delegate((task){id + 1, FAIL, 9}, NULL, &request), TYMEAC_FAILED);
    CHECK_EQUAL(tymeac_error_code(request), 9);
    tymeac_request_free(request);

    set_options("work", "sync_min=0 sync_max=0");
    task todo = {id + 2, HOLD, 0};
    CHECK_STATUS(delegate(todo, "user", &request), TYMEAC_PENDING);
    tymeac_id ticket = tymeac_request_id(request);
    tymeac_request_free(request);
    CHECK_STATUS(tymeac_fetch(work, ticket.text, NULL, false, &fetched), TYMEAC_PENDING);
    CHECK(tymeac_eta_ms(fetched) >= 0);
    release(todo.id);
    FINISH(fetched, TYMEAC_OK);
    CHECK_OK(tymeac_fetch(work, NULL, "user", true, &fetched));
    tymeac_request_free(fetched);
    CHECK_OK(tymeac_fetch(work, ticket.text, NULL, false, &fetched));
    CHECK(output_is(fetched, &todo, sizeof todo) && tymeac_eta_ms(fetched) == 0);
    tymeac_request_free(fetched);
    CHECK(!tymeac_exists(work, NULL, "user"));
    CHECK_STATUS(tymeac_fetch(work, ticket.text, NULL, false, &fetched), TYMEAC_NOT_FOUND);
    CHECK_MENTIONS(tymeac_last_error(), ticket.text);
    CHECK(!fetched);
}

CASE(a_request_comes_back_finished_or_is_kept_until_it_is_fetched_finished) {
    run_in_host_and_handler(delegate_and_fetch);
}

static void *poll_key(void *unused) {
    while (!tymeac_exists(work, NULL, "enough")) {
        tymeac_request *fetched;
        tymeac_fetch(work, NULL, "user", false, &fetched);
        tymeac_request_free(fetched);
    }
    return unused;
}

THREAD_CASE(fetching_a_request_that_has_left_does_not_forget_its_pending_duplicate) {
    start("sync_min=0 sync_max=0");
    CHECK_OK(tymeac_pause(scheduler, "work"));
    tymeac_request *request, *holder = submit_with((task){0, RETURN, 0}, with_key("user"));
    pthread_t poller = spawn(poll_key, NULL);
    for (int i = 0; i < 200000; i++) {
        CHECK_STATUS(delegate((task){0}, "user", &request), TYMEAC_PENDING);
        CHECK(tymeac_exists(work, NULL, "user"));
        CHECK_OK(tymeac_cancel(request, false));
        tymeac_request_free(request);
    }
    CHECK_STATUS(delegate((task){1, RETURN, 0}, "enough", &request), TYMEAC_PENDING);
    pthread_join(poller, NULL);
    CHECK_OK(tymeac_resume(scheduler, "work"));
    FINISH(holder, TYMEAC_OK);
    FINISH(request, TYMEAC_OK);
}

CASE(delegate_and_fetch_check_their_arguments) {
    start("");
    tymeac_request *request;
    CHECK_STATUS(delegate((task){0}, NULL, NULL), TYMEAC_INVALID);
    CHECK_STATUS(tymeac_fetch(work, NULL, NULL, false, &request), TYMEAC_INVALID);
    CHECK_STATUS(tymeac_fetch(work, "id", "key", false, &request), TYMEAC_INVALID);
    CHECK_STATUS(tymeac_fetch(NULL, "id", NULL, false, &request), TYMEAC_INVALID);
    CHECK_STATUS(tymeac_fetch(work, "id", NULL, false, NULL), TYMEAC_INVALID);
    CHECK(!tymeac_exists(NULL, "id", NULL) && !tymeac_is_duplicate(NULL));
    CHECK_EQUAL(tymeac_eta_ms(NULL), -1);
}

CASE(a_pending_request_with_a_tag_is_delivered_whoever_has_fetched_it) {
    start("sync_min=0 sync_max=0");
    tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
    options.tag = &options;
    tymeac_request *request, *fetched;
    task todo = {0, HOLD, 0};
    CHECK_STATUS(tymeac_delegate(work, &todo, sizeof todo, &options, &request), TYMEAC_PENDING);
    CHECK_EQUAL(tymeac_eta_ms(request), -1);
    tymeac_fetch(work, tymeac_request_id(request).text, NULL, false, &fetched);
    tymeac_request_free(fetched);
    release(0);
    CHECK(is_readable(tymeac_fd(scheduler), PATIENCE_MS) && tymeac_next(scheduler) == request);
    FINISH(request, TYMEAC_OK);
}

CASE(unfetched_outcomes_expire_or_are_freed_with_their_scheduler) {
    start_order("", "agent=audit sync_min=0 sync_max=0 keep_for=10ms");
    for (int number = 0; number < 2; number++) {
        order_form form = FORM(number, [PRICE] = HOLD);
        tymeac_request *request;
        CHECK_STATUS(tymeac_delegate(order, &form, sizeof form, NULL, &request), TYMEAC_PENDING);
        release(TASK(number, PRICE));
        FINISH(request, TYMEAC_OK);
        AWAIT(statistic("kept") == number);
        set_options("order", "keep_for=none");
    }
    AWAIT(statistic("held_bytes") > 0);
}

CASE(a_slow_queue_parks_its_work_says_so_and_drains_it_in_order) {
    set_options(NULL, "max_in_flight=2");
    start("slow_threshold=100ms");
    begin_capture(STDERR_FILENO);
    tymeac_request *requests[40] = {hold(0)};
    AWAIT(count_in_stats("\"slow\""));
    for (int id = 1; id < COUNT(requests); id++)
        requests[id] = submit(id, RETURN);
    CHECK_EQUAL(statistic("parked"), COUNT(requests) - 1);
    CHECK_EQUAL(statistic("in_flight"), 1);
    release(0);
    for (int id = 0; id < COUNT(requests); id++) {
        FINISH(requests[id], TYMEAC_OK);
        CHECK_EQUAL(seen->position[id], id);
    }
    AWAIT(statistic("turned_normal") == 1);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    const char *logged = end_capture();
    CHECK_MENTIONS(logged, "tymeac: queue \"work\" has turned slow");
    CHECK_MENTIONS(logged, "tymeac: queue \"work\" is normal again");
}
