// tymeac_notify and tymeac_wait_for.

#include "harness.h"

static tymeac_request *wait_with(const char *key, tymeac_call_options options) {
    tymeac_request *request;
    CHECK_OK(tymeac_wait_for(scheduler, key, &options, &request));
    return request;
}

static tymeac_request *wait_for(const char *key) { return wait_with(key, with_timeout(-1)); }

static tymeac_status notify(const char *key, const char *value) {
    return tymeac_notify(scheduler, key, value, strlen(value));
}

static void receive(tymeac_request *request, const char *value) {
    CHECK_OK(tymeac_wait(request, PATIENCE_MS));
    CHECK(output_is(request, value, strlen(value)));
    tymeac_request_free(request);
}

static void check_none_is_kept(const char *key) {
    FINISH(wait_with(key, with_timeout(5)), TYMEAC_REQUEST_TIMEOUT);
}

static void wait_then_notify(tymeac_job *job) {
    (void)job;
    tymeac_request *other = wait_for("b"), *first = wait_for("a"), *second = wait_for("a");
    CHECK_OK(notify("a", "one"));
    receive(first, "one");
    CHECK_STATUS(tymeac_wait(second, 1), TYMEAC_PENDING);
    CHECK_OK(notify("a", ""));
    receive(second, "");
    CHECK_OK(notify("b", "three"));
    receive(other, "three");
    check_none_is_kept("a");
}

CASE(a_notification_ends_only_the_oldest_wait_for_its_key) {
    run_in_host_and_handler(wait_then_notify);
}

static void notify_then_wait(tymeac_job *job) {
    (void)job;
    static char large[1 << 20];
    memset(large, 'x', sizeof large - 1);
    CHECK_OK(notify("a", "one"));
    CHECK_OK(notify("a", large));
    receive(wait_for("a"), "one");
    receive(wait_for("a"), large);
    check_none_is_kept("a");
}

CASE(notifications_that_come_first_are_kept_in_order) { run_in_host_and_handler(notify_then_wait); }

static void give_up_waiting(tymeac_job *job) {
    (void)job;
    tymeac_request *expired = wait_with("door", with_timeout(10)), *cancelled = wait_for("door");
    tymeac_request_free(wait_for("door"));
    CHECK_OK(tymeac_cancel(cancelled, false));
    CHECK_STATUS(tymeac_wait(expired, -1), TYMEAC_REQUEST_TIMEOUT);
    CHECK_MENTIONS(tymeac_error(expired), "door");
    CHECK_OK(notify("door", "knock"));
    receive(wait_for("door"), "knock");
    FINISH(expired, TYMEAC_REQUEST_TIMEOUT);
    FINISH(cancelled, TYMEAC_CANCELLED);
}

CASE(a_wait_that_timed_out_or_was_cancelled_or_freed_takes_no_notification) {
    run_in_host_and_handler(give_up_waiting);
}

static void tell(tymeac_request *request, void *was_called) {
    CHECK(output_is(request, "one", 3));
    *(atomic_bool *)was_called = true;
}

static void wait_without_blocking(tymeac_job *job) {
    (void)job;
    atomic_bool was_called = false;
    tymeac_request *with_callback = wait_for("a");
    CHECK_OK(tymeac_on_done(with_callback, tell, &was_called));
    tymeac_request_free(with_callback);
    tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
    options.tag = &options;
    tymeac_request *tagged = wait_with("a", options);
    CHECK_OK(notify("a", "one"));
    AWAIT(was_called);
    CHECK(!tymeac_next(scheduler));
    CHECK_OK(notify("a", "two"));
    CHECK(is_readable(tymeac_fd(scheduler), PATIENCE_MS) && tymeac_next(scheduler) == tagged);
    CHECK(tymeac_tag(tagged) == &options);
    receive(tagged, "two");
}

CASE(a_wait_may_have_a_tag_or_a_callback_which_keeps_it_when_freed) {
    run_in_host_and_handler(wait_without_blocking);
}

static void overfill(tymeac_job *job) {
    (void)job;
    CHECK_OK(notify("a", "one"));
    CHECK_OK(notify("b", "two"));
    CHECK_STATUS(notify("a", "refused"), TYMEAC_OVERLOADED);
    CHECK_MENTIONS(tymeac_last_error(), "max_kept");
    tymeac_request *waiting = wait_for("c");
    CHECK_OK(notify("c", "needs no keeping"));
    receive(waiting, "needs no keeping");
    receive(wait_for("a"), "one");
    CHECK_OK(notify("a", "three"));
    receive(wait_for("a"), "three");
    receive(wait_for("b"), "two");
}

CASE(past_max_kept_a_new_notification_is_refused_and_none_is_dropped) {
    set_options(NULL, "max_kept=2");
    run_in_host_and_handler(overfill);
}

THREAD_CASE(a_notification_is_dropped_after_keep_for_and_frees_its_place) {
    set_options(NULL, "keep_for=30ms max_kept=1");
    start("");
    int64_t began = now_us();
    CHECK_OK(notify("a", "one"));
    AWAIT(notify("b", "two") == TYMEAC_OK);
    CHECK(now_us() - began >= 30000);
    check_none_is_kept("a");
}

