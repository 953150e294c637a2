"""The three ways not to be served, and changing a queue's room while it runs."""

import itertools
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from kit import MOMENT, PATIENCE, apply, attempt, echo, outcome, queue_stats, throw, until

import tymeac

NONE = {"request_timeout": 0, "wait_list_full": 0, "no_worker": 0}


def counts(scheduler, queue="work"):
    """The scheduling failures by cause, then all that was rejected and all that failed."""
    stats = queue_stats(scheduler, queue)
    return stats["scheduling_failures"], stats["rejected"], stats["failed"]


def test_a_full_wait_list_is_explained_and_counted(scheduler, queue, gate):
    work = queue(apply, capacity=1)
    gate.occupy(work)
    work.submit(echo, 0)
    for verb in (work.submit, work.post):
        with pytest.raises(tymeac.WaitListFullError, match=r'"work".*wait list.*capacity'):
            verb(echo, 1)
    assert counts(scheduler) == (NONE | {"wait_list_full": 2}, 2, 0)


@pytest.mark.parametrize("clock", ["timeout", "wait_timeout"])
def test_a_request_timeout_is_explained_and_counted(scheduler, queue, gate, clock):
    work = queue(apply)
    gate.occupy(work)
    scheduler.set("work", **{clock: "20ms"})
    with pytest.raises(tymeac.RequestTimeoutError, match=rf'"work".*\b{clock}\b.*max_workers'):
        work(echo, 1)
    assert counts(scheduler) == (NONE | {"request_timeout": 1}, 0, 1)


def test_a_timeout_while_waiting_for_room_is_counted_once(scheduler, queue, gate):
    work = queue(apply, capacity=1, when_full="wait")
    gate.occupy(work)
    work.submit(echo, 0)
    with pytest.raises(tymeac.RequestTimeoutError, match=r'"work".*room.*capacity'):
        work.options(timeout=0.02).submit(echo, 1)
    assert counts(scheduler) == (NONE | {"request_timeout": 1}, 1, 0)


def test_a_disabled_queue_is_explained_and_counted(scheduler, queue):
    work = queue(echo, open=lambda: 1 / 0)
    assert outcome(work.submit(1)) is tymeac.StartupError
    with pytest.raises(tymeac.NoWorkerError, match=r'"work".*ZeroDivisionError'):
        work.submit(1)
    assert counts(scheduler) == (NONE | {"no_worker": 2}, 1, 1)


def test_a_queue_of_stuck_threads_is_explained_and_counted(scheduler, thread_queue, gate):
    work = thread_queue(gate.hold, run_timeout=0.02)
    requests = [work.submit() for _ in range(2)]
    assert list(map(outcome, requests)) == [tymeac.RunTimeoutError, tymeac.NoWorkerError]
    with pytest.raises(tymeac.NoWorkerError, match=r'"work".*stuck'):
        work.submit()
    assert counts(scheduler) == (NONE | {"no_worker": 2}, 1, 2)


def test_other_failures_are_no_scheduling_failures(scheduler, queue, gate):
    work = queue(apply)
    assert outcome(work.submit(throw, tymeac.WaitListFullError())) is tymeac.WaitListFullError
    gate.occupy(work)
    assert work.submit(echo, 1).cancel()
    assert counts(scheduler) == (NONE, 0, 2)


def test_of_several_parts_only_the_queue_at_fault_counts_one(scheduler, queue, gate):
    queue(apply, "free")
    gate.occupy(queue(apply, "busy", capacity=1))
    scheduler.set("busy", wait_timeout=0.02)
    both = scheduler.add_function("both", ["free", "busy"])
    assert outcome(both.submit(echo, 1)) is tymeac.PartsError
    scheduler.set("busy", wait_timeout=None)
    both.submit(echo, 2)
    assert attempt(both.submit, echo, 3) is tymeac.WaitListFullError
    assert counts(scheduler, "free") == (NONE, 0, 0)
    assert counts(scheduler, "busy") == (NONE | {"request_timeout": 1, "wait_list_full": 1}, 1, 1)
    assert [queue_stats(scheduler, it)["backed_out"] for it in ("free", "busy")] == [1, 0]


# Live changes


def test_lowering_capacity_keeps_what_waits_and_refuses_what_is_new(scheduler, queue, gate):
    work = queue(apply, capacity=5)
    gate.occupy(work)
    requests = [work.submit(gate.note, n) for n in range(5)]
    scheduler.set("work", capacity=2)
    assert attempt(work.submit, gate.note, "refused") is tymeac.WaitListFullError
    assert queue_stats(scheduler)["waiting"] == [0, 5]
    gate.open()
    assert not wait(requests, PATIENCE).not_done
    assert gate.notes() == ["held", *"01234"]


@pytest.mark.parametrize("change", [{"capacity": 2}, {"wait_lists": 3}], ids=str)
def test_more_room_admits_a_caller_that_waits_for_it(scheduler, queue, gate, change):
    work = queue(apply, capacity=1, when_full="wait")
    gate.occupy(work)
    work.submit(echo, 0)
    with ThreadPoolExecutor(1) as caller:
        try:
            submitting = caller.submit(work.submit, echo, 1)
            assert not wait([submitting], MOMENT).done
            scheduler.set("work", **change)
            request = submitting.result(PATIENCE)
        finally:
            gate.open()
    assert outcome(request) == 1


def test_what_waits_in_removed_lists_is_still_counted_and_keeps_its_order(scheduler, queue, gate):
    work = queue(apply, wait_lists=4)
    gate.occupy(work)
    requests = [work.options(priority=p).submit(gate.note, p) for p in (4, 3, 2, 1)]
    scheduler.set("work", wait_lists=2)
    waiting = queue_stats(scheduler)["waiting"]
    assert sum(waiting) == 4
    gate.open()
    assert not wait(requests, PATIENCE).not_done
    assert gate.notes() == ["held", *"1234"]
    assert queue_stats(scheduler)["waiting"] == [0, 0]


def test_changing_the_room_under_load_loses_and_repeats_nothing(scheduler, mixed_queue, gate):
    work = mixed_queue(gate.note, max_workers=2, when_full="wait")
    mixed_queue(echo, "other")
    both = scheduler.add_function("both", ["work", "other"], when_full="wait")

    def flood(function, numbers):
        return [function.options(priority=n % 5 + 1).submit(n) for n in numbers]

    changes = itertools.cycle([(1, 1), (5, 3), (2, 100), (4, 1), (1, 7)])
    with ThreadPoolExecutor(2) as callers:
        floods = (
            callers.submit(flood, work, range(500)),
            callers.submit(flood, both, range(500, 1_000)),
        )
        while wait(floods, 0.0005).not_done:
            wait_lists, capacity = next(changes)
            for name in ("work", "other"):
                scheduler.set(name, wait_lists=wait_lists, capacity=capacity)
    assert not wait([request for it in floods for request in it.result()], PATIENCE).not_done
    assert sorted(map(int, gate.notes())) == list(range(1_000))
    assert counts(scheduler) == (NONE, 0, 0)
    until(lambda: scheduler.stats()["in_flight"] == 0)
