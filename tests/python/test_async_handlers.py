"""The jobs of an `async def` handler: side by side on one worker, and each with its own fate."""

import asyncio
import contextvars
import functools
import traceback

import pytest
from kit import (
    MOMENT,
    PATIENCE,
    apply_async,
    echo,
    open_jobs,
    outcome,
    outcomes,
    queue_stats,
    until,
    worker,
)

import tymeac


def test_one_worker_carries_a_thousand_sleeping_jobs_at_once(scheduler, queue):
    async def nap(n):
        opened, all_are_open = tymeac.job().state
        opened.add(n)
        if len(opened) == 1_000:
            all_are_open.set()
        await all_are_open.wait()
        await asyncio.sleep(0.1)
        return n, worker()

    work = queue(nap, open=lambda: (set(), asyncio.Event()))
    requests = [work.submit(n) for n in range(1_000)]
    numbers, workers = zip(*map(outcome, requests), strict=True)
    assert numbers == tuple(range(1_000))
    assert len(set(workers)) == 1
    assert queue_stats(scheduler)["completed"] == 1_000


def test_a_job_ends_without_waiting_for_older_ones(queue, gate):
    work = queue(apply_async)
    held = gate.occupy_async(work)
    assert work(asyncio.sleep, 0, 1) == 1
    assert held.running() and not held.cancel()
    gate.open()
    assert outcome(held) == "held"


@pytest.mark.parametrize("kind", ["partial", "instance", "lambda"])
def test_any_callable_that_returns_a_coroutine_is_an_async_handler(queue, gate, kind):
    class Holder:
        async def __call__(self, n):
            return await gate.hold_async(n)

    handlers = {
        "partial": functools.partial(apply_async, gate.hold_async),
        "instance": Holder(),
        "lambda": lambda n: gate.hold_async(n),
    }
    work = queue(handlers[kind])
    requests = [work.submit(n) for n in range(3)]
    gate.await_notes(3)
    gate.open()
    assert list(map(outcome, requests)) == [0, 1, 2]


@pytest.mark.parametrize("error", [KeyError, SystemExit, KeyboardInterrupt], ids=repr)
def test_an_exception_fails_only_its_job_and_keeps_its_traceback(queue, gate, error):
    async def stumble():
        await asyncio.sleep(0)
        raise error("why")

    work = queue(apply_async)
    held = gate.occupy_async(work)
    raised = work.submit(stumble).exception(PATIENCE)
    assert (type(raised), raised.args) == (error, ("why",))
    assert "in stumble" in "".join(traceback.format_exception(raised))
    gate.open()
    assert outcome(held) == "held"


def test_wrong_arguments_get_the_handlers_own_complaint(queue, gate):
    with pytest.raises(TypeError, match="hold_async"):
        queue(gate.hold_async)(1, 2)


def test_large_values_of_open_jobs_do_not_mix(queue, gate):
    async def reverse(data):
        await gate.hold_async()
        return data[::-1]

    work = queue(reverse)
    inputs = [bytes([n, 255]) * 10**n for n in range(7)] * 2
    requests = [work.submit(it) for it in inputs]
    gate.await_notes(len(inputs))
    gate.open()
    assert all(outcome(it) == data[::-1] for it, data in zip(requests, inputs, strict=True))


def test_each_job_is_known_to_the_tasks_and_threads_that_it_starts(queue, gate):
    async def identify():
        async def in_task():
            await gate.hold_async()
            return tymeac.job().id

        from_task = await asyncio.create_task(in_task())
        return {from_task, tymeac.job().id, await asyncio.to_thread(lambda: tymeac.job().id)}

    work = queue(identify)
    requests = [work.submit() for _ in range(5)]
    gate.await_notes(5)
    gate.open()
    assert list(map(outcome, requests)) == [{it.id} for it in requests]


def test_context_variables_follow_each_request_to_its_task(thread_queue, gate):
    user = contextvars.ContextVar("user")

    async def greet():
        await gate.hold_async()
        return user.get()

    work, requests = thread_queue(greet), []
    for name in ("ada", "grace"):
        user.set(name)
        requests.append(work.submit())
    gate.await_notes(2)
    gate.open()
    assert list(map(outcome, requests)) == ["ada", "grace"]


def test_async_handlers_serve_as_parts_and_agents_and_await_requests(scheduler, mixed_queue):
    async def ask(n):
        return await inner.submit(n)

    async def audit(parts, n):
        return await parts["a"], outcomes(parts), n

    inner = mixed_queue(echo, "inner")
    mixed_queue(ask, "a")
    mixed_queue(audit, "agent")
    function = scheduler.add_function("all", ["a", "inner"], agent="agent")
    assert list(function.map(range(50))) == [(n, {"a": n, "inner": n}, n) for n in range(50)]