enum { NOTES = 1000 };

static void withdraw_each_wait_at_once(tymeac_job *job) {
    (void)job;
    for (int expected = 0; expected < NOTES;) {
        tymeac_request *request = wait_for("note");
        bool was_cancelled = tymeac_cancel(request, false) == TYMEAC_OK;
        if (!was_cancelled) {
            CHECK_OK(tymeac_wait(request, PATIENCE_MS));
            CHECK(output_is(request, &expected, sizeof expected));
            seen->started = ++expected;
        }
        FINISH(request, was_cancelled ? TYMEAC_CANCELLED : TYMEAC_OK);
    }
}

CASE(a_notification_that_races_with_a_cancel_is_neither_lost_nor_repeated) {
    start_with_front("", "");
    tymeac_request *receiver = submit_script(front, withdraw_each_wait_at_once);
    for (int note = 0; note < NOTES && !tymeac_error(receiver); note++) {
        CHECK_OK(tymeac_notify(scheduler, "note", &note, sizeof note));
        AWAIT(seen->started >= note || tymeac_error(receiver));
    }
    FINISH(receiver, TYMEAC_OK);
    check_none_is_kept("note");
}

static void wait_and_crash(tymeac_job *job) {
    (void)job;
    wait_for("a");
    abort();
}

PROCESS_CASE(the_wait_of_a_crashed_worker_takes_no_notification) {
    start_with_front("", "");
    CHECK_STATUS(call_script(front, wait_and_crash), TYMEAC_WORKER_CRASH);
    CHECK_OK(notify("a", "one"));
    receive(wait_for("a"), "one");
}

THREAD_CASE(shutdown_ends_the_hosts_waits_and_drops_what_was_kept) {
    start("");
    tymeac_request *request = wait_for("a"), *refused;
    CHECK_OK(notify("b", "one"));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_STATUS(tymeac_wait(request, 0), TYMEAC_SHUTDOWN);
    FINISH(request, TYMEAC_SHUTDOWN);
    CHECK_STATUS(tymeac_wait_for(scheduler, "a", NULL, &refused), TYMEAC_SHUTDOWN);
    CHECK_OK(tymeac_start(scheduler));
    check_none_is_kept("b");
}

static void wait_in_vain(tymeac_job *job) {
    (void)job;
    tymeac_request *request = wait_for("never");
    seen->runs[0]++;
    CHECK_STATUS(tymeac_wait(request, -1), TYMEAC_SHUTDOWN);
    tymeac_request_free(request);
    CHECK_OK(call(1, RETURN));
}

CASE(shutdown_ends_each_vain_wait_of_a_handler_and_lets_its_job_finish) {
    start_with_front("", "");
    tymeac_request *running = submit_script(front, wait_in_vain);
    tymeac_request *waiting = submit_script(front, wait_in_vain);
    AWAIT(seen->runs[0]);
    CHECK_OK(tymeac_shutdown(scheduler, PATIENCE_MS));
    FINISH(running, TYMEAC_OK);
    FINISH(waiting, TYMEAC_OK);
}

static void call_one_that_waits_in_vain(tymeac_job *job) {
    (void)job;
    CHECK_OK(call_script(front, wait_in_vain));
}

CASE(shutdown_ends_a_vain_wait_on_which_another_handler_is_blocked) {
    start_with_front("max_workers=2", "");
    tymeac_request *request = submit_script(front, call_one_that_waits_in_vain);
    AWAIT(seen->runs[0]);
    CHECK_OK(tymeac_shutdown(scheduler, PATIENCE_MS));
    FINISH(request, TYMEAC_OK);
}

static void wait_and_pass_on(tymeac_job *job) {
    (void)job;
    tymeac_request *request = wait_for("first");
    seen->runs[1]++;
    receive(request, "one");
    CHECK_OK(notify("second", "two"));
}

static void be_slow(tymeac_job *job) { perform(job, (task){0, HOLD, 0}); }

static void notify_first(tymeac_job *job) {
    (void)job;
    CHECK_OK(notify("first", "one"));
}

CASE(shutdown_spares_the_waits_that_accepted_work_will_still_notify) {
    const tymeac_function *back = add_queue("back", run_script, NULL, "");
    start_with_front("", "");
    tymeac_request *in_host = wait_for("second");
    tymeac_request *requests[] = {
        submit_script(front, wait_and_pass_on),
        submit_script(back, be_slow),
        submit_script(back, notify_first),
    };
    AWAIT(seen->runs[1]);
    pthread_t thread = begin_shutdown();
    CHECK_STATUS(tymeac_wait(requests[0], 4 * MOMENT_MS), TYMEAC_PENDING);
    release(0);
    pthread_join(thread, NULL);
    for (int i = 0; i < COUNT(requests); i++)
        FINISH(requests[i], TYMEAC_OK);
    receive(in_host, "two");
}
