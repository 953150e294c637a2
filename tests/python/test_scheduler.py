"""Declaring functions, asking them, and starting and stopping their scheduler."""

import asyncio
import contextvars
import inspect
import itertools
import json
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from kit import (
    PATIENCE,
    apply,
    echo,
    job_attribute,
    processes,
    queue_stats,
    throw,
    until,
    worker,
    worker_states,
)

import tymeac


def test_every_verb_runs_the_handler_on_a_worker(queue, gate):
    work = queue(apply)
    assert work(worker) == work.call(worker) == work.submit(worker).result() != worker()
    assert work.handler(worker) == worker()
    assert work.post(gate.note, "posted") is None
    gate.await_notes()


def test_a_handlers_exception_is_raised_with_its_traceback(queue):
    with pytest.raises(KeyError, match="absent") as caught:
        queue(throw)(KeyError("absent"))
    assert caught.traceback[-1].name == "throw"


def test_a_failed_post_is_logged_once_and_counted(scheduler, queue, caplog):
    with scheduler:
        queue(throw).post(KeyError("absent"))
        until(lambda: queue_stats(scheduler)["failed"] == 1)
    [record] = caplog.records
    assert (record.name, record.levelname) == ("tymeac", "ERROR")
    assert "work" in record.getMessage()
    assert "KeyError: 'absent'" in caplog.text
    assert "in throw" in caplog.text


def test_a_post_whose_worker_dies_is_logged(scheduler, process_queue, caplog):
    with scheduler:
        process_queue(os._exit).post(3)
    [record] = [it for it in caplog.records if it.event == "stalled"]
    assert "work" in record.getMessage()


def test_map_yields_in_order_and_stops_at_the_shortest(queue):
    work = queue(pow, max_workers=2)
    assert list(work.map(range(100), itertools.repeat(2))) == [n * n for n in range(100)]
    assert list(work.map([], [])) == []


def test_map_raises_where_the_failure_is(queue):
    results = queue(int).map(["1", "x", "3"])
    assert next(results) == 1
    with pytest.raises(ValueError, match="'x'"):
        next(results)


def test_closing_a_map_withdraws_what_has_not_started(thread_queue, gate):
    work = thread_queue(apply)
    results = work.map([echo, gate.hold, gate.note], ["first", "held", "withdrawn"])
    gate.await_notes()
    assert next(results) == "first"
    results.close()
    gate.open()
    work(gate.note, "next")
    assert gate.notes() == ["held", "next"]


def test_options_add_up_and_leave_the_original_alone(scheduler, thread_queue, gate):
    work = thread_queue(apply)
    gate.occupy(work)
    hot = work.options(priority=1)
    hot.options(timeout=timedelta(hours=1)).submit(echo, 1)
    with pytest.raises(tymeac.RequestTimeoutError):
        hot.options(timeout="10ms")(echo, 2)
    work.submit(echo, 3)
    assert queue_stats(scheduler)["waiting"] == [1, 1]


def test_options_can_lift_a_functions_timeout(thread_queue, gate):
    request = thread_queue(gate.hold, timeout=0.01).options(timeout=None).submit()
    assert not request.wait(0.05)
    gate.open()
    assert request.result() == "held"


def test_the_decorator_keeps_the_name_docstring_and_signature(scheduler, isolation):
    @scheduler.queue(isolation=isolation)
    def scale(x, *, factor=2):
        """Multiplies."""
        return x * factor

    assert scale(2) == scheduler["scale"](1, factor=4) == 4
    assert (scale.__name__, scale.__doc__) == ("scale", "Multiplies.")
    assert str(inspect.signature(scale)) == "(x, *, factor=2)"


def test_a_function_gives_a_queue_another_name_and_other_options(scheduler, queue, gate):
    work = queue(apply)
    urgent = scheduler.add_function("urgent", ["work"], priority=1)
    gate.occupy(work)
    last = work.submit(gate.note, "ordinary")
    urgent.post(gate.note, "a")
    scheduler["urgent"].post(gate.note, "b")
    gate.open()
    last.result()
    assert gate.notes() == ["held", "a", "b", "ordinary"]


def test_a_queue_can_be_added_while_running(scheduler, queue):
    with scheduler:
        assert queue(echo)(1) == 1


def test_stats_are_plain_data_that_follow_the_work(scheduler, queue, gate):
    work = queue(apply)
    pid = work(os.getpid)
    work.submit(throw, KeyError()).wait()
    gate.occupy(work)
    for n in range(3):
        work.submit(echo, n)
    until(lambda: worker_states(scheduler) == ["busy"])
    stats = scheduler.stats()
    assert json.loads(json.dumps(stats)) == stats
    assert stats["in_flight"] == 4
    expected = {"state": "normal", "waiting": [0, 3], "completed": 1, "failed": 1, "rejected": 0}
    assert expected.items() <= stats["queues"]["work"].items()
    assert stats["queues"]["work"]["workers"][0]["pid"] == pid
    gate.open()
    until(lambda: worker_states(scheduler) == ["idle"] and not scheduler.stats()["in_flight"])


