// Wrong arguments, names and options get a clear error.

#include "harness.h"

// Replaces it with an unrelated one, so that a stale message cannot pass a check.
static void forget_last_error(void) {
    tymeac_scheduler *other = tymeac_new(NULL);
    tymeac_lookup(other, "?");
    tymeac_free(other);
}

#define EXPLAINED(check, words)                                                                    \
    (forget_last_error(), check, CHECK_MENTIONS(tymeac_last_error(), words))
#define CHECK_ERROR(call, status, words) EXPLAINED(CHECK_STATUS(call, status), words)
#define CHECK_INVALID(call, words) CHECK_ERROR(call, TYMEAC_INVALID, words)
#define CHECK_COMPLAINS(condition, words) EXPLAINED(CHECK(condition), words)

static const char *const just_work[] = {"work"};

static void never_called(tymeac_request *request, void *user_data) {
    fail(HERE, "called with %p and %p", (void *)request, user_data);
}

THREAD_CASE(null_is_invalid_for_a_scheduler_and_its_names) {
    declare(obey, NULL, "");
    CHECK_INVALID(tymeac_add_queue(NULL, "other", isolation, obey, NULL), "scheduler is NULL");
    CHECK_INVALID(tymeac_add_queue(scheduler, NULL, isolation, obey, NULL), "name is NULL");
    CHECK_INVALID(tymeac_add_queue(scheduler, "other", isolation, NULL, NULL), "handler is NULL");
    CHECK_INVALID(tymeac_set_hooks(NULL, "work", NULL, NULL), "scheduler is NULL");
    CHECK_INVALID(tymeac_set_hooks(scheduler, NULL, NULL, NULL), "NULL");
    CHECK_INVALID(tymeac_add_function(NULL, "other", just_work, 1), "scheduler is NULL");
    CHECK_INVALID(tymeac_add_function(scheduler, NULL, just_work, 1), "name is NULL");
    CHECK_INVALID(tymeac_add_function(scheduler, "other", NULL, 1), "queues is NULL");
    CHECK_INVALID(tymeac_add_function(scheduler, "other", (const char *[]){NULL}, 1), "NULL");
    CHECK_INVALID(tymeac_set_after(NULL, "work", "work", NULL, 0), "scheduler is NULL");
    CHECK_INVALID(tymeac_set_after(scheduler, NULL, "work", NULL, 0), "function is NULL");
    CHECK_INVALID(tymeac_set_after(scheduler, "work", NULL, NULL, 0), "queue is NULL");
    CHECK_INVALID(tymeac_set_after(scheduler, "work", "work", NULL, 1), "earlier is NULL");
    CHECK_INVALID(tymeac_set_after(scheduler, "work", "work", (const char *[]){NULL}, 1), "NULL");
    CHECK_INVALID(tymeac_set(NULL, "work", "capacity", "1"), "scheduler is NULL");
    CHECK_INVALID(tymeac_set(scheduler, "work", NULL, "1"), "option is NULL");
    CHECK_INVALID(tymeac_set(scheduler, "work", "capacity", NULL), "value is NULL");
    CHECK_INVALID(tymeac_start(NULL), "scheduler is NULL");
    CHECK_INVALID(tymeac_shutdown(NULL, 0), "scheduler is NULL");
    CHECK_COMPLAINS(!tymeac_lookup(NULL, "work"), "scheduler is NULL");
    CHECK_COMPLAINS(!tymeac_lookup(scheduler, NULL), "name is NULL");
    CHECK_COMPLAINS(!tymeac_stats(NULL), "scheduler is NULL");
    CHECK_COMPLAINS(tymeac_fd(NULL) == -1, "scheduler is NULL");
    CHECK_COMPLAINS(!tymeac_next(NULL), "scheduler is NULL");
    CHECK_OK(tymeac_set_hooks(scheduler, "work", NULL, NULL));
    tymeac_free(NULL);
}

