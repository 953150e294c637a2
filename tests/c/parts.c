// Functions of several queues, and parts that come after others.

#include "harness.h"

static bool is_part_of(const tymeac_request *part, const char *queue) {
    tymeac_bytes name = tymeac_part_queue(part);
    return name.len == strlen(queue) && memcmp(name.data, queue, name.len) == 0;
}

CASE(three_parts_run_side_by_side_and_each_is_readable_as_soon_as_it_ends) {
    start_order("", "");
    order_form form = FORM(0, HOLD, HOLD, HOLD);
    tymeac_request *request = submit_order(form);
    AWAIT(seen->runs[PRICE] && seen->runs[STOCK] && seen->runs[SHIP]);
    for (int part = SHIP; part >= PRICE; part--) {
        CHECK_STATUS(tymeac_wait(request, 0), TYMEAC_PENDING);
        release(part);
        CHECK_OK(wait_for_part(request, part));
        CHECK(output_is(tymeac_part(request, part_names[part]), &form.tasks[part], sizeof(task)));
    }
    CHECK_OK(tymeac_wait(request, PATIENCE_MS));
    CHECK(output_is(request, "", 0));
    FINISH(request, TYMEAC_OK);
}

CASE(parts_are_found_by_name_or_number_and_share_the_id_of_their_request) {
    start_order("", "agent=audit");
    tymeac_request *request = submit_order(FORM(0, RETURN));
    for (int i = 0; i < PARTS; i++) {
        tymeac_request *part = tymeac_part_at(request, i);
        CHECK(part && part == tymeac_part(request, part_names[i]));
        CHECK(is_part_of(part, part_names[i]));
        CHECK(strcmp(tymeac_request_id(part).text, tymeac_request_id(request).text) == 0);
    }
    CHECK(!tymeac_part_at(request, PARTS) && !tymeac_part(request, "order"));
    CHECK(is_part_of(request, ""));
    FINISH(request, TYMEAC_OK);
}

CASE(a_request_to_one_queue_has_one_part) {
    start("");
    tymeac_request *request = submit(0, RETURN), *part = tymeac_part(request, "work");
    CHECK(part && part == tymeac_part_at(request, 0) && !tymeac_part_at(request, 1));
    CHECK_OK(tymeac_wait(part, PATIENCE_MS));
    CHECK(is_part_of(part, "work") && output_is(part, &(task){0}, sizeof(task)));
    FINISH(request, TYMEAC_OK);
}

CASE(a_failing_part_stops_no_other_and_fails_the_request_when_all_have_ended) {
    start_order("", "");
    tymeac_request *request = submit_order(FORM(0, [STOCK] = FAIL, [SHIP] = HOLD));
    CHECK_STATUS(wait_for_part(request, STOCK), TYMEAC_FAILED);
    CHECK_STATUS(tymeac_wait(request, MOMENT_MS), TYMEAC_PENDING);
    release(SHIP);
    CHECK_STATUS(tymeac_wait(request, PATIENCE_MS), TYMEAC_FAILED);
    CHECK_OK(wait_for_part(request, PRICE));
    CHECK_OK(wait_for_part(request, SHIP));
    CHECK_EQUAL(tymeac_error_code(tymeac_part(request, "stock")), FAILURE_CODE);
    CHECK_MENTIONS(tymeac_error(request), "\"order\"");
    CHECK_MENTIONS(tymeac_error(request), "\"stock\"");
    CHECK_MENTIONS(tymeac_error(request), "told to fail");
    tymeac_request_free(request);
}

PROCESS_CASE(a_crashing_part_has_its_post_mortem_and_spares_the_others) {
    start_order("", "");
    tymeac_request *request = submit_order(FORM(0, [STOCK] = ABORT));
    CHECK_STATUS(wait_for_part(request, STOCK), TYMEAC_WORKER_CRASH);
    CHECK_EQUAL(tymeac_error_signal(tymeac_part(request, "stock")), SIGABRT);
    CHECK_OK(wait_for_part(request, PRICE));
    CHECK_OK(wait_for_part(request, SHIP));
    FINISH(request, TYMEAC_FAILED);
}

