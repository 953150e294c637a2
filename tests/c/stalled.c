// Failures that have no caller to go to, and what an operator does with them.

#include "harness.h"

static struct {
    tymeac_id id;
    tymeac_status status;
    char name[32], error[256];
} listed[8];
static int listed_count;

static void note(const tymeac_stalled_request *request, void *user_data) {
    CHECK(user_data == listed && request->size >= sizeof *request && listed_count < COUNT(listed));
    listed[listed_count].id = request->id;
    listed[listed_count].status = request->status;
    snprintf(listed[listed_count].name, sizeof listed->name, "%s", request->name);
    snprintf(listed[listed_count++].error, sizeof listed->error, "%s", request->error);
}

static int list(void) {
    listed_count = 0;
    CHECK_OK(tymeac_stalled(scheduler, note, listed));
    return listed_count;
}

static void await_one(const char *name, tymeac_status status) {
    AWAIT(list() == 1);
    CHECK_EQUAL(statistic("stalled"), 1);
    CHECK(strcmp(listed[0].name, name) == 0);
    CHECK_STATUS(listed[0].status, status);
}

static tymeac_status retry(int place) {
    return tymeac_stalled_retry(scheduler, listed[place].id.text);
}

static void post(int id, task_action action, tymeac_call_options options) {
    CHECK_OK(tymeac_post(work, &(task){id, action, FAILURE_CODE}, sizeof(task), &options));
}

static void post_order(order_form form) { CHECK_OK(tymeac_post(order, &form, sizeof form, NULL)); }

static void check_none_is_left(void) {
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_EQUAL(list(), 0);
    CHECK_EQUAL(statistic("stalled"), 0);
}

CASE(only_a_failure_that_has_no_caller_is_listed) {
    start("");
    post(0, RETURN, with_priority(2));
    FINISH(submit_with((task){1, FAIL, 1}, with_priority(2)), TYMEAC_FAILED);
    post(2, FAIL, with_priority(2));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    await_one("work", TYMEAC_FAILED);
    CHECK_MENTIONS(listed[0].error, "told to fail");
}

PROCESS_CASE(a_post_that_crashes_is_listed_and_keeps_its_input_for_a_retry) {
    start("");
    post(5, ABORT, with_priority(2));
    await_one("work", TYMEAC_WORKER_CRASH);
    CHECK_MENTIONS(listed[0].error, "SIGABRT");
    CHECK_OK(retry(0));
    await_one("work", TYMEAC_WORKER_CRASH);
    CHECK_EQUAL(seen->runs[5], 2);
}

static char large_input[1 << 20];

static int succeed_at_the_third_attempt(tymeac_job *job, void *id) {
    tymeac_bytes input = tymeac_job_input(job);
    CHECK(input.len == sizeof large_input && memcmp(input.data, large_input, input.len) == 0);
    *(tymeac_id *)id = tymeac_job_id(job);
    CHECK_EQUAL(tymeac_job_attempt(job), ++seen->runs[0]);
    return tymeac_job_attempt(job) < 3 ? tymeac_job_fail(job, "not yet") : TYMEAC_OK;
}

CASE(each_retry_has_the_same_id_and_input_and_the_next_attempt) {
    tymeac_id *id_in_job = shared_memory(sizeof *id_in_job), first;
    memset(large_input, 'x', sizeof large_input);
    declare(succeed_at_the_third_attempt, id_in_job, "");
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(tymeac_post(work, large_input, sizeof large_input, NULL));
    for (int attempt = 1; attempt < 3; attempt++) {
        await_one("work", TYMEAC_FAILED);
        if (attempt == 1)
            first = listed[0].id;
        CHECK(!strcmp(listed[0].id.text, first.text) && !strcmp(id_in_job->text, first.text));
        CHECK_OK(retry(0));
    }
    check_none_is_left();
    CHECK_EQUAL(seen->runs[0], 3);
    CHECK_STATUS(retry(0), TYMEAC_NOT_FOUND);
}

