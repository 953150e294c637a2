"""A handler can do what a caller can, under both isolations."""

import asyncio
import os
import queue as queues
import signal
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest
from kit import (
    MOMENT,
    PATIENCE,
    apply,
    ask,
    attempt,
    crash,
    echo,
    job_attribute,
    outcome,
    outcomes,
    queue_stats,
    throw,
    until,
    worker,
)

import tymeac


@pytest.fixture
def inside(queue):
    """Calls a function in a handler, and returns its result."""
    outer = queue(apply, "outer")
    return lambda *args: outer.submit(*args).result(PATIENCE)


def test_a_closure_an_argument_and_the_job_all_reach_the_hosts_queue(scheduler, mixed_queue):
    work = mixed_queue(worker)
    outer = mixed_queue(apply, "outer")
    ways = [
        outer(lambda: work()),
        outer(work),
        outer(lambda it: it["work"](), scheduler),
        outer(ask, "work"),
    ]
    assert ways == [work()] * 4
    assert queue_stats(scheduler)["completed"] == 5


def test_a_queues_own_handler_may_close_over_a_function(scheduler, mixed_queue):
    work = mixed_queue(worker)
    assert mixed_queue(lambda: work(), "outer")() == work()


def test_open_and_close_can_make_requests(queue, thread_queue, gate):
    note = thread_queue(gate.note, "note")
    work = queue(echo, open=lambda: note("open"), close=lambda _: note("close"), recycle_after=1)
    assert work(1) == 1
    until(lambda: gate.notes() == ["open", "close"])


def test_a_shutdown_refuses_the_requests_of_close(scheduler, queue, thread_queue, gate):
    other = thread_queue(echo, "other")
    with scheduler:
        queue(echo, close=lambda _: gate.note(attempt(other, 1)))(1)
    assert gate.notes() == [str(tymeac.ShutdownError)]


def test_every_verb_works_in_a_handler(inside, thread_queue, gate):
    work = thread_queue(apply)

    def use():
        work.post(gate.note, "posted")
        request = work.submit(job_attribute, "id")
        return work.call(echo, 1), request.result() == request.id, list(work.map([abs], [-2]))

    assert inside(use) == (1, True, [2])
    assert gate.notes() == ["posted"]


def test_a_handler_finds_a_queue_that_was_added_after_it_started(inside, thread_queue):
    with pytest.raises(tymeac.NotFoundError, match="work"):
        inside(ask, "work", 1)
    thread_queue(echo)
    assert inside(ask, "work", 1) == 1


def test_a_handler_sees_the_hosts_statistics_and_changes_its_options(
    scheduler, inside, thread_queue
):
    thread_queue(echo)(1)
    assert inside(queue_stats, scheduler)["completed"] == 1
    inside(lambda: scheduler.set("work", wait_lists=3))
    assert queue_stats(scheduler)["waiting"] == [0, 0, 0]


def test_a_function_comes_back_from_a_handler_in_working_order(inside, thread_queue):
    assert inside(echo, thread_queue(abs))(-1) == 1


def test_options_survive_the_trip_and_can_be_changed_there(scheduler, inside, thread_queue, gate):
    work = thread_queue(apply, wait_lists=4, priority=3)
    gate.occupy(work)
    hot = work.options(priority=1)
    inside(lambda it: it.post(echo, 1), hot)
    inside(lambda: [hot.options(priority=2).post(echo, n) for n in range(2)])
    inside(lambda: [work.post(echo, n) for n in range(3)])
    assert queue_stats(scheduler)["waiting"] == [1, 2, 3, 0]
    assert inside(attempt, work.options(timeout=0.02), echo, 1) is tymeac.RequestTimeoutError


def test_large_values_go_there_and_back(mixed_queue):
    work = mixed_queue(lambda data: data[::-1])
    outer = mixed_queue(apply, "outer")
    for size in (1, 300, 40_000):
        data = bytes(range(256)) * size
        is_intact = outer(work, data) == data[::-1]
        assert is_intact


def test_a_nested_exception_keeps_its_type_and_both_tracebacks(mixed_queue):
    work = mixed_queue(throw)
    outer = mixed_queue(apply, "outer")
    assert outer(attempt, work, KeyError()) is KeyError
    with pytest.raises(KeyError, match="absent") as caught:
        outer(work, KeyError("absent"))
    text = "".join(traceback.format_exception(caught.value))
    assert "in throw" in text and "in apply" in text


def test_a_handler_learns_how_a_nested_worker_died(inside, process_queue):
    work = process_queue(crash)
    error = inside(lambda: work.submit("kill").exception())
    assert (type(error), error.signal) == (tymeac.WorkerCrashError, signal.SIGKILL)


def test_a_handler_is_refused_by_submit_and_never_waits_for_room(inside, thread_queue, gate):
    work = thread_queue(apply, capacity=1, when_full="wait")
    gate.occupy(work)
    work.submit(echo, 0)
    for verb in ("submit", "call", "post"):
        with pytest.raises(tymeac.WaitListFullError, match="work"):
            inside(getattr(work, verb), echo, 1)


def test_a_handler_reads_parts_and_may_let_a_parts_error_out(scheduler, inside, queue):
    queue(lambda n: 1 / n, "a")
    queue(echo, "b")
    both = scheduler.add_function("both", ["a", "b"])
    assert inside(both, 1) == inside(lambda: outcomes(both.submit(1).parts)) == {"a": 1, "b": 1}
    expected = {"a": ZeroDivisionError, "b": 0}
    assert inside(lambda: outcomes(both.submit(0).exception().parts)) == expected
    with pytest.raises(tymeac.PartsError) as caught:
        inside(both, 0)
    assert outcomes(caught.value.parts) == expected