CASE(a_timeout_keeps_finished_parts_tells_running_ones_and_withdraws_the_rest) {
    start_order("", "");
    ship_last();
    // On a busy machine the request may time out before its parts have got that far.
    for (int number = 0, timeout_ms = 50;; number++, timeout_ms *= 2) {
        order_form form = FORM(number, [STOCK] = LINGER);
        tymeac_request *request = submit_form(order, form, timeout_ms);
        AWAIT(seen->runs[TASK(number, STOCK)] || tymeac_error(request));
        bool got_there = wait_for_part(request, PRICE) == TYMEAC_OK && !tymeac_error(request);
        CHECK_STATUS(tymeac_wait(request, PATIENCE_MS), TYMEAC_REQUEST_TIMEOUT);
        if (got_there) {
            CHECK(output_is(tymeac_part(request, "price"), &form.tasks[PRICE], sizeof(task)));
            CHECK_STATUS(wait_for_part(request, STOCK), TYMEAC_REQUEST_TIMEOUT);
            CHECK_STATUS(wait_for_part(request, SHIP), TYMEAC_REQUEST_TIMEOUT);
            AWAIT(seen->returned[TASK(number, STOCK)]);
            CHECK_OK(tymeac_shutdown(scheduler, -1));
            CHECK_EQUAL(seen->runs[TASK(number, SHIP)], 0);
        }
        tymeac_request_free(request);
        if (got_there)
            return;
    }
}

CASE(a_part_waits_for_those_that_it_comes_after_and_sees_their_outputs) {
    start_order("", "");
    ship_last();
    tymeac_request *request = submit_order(FORM(0, [STOCK] = HOLD));
    CHECK_OK(wait_for_part(request, PRICE));
    CHECK_STATUS(tymeac_wait(tymeac_part(request, "ship"), MOMENT_MS), TYMEAC_PENDING);
    CHECK_EQUAL(seen->runs[SHIP], 0);
    release(STOCK);
    FINISH(request, TYMEAC_OK);
    CHECK_OK(heard(SHIP, PRICE));
    CHECK_OK(heard(SHIP, STOCK));
    CHECK_STATUS(heard(STOCK, PRICE), TYMEAC_NOT_FOUND);
}

CASE(a_part_that_waits_for_others_does_not_hold_up_its_queue) {
    start_order("", "");
    ship_last();
    tymeac_request *request = submit_order(FORM(0, [STOCK] = HOLD));
    FINISH(submit_form(tymeac_lookup(scheduler, "ship"), FORM(1, RETURN), 0), TYMEAC_OK);
    release(STOCK);
    FINISH(request, TYMEAC_OK);
}

static void come_after(int later, int earlier) {
    CHECK_OK(tymeac_set_after(scheduler, "order", part_names[later], &part_names[earlier], 1));
}

CASE(a_failure_skips_every_part_that_comes_after_it) {
    start_order("capacity=2", "");
    come_after(PRICE, STOCK);
    come_after(STOCK, SHIP);
    tymeac_request *request = submit_order(FORM(0, [SHIP] = FAIL));
    CHECK_STATUS(wait_for_part(request, STOCK), TYMEAC_SKIPPED);
    CHECK_STATUS(wait_for_part(request, PRICE), TYMEAC_SKIPPED);
    CHECK_MENTIONS(tymeac_error(tymeac_part(request, "stock")), "\"ship\"");
    FINISH(request, TYMEAC_FAILED);
    check_room(4);
    CHECK(!seen->runs[PRICE] && !seen->runs[STOCK]);
}

CASE(a_new_order_of_parts_replaces_the_old_for_later_requests_only) {
    start_order("max_workers=2", "");
    come_after(SHIP, PRICE);
    tymeac_request *old = submit_order(FORM(0, [PRICE] = HOLD));
    come_after(SHIP, STOCK);
    tymeac_request *new = submit_order(FORM(1, [PRICE] = HOLD));
    CHECK_OK(wait_for_part(new, SHIP));
    CHECK_STATUS(heard(TASK(1, SHIP), PRICE), TYMEAC_NOT_FOUND);
    CHECK_EQUAL(seen->runs[SHIP], 0);
    release(PRICE);
    release(TASK(1, PRICE));
    FINISH(old, TYMEAC_OK);
    FINISH(new, TYMEAC_OK);

    CHECK_OK(tymeac_set_after(scheduler, "order", "ship", NULL, 0));
    tymeac_request *unordered = submit_order(FORM(2, [STOCK] = FAIL));
    CHECK_OK(wait_for_part(unordered, SHIP));
    FINISH(unordered, TYMEAC_FAILED);
}