THREAD_CASE(null_is_invalid_for_a_function_or_a_request) {
    start("");
    tymeac_request *held = hold(0), *out = held;
    CHECK_INVALID(tymeac_call(NULL, "", 0, NULL, &out), "function is NULL");
    CHECK(!out);
    out = held;
    CHECK_INVALID(tymeac_submit(NULL, "", 0, NULL, &out), "function is NULL");
    CHECK(!out);
    CHECK_INVALID(tymeac_post(NULL, "", 0, NULL), "function is NULL");
    CHECK_INVALID(tymeac_call(work, NULL, 1, NULL, &out), "input is NULL");
    CHECK_INVALID(tymeac_submit(work, NULL, 1, NULL, &out), "input is NULL");
    CHECK_INVALID(tymeac_post(work, NULL, 1, NULL), "input is NULL");
    CHECK_INVALID(tymeac_submit(work, "", 0, NULL, NULL), "out is NULL");
    CHECK_INVALID(tymeac_wait(NULL, 0), "request is NULL");
    CHECK_INVALID(tymeac_on_done(held, NULL, NULL), "callback is NULL");
    CHECK_INVALID(tymeac_on_done(NULL, never_called, NULL), "request is NULL");
    CHECK_INVALID(tymeac_cancel(NULL, true), "request is NULL");
    CHECK(output_is(NULL, "", 0) && !tymeac_error(NULL) && !tymeac_tag(NULL));
    CHECK(tymeac_error_code(NULL) == 0 && tymeac_error_signal(NULL) == 0);
    CHECK_EQUAL(tymeac_error_exit_code(NULL), -1);
    CHECK_COMPLAINS(tymeac_request_id(NULL).text[0] == '\0', "request is NULL");
    CHECK_COMPLAINS(!tymeac_part(NULL, "work"), "request is NULL");
    CHECK_COMPLAINS(!tymeac_part(held, NULL), "queue is NULL");
    CHECK_COMPLAINS(!tymeac_part_at(NULL, 0), "request is NULL");
    CHECK(!tymeac_part_at(held, SIZE_MAX));
    CHECK(tymeac_part_queue(NULL).data && tymeac_part_queue(NULL).len == 0);
    tymeac_request_free(NULL);
    CHECK_EQUAL(statistic("in_flight"), 1);
    release(0);
    FINISH(held, TYMEAC_OK);
}

THREAD_CASE(null_is_invalid_for_a_job) {
    CHECK_INVALID(tymeac_job_reply(NULL, "", 0), "job is NULL");
    CHECK_INVALID(tymeac_job_fail(NULL, "why"), "job is NULL");
    CHECK(tymeac_job_input(NULL).data && tymeac_job_input(NULL).len == 0);
    CHECK(!tymeac_job_state(NULL) && !tymeac_job_cancelled(NULL));
    CHECK_COMPLAINS(tymeac_job_id(NULL).text[0] == '\0', "job is NULL");
    tymeac_job_retire(NULL);
    CHECK_EQUAL(tymeac_job_attempt(NULL), 0);
    CHECK_COMPLAINS(!tymeac_job_scheduler(NULL), "job is NULL");
    CHECK_COMPLAINS(!tymeac_job_part(NULL, "work"), "job is NULL");
    CHECK_COMPLAINS(!tymeac_job_part_at(NULL, 0), "job is NULL");
    CHECK_COMPLAINS(!tymeac_job_defer(NULL), "job is NULL");
    CHECK_INVALID(tymeac_job_finish(NULL, 0), "job is NULL");
}

static void visit_key(const char *key, void *user_data) {
    fail(HERE, "called with %s and %p", key, user_data);
}

