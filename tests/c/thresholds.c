// When a queue with a threshold starts another worker.

#include "harness.h"

static int busy_workers;
static tymeac_request *newest;

// The workers hold the tasks from 0. Those that wait behind them are all task WAITING.
enum { WAITING = 10 };

static void start_busy(int workers, const char *options) {
    char minimum[32];
    snprintf(minimum, sizeof minimum, "min_workers=%d", workers);
    declare(obey, NULL, "max_workers=8 wait_lists=3");
    set_options("work", minimum);
    set_options("work", options);
    CHECK_OK(tymeac_start(scheduler));
    for (; busy_workers < workers; busy_workers++)
        tymeac_request_free(hold(busy_workers));
}

static void add(int parts, int list) {
    while (parts--) {
        tymeac_request_free(newest);
        newest = submit_with((task){.id = WAITING}, with_priority(list));
    }
}

static void check_no_worker_starts(void) {
    CHECK_STATUS(tymeac_wait(newest, MOMENT_MS), TYMEAC_PENDING);
    CHECK_EQUAL(count_workers(), busy_workers);
    CHECK_EQUAL(seen->runs[WAITING], 0);
}

static void check_one_worker_starts(void) {
    FINISH(newest, TYMEAC_OK);
    newest = NULL;
    CHECK_EQUAL(count_workers(), busy_workers + 1);
    for (int id = 0; id < busy_workers; id++)
        release(id);
}

// Of the parts that are now added to `list`, the `nth` is the first to start a worker.
static void check_trigger(int nth, int list) {
    add(nth - 1, list);
    check_no_worker_starts();
    add(1, list);
    check_one_worker_starts();
}

CASE(an_overall_threshold_of_15_starts_a_worker_for_the_16th_part_in_all_lists) {
    start_busy(1, "overall_threshold=15");
    add(5, 1);
    add(5, 3);
    check_trigger(6, 2);
}

CASE(a_list_threshold_of_6_starts_a_worker_for_the_7th_part_in_one_list) {
    start_busy(1, "list_threshold=6");
    add(6, 1);
    add(6, 3);
    check_trigger(7, 2);
}

CASE(a_weighted_threshold_of_6_with_weight_3_starts_a_worker_for_the_4th_in_list_1) {
    start_busy(1, "weighted_threshold=6 weight=3");
    add(4, 2);
    check_trigger(4, 1);
}

CASE(a_weighted_threshold_of_6_with_weight_3_starts_a_worker_for_the_5th_in_list_2) {
    start_busy(1, "weighted_threshold=6 weight=3");
    add(5, 3);
    check_trigger(5, 2);
}

CASE(a_weighted_threshold_of_6_with_weight_3_starts_a_worker_for_the_6th_in_list_3) {
    start_busy(1, "weighted_threshold=6 weight=3");
    add(3, 1);
    check_trigger(6, 3);
}

CASE(the_weight_is_1_unless_it_is_set) {
    start_busy(1, "weighted_threshold=6");
    check_trigger(6, 1);
}

// Leaves (2, 0, 2). List 3 goes first, since the average for a part in list 1 leaves it out.
static void start_with_average(int workers) {
    start_busy(workers, "average_threshold=5 weight=3");
    add(2, 3);
    add(2, 1);
}

CASE(an_average_threshold_of_5_is_passed_by_9_for_one_busy_worker) {
    start_with_average(1);
    check_trigger(1, 3);
}

CASE(an_average_threshold_of_5_is_not_passed_by_9_for_two_busy_workers_but_by_11) {
    start_with_average(2);
    check_trigger(3, 3);
}

CASE(the_average_is_shared_among_no_more_workers_than_there_are_lists_in_use) {
    start_with_average(4);
    check_trigger(3, 3);
}

CASE(any_one_of_several_thresholds_starts_a_worker) {
    start_busy(1, "overall_threshold=50 list_threshold=3 weighted_threshold=50");
    check_trigger(4, 2);
}

CASE(a_part_that_overflows_its_list_starts_a_worker_below_any_threshold) {
    start_busy(1, "overall_threshold=100 capacity=3");
    check_trigger(4, 1);
}

CASE(cancelled_parts_do_not_count_towards_a_threshold) {
    start_busy(1, "overall_threshold=3");
    for (int i = 0; i < 10; i++) {
        add(1, 2);
        CHECK_OK(tymeac_cancel(newest, false));
    }
    check_trigger(4, 2);
}

CASE(a_threshold_changes_while_running) {
    start_busy(1, "list_threshold=2");
    add(2, 2);
    set_options("work", "list_threshold=5");
    check_trigger(4, 2);
}

CASE(lifting_the_last_threshold_starts_a_worker_for_what_waits) {
    start_busy(1, "list_threshold=5");
    add(1, 2);
    check_no_worker_starts();
    set_options("work", "list_threshold=none");
    check_one_worker_starts();
}

