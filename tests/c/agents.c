// The agent runs last and exactly once, however the other parts ended.

#include "harness.h"

CASE(the_agent_runs_after_every_other_part_and_its_output_is_the_requests) {
    start_order("", "agent=audit");
    order_form form = FORM(0, [STOCK] = HOLD);
    tymeac_request *request = submit_order(form);
    CHECK_OK(wait_for_part(request, PRICE));
    CHECK_OK(wait_for_part(request, SHIP));
    CHECK_STATUS(tymeac_wait(request, MOMENT_MS), TYMEAC_PENDING);
    CHECK_EQUAL(seen->runs[AUDIT], 0);
    release(STOCK);
    CHECK_OK(tymeac_wait(request, PATIENCE_MS));
    CHECK(output_is(request, &form.tasks[AUDIT], sizeof(task)));
    for (int part = PRICE; part <= SHIP; part++)
        CHECK_OK(heard(AUDIT, part));
    CHECK_STATUS(heard(AUDIT, AUDIT), TYMEAC_NOT_FOUND);
    tymeac_request_free(request);
}

CASE(an_agent_that_succeeds_makes_up_for_failed_and_skipped_parts) {
    start_order("", "agent=audit");
    ship_last();
    FINISH(submit_order(FORM(0, [STOCK] = FAIL)), TYMEAC_OK);
    CHECK_OK(heard(AUDIT, PRICE));
    CHECK_STATUS(heard(AUDIT, STOCK), TYMEAC_FAILED);
    CHECK_STATUS(heard(AUDIT, SHIP), TYMEAC_SKIPPED);
    CHECK_EQUAL(statistic("stalled"), 0);
}

CASE(an_agent_that_fails_gives_its_error_to_a_caller_that_still_waits) {
    start_order("", "agent=audit");
    tymeac_request *request = submit_order(FORM(0, [AUDIT] = FAIL));
    CHECK_STATUS(tymeac_wait(request, PATIENCE_MS), TYMEAC_FAILED);
    CHECK_EQUAL(tymeac_error_code(request), FAILURE_CODE);
    CHECK_MENTIONS(tymeac_error(request), "\"audit\"");
    CHECK_MENTIONS(tymeac_error(request), "told to fail");
    tymeac_request_free(request);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_EQUAL(statistic("stalled"), 0);
}

CASE(the_agent_runs_after_a_timeout_which_does_not_wait_for_it) {
    start_order("", "agent=audit");
    ship_last();
    tymeac_request *request = submit_form(order, FORM(0, [STOCK] = LINGER, [AUDIT] = HOLD), 30);
    CHECK_STATUS(tymeac_wait(request, PATIENCE_MS), TYMEAC_REQUEST_TIMEOUT);
    AWAIT(seen->runs[AUDIT]);
    CHECK_STATUS(heard(AUDIT, STOCK), TYMEAC_REQUEST_TIMEOUT);
    CHECK_STATUS(heard(AUDIT, SHIP), TYMEAC_REQUEST_TIMEOUT);
    release(AUDIT);
    CHECK_OK(wait_for_part(request, AUDIT));
    FINISH(request, TYMEAC_REQUEST_TIMEOUT);
}

CASE(a_timeout_does_not_withdraw_an_agent_that_waits_for_a_worker) {
    start_order("", "agent=audit");
    tymeac_request *ahead = submit_order(FORM(0, [AUDIT] = HOLD));
    AWAIT(seen->runs[AUDIT]);
    FINISH(submit_form(order, FORM(1, RETURN), 50), TYMEAC_REQUEST_TIMEOUT);
    release(AUDIT);
    FINISH(ahead, TYMEAC_OK);
    AWAIT(seen->returned[TASK(1, AUDIT)]);
}

CASE(the_agent_of_a_cancelled_request_waits_for_the_parts_that_go_on) {
    start_order("", "agent=audit");
    ship_last();
    tymeac_request *request = submit_order(FORM(0, [STOCK] = HOLD));
    AWAIT(seen->runs[STOCK]);
    CHECK_OK(tymeac_cancel(request, false));
    CHECK_STATUS(tymeac_wait(tymeac_part(request, "audit"), MOMENT_MS), TYMEAC_PENDING);
    FINISH(request, TYMEAC_CANCELLED);
    release(STOCK);
    AWAIT(seen->returned[AUDIT]);
    CHECK_OK(heard(AUDIT, STOCK));
    CHECK_STATUS(heard(AUDIT, SHIP), TYMEAC_CANCELLED);
}

