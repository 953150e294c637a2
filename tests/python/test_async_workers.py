"""The life of a worker that has open `async` jobs."""

import asyncio
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kit import (
    MOMENT,
    PATIENCE,
    apply_async,
    attempt,
    crash,
    is_alive,
    job_attribute,
    open_jobs,
    outcome,
    queue_stats,
    retire,
    until,
    worker,
    worker_states,
)

import tymeac


@pytest.fixture
def hooks(gate):
    async def open():
        await asyncio.sleep(0)
        gate.note("open")

    async def close(_):
        await asyncio.sleep(0)
        gate.note("close")

    return {"open": open, "close": close}


def on_loop(function, *args):
    """Makes a job for a queue of `apply_async` out of a plain call."""

    async def call():
        return function(*args)

    return call


def test_open_every_job_and_close_share_one_thread_and_one_loop(scheduler, queue, gate):
    async def place(*_):
        await asyncio.sleep(0)
        gate.note(here := (worker(), id(asyncio.get_running_loop())))
        return here

    async def handler():
        return await place() == tymeac.job().state

    with scheduler:
        work = queue(handler, open=place, close=place)
        assert list(map(outcome, [work.submit() for _ in range(3)])) == [True] * 3
    assert gate.notes() == [gate.notes()[0]] * 5


def test_a_plain_handler_may_have_async_hooks(scheduler, queue, gate):
    async def close(state):
        await asyncio.sleep(0)
        gate.note(state)

    with scheduler:
        work = queue(job_attribute, open=lambda: asyncio.sleep(0, "state"), close=close)
        assert work("state") == "state"
    assert gate.notes() == ["state"]


def test_a_failing_async_open_gives_its_cause(queue):
    async def open():
        raise ConnectionError

    with pytest.raises(tymeac.StartupError) as caught:
        queue(asyncio.sleep, open=open)(0)
    assert type(caught.value.__cause__) is ConnectionError


def test_a_task_that_open_starts_runs_between_jobs_and_ends_with_the_worker(scheduler, queue, gate):
    async def open():
        async def background():
            await asyncio.sleep(0.01)
            await gate.hold_async()

        return asyncio.create_task(background())

    queue(asyncio.sleep, open=open, min_workers=1)
    with scheduler:
        gate.await_notes()
    assert gate.notes() == ["held", "cancelled held"]


# Retiring


@pytest.mark.parametrize("how", ["recycle_after", "retire"])
def test_a_retiring_worker_takes_no_more_and_closes_after_its_last_job(queue, gate, hooks, how):
    work = queue(apply_async, recycle_after=2 if how == "recycle_after" else None, **hooks)
    held = gate.occupy_async(work)
    first = work(on_loop(retire if how == "retire" else worker))
    following = work.submit(on_loop(worker))
    assert not following.wait(MOMENT)
    assert gate.notes() == ["open", "held"]
    gate.open()
    assert outcome(held) == "held"
    assert following.result(PATIENCE) != first
    assert gate.notes() == ["open", "held", "close", "open"]


def test_recycle_after_counts_jobs_exactly_in_a_flood(queue):
    async def identify():
        await asyncio.sleep(0.001)
        return worker()

    work = queue(identify, recycle_after=10)
    workers = list(map(outcome, [work.submit() for _ in range(50)]))
    assert [workers.count(it) for it in set(workers)] == [10] * 5


def test_a_worker_with_an_open_job_is_not_idle(scheduler, queue, gate, hooks):
    work = queue(apply_async, idle_timeout=0.01, **hooks)
    held = gate.occupy_async(work)
    assert not held.wait(2 * MOMENT)
    assert worker_states(scheduler) == ["busy"]
    gate.open()
    assert outcome(held) == "held"
    until(lambda: worker_states(scheduler) == [])
    assert gate.notes() == ["open", "held", "close"]


# Faults


def test_a_crash_fails_the_open_jobs_and_not_those_that_wait(process_queue, gate, second_gate):
    async def crash_later():
        await second_gate.hold_async()
        crash("segfault")

    work = process_queue(apply_async, max_deferred=3)
    started = [gate.occupy_async(work), gate.occupy_async(work), work.submit(crash_later)]
    waiting = [work.submit(asyncio.sleep, 0, n) for n in range(5)]
    second_gate.await_notes()
    second_gate.open()
    assert list(map(outcome, started)) == [tymeac.WorkerCrashError] * 3
    assert list(map(outcome, waiting)) == list(range(5))
    assert gate.notes() == ["held"] * 2


@pytest.mark.parametrize("how", ["cancel", "run_timeout"])
def test_a_process_with_a_blocked_loop_is_killed_only_after_a_further_second(
    scheduler, process_queue, gate, how
):
    work = process_queue(apply_async)
    pid, neighbour = work(on_loop(os.getpid)), gate.occupy_async(work)
    until(lambda: open_jobs(scheduler) == [1])  # The neighbour keeps its own allowance.
    scheduler.set("work", run_timeout=0.1 if how == "run_timeout" else None)
    began = time.monotonic()
    blocker = work.submit(on_loop(gate.hold))
    gate.await_notes(2)
    if how == "cancel":
        assert blocker.cancel(force=True)
    assert outcome(blocker) is (
        tymeac.CancelledError if how == "cancel" else tymeac.RunTimeoutError
    )
    scheduler.set("work", run_timeout=None)
    assert outcome(neighbour) is tymeac.WorkerCrashError
    assert time.monotonic() - began >= 1
    until(lambda: not is_alive(pid))
    assert work(on_loop(os.getpid)) != pid