CASE(no_threshold_or_overflow_goes_past_max_workers) {
    start_busy(2, "max_workers=2 overall_threshold=1 capacity=3");
    add(9, 1);
    check_no_worker_starts();
    release(0);
    release(1);
    FINISH(newest, TYMEAC_OK);
}

CASE(a_queue_with_no_worker_starts_one_below_any_threshold) {
    start("max_workers=4 overall_threshold=100 idle_timeout=1ms");
    for (int id = 0; id < 3; id++) {
        FINISH(submit(id, RETURN), TYMEAC_OK);
        AWAIT(count_workers() == 0);
    }
}

CASE(the_backlog_of_a_worker_that_leaves_gets_another_below_any_threshold) {
    start("max_workers=4 overall_threshold=100");
    tymeac_request *held = hold(0);
    tymeac_request_free(submit(1, isolation == TYMEAC_PROCESS ? ABORT : RETIRE));
    tymeac_request *last = submit(2, RETURN);
    release(0);
    FINISH(held, TYMEAC_OK);
    FINISH(last, TYMEAC_OK);
}

static int open_when_released(tymeac_job *job, void *user_data, void **state) {
    (void)job, (void)user_data, (void)state;
    pass_gate(&seen->gate[0]);
    return 0;
}

CASE(the_part_that_a_starting_worker_is_about_to_take_does_not_count) {
    declare(obey, NULL, "max_workers=8 overall_threshold=2");
    CHECK_OK(tymeac_set_hooks(scheduler, "work", open_when_released, NULL));
    CHECK_OK(tymeac_start(scheduler));
    add(3, 2);
    AWAIT(count_workers() > 0);
    busy_workers = 1;
    check_no_worker_starts();
    add(1, 2);
    AWAIT(count_workers() > 1);
    release(0);
    check_one_worker_starts();
}

THREAD_CASE(a_stuck_worker_does_not_count_as_one) {
    start("max_workers=2 overall_threshold=100 run_timeout=30ms");
    FINISH(hold(0), TYMEAC_RUN_TIMEOUT);
    set_options("work", "run_timeout=none");
    FINISH(submit(1, RETURN), TYMEAC_OK);
    release(0);
}

THREAD_CASE(what_waits_behind_a_worker_that_gets_stuck_gets_another) {
    start("max_workers=2 overall_threshold=100 run_timeout=200ms");
    tymeac_request *stuck = hold(0), *waiting = submit(1, RETURN);
    FINISH(stuck, TYMEAC_RUN_TIMEOUT);
    FINISH(waiting, TYMEAC_OK);
    release(0);
}

static void call_and_block(tymeac_job *job) {
    perform(job, (task){0, HOLD, 0});
    CHECK_OK(call(1, HOLD));
}

CASE(a_worker_that_is_blocked_on_a_nested_request_does_not_count_as_one) {
    start_with_front("max_workers=2 overall_threshold=100", "");
    release(0);
    tymeac_request *blocked = submit_script(front, call_and_block);
    AWAIT(seen->runs[1]);
    CHECK_OK(call_script(front, do_nothing));
    release(1);
    FINISH(blocked, TYMEAC_OK);
}

CASE(what_waits_behind_a_worker_that_blocks_gets_another) {
    start_with_front("max_workers=2 overall_threshold=100", "");
    tymeac_request *blocked = submit_script(front, call_and_block);
    AWAIT(seen->runs[0]);
    tymeac_request *waiting = submit_script(front, do_nothing);
    CHECK_STATUS(tymeac_wait(waiting, MOMENT_MS), TYMEAC_PENDING);
    release(0);
    FINISH(waiting, TYMEAC_OK);
    release(1);
    FINISH(blocked, TYMEAC_OK);
}

static void call_own_queue(tymeac_job *job) {
    (void)job;
    CHECK_OK(call_script(front, do_nothing));
}

CASE(a_call_to_the_own_queue_starts_a_worker_below_any_threshold) {
    start_with_front("max_workers=2 overall_threshold=100", "");
    CHECK_OK(call_script(front, call_own_queue));
}

static void call_and_go_on(tymeac_job *job) {
    CHECK_OK(call(1, RETURN));
    perform(job, (task){0, HOLD, 0});
}

CASE(a_worker_counts_again_once_its_nested_request_has_ended) {
    start_with_front("max_workers=2 overall_threshold=100", "");
    tymeac_request *running = submit_script(front, call_and_go_on);
    AWAIT(seen->runs[0]);
    tymeac_request *waiting = submit_script(front, do_nothing);
    CHECK_STATUS(tymeac_wait(waiting, MOMENT_MS), TYMEAC_PENDING);
    release(0);
    FINISH(running, TYMEAC_OK);
    FINISH(waiting, TYMEAC_OK);
}
