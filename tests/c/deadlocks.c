// A handler's wait that no worker could ever serve fails, and no other does.

#include "harness.h"

// Tasks whose runs serve as counters.
enum { ARRIVALS = 1, DEADLOCKS, FORBIDDEN };

static const tymeac_function *back;

static void start_front_and_back(const char *front_options) {
    back = add_queue("back", run_script, NULL, "");
    start_with_front(front_options, "");
}

static void never_run(tymeac_job *job) { perform(job, (task){.id = FORBIDDEN}); }

static void check_nothing_is_left(void) {
    CHECK_OK(call_script(front, do_nothing));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_EQUAL(seen->runs[FORBIDDEN], 0);
}

static void call_front_in_vain(tymeac_job *job) {
    (void)job;
    CHECK_STATUS(call_script(front, never_run), TYMEAC_DEADLOCK);
    CHECK_MENTIONS(tymeac_last_error(), "\"front\"");
    CHECK_MENTIONS(tymeac_last_error(), "max_workers");
}

CASE(the_only_worker_cannot_call_its_own_queue) {
    start_with_front("", "");
    CHECK_OK(call_script(front, call_front_in_vain));
    check_nothing_is_left();
}

static void wait_for_front_in_vain(tymeac_job *job) {
    (void)job;
    const int64_t timeouts[] = {-1, 1000};
    for (int i = 0; i < COUNT(timeouts); i++) {
        tymeac_request *request = submit_script(front, never_run);
        CHECK_STATUS(tymeac_wait(request, timeouts[i]), TYMEAC_DEADLOCK);
        FINISH(request, TYMEAC_DEADLOCK);
    }
}

CASE(a_wait_of_a_second_or_more_for_the_own_queue_ends_the_request) {
    start_with_front("", "");
    CHECK_OK(call_script(front, wait_for_front_in_vain));
    check_nothing_is_left();
}

static void run_task_0(tymeac_job *job) { perform(job, (task){0}); }

static void glance_at_front(tymeac_job *job) {
    (void)job;
    tymeac_request *request = submit_script(front, run_task_0);
    CHECK_STATUS(tymeac_wait(request, 100), TYMEAC_PENDING);
    tymeac_request_free(request);
}

CASE(a_short_wait_for_the_own_queue_leaves_the_request_to_run_later) {
    start_with_front("", "");
    CHECK_OK(call_script(front, glance_at_front));
    AWAIT(seen->returned[0]);
}

static void recurse(tymeac_job *job) {
    (void)job;
    int depth = ++seen->runs[0];
    CHECK_STATUS(call_script(front, recurse), depth < 4 ? TYMEAC_OK : TYMEAC_DEADLOCK);
}

CASE(recursion_goes_as_deep_as_max_workers_and_only_the_innermost_call_fails) {
    start_with_front("max_workers=4", "");
    CHECK_OK(call_script(front, recurse));
    CHECK_EQUAL(seen->runs[0], 4);
}

static void call_back_to_call_front(tymeac_job *job) {
    (void)job;
    CHECK_OK(call_script(back, call_front_in_vain));
}

CASE(a_cycle_of_two_queues_fails_the_call_that_closes_it) {
    start_front_and_back("");
    CHECK_OK(call_script(front, call_back_to_call_front));
    check_nothing_is_left();
}

CASE(a_cycle_through_two_schedulers_fails_the_call_that_closes_it) {
    tymeac_scheduler *other = tymeac_new(NULL);
    CHECK_OK(tymeac_add_queue(other, "back", TYMEAC_THREAD, run_script, NULL));
    back = tymeac_lookup(other, "back");
    start_with_front("", "");
    CHECK_OK(tymeac_start(other));
    CHECK_OK(call_script(front, call_back_to_call_front));
    check_nothing_is_left();
    tymeac_free(other);
    back = NULL;
}

static void call_and_count(const tymeac_function *function) {
    tymeac_status status = call_script(function, do_nothing);
    if (status == TYMEAC_DEADLOCK)
        seen->runs[DEADLOCKS]++;
    else
        CHECK_OK(status);
}

static void meet_and_call(const tymeac_function *function) {
    int pair = seen->runs[ARRIVALS]++ / 2;
    AWAIT(seen->runs[ARRIVALS] >= 2 * pair + 2);
    call_and_count(function);
}

static void meet_and_call_front(tymeac_job *job) {
    (void)job;
    meet_and_call(front);
}

static void meet_and_call_back(tymeac_job *job) {
    (void)job;
    meet_and_call(back);
}

CASE(of_two_workers_that_call_each_other_at_once_one_fails_and_the_other_is_served) {
    start_front_and_back("");
    for (int round = 1; round <= 10; round++) {
        tymeac_request *one = submit_script(front, meet_and_call_back);
        FINISH(submit_script(back, meet_and_call_front), TYMEAC_OK);
        FINISH(one, TYMEAC_OK);
        CHECK_EQUAL(seen->runs[DEADLOCKS], round);
    }
}

