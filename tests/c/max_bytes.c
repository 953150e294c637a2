// max_bytes: how much of its callers' payloads a scheduler holds.

#include "harness.h"

enum { SIZE = 1000 };

// A task, padded to that size.
typedef union {
    task todo;
    char bytes[SIZE];
} parcel;

static int unwrap(tymeac_job *job, void *user_data) {
    (void)user_data;
    task todo;
    memcpy(&todo, tymeac_job_input(job).data, sizeof todo);
    return perform(job, todo);
}

static void start_with_room_for_three(const char *options) {
    set_options(NULL, "max_bytes=3000");
    declare(unwrap, NULL, options);
    CHECK_OK(tymeac_start(scheduler));
}

static tymeac_status post_parcel(int id, task_action action) {
    return tymeac_post(work, &(parcel){{id, action, 1}}, SIZE, NULL);
}

static tymeac_request *submit_parcel(int id, task_action action, int64_t timeout_ms) {
    tymeac_call_options options = with_timeout(timeout_ms);
    tymeac_request *request;
    CHECK_OK(tymeac_submit(work, &(parcel){{id, action, 1}}, SIZE, &options, &request));
    return request;
}

CASE(running_and_waiting_inputs_count_up_to_exactly_max_bytes) {
    start_with_room_for_three("");
    for (int id = 0; id < 3; id++)
        CHECK_OK(post_parcel(id, HOLD));
    AWAIT(seen->runs[0]);
    CHECK_EQUAL(statistic("held_bytes"), 3 * SIZE);
    CHECK_STATUS(call(3, RETURN), TYMEAC_OVERLOADED);
    CHECK_MENTIONS(tymeac_last_error(), "max_bytes");
    CHECK_STATUS(tymeac_notify(scheduler, "key", "x", 1), TYMEAC_OVERLOADED);
    for (int id = 0; id < 3; id++)
        release(id);
    AWAIT(statistic("held_bytes") == 0);
    CHECK_EQUAL(statistic("completed"), 3);
}

CASE(an_input_stops_counting_however_its_request_ends_and_before_that_is_freed) {
    start_with_room_for_three("");
    tymeac_request *requests[3] = {submit_parcel(0, RETURN, 0), submit_parcel(1, FAIL, 0)};
    CHECK_STATUS(tymeac_wait(requests[1], PATIENCE_MS), TYMEAC_FAILED);
    CHECK_EQUAL(statistic("held_bytes"), 0);
    FINISH(requests[0], TYMEAC_OK);
    FINISH(requests[1], TYMEAC_FAILED);

    requests[0] = submit_parcel(2, LINGER, 0);
    AWAIT(seen->runs[2]);
    requests[1] = submit_parcel(3, RETURN, 0);
    requests[2] = submit_parcel(4, RETURN, 1);
    CHECK_OK(tymeac_cancel(requests[1], false));
    CHECK_STATUS(tymeac_wait(requests[2], PATIENCE_MS), TYMEAC_REQUEST_TIMEOUT);
    AWAIT(statistic("held_bytes") == SIZE);
    CHECK_OK(tymeac_cancel(requests[0], true));
    AWAIT(statistic("held_bytes") == 0);
    for (int i = 0; i < COUNT(requests); i++)
        tymeac_request_free(requests[i]);
}

CASE(what_a_full_list_refuses_does_not_count) {
    start_with_room_for_three("capacity=1 wait_lists=1");
    CHECK_OK(tymeac_pause(scheduler, "work"));
    CHECK_OK(post_parcel(0, RETURN));
    for (int round = 0; round < 5; round++)
        CHECK_STATUS(post_parcel(1, RETURN), TYMEAC_WAIT_LIST_FULL);
    CHECK_EQUAL(statistic("held_bytes"), SIZE);
}

CASE(a_caller_that_waits_for_each_outcome_is_never_refused) {
    start_with_room_for_three("");
    set_options(NULL, "max_bytes=1000");
    for (int id = 0; id < 5000; id++)
        FINISH(submit_parcel(id, RETURN, 0), TYMEAC_OK);
}