static void misuse_storage(tymeac_job *job) {
    (void)job;
    char *value = "";
    bool swapped;
    tymeac_bytes dangling = {NULL, 1};
    CHECK_INVALID(tymeac_storage_get(NULL, "k", &value, NULL), "scheduler is NULL");
    CHECK(!value);
    CHECK_INVALID(tymeac_storage_get(scheduler, NULL, &value, NULL), "key is NULL");
    CHECK_INVALID(tymeac_storage_get(scheduler, "k", NULL, NULL), "value is NULL");
    CHECK_INVALID(tymeac_storage_set(NULL, "k", "", 0), "scheduler is NULL");
    CHECK_INVALID(tymeac_storage_set(scheduler, NULL, "", 0), "key is NULL");
    CHECK_INVALID(tymeac_storage_set(scheduler, "k", NULL, 1), "value is NULL");
    CHECK_INVALID(tymeac_storage_set(scheduler, "caf\xe9", "", 0), "UTF-8");
    CHECK(tymeac_storage_set(scheduler, "k", "", SIZE_MAX) != TYMEAC_OK);
    CHECK_INVALID(tymeac_storage_remove(NULL, "k"), "scheduler is NULL");
    CHECK_INVALID(tymeac_storage_remove(scheduler, NULL), "key is NULL");
    CHECK_INVALID(tymeac_storage_add(NULL, "k", 1, NULL), "scheduler is NULL");
    CHECK_INVALID(tymeac_storage_add(scheduler, NULL, 1, NULL), "key is NULL");
    CHECK_INVALID(tymeac_storage_compare_and_set(NULL, "k", NULL, NULL, &swapped),
                  "scheduler is NULL");
    CHECK_INVALID(tymeac_storage_compare_and_set(scheduler, NULL, NULL, NULL, &swapped),
                  "key is NULL");
    CHECK_INVALID(tymeac_storage_compare_and_set(scheduler, "k", &dangling, NULL, &swapped),
                  "expected");
    CHECK_INVALID(tymeac_storage_compare_and_set(scheduler, "k", NULL, &dangling, &swapped),
                  "desired");
    CHECK_INVALID(tymeac_storage_compare_and_set(scheduler, "k", NULL, NULL, NULL),
                  "swapped is NULL");
    CHECK_INVALID(tymeac_storage_keys(NULL, visit_key, NULL), "scheduler is NULL");
    CHECK_INVALID(tymeac_storage_keys(scheduler, NULL, NULL), "visit is NULL");
    CHECK_OK(tymeac_storage_keys(scheduler, visit_key, NULL));
}

CASE(a_wrong_argument_stores_nothing) { run_in_host_and_handler(misuse_storage); }

static void misuse_notifications(tymeac_job *job) {
    tymeac_request *out = (void *)&job;
    tymeac_call_options options = with_timeout(-2);
    CHECK_INVALID(tymeac_notify(NULL, "k", "", 0), "scheduler is NULL");
    CHECK_INVALID(tymeac_notify(scheduler, NULL, "", 0), "key is NULL");
    CHECK_INVALID(tymeac_notify(scheduler, "k", NULL, 1), "value is NULL");
    CHECK_INVALID(tymeac_notify(scheduler, "caf\xe9", "", 0), "UTF-8");
    CHECK(tymeac_notify(scheduler, "k", "", SIZE_MAX) != TYMEAC_OK);
    CHECK_INVALID(tymeac_wait_for(NULL, "k", NULL, &out), "scheduler is NULL");
    CHECK(!out);
    CHECK_INVALID(tymeac_wait_for(scheduler, NULL, NULL, &out), "key is NULL");
    CHECK_INVALID(tymeac_wait_for(scheduler, "k", NULL, NULL), "out is NULL");
    CHECK_INVALID(tymeac_wait_for(scheduler, "k", &options, &out), "timeout_ms");
}

CASE(a_wrong_argument_neither_notifies_nor_waits) { run_in_host_and_handler(misuse_notifications); }

static void visit_stalled(const tymeac_stalled_request *request, void *user_data) {
    fail(HERE, "called with %s and %p", request->error, user_data);
}

