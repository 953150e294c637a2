// A request of several parts is admitted whole or not at all.

#include "harness.h"

static tymeac_status post_form(const tymeac_function *function, order_form form) {
    return tymeac_post(function, &form, sizeof form, NULL);
}

// With a capacity of 1, leaves no room until the part's task in order 0 is released.
static void fill(int part) {
    const tymeac_function *queue = tymeac_lookup(scheduler, part_names[part]);
    CHECK_OK(post_form(queue, FORM(0, HOLD, HOLD, HOLD, HOLD)));
    AWAIT(seen->runs[part]);
    CHECK_OK(post_form(queue, FORM(0, RETURN)));
}

static void check_runs(int number, int runs) {
    for (int part = 0; part < PARTS; part++)
        CHECK_EQUAL(seen->runs[TASK(number, part)], runs);
}

CASE(any_full_queue_refuses_the_whole_request_and_is_named) {
    start_order("wait_lists=1 capacity=1", "agent=audit");
    ship_last();
    for (int part = 0; part < PARTS; part++) {
        fill(part);
        CHECK_STATUS(post_form(order, FORM(1, RETURN)), TYMEAC_WAIT_LIST_FULL);
        CHECK_MENTIONS(tymeac_last_error(), part_names[part]);
        CHECK_EQUAL(queue_statistic(part_names[part], "wait_list_full"), 1);
        release(part);
        AWAIT(statistic("in_flight") == 0);
    }
    // Room is reserved in the order of the parts, so each backs out for those after it.
    for (int part = 0; part < PARTS; part++) {
        CHECK_EQUAL(queue_statistic(part_names[part], "backed_out"), AUDIT - part);
        CHECK_EQUAL(queue_statistic(part_names[part], "accepted"), 2);
    }
    check_room(1);
    check_runs(1, 0);
}

static int fail_to_open(tymeac_job *job, void *user_data, void **state) {
    (void)user_data, (void)state;
    return tymeac_job_fail(job, "no licence");
}

CASE(a_disabled_queue_refuses_the_whole_request_and_is_named) {
    declare_order("", "");
    CHECK_OK(tymeac_set_hooks(scheduler, "ship", fail_to_open, NULL));
    CHECK_OK(tymeac_start(scheduler));
    FINISH(submit_order(FORM(0, RETURN)), TYMEAC_FAILED);
    CHECK_STATUS(post_form(order, FORM(1, RETURN)), TYMEAC_NO_WORKER);
    CHECK_MENTIONS(tymeac_last_error(), "\"ship\"");
    CHECK_EQUAL(queue_statistic("price", "backed_out"), 1);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    check_runs(1, 0);
}

CASE(a_later_part_and_an_agent_keep_their_room_until_their_turn) {
    start_order("wait_lists=1 capacity=1", "agent=audit");
    ship_last();
    tymeac_request *request = submit_order(FORM(0, HOLD));
    for (int part = SHIP; part <= AUDIT; part++)
        CHECK_STATUS(post_form(tymeac_lookup(scheduler, part_names[part]), FORM(1, RETURN)),
                     TYMEAC_WAIT_LIST_FULL);
    release(PRICE);
    FINISH(request, TYMEAC_OK);
    check_room(1);
}

static void *post_order_1(void *unused) {
    CHECK_OK(post_form(order, FORM(1, RETURN)));
    return unused;
}

CASE(a_caller_that_waits_for_room_in_one_queue_holds_none_in_the_others) {
    start_order("wait_lists=1 capacity=1", "agent=audit when_full=wait");
    fill(AUDIT);
    pthread_t caller = spawn(post_order_1, NULL);
    AWAIT(queue_statistic("price", "backed_out") && other_threads_are_asleep());
    for (int part = PRICE; part <= SHIP; part++)
        FINISH(submit_form(tymeac_lookup(scheduler, part_names[part]), FORM(2, RETURN), 0),
               TYMEAC_OK);
    check_runs(1, 0);
    release(AUDIT);
    pthread_join(caller, NULL);
    check_room(1);
    check_runs(1, 1);
}

enum { CALLERS = 8, ORDERS_EACH = 250, ORDERS = CALLERS * ORDERS_EACH };