CASE(a_cancel_withdraws_the_waiting_parts_and_ends_the_request) {
    start_order("capacity=2", "");
    ship_last();
    tymeac_request *request = submit_order(FORM(0, [STOCK] = HOLD));
    CHECK_OK(wait_for_part(request, PRICE));
    AWAIT(seen->runs[STOCK]);
    CHECK_OK(tymeac_cancel(request, false));
    CHECK_STATUS(tymeac_wait(request, 0), TYMEAC_CANCELLED);
    CHECK_STATUS(wait_for_part(request, SHIP), TYMEAC_CANCELLED);
    release(STOCK);
    CHECK_OK(wait_for_part(request, STOCK));
    FINISH(request, TYMEAC_CANCELLED);
    check_room(4);
    CHECK_EQUAL(seen->runs[SHIP], 0);
}

CASE(only_a_forced_cancel_ends_a_request_whose_parts_have_all_started) {
    start_order("", "");
    tymeac_request *request = submit_order(FORM(0, RETURN, LINGER, LINGER));
    CHECK_OK(wait_for_part(request, PRICE));
    AWAIT(seen->runs[STOCK] && seen->runs[SHIP]);
    CHECK_STATUS(tymeac_cancel(request, false), TYMEAC_PENDING);
    CHECK_OK(tymeac_cancel(request, true));
    CHECK_OK(wait_for_part(request, PRICE));
    CHECK_STATUS(wait_for_part(request, STOCK), TYMEAC_CANCELLED);
    CHECK_STATUS(wait_for_part(request, SHIP), TYMEAC_CANCELLED);
    FINISH(request, TYMEAC_CANCELLED);
    FINISH(submit_order(FORM(1, RETURN)), TYMEAC_OK);
}

CASE(one_part_can_be_cancelled_alone) {
    start_order("", "");
    come_after(SHIP, STOCK);
    tymeac_request *request = submit_order(FORM(0, HOLD, LINGER));
    AWAIT(seen->runs[STOCK]);
    CHECK_OK(tymeac_cancel(tymeac_part(request, "stock"), true));
    CHECK_STATUS(wait_for_part(request, SHIP), TYMEAC_SKIPPED);
    release(PRICE);
    CHECK_OK(wait_for_part(request, PRICE));
    FINISH(request, TYMEAC_FAILED);
}

static void count_call(tymeac_request *request, void *calls) {
    CHECK_OK(tymeac_wait(request, 0));
    ++*(atomic_int *)calls;
}

CASE(a_part_has_its_own_callback_and_only_the_whole_is_delivered_by_tag) {
    start_order("", "");
    atomic_int part_calls = 0, whole_calls = 0;
    order_form form = FORM(0, HOLD, HOLD);
    tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
    options.tag = &form;
    tymeac_request *request;
    CHECK_OK(tymeac_submit(order, &form, sizeof form, &options, &request));
    CHECK_OK(tymeac_on_done(tymeac_part(request, "price"), count_call, &part_calls));
    CHECK_OK(tymeac_on_done(request, count_call, &whole_calls));
    release(PRICE);
    AWAIT(part_calls);
    CHECK(!whole_calls && !tymeac_next(scheduler));
    release(STOCK);
    CHECK(is_readable(tymeac_fd(scheduler), PATIENCE_MS) && tymeac_next(scheduler) == request);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK(part_calls == 1 && whole_calls == 1 && !tymeac_next(scheduler));
    FINISH(request, TYMEAC_OK);
}