CASE(an_agent_cannot_be_cancelled_before_its_turn_or_during_it) {
    start_order("", "agent=audit");
    tymeac_request *request = submit_order(FORM(0, [PRICE] = HOLD, [AUDIT] = HOLD));
    tymeac_request *agent = tymeac_part(request, "audit");
    CHECK_STATUS(tymeac_cancel(agent, true), TYMEAC_PENDING);
    release(PRICE);
    AWAIT(seen->runs[AUDIT]);
    CHECK_STATUS(tymeac_cancel(agent, true), TYMEAC_PENDING);
    CHECK_STATUS(tymeac_cancel(request, false), TYMEAC_PENDING);
    CHECK_OK(tymeac_cancel(request, true));
    release(AUDIT);
    CHECK_OK(wait_for_part(request, AUDIT));
    FINISH(request, TYMEAC_CANCELLED);
}

CASE(the_agent_hears_of_the_clocks_of_the_other_queues) {
    start_order("", "agent=audit");
    set_options("price", "run_timeout=30ms");
    tymeac_request *ahead =
        submit_form(tymeac_lookup(scheduler, "stock"), FORM(1, [STOCK] = HOLD), 0);
    AWAIT(seen->runs[TASK(1, STOCK)]);
    set_options("stock", "wait_timeout=30ms");
    FINISH(submit_order(FORM(0, [PRICE] = LINGER)), TYMEAC_OK);
    CHECK_STATUS(heard(AUDIT, PRICE), TYMEAC_RUN_TIMEOUT);
    CHECK_STATUS(heard(AUDIT, STOCK), TYMEAC_REQUEST_TIMEOUT);
    release(TASK(1, STOCK));
    FINISH(ahead, TYMEAC_OK);
    AWAIT(tymeac_shutdown(scheduler, -1) == TYMEAC_OK);
}

CASE(a_queue_can_have_an_agent_which_is_set_and_lifted_while_running) {
    start_order("", "");
    const tymeac_function *price = tymeac_lookup(scheduler, "price");
    set_options("price", "agent=audit");
    FINISH(submit_form(price, FORM(0, FAIL), 0), TYMEAC_OK);
    CHECK_STATUS(heard(AUDIT, PRICE), TYMEAC_FAILED);
    FINISH(submit_order(FORM(1, RETURN)), TYMEAC_OK);
    set_options("price", "agent=none");
    FINISH(submit_form(price, FORM(2, FAIL), 0), TYMEAC_FAILED);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK(!seen->runs[TASK(1, AUDIT)] && !seen->runs[TASK(2, AUDIT)]);
}

THREAD_CASE(an_agent_must_be_a_queue_that_is_not_among_the_parts) {
    start_order("", "agent=audit");
    CHECK_STATUS(tymeac_set(scheduler, "order", "agent", "audti"), TYMEAC_NOT_FOUND);
    CHECK_MENTIONS(tymeac_last_error(), "did you mean \"audit\"");
    CHECK_STATUS(tymeac_set(scheduler, "order", "agent", "ship"), TYMEAC_INVALID);
    CHECK_MENTIONS(tymeac_last_error(), "\"ship\"");
    FINISH(submit_order(FORM(0, RETURN)), TYMEAC_OK);
    CHECK_EQUAL(seen->runs[AUDIT], 1);
}

static void reply_with_the_parts_queues(tymeac_job *job) {
    char text[64] = "";
    for (size_t i = 0; tymeac_job_part_at(job, i); i++) {
        tymeac_bytes queue = tymeac_part_queue(tymeac_job_part_at(job, i));
        strncat(text, (const char *)queue.data, queue.len);
    }
    tymeac_job_reply(job, text, strlen(text));
}

CASE(an_agent_walks_the_other_parts_by_number) {
    for (int part = 0; part < PARTS; part++)
        add_queue(part_names[part], run_script, NULL, "");
    CHECK_OK(tymeac_add_function(scheduler, "order", part_names, AUDIT));
    set_options("order", "agent=audit");
    ship_last();
    CHECK_OK(tymeac_start(scheduler));
    tymeac_request *request =
        submit_script(tymeac_lookup(scheduler, "order"), reply_with_the_parts_queues);
    CHECK_OK(tymeac_wait(request, PATIENCE_MS));
    CHECK(output_is(request, "pricestockship", 14));
    CHECK(output_is(tymeac_part(request, "ship"), "pricestock", 10));
    CHECK(output_is(tymeac_part(request, "price"), "", 0));
    tymeac_request_free(request);
}