CASE(a_post_that_timed_out_is_retried_with_no_timeout) {
    start("");
    tymeac_request *held = hold(0);
    set_options("work", "timeout=5ms");
    post(1, RETURN, with_priority(2));
    await_one("work", TYMEAC_REQUEST_TIMEOUT);
    CHECK_OK(retry(0));
    CHECK_STATUS(call(2, RETURN), TYMEAC_REQUEST_TIMEOUT);
    release(0);
    FINISH(held, TYMEAC_OK);
    check_none_is_left();
    CHECK_EQUAL(seen->runs[1], 1);
}

CASE(a_retry_that_is_refused_stays_in_its_place_on_the_list) {
    start("capacity=1");
    for (int id = 1; id <= 2; id++) {
        post(id, FAIL, with_priority(2));
        AWAIT(list() == id);
    }
    tymeac_id oldest = listed[0].id;
    tymeac_request *held = hold(0), *waiting = submit(3, RETURN);
    CHECK_STATUS(retry(0), TYMEAC_WAIT_LIST_FULL);
    CHECK(list() == 2 && strcmp(listed[0].id.text, oldest.text) == 0);
    release(0);
    FINISH(held, TYMEAC_OK);
    FINISH(waiting, TYMEAC_OK);
}

CASE(the_list_takes_what_a_shutdown_ends_and_outlasts_it) {
    start("");
    tymeac_request_free(submit(0, LINGER));
    AWAIT(seen->runs[0]);
    post(1, RETURN, with_priority(2));
    AWAIT(tymeac_shutdown(scheduler, 0) == TYMEAC_OK);
    await_one("work", TYMEAC_SHUTDOWN);
    CHECK_STATUS(retry(0), TYMEAC_SHUTDOWN);
    // A thread that has been joined may be listed for a moment more.
    AWAIT(tymeac_start(scheduler) == TYMEAC_OK);
    await_one("work", TYMEAC_SHUTDOWN);
    CHECK_OK(retry(0));
    check_none_is_left();
    CHECK_EQUAL(seen->runs[1], 1);
}

static void purge(const tymeac_stalled_request *request, void *user_data) {
    (void)user_data;
    CHECK_OK(tymeac_stalled_purge(scheduler, request->id.text));
    CHECK_STATUS(tymeac_stalled_purge(scheduler, request->id.text), TYMEAC_NOT_FOUND);
    CHECK_STATUS(tymeac_stalled_retry(scheduler, request->id.text), TYMEAC_NOT_FOUND);
}

static void post_retry_and_purge(tymeac_job *job) {
    int id = job ? 1 : 0;
    post(id, FAIL, with_priority(2));
    await_one("work", TYMEAC_FAILED);
    CHECK_OK(retry(0));
    post(2, FAIL, with_priority(2));
    AWAIT(list() == 2);
    CHECK_OK(tymeac_stalled(scheduler, purge, NULL));
    CHECK(list() == 0 && seen->runs[id] == 2);
}

CASE(the_host_or_a_handler_retries_and_purges_even_from_a_visitor) {
    run_in_host_and_handler(post_retry_and_purge);
    check_none_is_left();
}

static int fail_with_the_input(tymeac_job *job, void *user_data) {
    (void)user_data;
    return tymeac_job_fail(job, (const char *)tymeac_job_input(job).data);
}

CASE(past_max_stalled_the_oldest_is_dropped_logged_and_counted) {
    const char *inputs[] = {"first", "second", "third", "fourth", "fifth"};
    set_options(NULL, "max_stalled=3");
    declare(fail_with_the_input, NULL, "");
    begin_capture(STDERR_FILENO);
    CHECK_OK(tymeac_start(scheduler));
    for (int i = 0; i < COUNT(inputs); i++)
        CHECK_OK(tymeac_post(work, inputs[i], strlen(inputs[i]) + 1, NULL));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_MENTIONS(end_capture(), "max_stalled");
    CHECK_EQUAL(list(), 3);
    for (int place = 0; place < 3; place++)
        CHECK_MENTIONS(listed[place].error, inputs[place + 2]);
    CHECK_EQUAL(statistic("stalled"), 3);
    CHECK_EQUAL(statistic("stalled_dropped"), 2);
}

static void check_runs(int price, int stock, int ship, int audit) {
    CHECK_EQUAL(seen->runs[PRICE], price);
    CHECK_EQUAL(seen->runs[STOCK], stock);
    CHECK_EQUAL(seen->runs[SHIP], ship);
    CHECK_EQUAL(seen->runs[AUDIT], audit);
}

