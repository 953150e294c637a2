"""Running a job again after its worker has crashed."""

import asyncio
import os
import signal

import pytest
from kit import (
    PATIENCE,
    apply,
    apply_async,
    attempt,
    crash,
    echo,
    hang,
    outcome,
    outcomes,
    queue_stats,
    until,
)

import tymeac


@pytest.fixture
def shaky(gate):
    """A handler that notes each attempt and its id, and crashes in the first `crashes`."""

    def shaky(crashes, value=None):
        job = tymeac.job()
        gate.note(f"{job.attempt} {job.id}")
        if job.attempt <= crashes:
            crash("_exit(3)")
        return value

    return shaky


def attempts(gate):
    return [int(note.split()[0]) for note in gate.notes()]


def counts(scheduler):
    stats = queue_stats(scheduler)
    return [stats[it] for it in ("accepted", "completed", "failed", "retried")]


@pytest.mark.parametrize("size", [1, 5 << 20])
def test_a_job_runs_again_with_its_id_and_input(scheduler, process_queue, gate, shaky, size):
    value = os.urandom(size)
    request = process_queue(shaky, retries=2).submit(2, value)
    assert request.result(PATIENCE) == value
    assert gate.notes() == [f"{n} {request.id}" for n in (1, 2, 3)]
    assert counts(scheduler) == [1, 1, 0, 2]
    assert scheduler.stats()["held_bytes"] == 0


def test_an_input_that_always_crashes_costs_only_its_own_attempts(
    scheduler, process_queue, gate, shaky
):
    work = process_queue(
        shaky, retries=9, max_workers=2, open=lambda: scheduler.storage.add("n", 1)
    )
    requests = [work.submit(99 if n % 10 == 0 else 0, n) for n in range(30)]
    expected = [tymeac.WorkerCrashError if n % 10 == 0 else n for n in range(30)]
    assert [outcome(it) for it in requests] == expected
    assert requests[0].exception().exit_code == 3
    assert counts(scheduler) == [30, 27, 3, 27]
    assert scheduler.storage["n"] <= 30 + 2
    assert work(0, "usable") == "usable"


@pytest.mark.parametrize("kind", ["plain", "timed", "keyed", "of parts"])
def test_a_post_stalls_after_its_retries_and_gets_them_again(
    scheduler, process_queue, gate, shaky, kind
):
    work = process_queue(shaky, retries=1)
    process_queue(abs, "other")
    {
        "plain": work,
        "timed": work.options(timeout=60),
        "keyed": work.options(key="k"),
        "of parts": scheduler.add_function("both", ["work", "other"]),
    }[kind].post(3)
    [stalled] = until(scheduler.stalled)
    expected = tymeac.PartsError if kind == "of parts" else tymeac.WorkerCrashError
    assert (type(stalled.error), attempts(gate)) == (expected, [1, 2])
    stalled.retry()
    scheduler.shutdown()
    assert gate.notes() == [f"{n} {stalled.id}" for n in (1, 2, 3, 4)]
    assert scheduler.stalled() == []


def test_only_the_part_that_crashed_runs_again(scheduler, process_queue, queue, gate, shaky):
    queue(lambda crashes: gate.note(0) or "steady", "first")
    process_queue(lambda parts, crashes: shaky(crashes, parts["first"].result()), retries=1)
    process_queue(lambda parts, crashes: shaky(1, outcomes(parts)), "agent", retries=1)
    after = {"work": ["first"]}
    order = scheduler.add_function("order", ["first", "work"], after=after, agent="agent")
    assert order(1) == {"first": "steady", "work": "steady"}
    assert attempts(gate) == [0, 1, 2, 1, 2]
    assert order(2) == {"first": "steady", "work": tymeac.WorkerCrashError}


def test_each_open_job_of_a_worker_runs_again(scheduler, process_queue, gate):
    async def fall():
        if tymeac.job().attempt == 1:
            crash("abort")
        return "recovered"

    work = process_queue(apply_async, retries=1)
    held = [gate.occupy_async(work) for _ in range(3)]
    assert work(fall) == "recovered"
    gate.await_notes(6)
    assert held[0].cancel(force=True)
    gate.open()
    assert [outcome(it) for it in held] == [tymeac.CancelledError, "held", "held"]
    assert counts(scheduler) == [4, 3, 1, 4]