THREAD_CASE(a_stalled_request_needs_an_id_that_is_on_the_list) {
    start("");
    CHECK_INVALID(tymeac_stalled(NULL, visit_stalled, NULL), "scheduler is NULL");
    CHECK_INVALID(tymeac_stalled(scheduler, NULL, NULL), "visit is NULL");
    const char *unknown = "0123456789abcdef0123456789abcdef";
    for (int i = 0; i < 2; i++) {
        __typeof__(tymeac_stalled_retry) *act = i ? tymeac_stalled_retry : tymeac_stalled_purge;
        CHECK_INVALID(act(NULL, unknown), "scheduler is NULL");
        CHECK_INVALID(act(scheduler, NULL), "id is NULL");
        CHECK_ERROR(act(scheduler, unknown), TYMEAC_NOT_FOUND, unknown);
        CHECK_INVALID(act(scheduler, "naïve"), "hexadecimal");
    }
}

static void defer_out_of_turn(tymeac_job *job) {
    CHECK_COMPLAINS(!tymeac_job_part(job, NULL), "queue is NULL");
    CHECK_INVALID(tymeac_job_finish(job, 0), "tymeac_job_defer");
    tymeac_job *deferred = tymeac_job_defer(job);
    CHECK(deferred);
    CHECK_COMPLAINS(!tymeac_job_defer(job), "only once");
    CHECK_COMPLAINS(!tymeac_job_defer(deferred), "deferred already");
    CHECK_OK(tymeac_job_finish(deferred, 0));
}

static int defer_on_open(tymeac_job *job, void *user_data, void **state) {
    (void)user_data, (void)state;
    CHECK_COMPLAINS(!tymeac_job_defer(job), "defer");
    return 0;
}

CASE(only_a_handler_defers_and_only_once_and_only_that_is_finished) {
    front = add_queue("front", run_script, NULL, "");
    CHECK_OK(tymeac_set_hooks(scheduler, "front", defer_on_open, NULL));
    CHECK_OK(tymeac_start(scheduler));
    CHECK_OK(call_script(front, defer_out_of_turn));
}

static int misuse_job(tymeac_job *job, void *user_data) {
    (void)user_data;
    switch (tymeac_job_input(job).data[0]) {
    case 'r':
        CHECK_INVALID(tymeac_job_reply(job, NULL, 1), "output is NULL");
        return 0;
    case 'n':
        return tymeac_job_fail(job, NULL);
    default:
        return tymeac_job_fail(job, "caf\xe9 is closed");
    }
}

CASE(a_bad_reply_or_message_fails_only_its_request) {
    declare(misuse_job, NULL, "");
    CHECK_OK(tymeac_start(scheduler));
    CHECK_INVALID(tymeac_call(work, "r", 1, NULL, NULL), "output is NULL");
    CHECK_STATUS(tymeac_call(work, "n", 1, NULL, NULL), TYMEAC_FAILED);
    CHECK_ERROR(tymeac_call(work, "u", 1, NULL, NULL), TYMEAC_FAILED, "is closed");
}

THREAD_CASE(names_and_options_must_be_utf8) {
    const char *bad = "caf\xe9";
    declare(obey, NULL, "");
    CHECK_COMPLAINS(!tymeac_new(bad), "UTF-8");
    CHECK_COMPLAINS(!tymeac_lookup(scheduler, bad), "UTF-8");
    CHECK_INVALID(tymeac_add_queue(scheduler, bad, isolation, obey, NULL), "UTF-8");
    CHECK_INVALID(tymeac_set_hooks(scheduler, bad, NULL, NULL), "UTF-8");
    CHECK_INVALID(tymeac_add_function(scheduler, bad, just_work, 1), "UTF-8");
    CHECK_INVALID(tymeac_add_function(scheduler, "other", &bad, 1), "UTF-8");
    CHECK_INVALID(tymeac_set_after(scheduler, "work", "work", &bad, 1), "UTF-8");
    CHECK_INVALID(tymeac_set(scheduler, bad, "capacity", "1"), "UTF-8");
    CHECK_INVALID(tymeac_set(scheduler, "work", bad, "1"), "UTF-8");
    CHECK_INVALID(tymeac_set(scheduler, "work", "config", bad), "UTF-8");
}

