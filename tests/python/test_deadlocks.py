"""A handler's wait that no worker could ever serve fails, and no other wait does."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from kit import (
    MOMENT,
    PATIENCE,
    apply,
    apply_async,
    ask,
    attempt,
    echo,
    outcome,
    outcomes,
    queue_stats,
    until,
)

import tymeac

A_WHILE = 0.2
"""Seconds for which a wait stands, so that a false deadlock would be found."""


def test_the_only_worker_cannot_call_its_own_queue(scheduler, queue, gate):
    work = queue(apply)
    with pytest.raises(tymeac.DeadlockError, match=r"work.*max_workers"):
        work.submit(work, gate.note, "ran").result(PATIENCE)
    assert work(echo, 1) == 1
    assert gate.notes() == []
    assert scheduler.stats()["in_flight"] == 0


@pytest.mark.parametrize(
    "wait",
    [
        lambda work: work.submit(echo, 1).result(),
        lambda work: work.submit(echo, 1).result(2 * PATIENCE),
        lambda work: work.options(timeout=2 * PATIENCE)(echo, 1),
        lambda work: list(work.map([echo], [1])),
    ],
    ids=["result", "patient result", "patient call", "map"],
)
def test_a_deadlock_is_found_however_the_handler_waits(queue, wait):
    work = queue(apply)
    assert outcome(work.submit(wait, work)) is tymeac.DeadlockError


def test_recursion_goes_as_deep_as_max_workers(queue):
    work = queue(lambda n: n and 1 + ask("work", n - 1), max_workers=3)
    assert [outcome(work.submit(n)) for n in (2, 3, 2)] == [2, tymeac.DeadlockError, 2]


def test_a_cycle_of_queues_is_a_deadlock(mixed_queue):
    a, b = mixed_queue(apply, "a"), mixed_queue(apply, "b")
    assert outcome(a.submit(b, a, echo, 1)) is tymeac.DeadlockError
    assert a(b, echo, 1) == b(a, echo, 1) == 1


def test_of_two_handlers_that_wait_for_each_other_one_fails_and_one_is_served(mixed_queue, gate):
    a, b = mixed_queue(apply, "a"), mixed_queue(apply, "b")

    def cross(other):
        return other(echo, gate.hold("served"))

    requests = a.submit(cross, b), b.submit(cross, a)
    gate.await_notes(2)
    gate.open()
    assert set(map(outcome, requests)) == {tymeac.DeadlockError, "served"}


def test_a_handler_that_merely_waits_behind_a_deadlock_is_served(scheduler, queue, gate):
    work, bystander = queue(apply), queue(apply, "bystander")
    cycle = work.submit(lambda: work(echo, gate.hold()))
    gate.await_notes()
    behind = bystander.submit(work, echo, 1)
    until(lambda: queue_stats(scheduler)["waiting"] == [0, 1])
    gate.open()
    assert [outcome(cycle), outcome(behind)] == [tymeac.DeadlockError, 1]


def test_a_deadlock_through_a_part_is_found(scheduler, mixed_queue):
    work = mixed_queue(apply)
    mixed_queue(apply, "other")
    both = scheduler.add_function("both", ["other", "work"])
    assert outcome(work.submit(both, echo, 1)) is tymeac.DeadlockError
    assert both(echo, 1) == {"other": 1, "work": 1}


@pytest.mark.parametrize(
    "shape",
    [
        {"queues": ["other", "work"], "after": {"work": ["other"]}},
        {"queues": ["other"], "agent": "work"},
    ],
    ids=["later part", "agent"],
)
def test_a_deadlock_through_a_part_that_comes_later_is_found(scheduler, queue, shape):
    work = queue(lambda parts=None: outcomes(parts) if parts else ask("both"))
    queue(lambda: 1, "other")
    scheduler.add_function("both", **shape)
    assert outcome(work.submit()) is tymeac.DeadlockError


def test_a_part_that_calls_the_queue_of_its_caller_is_a_deadlock(scheduler, queue):
    outer = queue(apply, "outer")
    queue(lambda: attempt(outer, echo, 1), "a")
    queue(lambda: 2, "b")
    both = scheduler.add_function("both", ["a", "b"])
    assert outcome(outer.submit(both)) == {"a": tymeac.DeadlockError, "b": 2}


def test_a_deadlock_is_found_when_the_last_working_worker_blocks(queue, gate):
    work = queue(apply, max_workers=2)
    last = work.submit(lambda: work(echo, gate.hold(1)))
    gate.await_notes()
    first = work.submit(lambda: work(echo, gate.note("calling") or 1))
    gate.await_notes(2)
    assert not first.wait(A_WHILE)
    gate.open()
    assert {outcome(first), outcome(last)} == {tymeac.DeadlockError, 1}


def test_lowering_max_workers_leaves_no_handler_waiting_for_ever(scheduler, queue, gate):
    work = queue(apply, max_workers=2)
    gate.occupy(work)
    request = work.submit(work, echo, 1)
    until(lambda: queue_stats(scheduler)["accepted"] == 3)
    scheduler.set("work", max_workers=1)
    gate.open()
    assert outcome(request) in (tymeac.DeadlockError, 1)


# No false ones


def test_a_wait_for_a_busy_worker_is_no_deadlock(mixed_queue, gate):
    a, b = mixed_queue(apply, "a"), mixed_queue(apply, "b")
    gate.occupy(b)
    request = a.submit(lambda: b(echo, gate.note("calling") or 1))
    gate.await_notes(2)
    assert not request.wait(A_WHILE)
    gate.open()
    assert outcome(request) == 1


def test_a_wait_for_a_worker_that_awaits_a_notification_is_no_deadlock(scheduler, queue):
    a, b = queue(apply, "a"), queue(apply, "b")
    b.submit(lambda: scheduler.wait_for("go").result())
    request = a.submit(b, echo, 1)
    until(lambda: queue_stats(scheduler, "b")["accepted"] == 2)
    assert not request.wait(A_WHILE)
    scheduler.notify("go", None)
    assert outcome(request) == 1


def test_a_wait_for_a_worker_that_is_opening_is_no_deadlock(queue, gate):
    request = queue(apply).submit(queue(echo, "inner", open=gate.hold), 1)
    gate.await_notes()
    assert not request.wait(A_WHILE)
    gate.open()
    assert outcome(request) == 1


def test_the_only_worker_may_submit_to_its_own_queue_and_wait_briefly(queue, gate):
    work = queue(apply)
    assert work(lambda: work.submit(gate.note, "ran").wait(MOMENT)) is False
    until(lambda: gate.notes() == ["ran"])


def test_a_thread_that_a_handler_left_behind_does_not_block_its_worker(queue, gate):
    work = queue(apply)

    def leave_thread():
        pool = ThreadPoolExecutor(1)
        pool.submit(lambda: gate.note(attempt(work, echo, "served")))
        pool.shutdown(wait=False)
        until(lambda: queue_stats(tymeac.job().scheduler)["waiting"] == [0, 1])
        gate.hold()

    request = work.submit(leave_thread)
    gate.await_notes()
    assert not request.wait(A_WHILE)
    gate.open()
    until(lambda: len(gate.notes()) == 2)
    assert gate.notes() == ["held", "served"]


def test_heavy_nesting_with_no_cycle_meets_no_deadlock(mixed_queue):
    a, b = (mixed_queue(apply, name, max_workers=2) for name in "ab")
    c = mixed_queue(echo, "c", recycle_after=50)
    requests = [a.submit(b, c, n) if n % 3 else b.submit(c, n) for n in range(300)]
    assert list(map(outcome, requests)) == list(range(300))


def test_a_queue_with_one_worker_to_spare_can_call_itself_again_and_again(queue):
    work = queue(apply, max_workers=2)
    assert [outcome(work.submit(work, echo, n)) for n in range(200)] == list(range(200))


# Async handlers


def test_async_recursion_goes_as_deep_as_max_deferred_on_one_worker(queue):
    async def depth(n):
        return n and 1 + await tymeac.job().scheduler["work"].submit(n - 1)

    work = queue(depth, max_deferred=5)
    assert [outcome(work.submit(n)) for n in (4, 5, 4)] == [4, tymeac.DeadlockError, 4]


def test_async_recursion_by_gather_is_a_deadlock_only_past_max_deferred(scheduler, queue):
    async def leaves(n):
        work = tymeac.job().scheduler["work"]
        return sum(await asyncio.gather(work.submit(n - 1), work.submit(n - 1))) if n else 1

    work = queue(leaves)
    assert outcome(work.submit(6)) == 64
    scheduler.set("work", max_deferred=3)
    assert outcome(work.submit(3)) is tymeac.DeadlockError


def test_a_blocking_call_from_an_async_handler_to_its_only_worker_is_a_deadlock(queue):
    async def block(n):
        return n and ask("work", n - 1)

    assert outcome(queue(block).submit(1)) is tymeac.DeadlockError


def test_a_full_async_worker_with_one_job_that_is_not_blocked_is_no_deadlock(
    scheduler, queue, gate
):
    work = queue(apply_async, max_deferred=2)

    async def nest():
        return await work.submit(asyncio.sleep, 0, 1)

    held = work.submit(gate.hold_async)
    request = work.submit(nest)
    until(lambda: queue_stats(scheduler)["accepted"] == 3)
    assert not request.wait(A_WHILE)
    gate.open()
    assert [outcome(held), outcome(request)] == ["held", 1]


def test_a_full_workers_wait_through_a_callback_is_a_deadlock(queue):
    async def wrap(is_outer):
        if is_outer:
            await asyncio.wrap_future(tymeac.job().scheduler["work"].submit(False))

    with pytest.raises(tymeac.DeadlockError):
        queue(wrap, max_deferred=1).submit(True).result(PATIENCE)


def test_a_retiring_workers_brief_side_task_is_no_deadlock(queue):
    async def glance(is_outer):
        if is_outer:
            side = asyncio.ensure_future(tymeac.job().scheduler["work"].submit(False))
            await asyncio.wait([side], timeout=0.05)
            return side.done()

    assert queue(glance, recycle_after=1).submit(True).result(PATIENCE) is False