CASE(shutdown_runs_the_later_parts_of_what_it_accepted) {
    declare(obey, NULL, "");
    start_order("", "agent=audit");
    ship_last();
    tymeac_request *request = submit_order(FORM(0, HOLD));
    pthread_t thread = begin_shutdown();
    release(PRICE);
    pthread_join(thread, NULL);
    CHECK(seen->returned[SHIP] && seen->returned[AUDIT]);
    FINISH(request, TYMEAC_OK);
}

THREAD_CASE(parts_outlive_their_scheduler) {
    start_order("", "");
    order_form form = FORM(0, RETURN);
    tymeac_request *request = submit_order(form);
    tymeac_free(scheduler);
    scheduler = NULL;
    CHECK(output_is(tymeac_part(request, "ship"), &form.tasks[SHIP], sizeof(task)));
    CHECK(is_part_of(tymeac_part_at(request, SHIP), "ship"));
    FINISH(request, TYMEAC_OK);
}

#define CHECK_REFUSED(call, status, words)                                                         \
    (CHECK_STATUS(call, status), CHECK_MENTIONS(tymeac_last_error(), words))

THREAD_CASE(a_cycle_is_refused_by_name_and_changes_nothing) {
    start_order("", "");
    come_after(STOCK, PRICE);
    come_after(SHIP, STOCK);
    CHECK_STATUS(tymeac_set_after(scheduler, "order", "price", &part_names[SHIP], 1),
                 TYMEAC_INVALID);
    CHECK_MENTIONS(tymeac_last_error(), "cycle");
    for (int part = PRICE; part <= SHIP; part++)
        CHECK_MENTIONS(tymeac_last_error(), part_names[part]);
    CHECK_REFUSED(tymeac_set_after(scheduler, "order", "ship", &part_names[SHIP], 1),
                  TYMEAC_INVALID, "\"ship\"");
    FINISH(submit_order(FORM(0, RETURN)), TYMEAC_OK);
    CHECK_OK(heard(SHIP, STOCK));
}

THREAD_CASE(an_unknown_or_repeated_queue_is_refused_by_name) {
    declare_order("", "");
    const char *unknown[] = {"price", "tax"}, *repeated[] = {"price", "stock", "price"};
    CHECK_REFUSED(tymeac_add_function(scheduler, "quote", unknown, 2), TYMEAC_NOT_FOUND, "\"tax\"");
    CHECK_REFUSED(tymeac_add_function(scheduler, "quote", repeated, 3), TYMEAC_INVALID,
                  "\"price\"");
    CHECK(tymeac_add_function(scheduler, "quote", (const char *[]){"order"}, 1) != TYMEAC_OK);
    CHECK_MENTIONS(tymeac_last_error(), "\"order\"");
    CHECK(!tymeac_lookup(scheduler, "quote"));

    CHECK_REFUSED(tymeac_set_after(scheduler, "odrer", "ship", part_names, 1), TYMEAC_NOT_FOUND,
                  "did you mean \"order\"");
    CHECK_REFUSED(tymeac_set_after(scheduler, "order", "ship", unknown, 2), TYMEAC_INVALID,
                  "\"tax\"");
    CHECK_REFUSED(tymeac_set_after(scheduler, "order", "audit", part_names, 1), TYMEAC_INVALID,
                  "\"audit\"");
    CHECK_REFUSED(tymeac_set_after(scheduler, "order", "ship", repeated, 3), TYMEAC_INVALID,
                  "\"price\"");
}

THREAD_CASE(a_function_has_up_to_256_queues) {
    static char names[257][8];
    const char *queues[COUNT(names)];
    for (int i = 0; i < COUNT(names); i++) {
        snprintf(names[i], sizeof names[i], "q%d", (uint16_t)i);
        add_queue(queues[i] = names[i], obey, NULL, "stack_size=256KiB");
    }
    CHECK_REFUSED(tymeac_add_function(scheduler, "wide", queues, 257), TYMEAC_INVALID, "256");
    CHECK_OK(tymeac_add_function(scheduler, "wide", queues, 256));
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(tymeac_call(tymeac_lookup(scheduler, "wide"), &(task){0}, sizeof(task), NULL, NULL));
    CHECK_EQUAL(seen->runs[0], 256);
}
