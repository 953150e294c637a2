// Bursts of tiny posts, most of which do not turn the pump themselves.

#include "harness.h"

enum { BURST = 4001, ROUNDS = 10 };

static void post(int id, task_action action) {
    CHECK_OK(tymeac_post(work, &(task){id, action, 0}, sizeof(task), NULL));
}

static void post_range(int from, int to) {
    for (int id = from; id < to; id++)
        post(id, RETURN);
}

// It only reads shared memory, since any call might turn the pump.
static void await_range(int from, int to) {
    for (int id = from; id < to; id++)
        AWAIT(seen->runs[id] > 0);
}

static void check_each_ended_once(int count, int failed) {
    AWAIT(statistic("completed") + statistic("failed") >= count);
    CHECK_EQUAL(statistic("completed"), count - failed);
    CHECK_EQUAL(statistic("failed"), failed);
    for (int id = 0; id < count; id++)
        CHECK_EQUAL(seen->runs[id], 1);
}

// It returns with a burst under way. A backlog makes sure that the worker is sent many at a time.
static void post_burst(int from, int to) {
    CHECK_OK(tymeac_pause(scheduler, "work"));
    post_range(from, to - 200);
    CHECK_OK(tymeac_resume(scheduler, "work"));
    await_range(from, to - 200);
    post_range(to - 200, to);
}

PROCESS_CASE(the_tail_of_a_burst_runs_with_no_further_call) {
    start("capacity=50000");
    for (int first = 0; first < ROUNDS * BURST; first += BURST) {
        int holder = first + BURST - 100, last = first + BURST - 1;
        post_burst(first, holder);
        // The rest pile up behind it, however slow the poster is.
        post(holder, HOLD);
        post_range(holder + 1, last);
        release(holder);
        await_range(first, last);
        // Once the patrol has ended, nothing but a post itself can turn the pump.
        usleep(MOMENT_MS * 1000);
        post(last, RETURN);
        await_range(last, last + 1);
    }
    check_each_ended_once(ROUNDS * BURST, 0);
}

PROCESS_CASE(posts_behind_a_job_that_blocks_in_a_burst_go_to_the_other_worker) {
    start("capacity=50000 min_workers=2 max_workers=2");
    for (int first = 0; first < ROUNDS * BURST; first += BURST) {
        int holder = first + BURST - 100;
        post_burst(first, holder);
        post(holder, HOLD);
        post_range(holder + 1, first + BURST);
        await_range(first, first + BURST);
        CHECK_EQUAL(seen->returned[holder], 0);
        release(holder);
    }
    check_each_ended_once(ROUNDS * BURST, 0);
}

PROCESS_CASE(a_burst_outlives_its_worker) {
    start("capacity=50000");
    post_burst(0, BURST);
    post(BURST, EXIT);
    post_range(BURST + 1, BURST + 100);
    await_range(0, BURST + 100);
    check_each_ended_once(BURST + 100, 1);
}

PROCESS_CASE(a_pause_holds_the_rest_of_a_burst) {
    start("capacity=50000");
    post_burst(0, BURST);
    CHECK_OK(tymeac_pause(scheduler, "work"));
    post_range(BURST, BURST + 100);
    usleep(MOMENT_MS * 1000);
    for (int id = BURST; id < BURST + 100; id++)
        CHECK_EQUAL(seen->runs[id], 0);
    CHECK_OK(tymeac_resume(scheduler, "work"));
    await_range(0, BURST + 100);
    check_each_ended_once(BURST + 100, 0);
}

PROCESS_CASE(a_shutdown_finishes_a_burst) {
    start("capacity=50000");
    post_burst(0, BURST);
    CHECK_OK(tymeac_shutdown(scheduler, PATIENCE_MS));
    for (int id = 0; id < BURST; id++)
        CHECK_EQUAL(seen->runs[id], 1);
}

static void *post_share(void *first) {
    post_range(*(int *)first, *(int *)first + BURST);
    return NULL;
}

PROCESS_CASE(bursts_from_several_threads_wait_for_room_and_all_run) {
    start("capacity=100 when_full=wait max_workers=2");
    int firsts[] = {0, BURST, 2 * BURST};
    pthread_t posters[COUNT(firsts)];
    for (int n = 0; n < COUNT(firsts); n++)
        posters[n] = spawn(post_share, &firsts[n]);
    await_range(0, COUNT(firsts) * BURST);
    for (int n = 0; n < COUNT(firsts); n++)
        pthread_join(posters[n], NULL);
    check_each_ended_once(COUNT(firsts) * BURST, 0);
}
