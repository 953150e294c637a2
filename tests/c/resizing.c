// Changing capacity and wait_lists while parts wait.

#include "harness.h"

static tymeac_status post(int id, int priority) {
    tymeac_call_options options = with_priority(priority);
    return tymeac_post(work, &(task){.id = id}, sizeof(task), &options);
}

// Releases task 0, and checks that the others then start in the order of their ids.
static void check_served_in_order(int last) {
    release(0);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_EQUAL(seen->started, last + 1);
    for (int id = 0; id <= last; id++)
        CHECK_EQUAL(seen->position[id], id);
}

CASE(a_lower_capacity_keeps_what_waits_and_refuses_more_until_there_is_room) {
    start("capacity=10");
    tymeac_request_free(hold(0));
    for (int id = 1; id <= 10; id++)
        tymeac_request_free(submit(id, id == 8 || id == 9 ? HOLD : RETURN));
    set_options("work", "capacity=2");
    CHECK(count_in_stats("\"waiting\":[0,10]"));
    CHECK_STATUS(post(11, 2), TYMEAC_WAIT_LIST_FULL);
    release(0);
    AWAIT(seen->runs[8]);
    CHECK_STATUS(post(11, 2), TYMEAC_WAIT_LIST_FULL);
    release(8);
    AWAIT(seen->runs[9]);
    CHECK_OK(post(11, 2));
    release(9);
    check_served_in_order(11);
}

CASE(fewer_wait_lists_keep_what_waits_in_the_others_and_take_no_more_there) {
    start("wait_lists=4 capacity=2");
    tymeac_request_free(hold(0));
    CHECK_OK(post(1, 1));
    for (int id = 3; id <= 8; id++)
        CHECK_OK(post(id, 2));
    set_options("work", "wait_lists=1");
    CHECK_EQUAL(statistic("in_flight"), 8);
    CHECK_OK(post(2, 4));
    CHECK_STATUS(post(9, 4), TYMEAC_WAIT_LIST_FULL);
    check_served_in_order(8);
}

CASE(more_wait_lists_give_room_at_once_behind_what_waits) {
    start("wait_lists=1 capacity=2");
    tymeac_request_free(hold(0));
    CHECK_OK(post(1, 3));
    CHECK_OK(post(2, 3));
    CHECK_STATUS(post(3, 3), TYMEAC_WAIT_LIST_FULL);
    set_options("work", "wait_lists=3");
    CHECK_OK(post(4, 3));
    CHECK_OK(post(3, 1));
    CHECK(count_in_stats("\"waiting\":[2,1,1]"));
    check_served_in_order(4);
}

CASE(a_later_part_and_an_agent_run_though_their_list_has_gone) {
    start_order("wait_lists=3", "agent=audit priority=3");
    ship_last();
    tymeac_request *request = submit_order(FORM(0, HOLD));
    for (int part = 0; part < PARTS; part++)
        set_options(part_names[part], "wait_lists=1 capacity=1");
    release(PRICE);
    CHECK_OK(wait_for_part(request, SHIP));
    FINISH(request, TYMEAC_OK);
    check_room(1);
}

enum { CALLERS = 3, POSTS = 6000 };

static atomic_int next_id;

static void *post_many(void *unused) {
    for (int id; (id = next_id++) < POSTS;)
        CHECK_OK(post(id, 1 + id % 5));
    return unused;
}

CASE(a_flood_loses_nothing_while_the_lists_keep_changing) {
    const char *shapes[] = {"wait_lists=5", "capacity=1", "wait_lists=1", "capacity=50",
                            "wait_lists=3", "capacity=4", "wait_lists=2"};
    start("max_workers=2 capacity=4 when_full=wait");
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        callers[i] = spawn(post_many, NULL);
    for (int turn = 0; turn < POSTS / 20; turn++) {
        AWAIT(next_id >= turn * 20);
        set_options("work", shapes[turn % COUNT(shapes)]);
    }
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    AWAIT(statistic("completed") == POSTS);
    for (int id = 0; id < POSTS; id++)
        CHECK_EQUAL(seen->runs[id], 1);
}

THREAD_CASE(a_lowered_idle_timeout_reaches_every_sleeping_thread) {
    start("max_workers=4");
    for (int round = 0; round < 10; round++) {
        set_options("work", "idle_timeout=60s min_workers=4");
        AWAIT(count_in_stats("\"idle\"") == 4);
        set_options("work", "min_workers=0");
        AWAIT(other_threads_are_asleep());
        set_options("work", "idle_timeout=50ms");
        AWAIT(count_workers() == 0);
    }
}