def test_a_handler_reads_one_part_before_the_others_end(scheduler, inside, thread_queue, gate):
    thread_queue(gate.hold, "slow")
    thread_queue(echo, "quick")
    both = scheduler.add_function("both", ["slow", "quick"])

    def use():
        request = both.submit(1)
        early = request.parts["quick"].result(), request.done()
        gate.open()
        return early, request.result()

    assert inside(use) == ((1, False), {"slow": 1, "quick": 1})


def test_a_handler_follows_its_requests_state(inside, thread_queue, gate):
    work = thread_queue(apply)

    def use():
        running, waiting = gate.occupy(work), work.submit(echo, 1)
        early = running.running(), waiting.running(), running.wait(MOMENT)
        impatient = attempt(running.result, 0)
        gate.open()
        until(waiting.done)
        return early, impatient.__name__, waiting.result(0)

    assert inside(use) == ((True, False, False), "TimeoutError", 1)


def test_a_handlers_callback_runs_and_may_make_requests(inside, thread_queue, gate):
    work = thread_queue(apply)

    def use():
        seen = queues.SimpleQueue()
        gate.occupy(work).add_done_callback(lambda it: seen.put(work(str.upper, it.result())))
        gate.open()
        return seen.get(timeout=PATIENCE)

    assert inside(use) == "HELD"


def test_a_callback_runs_after_its_job_has_ended(inside, thread_queue, gate):
    work = thread_queue(apply)
    inside(lambda: gate.occupy(work).add_done_callback(lambda it: gate.note("called")))
    gate.open()
    until(lambda: gate.notes() == ["held", "called"])


def test_as_completed_yields_a_handlers_requests_as_they_end(inside, thread_queue, gate):
    work = thread_queue(apply, max_workers=2)

    def use():
        ended = as_completed([work.submit(gate.hold), work.submit(echo, 1)], PATIENCE)
        first = next(ended).result(0)
        gate.open()
        return first, next(ended).result(0)

    assert inside(use) == (1, "held")


def test_a_handler_can_await_in_a_loop_of_its_own(inside, thread_queue):
    work = thread_queue(echo)

    async def main():
        return await asyncio.gather(*map(work.submit, range(50)))

    assert inside(lambda: asyncio.run(main())) == list(range(50))


def test_a_handler_can_cancel(inside, thread_queue, gate):
    work = thread_queue(apply)

    def use():
        running = work.submit(gate.hold_until_cancelled)
        gate.await_notes()
        waiting = work.submit(gate.note, "ran")
        answers = waiting.cancel(), running.cancel(), running.cancel(force=True)
        return answers, waiting.cancelled(), running.cancelled()

    assert inside(use) == ((True, False, True), True, True)
    work(echo, None)
    assert gate.notes() == ["held", "told"]


def test_several_threads_of_one_handler_each_get_their_own_results(inside, queue):
    work = queue(echo, max_workers=2)

    def use():
        with ThreadPoolExecutor(8) as callers:
            return list(callers.map(work, [str(n) * n for n in range(400)]))

    assert inside(use) == [str(n) * n for n in range(400)]


def test_a_failed_post_of_a_handler_is_stalled_in_the_host(scheduler, inside, thread_queue):
    inside(thread_queue(throw).post, KeyError())
    [stalled] = until(scheduler.stalled)
    assert type(stalled.error) is KeyError


def test_shutdown_finishes_the_requests_that_handlers_make(scheduler, mixed_queue, gate):
    def count_down(n):
        gate.note(n)
        if n:
            tymeac.job().scheduler["ab"[n % 2]].post(n - 1)

    with scheduler:
        mixed_queue(count_down, "a")
        mixed_queue(count_down, "b").post(30)
    assert gate.notes() == [str(n) for n in range(30, -1, -1)]


def test_a_handler_cannot_shut_the_host_down(scheduler, inside):
    inside(attempt, scheduler.shutdown)
    assert inside(echo, 1) == 1


@pytest.mark.parametrize("how", ["killed", "cancelled"])
def test_a_worker_that_dies_during_its_nested_request_harms_nothing_else(
    scheduler, process_queue, queue, gate, how
):
    work, outer = queue(apply), process_queue(apply, "outer")
    pid = outer(os.getpid)
    request = outer.submit(work, gate.hold)
    gate.await_notes()
    if how == "killed":
        os.kill(pid, signal.SIGKILL)
        assert outcome(request) is tymeac.WorkerCrashError
    else:
        assert request.cancel(force=True)
    gate.open()
    assert outer(work, echo, 1) == 1
    assert gate.notes() == ["held"]
    until(lambda: scheduler.stats()["in_flight"] == 0)


def test_a_post_outlives_the_worker_that_made_it(process_queue, thread_queue, gate):
    work = thread_queue(apply)
    gate.occupy(work)
    with pytest.raises(tymeac.WorkerCrashError):
        process_queue(lambda: (work.post(gate.note, "ran"), crash("kill")), "outer")()
    gate.open()
    until(lambda: gate.notes() == ["held", "ran"])


def test_a_handlers_callback_runs_before_a_shutdown_ends_its_worker(scheduler, queue, gate):
    def note_late(_):
        time.sleep(0.05)
        gate.note("called back")

    inner = queue(time.sleep, "inner")
    queue(lambda: inner.submit(0.02).add_done_callback(note_late))()
    scheduler.shutdown()
    assert gate.notes() == ["called back"]


def test_a_handler_cannot_shut_down_its_own_scheduler(queue):
    with pytest.raises(tymeac.DeadlockError, match="its own scheduler"):
        queue(lambda: tymeac.job().scheduler.shutdown())()