THREAD_CASE(numbers_out_of_range_are_refused) {
    start("");
    CHECK_INVALID(tymeac_add_queue(scheduler, "other", 0, obey, NULL), "isolation");
    CHECK_INVALID(tymeac_add_queue(scheduler, "other", 3, obey, NULL), "isolation");
    CHECK_STATUS(tymeac_add_function(scheduler, "other", just_work, 0), TYMEAC_INVALID);
    CHECK_STATUS(tymeac_post(work, "", SIZE_MAX, NULL), TYMEAC_TOO_LARGE);
    CHECK_INVALID(tymeac_shutdown(scheduler, -2), "grace_ms");
    tymeac_request *request = submit(0, RETURN);
    CHECK_INVALID(tymeac_wait(request, -2), "timeout_ms");
    FINISH(request, TYMEAC_OK);
}

THREAD_CASE(call_options_must_be_initialised_and_in_range) {
    start("");
    tymeac_call_options options = {0};
    CHECK_INVALID(tymeac_call(work, "", 0, &options, NULL), "TYMEAC_CALL_OPTIONS_INIT");
    memset(&options, 0xAA, sizeof options);
    CHECK_INVALID(tymeac_call(work, "", 0, &options, NULL), "TYMEAC_CALL_OPTIONS_INIT");
    options = with_priority(-1);
    CHECK_INVALID(tymeac_call(work, "", 0, &options, NULL), "priority");
    options = with_priority(1);
    options.timeout_ms = -2;
    CHECK_INVALID(tymeac_call(work, "", 0, &options, NULL), "timeout_ms");
}

CASE(calls_in_a_wrong_order_are_invalid) {
    declare(obey, NULL, "");
    CHECK_INVALID(call(0, RETURN), "start");
    CHECK_OK(tymeac_start(scheduler));
    CHECK_INVALID(tymeac_add_queue(scheduler, "late", TYMEAC_PROCESS, obey, NULL), "start");
    CHECK(!tymeac_lookup(scheduler, "late"));
    CHECK_OK(call(0, RETURN));
    if (isolation == TYMEAC_PROCESS)
        CHECK_INVALID(tymeac_set(scheduler, "work", "keep_fds", "5"), "keep_fds");
    CHECK_INVALID(tymeac_set_hooks(scheduler, "work", NULL, NULL), "\"work\"");
}

THREAD_CASE(a_name_cannot_be_empty_or_taken) {
    declare(obey, NULL, "");
    CHECK_INVALID(tymeac_add_queue(scheduler, "", isolation, obey, NULL), "name");
    CHECK_INVALID(tymeac_add_queue(scheduler, "work", isolation, obey, NULL), "\"work\"");
    CHECK_INVALID(tymeac_add_function(scheduler, "work", just_work, 1), "\"work\"");
}

THREAD_CASE(a_misspelt_name_or_option_gets_the_nearest_right_one) {
    declare(obey, NULL, "");
    const char *typo = "wrok", *hint = "did you mean \"work\"";
    CHECK_COMPLAINS(!tymeac_lookup(scheduler, typo), hint);
    CHECK_ERROR(tymeac_set(scheduler, typo, "capacity", "1"), TYMEAC_NOT_FOUND, hint);
    CHECK_ERROR(tymeac_set_hooks(scheduler, typo, NULL, NULL), TYMEAC_NOT_FOUND, hint);
    CHECK_ERROR(tymeac_add_function(scheduler, "other", &typo, 1), TYMEAC_NOT_FOUND, hint);
    CHECK_INVALID(tymeac_set(scheduler, "work", "max_worker", "1"), "\"max_workers\"");
    CHECK_INVALID(tymeac_set(scheduler, "work", "runtimeout", "1"), "\"run_timeout\"");
    CHECK_INVALID(tymeac_set(scheduler, NULL, "max_paylaod", "1"), "\"max_payload\"");
}