def test_no_other_failure_is_tried_again(scheduler, process_queue):
    work = process_queue(apply, retries=3, memory_limit="32MiB")
    assert attempt(work, int, "x") is ValueError
    assert attempt(work, lambda: (b"x" * (64 << 20), hang())) is tymeac.MemoryLimitError
    scheduler.set("work", run_timeout=0.05)
    assert attempt(work, hang) is tymeac.RunTimeoutError
    assert counts(scheduler) == [3, 0, 3, 0]


def test_a_job_that_an_operator_has_ended_is_not_run_again(scheduler, queue, gate):
    request = gate.occupy(queue(apply, retries=3))
    scheduler.kill("work", 1)
    assert outcome(request) is tymeac.WorkerCrashError
    assert counts(scheduler) == [1, 0, 1, 0]


@pytest.fixture
def set_back(scheduler, process_queue, gate):
    """Returns a request whose first attempt was killed, in a queue that is paused."""

    def make(**options):
        work = process_queue(apply, retries=1)
        work(int)
        scheduler.set("work", **options)
        request = gate.occupy(work)
        scheduler.pause("work")
        os.kill(queue_stats(scheduler)["workers"][0]["pid"], signal.SIGKILL)
        until(lambda: queue_stats(scheduler)["waiting"] == [0, 1] or request.done())
        return request

    return make


def test_a_retry_goes_first_even_in_a_list_that_has_filled(scheduler, process_queue, gate):
    work = process_queue(gate.hold, retries=1, capacity=2, wait_lists=1)
    requests = [work.submit(0)]
    gate.await_notes()
    requests += [work.submit(1), work.submit(2)]
    os.kill(queue_stats(scheduler)["workers"][0]["pid"], signal.SIGKILL)
    gate.await_notes(2)
    assert attempt(work.submit, 3) is tymeac.WaitListFullError
    gate.open()
    assert [outcome(it) for it in requests] == [0, 1, 2]
    assert gate.notes() == ["0", "0", "1", "2"]


@pytest.mark.parametrize("force", [False, True])
def test_a_retry_that_waits_can_be_cancelled(scheduler, set_back, gate, force):
    assert set_back().cancel(force=force)
    scheduler.shutdown()
    assert (gate.notes(), counts(scheduler)) == (["held"], [2, 1, 1, 1])


@pytest.mark.parametrize("clock", ["timeout", "wait_timeout"])
def test_a_retry_that_waits_can_time_out(set_back, clock):
    assert outcome(set_back(**{clock: 1})) is tymeac.RequestTimeoutError


def test_a_retry_that_waits_ends_with_a_shutdown(scheduler, set_back):
    request = set_back()
    scheduler.shutdown(0)
    assert outcome(request) is tymeac.ShutdownError


def test_a_job_whose_caller_has_gone_is_not_tried_again(scheduler, process_queue, gate):
    work = process_queue(apply, retries=3)
    work(int)
    request = work.options(timeout=0.3).submit(lambda: (gate.hold(), crash("abort")))
    gate.await_notes()
    assert outcome(request) is tymeac.RequestTimeoutError
    gate.open()
    assert work(echo, "next") == "next"
    assert (gate.notes(), counts(scheduler)) == (["held"], [3, 2, 1, 0])


def test_a_forced_cancel_ends_a_job_at_any_moment_of_its_retries(scheduler, process_queue):
    work = process_queue(crash, retries=1_000_000, max_workers=2)
    for how in ["abort", "_exit(3)"] * 20:
        before = queue_stats(scheduler)["retried"]
        request = work.submit(how)
        until(lambda before=before: queue_stats(scheduler)["retried"] > before)
        assert request.cancel(force=True)
    scheduler.shutdown()
    assert counts(scheduler)[:3] == [40, 0, 40]


def test_a_timeout_ends_open_jobs_at_any_moment_of_their_retries(scheduler, process_queue):
    async def fall():
        await asyncio.sleep(0.002)
        crash("_exit(3)")

    work = process_queue(fall, retries=1_000_000, max_workers=2)
    while queue_stats(scheduler)["retried"] < 50:
        requests = [work.options(timeout=0.02 * n).submit() for n in (1, 2, 3)]
        assert {outcome(it) for it in requests} == {tymeac.RequestTimeoutError}
    scheduler.shutdown()
    assert scheduler.stats()["in_flight"] == 0


def test_a_job_runs_again_after_its_template_was_killed(scheduler, process_queue, gate):
    def orphan():
        if tymeac.job().attempt == 1:
            os.kill(os.getppid(), signal.SIGKILL)
            hang()
        return "again"

    assert process_queue(orphan, retries=1)() == "again"