def test_a_thread_with_a_blocked_loop_is_stuck_only_after_a_further_second(
    scheduler, thread_queue, gate
):
    work = thread_queue(apply_async, run_timeout=0.05)
    began = time.monotonic()
    assert outcome(work.submit(on_loop(gate.hold))) is tymeac.RunTimeoutError
    until(lambda: worker_states(scheduler) == ["stuck"])
    assert time.monotonic() - began >= 1
    scheduler.set("work", run_timeout=None)
    gate.open()
    until(lambda: "stuck" not in worker_states(scheduler))
    assert work(asyncio.sleep, 0, 1) == 1


def test_a_loop_that_comes_back_within_the_second_keeps_its_worker(
    scheduler, queue, gate, second_gate
):
    work = queue(apply_async)
    neighbour = gate.occupy_async(work)
    blocker = work.submit(on_loop(second_gate.hold))
    second_gate.await_notes()
    assert blocker.cancel(force=True)
    assert not neighbour.wait(MOMENT)
    second_gate.open()
    assert not neighbour.wait(1.1)
    assert worker_states(scheduler) == ["busy"]
    gate.open()
    assert outcome(neighbour) == "held"


# Shutdown


def test_shutdown_finishes_open_and_waiting_jobs_and_then_closes(scheduler, queue, gate, hooks):
    work = queue(gate.hold_async, max_deferred=2, **hooks)
    requests = [work.submit(n) for n in range(3)]
    gate.await_notes(3)
    probe = scheduler.add_queue("probe", int, isolation="thread")
    with ThreadPoolExecutor(1) as other:
        other.submit(scheduler.shutdown)
        try:
            until(lambda: attempt(probe) is tymeac.ShutdownError)
        finally:
            gate.open()
    assert [it.result(0) for it in requests] == [0, 1, 2]
    assert gate.notes() == ["open", "0", "1", "2", "close"]


@pytest.mark.parametrize("grace", [0, 0.02])
def test_past_its_grace_shutdown_ends_open_jobs_and_their_worker(scheduler, queue, gate, grace):
    work = queue(apply_async, max_deferred=2)
    requests = [gate.occupy_async(work) for _ in range(2)] + [work.submit(gate.hold_async, "ran")]
    [pid] = [it["pid"] for it in queue_stats(scheduler)["workers"]]
    scheduler.shutdown(grace)
    assert [type(it.exception(0)) for it in requests] == [tymeac.ShutdownError] * 3
    if pid == os.getpid():
        until(lambda: gate.notes().count("cancelled held") == 2)
    else:
        assert not is_alive(pid)
    assert "ran" not in gate.notes()


def test_leaving_python_finishes_open_jobs(host, isolation, gate):
    program = """
        import asyncio

        async def nap(n):
            await asyncio.sleep(0.05)
            gate.note(n)

        work = queue(nap)
        for n in range(20):
            work.post(n)
        """
    assert host(program, isolation).finish() == (0, "", "")
    assert sorted(map(int, gate.notes())) == list(range(20))


def test_a_worker_whose_loop_is_busy_leaves_the_next_job_to_another(queue, gate):
    async def block(holds):
        return gate.hold() if holds else "served"

    work = queue(block, max_workers=2)
    blocking = work.submit(True)
    gate.await_notes()
    assert work.submit(False).result(PATIENCE) == "served"
    assert not blocking.done()


def test_a_coroutine_that_blocks_on_its_own_queue_is_served_by_another_worker(queue):
    async def recurse(depth):
        return depth and tymeac.job().scheduler["work"](depth - 1) + 1

    work = queue(recurse, max_workers=2)
    assert [work.submit(1).result(PATIENCE) for _ in range(50)] == [1] * 50


def test_a_retiring_worker_gets_a_successor_below_the_threshold(queue, gate):
    work = queue(apply_async, max_workers=2, recycle_after=1, overall_threshold=5)
    first = gate.occupy_async(work)
    assert work.submit(asyncio.sleep, 0, "served").result(PATIENCE) == "served"
    assert not first.done()


def test_shutdown_does_not_wait_for_the_other_jobs_of_a_stuck_thread(scheduler, thread_queue, gate):
    async def block():
        gate.hold("blocking")

    work = thread_queue(apply_async)
    other = gate.occupy_async(work)
    blocking = work.submit(block)
    until(lambda: "blocking" in gate.notes())
    blocking.cancel(force=True)
    until(lambda: worker_states(scheduler) == ["stuck"])
    scheduler.shutdown()
    assert outcome(other) is tymeac.ShutdownError


def test_calls_that_hang_in_threads_hold_up_neither_later_jobs_nor_the_shutdown(
    scheduler, queue, gate
):
    work = queue(apply_async)
    hung = [work.submit(asyncio.to_thread, gate.hold) for _ in range(40)]
    gate.await_notes(40)
    assert all(request.cancel(force=True) for request in hung)
    assert work.submit(asyncio.to_thread, abs, -1).result(PATIENCE) == 1
    scheduler.shutdown()
    assert worker_states(scheduler) == []


def test_a_job_can_use_a_thread_while_python_exits(host, isolation):
    source = """
        import asyncio
        async def handler():
            await asyncio.sleep(0.1)
            await asyncio.to_thread(print, "finished")
        queue(handler).post()
        """
    assert host(source, isolation).finish() == (0, "finished\n", "")


def test_ctrl_c_in_async_with_gives_no_grace(host, isolation, gate):
    source = """
        import asyncio
        work = queue(gate.hold_async)
        async def main():
            async with scheduler:
                await work.submit()
        try:
            asyncio.run(main())
        except KeyboardInterrupt:
            print("interrupted")
        """
    program = host(source, isolation)
    gate.await_notes()
    program.send_signal(signal.SIGINT)
    assert program.finish()[:2] == (0, "interrupted\n")