THREAD_CASE(an_option_on_the_wrong_target_says_where_it_belongs) {
    declare(obey, NULL, "");
    CHECK_OK(tymeac_add_function(scheduler, "alias", just_work, 1));
    CHECK_INVALID(tymeac_set(scheduler, NULL, "capacity", "1"), "of a queue");
    CHECK_INVALID(tymeac_set(scheduler, "alias", "capacity", "1"), "of a queue");
    CHECK_INVALID(tymeac_set(scheduler, "work", "max_payload", "1"), "of a scheduler");
}

CASE(a_bad_value_names_its_option_and_changes_nothing) {
    start("");
    const char *settings[][2] = {
        {"max_workers", "0"},
        {"max_workers", "-1"},
        {"max_workers", "many"},
        {"min_workers", "1.5"},
        {"capacity", ""},
        {"capacity", "99999999999999999999"},
        {"wait_lists", "0"},
        {"priority", "0"},
        {"recycle_after", "0"},
        {"run_timeout", "-1s"},
        {"timeout", "nan"},
        {"idle_timeout", "1e400"},
        {"stack_size", "1"},
        {"wait_timeout", "2 days?"},
        {"when_full", "block"},
        {"keep_fds", "3;4"},
        {"overall_threshold", "-1"},
        {"list_threshold", "few"},
        {"weighted_threshold", "nan"},
        {"average_threshold", "-0.5"},
        {"weight", "-1"},
        {"max_deferred", "0"},
    };
    for (int i = 0; i < COUNT(settings); i++)
        CHECK_INVALID(tymeac_set(scheduler, "work", settings[i][0], settings[i][1]),
                      settings[i][0]);
    CHECK_OK(call(0, RETURN));
}

CASE(the_longest_durations_mean_no_limit) {
    start("timeout=1e18 wait_timeout=1e18 run_timeout=1e18 open_timeout=1e18 idle_timeout=1e18");
    FINISH(submit_with((task){0, NAP, 5000}, with_priority(2)), TYMEAC_OK);
    CHECK_OK(tymeac_shutdown(scheduler, INT64_MAX));
}

CASE(options_are_checked_against_each_other_at_the_start_and_after_it) {
    declare(obey, NULL, "min_workers=2");
    CHECK_INVALID(tymeac_start(scheduler), "max_workers");
    set_options("work", "max_workers=2");
    CHECK_OK(tymeac_start(scheduler));
    CHECK_INVALID(tymeac_set(scheduler, "work", "max_workers", "1"), "min_workers");
    tymeac_request *first = hold(0);
    CHECK_OK(call(1, RETURN));
    release(0);
    FINISH(first, TYMEAC_OK);
}

static void *fail_on_another_thread(void *unused) {
    CHECK(strcmp(tymeac_last_error(), "") == 0);
    CHECK_INVALID(tymeac_wait(NULL, 0), "request is NULL");
    return unused;
}

THREAD_CASE(each_thread_has_its_own_last_error) {
    CHECK_STATUS(tymeac_start(NULL), TYMEAC_INVALID);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, fail_on_another_thread, NULL) == 0);
    pthread_join(thread, NULL);
    CHECK_OK(tymeac_start(scheduler));
    CHECK_MENTIONS(tymeac_last_error(), "scheduler is NULL");
}

THREAD_CASE(every_status_has_a_name) {
    for (int status = TYMEAC_OK; status <= TYMEAC_INVALID; status++)
        CHECK(strcmp(tymeac_status_name(status), "UNKNOWN") != 0);
    CHECK(strcmp(tymeac_status_name(TYMEAC_RUN_TIMEOUT), "RUN_TIMEOUT") == 0);
    CHECK(strcmp(tymeac_status_name(1000), "UNKNOWN") == 0);
    CHECK(strcmp(tymeac_status_name(-1), "UNKNOWN") == 0);
}