enum { POSTERS = 4, POSTS = 2000 };

static void *post_many(void *number) {
    for (int n = 0; n < POSTS; n++)
        CHECK_OK(post_parcel((int)(intptr_t)number * POSTS + n, RETURN));
    return NULL;
}

CASE(posters_that_wait_for_max_bytes_all_get_through) {
    start_with_room_for_three("when_full=wait max_workers=2");
    pthread_t posters[POSTERS];
    for (intptr_t i = 0; i < POSTERS; i++)
        posters[i] = spawn(post_many, (void *)i);
    for (int i = 0; i < POSTERS; i++)
        pthread_join(posters[i], NULL);
    AWAIT(statistic("completed") == POSTERS * POSTS);
    CHECK_EQUAL(statistic("held_bytes"), 0);
}

static void *post_one(void *unused) {
    CHECK_OK(post_parcel(1, RETURN));
    return unused;
}

CASE(a_caller_that_waits_for_a_wait_list_holds_no_bytes) {
    start_with_room_for_three("capacity=1 wait_lists=1 when_full=wait");
    CHECK_OK(tymeac_pause(scheduler, "work"));
    CHECK_OK(post_parcel(0, RETURN));
    pthread_t waiter = spawn(post_one, NULL);
    AWAIT(other_threads_are_asleep());
    CHECK_EQUAL(statistic("held_bytes"), SIZE);
    CHECK_OK(tymeac_resume(scheduler, "work"));
    pthread_join(waiter, NULL);
    AWAIT(statistic("completed") == 2);
}

static void *be_refused(void *unused) {
    CHECK_STATUS(post_parcel(3, RETURN), TYMEAC_OVERLOADED);
    CHECK_MENTIONS(tymeac_last_error(), "purge the stalled list");
    return unused;
}

CASE(a_wait_for_max_bytes_ends_when_the_stalled_list_has_taken_it_all) {
    begin_capture(STDERR_FILENO);
    start_with_room_for_three("when_full=wait");
    CHECK_OK(tymeac_pause(scheduler, "work"));
    for (int id = 0; id < 3; id++)
        CHECK_OK(post_parcel(id, FAIL));
    pthread_t waiter = spawn(be_refused, NULL);
    AWAIT(other_threads_are_asleep());
    CHECK_OK(tymeac_resume(scheduler, "work"));
    pthread_join(waiter, NULL);
    CHECK_EQUAL(statistic("held_bytes"), 3 * SIZE);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    end_capture();
}

THREAD_CASE(a_notification_stops_counting_when_it_expires_or_the_scheduler_shuts_down) {
    start_with_room_for_three("");
    CHECK_OK(tymeac_notify(scheduler, "kept", &(parcel){0}, SIZE));
    CHECK_EQUAL(statistic("held_bytes"), SIZE);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_OK(tymeac_start(scheduler));
    CHECK_EQUAL(statistic("held_bytes"), 0);

    set_options(NULL, "keep_for=10ms");
    set_options("work", "when_full=wait");
    for (int n = 0; n < 3; n++)
        CHECK_OK(tymeac_notify(scheduler, "expiring", &(parcel){0}, SIZE));
    FINISH(submit_parcel(0, RETURN, PATIENCE_MS), TYMEAC_OK);
}

THREAD_CASE(max_bytes_is_a_size_or_a_share) {
    const char *const right[] = {"1", "1GiB", "25%", "0.5%", "100%", "none"};
    const char *const wrong[] = {"", "%", "-1", "-5%", "nan%", "much"};
    for (int i = 0; i < COUNT(right); i++)
        CHECK_OK(tymeac_set(scheduler, NULL, "max_bytes", right[i]));
    for (int i = 0; i < COUNT(wrong); i++)
        if (tymeac_set(scheduler, NULL, "max_bytes", wrong[i]) != TYMEAC_INVALID)
            fail(HERE, "'%s' is taken for a size", wrong[i]);
}