# Cancel and clocks


@pytest.mark.parametrize(
    ("how", "error"),
    [
        ("cancel", tymeac.CancelledError),
        ("timeout", tymeac.RequestTimeoutError),
        ("run_timeout", tymeac.RunTimeoutError),
    ],
)
def test_a_cancel_or_a_clock_ends_only_that_job(scheduler, queue, gate, how, error):
    async def identify():
        return worker()

    work = queue(apply_async)
    before, neighbour = work(identify), gate.occupy_async(work)
    if how == "run_timeout":
        until(lambda: open_jobs(scheduler) == [1])  # The neighbour keeps its own allowance.
        scheduler.set("work", run_timeout=0.1)
    doomed = work.options(timeout=0.25 if how == "timeout" else None)
    request = doomed.submit(gate.hold_async, "doomed")
    gate.await_notes(2)
    if how == "cancel":
        assert request.cancel(force=True)
    assert outcome(request) is error
    until(lambda: gate.notes() == ["held", "doomed", "cancelled doomed"])
    scheduler.set("work", run_timeout=None)
    assert not neighbour.wait(MOMENT)
    gate.open()
    assert outcome(neighbour) == "held"
    assert work(identify) == before


def test_a_cancelled_job_knows_it_and_may_await_as_it_cleans_up(queue, gate):
    async def tidy():
        try:
            await gate.hold_async()
        finally:
            await asyncio.sleep(0.001)
            gate.note(tymeac.job().cancelled)

    request = queue(tidy).submit()
    gate.await_notes()
    assert request.cancel(force=True)
    until(lambda: gate.notes() == ["held", "cancelled held", "True"])


def test_cancelling_a_job_cancels_the_request_that_it_awaits(scheduler, queue, thread_queue, gate):
    inner = thread_queue(gate.hold, "inner")
    inner.post()
    gate.await_notes()

    async def nest():
        await inner.submit("ran")

    request = queue(nest).submit()
    until(lambda: queue_stats(scheduler, "inner")["waiting"] == [0, 1])
    assert request.cancel(force=True)
    until(lambda: queue_stats(scheduler, "inner")["waiting"] == [0, 0])


def test_a_job_that_cancels_itself_still_ends_its_request(queue):
    async def give_up():
        asyncio.current_task().cancel()
        await asyncio.sleep(PATIENCE)

    assert outcome(queue(give_up).submit()) in (asyncio.CancelledError, tymeac.CancelledError)


def test_racing_forced_cancels_hit_no_other_job(queue):
    work = queue(asyncio.sleep)
    kept = []
    for n in range(200):
        doomed = work.submit(n % 3 * 0.0005)
        kept.append(work.submit(0.001, n))
        doomed.wait(n % 5 * 0.0002)
        doomed.cancel(force=True)
    assert list(map(outcome, kept)) == list(range(200))


# max_deferred


def test_past_max_deferred_jobs_wait_and_can_be_overtaken_or_cancelled(
    scheduler, queue, gate, second_gate
):
    work = queue(apply_async, max_deferred=2)
    gate.occupy_async(work)
    second_gate.occupy_async(work)
    late, cancelled = (work.submit(gate.hold_async, it) for it in ("late", "cancelled"))
    work.options(priority=1).submit(gate.hold_async, "hot")
    assert not late.wait(MOMENT)
    stats = queue_stats(scheduler)
    assert (stats["waiting"], stats["workers"][0]["deferred"]) == ([1, 2], 2)
    assert cancelled.cancel()
    second_gate.open()
    gate.await_notes(2)
    assert not late.wait(MOMENT)
    assert gate.notes() == ["held", "hot"]
    gate.open()
    assert outcome(late) == "late"


def test_raising_max_deferred_lets_waiting_jobs_in(scheduler, queue, gate):
    work = queue(gate.hold_async, max_deferred=1)
    requests = [work.submit() for _ in range(5)]
    for count in (1, 3):
        scheduler.set("work", max_deferred=count)
        gate.await_notes(count)
        assert not requests[-1].wait(MOMENT)
        assert len(gate.notes()) == count


def test_another_worker_starts_when_one_is_full(scheduler, queue, gate):
    work = queue(apply_async, max_workers=2, max_deferred=3)
    for _ in range(6):
        gate.occupy_async(work)
    until(lambda: open_jobs(scheduler) == [3, 3])