static void call_both_in_vain(tymeac_job *job) {
    tymeac_request *request =
        submit_script(tymeac_lookup(tymeac_job_scheduler(job), "both"), do_nothing);
    CHECK_STATUS(tymeac_wait(request, -1), TYMEAC_DEADLOCK);
    tymeac_request_free(request);
}

CASE(one_part_that_needs_the_callers_own_worker_is_enough_for_a_deadlock) {
    start_front_and_back("");
    CHECK_OK(tymeac_add_function(scheduler, "both", (const char *[]){"back", "front"}, 2));
    CHECK_OK(call_script(front, call_both_in_vain));
    CHECK_OK(tymeac_set_after(scheduler, "both", "front", (const char *[]){"back"}, 1));
    CHECK_OK(call_script(front, call_both_in_vain));
    check_nothing_is_left();
}

CASE(an_agent_that_needs_the_callers_own_worker_is_a_deadlock_and_runs_afterwards) {
    start_front_and_back("");
    CHECK_OK(tymeac_add_function(scheduler, "both", (const char *[]){"back"}, 1));
    set_options("both", "agent=front");
    CHECK_OK(call_script(front, call_both_in_vain));
    AWAIT(queue_statistic("front", "completed") == 2);
}

static void call_back_in_vain(tymeac_job *job) {
    (void)job;
    CHECK_STATUS(call_script(back, never_run), TYMEAC_DEADLOCK);
}

static void call_front(tymeac_job *job) {
    (void)job;
    CHECK_OK(call_script(front, do_nothing));
}

// The other of the two workers of "front" is slow until task 0 is released.
static void check_slowness_is_no_deadlock(script *be_slow) {
    start_front_and_back("max_workers=2");
    tymeac_request *slow = submit_script(front, be_slow);
    AWAIT(seen->runs[0]);
    tymeac_request *patient = submit_script(front, call_front);
    AWAIT(queue_statistic("front", "accepted") == 3);
    // A true deadlock that begins later shows that the waits have been looked at.
    CHECK_OK(call_script(back, call_back_in_vain));
    CHECK_STATUS(tymeac_wait(patient, MOMENT_MS), TYMEAC_PENDING);
    release(0);
    FINISH(slow, TYMEAC_OK);
    FINISH(patient, TYMEAC_OK);
}

static void run_slowly(tymeac_job *job) { perform(job, (task){0, HOLD, 0}); }

CASE(a_worker_that_is_merely_slow_is_no_deadlock) { check_slowness_is_no_deadlock(run_slowly); }

static void call_a_slow_queue(tymeac_job *job) {
    (void)job;
    CHECK_OK(call(0, HOLD));
}

CASE(a_worker_that_is_blocked_on_a_slow_queue_is_no_deadlock) {
    check_slowness_is_no_deadlock(call_a_slow_queue);
}

static void *notify_when_released(void *unused) {
    pass_gate(&seen->gate[0]);
    CHECK_OK(tymeac_notify(scheduler, "go", NULL, 0));
    return unused;
}

static void wait_for_a_notification(tymeac_job *job) {
    tymeac_request *request;
    CHECK_OK(tymeac_wait_for(tymeac_job_scheduler(job), "go", NULL, &request));
    pthread_t notifier = spawn(notify_when_released, NULL);
    seen->runs[0]++;
    FINISH(request, TYMEAC_OK);
    pthread_join(notifier, NULL);
}

CASE(a_worker_that_waits_for_a_notification_is_no_deadlock) {
    check_slowness_is_no_deadlock(wait_for_a_notification);
}

static void run_slowly_then_call_front(tymeac_job *job) {
    run_slowly(job);
    call_and_count(front);
}

static void call_front_at_once(tymeac_job *job) {
    (void)job;
    call_and_count(front);
}

CASE(a_wait_becomes_a_deadlock_when_the_last_free_worker_blocks_too) {
    start_with_front("max_workers=2", "");
    tymeac_request *slow = submit_script(front, run_slowly_then_call_front);
    AWAIT(seen->runs[0]);
    tymeac_request *first = submit_script(front, call_front_at_once);
    AWAIT(queue_statistic("front", "accepted") == 3);
    CHECK_STATUS(tymeac_wait(first, MOMENT_MS), TYMEAC_PENDING);
    release(0);
    FINISH(slow, TYMEAC_OK);
    FINISH(first, TYMEAC_OK);
    CHECK_EQUAL(seen->runs[DEADLOCKS], 1);
}

static void call_back_many_times(tymeac_job *job) {
    (void)job;
    for (int i = 0; i < 10; i++)
        CHECK_OK(call_script(back, do_nothing));
}

CASE(many_workers_that_share_one_back_end_whose_workers_churn_never_deadlock) {
    start_front_and_back("max_workers=4");
    set_options("back", "recycle_after=20");
    tymeac_request *requests[60];
    for (int i = 0; i < COUNT(requests); i++)
        requests[i] = submit_script(front, call_back_many_times);
    for (int i = 0; i < COUNT(requests); i++)
        FINISH(requests[i], TYMEAC_OK);
}