CASE(with_no_agent_only_the_parts_that_did_not_succeed_run_again) {
    start_order("", "");
    ship_last();
    tymeac_request *ahead =
        submit_form(tymeac_lookup(scheduler, "stock"), FORM(1, [STOCK] = HOLD), 0);
    AWAIT(seen->runs[TASK(1, STOCK)]);
    set_options("stock", "wait_timeout=5ms");
    post_order(FORM(0, RETURN));
    await_one("order", TYMEAC_FAILED);
    CHECK_MENTIONS(listed[0].error, "\"stock\"");
    check_runs(1, 0, 0, 0);
    set_options("stock", "wait_timeout=none");
    release(TASK(1, STOCK));
    FINISH(ahead, TYMEAC_OK);
    CHECK_OK(retry(0));
    check_none_is_left();
    check_runs(1, 1, 1, 0);
    CHECK_OK(heard(SHIP, PRICE));
}

CASE(a_post_whose_agent_succeeds_is_not_listed_whatever_its_parts_did) {
    start_order("", "agent=audit");
    post_order(FORM(0, FAIL, FAIL, FAIL));
    check_none_is_left();
    check_runs(1, 1, 1, 1);
}

CASE(only_the_agent_runs_again_and_hears_the_same) {
    start_order("", "agent=audit");
    post_order(FORM(0, [STOCK] = FAIL, [AUDIT] = FAIL));
    await_one("order", TYMEAC_FAILED);
    CHECK_OK(retry(0));
    await_one("order", TYMEAC_FAILED);
    check_runs(1, 1, 1, 2);
    CHECK_OK(heard(AUDIT, PRICE));
    CHECK_STATUS(heard(AUDIT, STOCK), TYMEAC_FAILED);
}

CASE(an_agent_that_fails_after_its_request_has_ended_is_listed) {
    start_order("", "agent=audit");
    tymeac_request *request = submit_form(order, FORM(0, LINGER, [AUDIT] = FAIL), 10);
    await_one("order", TYMEAC_FAILED);
    CHECK_MENTIONS(listed[0].error, "\"audit\"");
    CHECK(strcmp(listed[0].id.text, tymeac_request_id(request).text) == 0);
    FINISH(request, TYMEAC_REQUEST_TIMEOUT);
}

static int open_once_released(tymeac_job *job, void *user_data, void **state) {
    (void)user_data, (void)state;
    return seen->gate[AUDIT] ? TYMEAC_OK : tymeac_job_fail(job, "no licence");
}

CASE(an_agent_that_cannot_run_is_listed_even_if_its_caller_hears_of_it) {
    declare_order("", "agent=audit");
    CHECK_OK(tymeac_set_hooks(scheduler, "audit", open_once_released, NULL));
    CHECK_OK(tymeac_start(scheduler));
    FINISH(submit_order(FORM(0, RETURN)), TYMEAC_STARTUP);
    await_one("order", TYMEAC_STARTUP);
    CHECK_MENTIONS(listed[0].error, "no licence");
    CHECK_STATUS(retry(0), TYMEAC_NO_WORKER);
    release(AUDIT);
    AWAIT(retry(0) == TYMEAC_OK);
    check_none_is_left();
    check_runs(1, 1, 1, 1);
}

static void *retry_and_count(void *successes) {
    pass_gate(&seen->gate[1]);
    tymeac_status status = retry(0);
    CHECK(status == TYMEAC_OK || status == TYMEAC_NOT_FOUND);
    *(atomic_int *)successes += status == TYMEAC_OK;
    return NULL;
}

THREAD_CASE(of_several_retries_at_once_only_one_posts) {
    start("");
    post(0, FAIL, with_priority(2));
    await_one("work", TYMEAC_FAILED);
    tymeac_request *held = hold(2);
    atomic_int successes = 0;
    pthread_t threads[8];
    for (int i = 0; i < COUNT(threads); i++)
        threads[i] = spawn(retry_and_count, &successes);
    release(1);
    for (int i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    release(2);
    FINISH(held, TYMEAC_OK);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK(successes == 1 && seen->runs[0] == 2);
}