enum { ORDERS = 10000, WINDOW = 64 };

typedef enum { PLAIN, FAILS, CRASHES, TIMES_OUT, IS_CANCELLED, IS_FORCED, FATES } fate;

static fate fate_of(int number) {
    if (number % 200 == 0)
        return isolation == TYMEAC_PROCESS ? CRASHES : FAILS;
    if (number % 200 == 100)
        return IS_FORCED;
    return (fate[]){PLAIN, TIMES_OUT, PLAIN, IS_CANCELLED, FAILS, PLAIN, PLAIN}[number % 7];
}

static tymeac_request *submit_fated(int number) {
    order_form form = FORM(number, RETURN);
    fate fate = fate_of(number);
    task *victim = &form.tasks[number % AUDIT];
    if (fate == FAILS || fate == CRASHES)
        victim->action = fate == FAILS ? FAIL : ABORT;
    if (fate == IS_FORCED || (fate == TIMES_OUT && number % 100 == 1))
        victim->action = LINGER;
    tymeac_request *request = submit_form(order, form, fate == TIMES_OUT ? 1 + number % 3 : 0);
    if (fate == IS_FORCED && number % 400 == 100)
        AWAIT(seen->runs[victim->id]);
    if (fate == IS_CANCELLED || fate == IS_FORCED)
        tymeac_cancel(request, fate == IS_FORCED);
    return request;
}

// Returns how the request ended.
static tymeac_status check_fate(int number, tymeac_request *request) {
    fate fate = fate_of(number);
    tymeac_status outcome = tymeac_wait(request, PATIENCE_MS);
    tymeac_status mishap = (tymeac_status[FATES]){
        [FAILS] = TYMEAC_FAILED,
        [CRASHES] = TYMEAC_WORKER_CRASH,
        [TIMES_OUT] = TYMEAC_REQUEST_TIMEOUT,
        [IS_CANCELLED] = TYMEAC_CANCELLED,
        [IS_FORCED] = TYMEAC_CANCELLED,
    }[fate];
    bool may_end_early = fate >= TIMES_OUT;
    if (outcome != TYMEAC_OK)
        CHECK_STATUS(outcome, may_end_early ? mishap : TYMEAC_OK);
    CHECK_OK(wait_for_part(request, AUDIT));
    for (int part = PRICE; part <= SHIP; part++) {
        tymeac_status status = wait_for_part(request, part);
        CHECK_STATUS(heard(TASK(number, AUDIT), part), status);
        if (!may_end_early && part == number % AUDIT)
            CHECK_STATUS(status, mishap);
        else if (status != TYMEAC_OK && !(part == SHIP && status == TYMEAC_SKIPPED))
            CHECK_STATUS(status, may_end_early ? mishap : TYMEAC_OK);
    }
    tymeac_request_free(request);
    return outcome;
}

static void count_end(tymeac_request *request, void *ends) {
    (void)request;
    ++*(atomic_int *)ends;
}

CASE(of_ten_thousand_requests_with_crashes_timeouts_and_cancels_each_has_its_agent_run_once) {
    start_order("max_workers=2", "agent=audit");
    ship_last();
    static atomic_int ends[ORDERS];
    int outcomes[TYMEAC_INVALID + 1] = {0};
    tymeac_request *window[WINDOW];
    for (int number = 0; number < ORDERS + WINDOW; number++) {
        tymeac_request **slot = &window[number % WINDOW];
        if (number >= WINDOW)
            outcomes[check_fate(number - WINDOW, *slot)]++;
        if (number < ORDERS)
            CHECK_OK(tymeac_on_done(*slot = submit_fated(number), count_end, &ends[number]));
    }
    AWAIT(statistic("in_flight") == 0);
    CHECK_EQUAL(queue_statistic("audit", "completed"), ORDERS);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK(outcomes[TYMEAC_REQUEST_TIMEOUT] && outcomes[TYMEAC_CANCELLED]);
    CHECK_EQUAL(statistic("stalled"), 0);
    for (int number = 0; number < ORDERS; number++) {
        CHECK_EQUAL(ends[number], 1);
        CHECK_EQUAL(seen->runs[TASK(number, AUDIT)], 1);
        for (int part = PRICE; part <= SHIP; part++)
            CHECK(seen->runs[TASK(number, part)] <= 1);
    }
}