def test_set_changes_all_or_nothing(scheduler, thread_queue):
    thread_queue(echo)
    with pytest.raises(ValueError, match="capacity"):
        scheduler.set("work", wait_lists=5, capacity=-1)
    assert queue_stats(scheduler)["waiting"] == [0, 0]


def test_removing_wait_lists_loses_no_request(scheduler, queue, gate):
    work = queue(apply, wait_lists=4)
    gate.occupy(work)
    requests = [work.options(priority=p).submit(echo, p) for p in (1, 2, 3, 4)]
    scheduler.set("work", wait_lists=1)
    gate.open()
    assert [request.result(PATIENCE) for request in requests] == [1, 2, 3, 4]


# Inside a handler


def test_a_job_knows_its_request(queue):
    work = queue(job_attribute)
    requests = [work.submit("id") for _ in range(100)]
    assert [it.result() for it in requests] == [it.id for it in requests]
    assert len({it.id for it in requests}) == 100
    assert [work("state"), work("attempt"), work("cancelled")] == [None, 1, False]


def test_a_thread_handler_can_ask_its_scheduler(scheduler, thread_queue, queue):
    queue(abs, "inner")
    outer = thread_queue(lambda n: tymeac.job().scheduler["inner"](n), "outer")
    assert outer(-1) == 1
    assert thread_queue(job_attribute)("scheduler") is scheduler


def test_a_job_that_is_kept_stays_safe_to_use(thread_queue):
    request = thread_queue(tymeac.job).submit()
    job = request.result()
    assert (job.id, job.cancelled) == (request.id, False)
    with pytest.raises(RuntimeError, match="over"):
        job.retire()


def test_context_variables_follow_a_request_to_a_thread_and_not_back(thread_queue):
    user, work = contextvars.ContextVar("user"), thread_queue(apply)
    work(user.set, "an earlier job")
    assert work(user.get, "nobody") == user.get("nobody") == "nobody"
    user.set("ada")
    request = work.submit(user.get)
    user.set("grace")
    assert (request.result(), work(user.get)) == ("ada", "grace")


# Starting and stopping


def test_nothing_starts_before_the_first_request(scheduler, queue):
    threads = set(os.listdir("/proc/self/task"))
    work = queue(echo, min_workers=1)
    assert worker_states(scheduler) == []
    assert set(os.listdir("/proc/self/task")) <= threads
    assert not any(it.parent == os.getpid() for it in processes())
    assert work(1) == 1


def test_racing_first_requests_start_it_once(queue):
    work = queue(worker)
    with ThreadPoolExecutor(8) as callers:
        assert len(set(callers.map(lambda _: work(), range(8)))) == 1


def test_it_refuses_after_shutdown_until_it_is_started_afresh(scheduler, queue):
    work = queue(echo)
    for n in range(2):
        scheduler.start()
        scheduler.start()
        request = work.submit(n)
        scheduler.shutdown()
        scheduler.shutdown()
        assert request.result(0) == n
        with pytest.raises(tymeac.ShutdownError):
            work.submit(n)


def test_leaving_with_finishes_accepted_work_even_on_an_error(scheduler, queue):
    work = queue(echo)
    with pytest.raises(KeyError), scheduler as entered:
        requests = [work.submit(n) for n in range(500)]
        raise KeyError
    assert entered is scheduler
    assert [request.result(0) for request in requests] == list(range(500))


def test_leaving_async_with_does_not_block_the_loop(scheduler, queue, gate):
    async def main():
        async with scheduler as entered:
            assert entered is scheduler
            request = queue(gate.hold).submit()
            asyncio.get_running_loop().call_soon(gate.open)
        return request.result(0)

    assert asyncio.run(main()) == "held"


def test_past_its_grace_shutdown_ends_what_is_left(scheduler, queue, gate):
    work = queue(apply)
    requests = [gate.occupy(work), work.submit(gate.note, "ran")]
    scheduler.shutdown("20ms")
    assert [type(request.exception(0)) for request in requests] == [tymeac.ShutdownError] * 2
    assert gate.notes() == ["held"]


def test_shutdown_refuses_outsiders_but_serves_its_handlers(scheduler, thread_queue, gate):
    inner = thread_queue(echo, "inner")
    request = thread_queue(lambda: inner(gate.hold())).submit()

    def is_refused():
        try:
            inner.post(0)
        except tymeac.ShutdownError:
            return True

    with ThreadPoolExecutor(1) as other:
        other.submit(scheduler.shutdown, PATIENCE)
        until(is_refused)
        gate.open()
    assert request.result(0) == "held"


def test_a_handler_that_shuts_its_scheduler_down_does_not_hang(scheduler, thread_queue):
    assert thread_queue(scheduler.shutdown).submit().wait(PATIENCE)
