"""When a queue that has a threshold starts another worker."""

import pytest
from kit import (
    MOMENT,
    PATIENCE,
    apply,
    echo,
    outcome,
    queue_stats,
    until,
    worker,
    worker_states,
)

THRESHOLDS = ["overall_threshold", "list_threshold", "weighted_threshold", "average_threshold"]


@pytest.fixture
def check(scheduler, gate):
    """With every worker held, requests of these priorities start none, and then one more does."""

    def check(work, priorities, last):
        staff = worker_states(scheduler)
        requests = [work.options(priority=p).submit(gate.hold) for p in priorities]
        assert not requests[0].wait(MOMENT)
        assert len(worker_states(scheduler)) == len(gate.notes()) == len(staff)
        assert sum(queue_stats(scheduler)["waiting"]) == len(priorities)
        work.options(priority=last).submit(gate.hold)
        gate.await_notes(len(staff) + 1)
        assert len(worker_states(scheduler)) == len(staff) + 1

    return check


@pytest.fixture
def busy(scheduler, queue, gate):
    """Adds a queue of three lists, with places to spare beside its busy workers."""

    def add(workers=1, **options):
        work = queue(apply, min_workers=workers, max_workers=5, wait_lists=3, **options)
        scheduler.start()
        until(lambda: worker_states(scheduler) == ["idle"] * workers)
        for _ in range(workers):
            gate.occupy(work)
        return work

    return add


def test_an_overall_threshold_of_15_starts_a_worker_for_the_16th(busy, check):
    check(busy(overall_threshold=15), [1, 2, 3] * 5, 2)


def test_a_list_threshold_of_6_starts_a_worker_for_the_7th_in_one_list(busy, check):
    check(busy(list_threshold=6), [1, 2, 3] * 6, 2)


@pytest.mark.parametrize(("priority", "nth"), [(1, 4), (2, 5), (3, 6)])
def test_a_weighted_threshold_is_reached_sooner_in_a_hotter_list(busy, check, priority, nth):
    check(busy(weighted_threshold=6, weight=3), [priority] * (nth - 1), priority)


def test_the_weight_is_1_by_default(busy, check):
    check(busy(weighted_threshold=3), [1, 1], 1)


def test_an_average_of_9_with_one_busy_worker_passes_a_threshold_of_5(busy, check):
    check(busy(average_threshold=5, weight=3), [3, 3, 1, 1], 3)


def test_the_same_lists_average_4_and_a_half_with_two_busy_workers(busy, check):
    # The third in list 3 makes 4.5, the fourth 5 and the fifth 5.5.
    check(busy(2, average_threshold=5, weight=3), [1, 1, 3, 3, 3, 3], 3)


def test_the_average_is_shared_among_no_more_workers_than_lists_in_use(busy, check):
    check(busy(2, average_threshold=5, weight=3), [3] * 4, 3)


def test_any_one_of_several_thresholds_is_enough(busy, check):
    check(busy(overall_threshold=100, list_threshold=2), [1, 1, 2, 2], 2)


def test_a_request_that_overflows_its_list_starts_a_worker(busy, check):
    check(busy(overall_threshold=100, capacity=2), [1, 1], 1)


def test_cancelled_requests_do_not_count(busy, check):
    work = busy(overall_threshold=3)
    for n in range(10):
        assert work.submit(echo, n).cancel()
    check(work, [2] * 3, 2)


def test_a_request_that_a_starting_worker_is_about_to_take_does_not_count(scheduler, queue, gate):
    work = queue(echo, open=gate.hold, max_workers=5, overall_threshold=2)
    requests = [work.submit(n) for n in range(3)]
    gate.await_notes()
    assert not requests[0].wait(MOMENT)
    assert worker_states(scheduler) == ["starting"]
    work.submit(3)
    gate.await_notes(2)
    assert worker_states(scheduler) == ["starting"] * 2


def test_with_no_threshold_no_request_waits_while_there_is_a_place(scheduler, busy, gate):
    work = busy()
    for count in (2, 3):
        gate.occupy(work)
        assert len(worker_states(scheduler)) == count


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_a_queue_with_no_worker_starts_one_whatever_its_threshold(queue, threshold):
    work = queue(worker, max_workers=5, **{threshold: 100})
    assert len({outcome(it) for it in [work.submit() for _ in range(20)]}) == 1


def test_a_retired_worker_is_replaced_below_the_threshold(queue):
    work = queue(echo, max_workers=5, overall_threshold=100, recycle_after=1)
    assert [outcome(it) for it in [work.submit(n) for n in range(5)]] == list(range(5))


def test_a_worker_that_is_blocked_on_a_nested_request_does_not_count(scheduler, queue, gate):
    inner = queue(gate.hold, "inner")
    work = queue(apply, max_workers=5, overall_threshold=100)
    blocked = work.submit(inner)
    gate.await_notes()
    assert outcome(work.submit(echo, 1)) == 1
    assert not blocked.done()
    assert len(worker_states(scheduler)) == 2


def test_what_waits_gets_a_worker_when_the_only_one_becomes_blocked(queue, gate, second_gate):
    inner = queue(second_gate.hold, "inner")
    work = queue(apply, max_workers=5, overall_threshold=100)
    work.submit(lambda: inner(gate.hold()))
    gate.await_notes()
    waiting = work.submit(echo, 1)
    assert not waiting.wait(MOMENT)
    gate.open()
    assert outcome(waiting) == 1


def test_a_threshold_does_not_keep_a_handler_from_calling_its_own_queue(queue):
    work = queue(apply, max_workers=3, overall_threshold=100)
    assert outcome(work.submit(work, work, echo, 1)) == 1


def test_a_stuck_worker_does_not_count(scheduler, thread_queue, gate):
    work = thread_queue(apply, max_workers=5, overall_threshold=100, run_timeout=0.05)
    work.submit(gate.hold)
    until(lambda: worker_states(scheduler) == ["stuck"])
    scheduler.set("work", run_timeout=None)
    assert outcome(work.submit(echo, 1)) == 1


def test_a_threshold_can_be_set_while_running(scheduler, busy, check):
    work = busy()
    scheduler.set("work", list_threshold=2)
    check(work, [2, 2], 2)


def test_lifting_the_threshold_gives_what_waits_a_worker(scheduler, busy):
    waiting = busy(list_threshold=100).submit(echo, 1)
    assert not waiting.wait(MOMENT)
    scheduler.set("work", list_threshold=None)
    assert outcome(waiting) == 1


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_a_flood_brings_max_workers_and_the_ebb_leaves_min_workers(
    scheduler, queue, gate, threshold
):
    work = queue(gate.hold, min_workers=1, max_workers=3, idle_timeout=0.02, **{threshold: 5})
    requests = [work.submit(n) for n in range(100)]
    gate.await_notes(3)
    assert not requests[-1].wait(MOMENT)
    assert len(worker_states(scheduler)) == len(gate.notes()) == 3
    gate.open()
    assert [request.result(PATIENCE) for request in requests] == list(range(100))
    until(lambda: worker_states(scheduler) == ["idle"])
