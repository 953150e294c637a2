// What happens when a wait list is full.

#include "harness.h"

static tymeac_status post(int id, tymeac_call_options options) {
    return tymeac_post(work, &(task){.id = id}, sizeof(task), &options);
}

CASE(a_full_list_overflows_to_later_lists_and_never_to_earlier_ones) {
    start("wait_lists=3 capacity=2");
    tymeac_request *held = hold(0);
    for (int id = 1; id <= 3; id++)
        CHECK_OK(post(id, with_priority(2)));
    CHECK(count_in_stats("\"waiting\":[0,2,1]"));
    CHECK_OK(post(4, with_priority(99)));
    CHECK_STATUS(post(5, with_priority(2)), TYMEAC_WAIT_LIST_FULL);
    CHECK_OK(post(6, with_priority(1)));
    CHECK(count_in_stats("\"waiting\":[1,2,2]"));
    release(0);
    FINISH(held, TYMEAC_OK);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_EQUAL(seen->runs[5], 0);
    CHECK_EQUAL(seen->position[6], 1);
}

CASE(a_refusal_gives_no_request_and_names_the_queue_and_the_option) {
    start("capacity=1");
    tymeac_request *held = hold(0), *waiting = submit(1, RETURN), *refused = held;
    CHECK_STATUS(tymeac_submit(work, "", 0, NULL, &refused), TYMEAC_WAIT_LIST_FULL);
    CHECK(!refused);
    CHECK_MENTIONS(tymeac_last_error(), "\"work\"");
    CHECK_MENTIONS(tymeac_last_error(), "capacity");
    refused = held;
    CHECK_STATUS(tymeac_call(work, "", 0, NULL, &refused), TYMEAC_WAIT_LIST_FULL);
    CHECK(!refused);
    release(0);
    FINISH(held, TYMEAC_OK);
    FINISH(waiting, TYMEAC_OK);
}

CASE(cancelling_or_raising_the_capacity_makes_room) {
    start("capacity=1");
    tymeac_request *held = hold(0), *waiting = submit(1, RETURN);
    CHECK_OK(tymeac_cancel(waiting, false));
    CHECK_OK(post(2, with_priority(2)));
    CHECK_STATUS(post(3, with_priority(2)), TYMEAC_WAIT_LIST_FULL);
    set_options("work", "capacity=2");
    CHECK_OK(post(3, with_priority(2)));
    release(0);
    FINISH(held, TYMEAC_OK);
    FINISH(waiting, TYMEAC_CANCELLED);
}

// Starts a queue that has no room until task 0 is released.
static void start_full(void) {
    start("capacity=1 when_full=wait");
    tymeac_request_free(hold(0));
    CHECK_OK(post(1, with_priority(2)));
}

static void *post_and_tell(void *status) {
    *(atomic_int *)status = post(2, with_priority(2));
    return NULL;
}

// `status` is TYMEAC_PENDING for as long as the caller is blocked.
static pthread_t block_a_caller(atomic_int *status) {
    pthread_t caller;
    *status = TYMEAC_PENDING;
    CHECK(pthread_create(&caller, NULL, post_and_tell, status) == 0);
    AWAIT(other_threads_are_asleep());
    CHECK_STATUS(*status, TYMEAC_PENDING);
    return caller;
}

CASE(a_caller_that_waits_for_room_gets_it_when_a_part_starts) {
    start_full();
    atomic_int status;
    pthread_t caller = block_a_caller(&status);
    release(0);
    AWAIT(status == TYMEAC_OK && seen->runs[2]);
    pthread_join(caller, NULL);
}

CASE(a_caller_that_waits_for_room_gets_it_when_the_capacity_grows) {
    start_full();
    atomic_int status;
    pthread_t caller = block_a_caller(&status);
    set_options("work", "capacity=2");
    AWAIT(status == TYMEAC_OK);
    pthread_join(caller, NULL);
    release(0);
}

CASE(a_caller_that_waits_for_room_is_refused_by_a_shutdown) {
    start_full();
    atomic_int status;
    pthread_t caller = block_a_caller(&status);
    tymeac_shutdown(scheduler, 0);
    AWAIT(status != TYMEAC_PENDING);
    CHECK_STATUS(status, TYMEAC_SHUTDOWN);
    pthread_join(caller, NULL);
    release(0);
    AWAIT(tymeac_shutdown(scheduler, -1) == TYMEAC_OK);
    CHECK_EQUAL(seen->runs[2], 0);
}

CASE(the_timeout_bounds_a_wait_for_room) {
    start_full();
    tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
    options.timeout_ms = 30;
    int64_t began = now_us();
    CHECK_STATUS(post(2, options), TYMEAC_REQUEST_TIMEOUT);
    CHECK(now_us() - began >= 30000);
    release(0);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_EQUAL(seen->runs[2], 0);
}

CASE(waiting_for_room_carries_a_flood_through_a_short_list_in_order) {
    start("capacity=2 when_full=wait");
    for (int id = 0; id < 2000; id++)
        CHECK_OK(post(id, with_priority(2)));
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    for (int id = 0; id < 2000; id++)
        CHECK_EQUAL(seen->position[id], id);
}

static int post_from_handler(tymeac_job *job, void *status) {
    (void)job;
    post_and_tell(status);
    return 0;
}

static void post_from_callback(tymeac_request *request, void *status) {
    (void)request;
    post_and_tell(status);
}

CASE(a_handler_or_a_callback_is_refused_rather_than_kept_waiting) {
    start_full();
    atomic_int in_handler = TYMEAC_PENDING, in_callback = TYMEAC_PENDING;
    CHECK_OK(tymeac_add_queue(scheduler, "front", TYMEAC_THREAD, post_from_handler, &in_handler));
    CHECK_OK(tymeac_post(tymeac_lookup(scheduler, "front"), NULL, 0, NULL));
    AWAIT(in_handler == TYMEAC_WAIT_LIST_FULL);

    tymeac_request *request = submit_with((task){.id = 3}, with_priority(1));
    CHECK_OK(tymeac_on_done(request, post_from_callback, &in_callback));
    CHECK_OK(tymeac_cancel(request, false));
    AWAIT(in_callback == TYMEAC_WAIT_LIST_FULL);
    FINISH(request, TYMEAC_CANCELLED);
    release(0);
}
