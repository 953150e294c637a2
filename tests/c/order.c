// Which part runs next: priority, order within a list, and cancelling.

#include "harness.h"

enum { BACKLOG = 10000, MIDDLE = BACKLOG / 2, GATEKEEPER = BACKLOG, HOT };

// Submits the backlog, and returns once the worker is held by task `held`. Those before it are
// tiny and ran back to back, so a worker process has been sent many of those behind it.
static void stall_backlog_at(int held, tymeac_request **requests) {
    tymeac_request *gatekeeper = hold(GATEKEEPER);
    for (int id = 0; id < BACKLOG; id++)
        requests[id] = submit(id, id == held ? HOLD : RETURN);
    release(GATEKEEPER);
    FINISH(gatekeeper, TYMEAC_OK);
    AWAIT(seen->runs[held]);
}

static void overtake_backlog_at(int held) {
    start("");
    tymeac_request *requests[BACKLOG];
    stall_backlog_at(held, requests);
    tymeac_request *hot = submit_with((task){HOT, RETURN, 0}, with_priority(1));
    release(held);
    FINISH(hot, TYMEAC_OK);
    CHECK_EQUAL(seen->position[HOT], seen->position[held] + 1);
    for (int id = 0; id < BACKLOG; id++) {
        FINISH(requests[id], TYMEAC_OK);
        CHECK_EQUAL(seen->position[id], 1 + id + (id > held));
    }
    CHECK_EQUAL(seen->started, BACKLOG + 2);
}

CASE(a_hot_request_overtakes_a_backlog) { overtake_backlog_at(0); }

CASE(a_hot_request_overtakes_parts_that_were_sent_ahead) { overtake_backlog_at(MIDDLE); }

CASE(a_cancelled_request_never_runs_even_if_it_was_sent_ahead) {
    start("");
    tymeac_request *requests[BACKLOG];
    stall_backlog_at(MIDDLE, requests);
    for (int id = MIDDLE + 1; id < BACKLOG; id += 2)
        CHECK_OK(tymeac_cancel(requests[id], id % 4 == 1));
    release(MIDDLE);
    for (int id = 0; id < BACKLOG; id++)
        FINISH(requests[id], id > MIDDLE && id % 2 ? TYMEAC_CANCELLED : TYMEAC_OK);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    for (int id = 0; id < BACKLOG; id++)
        CHECK_EQUAL(seen->runs[id], !(id > MIDDLE && id % 2));
}

CASE(a_part_that_was_sent_ahead_counts_as_waiting) {
    start("");
    tymeac_request *requests[BACKLOG];
    stall_backlog_at(BACKLOG - 11, requests);
    AWAIT(count_in_stats("\"waiting\":[0,10]"));
    set_options("work", "capacity=10");
    CHECK_STATUS(tymeac_post(work, &(task){.id = HOT}, sizeof(task), NULL), TYMEAC_WAIT_LIST_FULL);
    release(BACKLOG - 11);
    for (int id = 0; id < BACKLOG; id++)
        FINISH(requests[id], TYMEAC_OK);
}

CASE(no_part_is_left_behind_a_long_job_while_a_worker_is_idle) {
    enum { ROUND = 2000 };
    start("max_workers=2");
    tymeac_request *requests[ROUND];
    for (int first = 0; first < 5 * ROUND; first += ROUND) {
        int held = ROUND - 2 - first / 10;
        for (int i = 0; i < ROUND; i++)
            requests[i] = submit(first + i, i == held ? HOLD : RETURN);
        // Nobody is waiting on a request yet, so the scheduler has to notice by itself.
        AWAIT(seen->started == first + ROUND);
        release(first + held);
        for (int i = 0; i < ROUND; i++)
            FINISH(requests[i], TYMEAC_OK);
    }
}

CASE(lists_are_served_in_turn_and_each_oldest_first) {
    enum { LISTS = 4, EACH = 50 };
    start("wait_lists=4");
    tymeac_request *gatekeeper = hold(GATEKEEPER), *requests[LISTS * EACH];
    for (int id = 0; id < COUNT(requests); id++)
        requests[id] = submit_with((task){.id = id}, with_priority(LISTS - id % LISTS));
    release(GATEKEEPER);
    FINISH(gatekeeper, TYMEAC_OK);
    for (int id = 0; id < COUNT(requests); id++) {
        FINISH(requests[id], TYMEAC_OK);
        CHECK_EQUAL(seen->position[id], 1 + (LISTS - 1 - id % LISTS) * EACH + id / LISTS);
    }
}

CASE(a_function_has_its_own_priority) {
    start("");
    CHECK_OK(tymeac_add_function(scheduler, "urgent", (const char *[]){"work"}, 1));
    set_options("urgent", "priority=1");
    tymeac_request *held = hold(0), *ordinary = submit(1, RETURN);
    CHECK_OK(tymeac_post(tymeac_lookup(scheduler, "urgent"), &(task){.id = 2}, sizeof(task), NULL));
    release(0);
    FINISH(held, TYMEAC_OK);
    FINISH(ordinary, TYMEAC_OK);
    CHECK_EQUAL(seen->position[2], 1);
}

CASE(a_plain_cancel_spares_a_running_or_ended_request) {
    start("");
    tymeac_request *request = hold(0);
    CHECK_STATUS(tymeac_cancel(request, false), TYMEAC_PENDING);
    release(0);
    CHECK_OK(tymeac_wait(request, -1));
    CHECK_STATUS(tymeac_cancel(request, false), TYMEAC_INVALID);
    CHECK_STATUS(tymeac_cancel(request, true), TYMEAC_INVALID);
    FINISH(request, TYMEAC_OK);
}

CASE(a_forced_cancel_tells_a_thread_and_kills_a_process) {
    start("");
    tymeac_request *running = submit(0, isolation == TYMEAC_THREAD ? LINGER : HANG);
    tymeac_request *next = submit(1, RETURN);
    AWAIT(seen->runs[0]);
    CHECK_OK(tymeac_cancel(running, true));
    CHECK_STATUS(tymeac_wait(running, 0), TYMEAC_CANCELLED);
    CHECK_OK(tymeac_cancel(running, true));
    FINISH(next, TYMEAC_OK);
    CHECK_EQUAL(tymeac_output(running).len, 0);
    FINISH(running, TYMEAC_CANCELLED);
    CHECK(isolation == TYMEAC_THREAD ? seen->returned[0] : !is_running(seen->pid[0]));
}

CASE(a_cancel_that_races_with_the_start_tells_the_truth) {
    start("max_workers=2");
    bool withdrawn[BACKLOG];
    for (int id = 0; id < BACKLOG; id++) {
        tymeac_request *request = submit(id, RETURN);
        for (int64_t until = now_us() + id % 8; now_us() < until;)
            continue;
        withdrawn[id] = tymeac_cancel(request, false) == TYMEAC_OK;
        FINISH(request, withdrawn[id] ? TYMEAC_CANCELLED : TYMEAC_OK);
    }
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    for (int id = 0; id < BACKLOG; id++)
        CHECK_EQUAL(seen->runs[id], !withdrawn[id]);
}