static atomic_int next_number, refusals;
static bool was_accepted[ORDERS];

static void *race(void *function) {
    tymeac_request *last = NULL;
    for (int i = 0; i < ORDERS_EACH; i++) {
        int number = next_number++;
        order_form form = FORM(number, RETURN);
        tymeac_call_options options = with_priority(1 + number % 2);
        tymeac_request *request;
        tymeac_status status = tymeac_submit(function, &form, sizeof form, &options, &request);
        if ((was_accepted[number] = status == TYMEAC_OK)) {
            tymeac_request_free(last);
            last = request;
            continue;
        }
        CHECK_STATUS(status, TYMEAC_WAIT_LIST_FULL);
        refusals++;
        // Keeps the callers from spending all of their turns while the lists are full.
        if (last)
            FINISH(last, TYMEAC_OK);
        else
            usleep(100);
        last = NULL;
    }
    tymeac_request_free(last);
    return NULL;
}

// Half of the callers use "mirror", which has the same queues the other way round.
static void run_race(const char *options) {
    start_order("wait_lists=2 capacity=3", "agent=audit");
    ship_last();
    const char *reversed[] = {"audit", "ship", "stock"};
    CHECK_OK(tymeac_add_function(scheduler, "mirror", reversed, COUNT(reversed)));
    CHECK_OK(tymeac_set_after(scheduler, "mirror", "stock", reversed, 1));
    set_options("mirror", "agent=price");
    set_options("mirror", options);
    set_options("order", options);
    const tymeac_function *functions[] = {order, tymeac_lookup(scheduler, "mirror")};

    // A blocked worker makes sure that the lists fill at least once.
    tymeac_request_free(
        submit_form(tymeac_lookup(scheduler, "stock"), FORM(ORDERS, [STOCK] = HOLD), 0));
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        callers[i] = spawn(race, (void *)functions[i % 2]);
    AWAIT(count_in_stats("\"backed_out\":0") < PARTS || other_threads_are_asleep());
    release(TASK(ORDERS, STOCK));
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);

    AWAIT(statistic("in_flight") == 0);
    for (int part = 0; part < PARTS; part++) {
        int served = ORDERS - refusals + (part == STOCK);
        CHECK_EQUAL(queue_statistic(part_names[part], "accepted"), served);
        CHECK_EQUAL(queue_statistic(part_names[part], "completed"), served);
    }
    check_room(2 * 3);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    for (int number = 0; number < ORDERS; number++)
        check_runs(number, was_accepted[number]);
}

CASE(callers_that_race_for_the_last_room_run_no_refused_part_and_leak_no_room) {
    run_race("when_full=reject");
    CHECK(refusals > 0 && refusals < ORDERS);
}

CASE(callers_that_race_and_wait_for_room_are_all_served_and_leak_no_room) {
    run_race("when_full=wait");
    CHECK_EQUAL(refusals, 0);
}

static atomic_bool is_churning, has_finished;

static void *submit_and_cancel(void *unused) {
    while (!has_finished) {
        if (!is_churning)
            continue;
        tymeac_request *request = submit_order(FORM(1, RETURN));
        CHECK_OK(tymeac_cancel(request, false));
        tymeac_request_free(request);
    }
    return unused;
}

THREAD_CASE(withdrawing_a_later_part_does_not_hide_another_from_the_workers) {
    start_order("", "");
    ship_last();
    set_options("ship", "recycle_after=1");
    for (int part = PRICE; part < SHIP; part++) {
        CHECK_OK(post_form(tymeac_lookup(scheduler, part_names[part]), FORM(0, HOLD, HOLD)));
        AWAIT(seen->runs[part]);
    }
    pthread_t churner;
    CHECK(pthread_create(&churner, NULL, submit_and_cancel, NULL) == 0);
    for (int round = 0; round < 300; round++) {
        is_churning = true;
        usleep(300);
        tymeac_request *alone = submit_form(tymeac_lookup(scheduler, "ship"), FORM(2, RETURN), 0);
        is_churning = false;
        FINISH(alone, TYMEAC_OK);
    }
    has_finished = true;
    pthread_join(churner, NULL);
    release(PRICE);
    release(STOCK);
}
