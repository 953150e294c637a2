"""The two executors, used in the test's own process."""

import asyncio
import contextlib
import contextvars
import decimal
import gc
import itertools
import os
import pickle
import signal
import sys
import threading
import time
import weakref
from collections import UserList
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool
from concurrent.futures.thread import BrokenThreadPool

import kit
import numpy
import pytest
from kit import MOMENT, PATIENCE, assert_collected, echo, outcome, until

import tymeac

KINDS = {"thread": tymeac.ThreadPoolExecutor, "process": tymeac.ProcessPoolExecutor}
BROKEN = {"thread": BrokenThreadPool, "process": BrokenProcessPool}

colour = contextvars.ContextVar("colour", default="none")
size = contextvars.ContextVar("size", default=0)


@pytest.fixture
def make(gate):
    made = []

    def make(isolation, max_workers=1, **options):
        made.append(KINDS[isolation](max_workers, **options))
        return made[-1]

    yield make
    gate.open()
    for executor in made:
        executor.shutdown()


@pytest.fixture
def executor(make, isolation):
    return make(isolation)


def stats(executor):
    return kit.queue_stats(executor.scheduler, "executor")


class UnpicklableError(Exception):
    pass


class Refuses:
    def __init__(self, error):
        self.error = error

    def __reduce__(self):
        raise self.error("no")


def test_an_executor_is_a_standard_one_whose_futures_are_requests(executor):
    assert isinstance(executor, getattr(futures, type(executor).__name__))
    future = executor.submit(kit.arguments, 1, fn=2, self=3)
    assert isinstance(future, tymeac.Request)
    assert future.result() == ((1,), {"fn": 2, "self": 3})
    assert stats(executor)["completed"] == 1


def test_nothing_starts_before_the_first_submit(make, isolation):
    threads = set(os.listdir("/proc/self/task"))
    with make(isolation):
        assert set(os.listdir("/proc/self/task")) <= threads


def test_min_workers_start_with_the_block(make, isolation):
    with make(isolation, 2, min_workers=2) as executor:
        until(lambda: kit.worker_states(executor.scheduler, "executor") == ["idle", "idle"])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"max_workers": 0}, ValueError, "max_workers must be greater than 0"),
        ({"initializer": 1}, TypeError, "initializer must be a callable"),
        ({"run_timout": 1}, ValueError, "run_timeout"),
        ({"run_timeout": "soon"}, ValueError, "run_timeout must be"),
    ],
)
def test_wrong_arguments_are_refused_at_once(isolation, arguments, error, message):
    with pytest.raises(error, match=message):
        KINDS[isolation](**arguments)


def test_more_workers_than_a_queue_can_have_are_no_error(make, isolation):
    assert make(isolation, 10**6).submit(echo, 1).result() == 1


def test_a_crash_fails_one_future(make):
    executor = make("process", 2)
    tasks = [(os.abort,) if n == 100 else (echo, n) for n in range(200)]
    submitted = [executor.submit(*task) for task in tasks]
    error = submitted.pop(100).exception()
    assert isinstance(error, BrokenProcessPool)
    assert isinstance(error, tymeac.WorkerCrashError)
    assert error.signal == signal.SIGABRT
    assert [it.result() for it in submitted] == [n for n in range(200) if n != 100]
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), copy.signal) == (type(error), signal.SIGABRT)


def test_a_job_that_raises_a_crash_error_is_not_a_broken_pool(executor):
    error = executor.submit(kit.throw, tymeac.WorkerCrashError("of another pool")).exception()
    assert type(error) is tymeac.WorkerCrashError


def test_a_queues_options_apply(make):
    executor = make("process", run_timeout=0.05)
    assert outcome(executor.submit(kit.hang)) is tymeac.RunTimeoutError
    assert executor.submit(echo, 1).result() == 1


def test_a_failing_initializer_breaks_the_pool_until_it_mends(make, isolation, gate, caplog):
    def initialize():
        if not gate.is_open():
            raise OSError("no licence")

    executor = make(isolation, initializer=initialize)
    error = executor.submit(echo, 1).exception()
    assert isinstance(error, BROKEN[isolation])
    assert isinstance(error, tymeac.StartupError)
    assert repr(error.__cause__) == "OSError('no licence')"
    with pytest.raises(BROKEN[isolation], match="no licence"):
        executor.submit(echo, 1)
    assert caplog.messages.count("Exception in initializer:") == 1
    gate.open()
    until(lambda: stats(executor)["state"] == "normal")
    assert executor.submit(echo, 1).result() == 1


@pytest.mark.parametrize("kind", [pickle.PicklingError, UnpicklableError, TypeError])
def test_what_pickle_raises_comes_through_the_future(make, kind):
    executor = make("process")
    for what, task in {"arguments": (echo, Refuses(kind)), "result": (Refuses, kind)}.items():
        error = executor.submit(*task).exception()
        assert type(error) is kind
        assert f"cannot pickle the {what}" in f"{error} {getattr(error, '__notes__', '')}"
    assert (stats(executor)["accepted"], stats(executor)["failed"]) == (2, 2)


def test_an_interrupt_while_pickling_is_raised_by_submit(make):
    with pytest.raises(KeyboardInterrupt):
        make("process").submit(echo, Refuses(KeyboardInterrupt))


def test_a_coroutine_is_a_result_like_any_other(make):
    coroutine = make("thread").submit(asyncio.sleep, 0, "slept").result()
    assert asyncio.run(coroutine) == "slept"


def test_options_give_a_priority_and_a_timeout(executor, gate):
    gate.occupy(executor)
    executor.submit(gate.note, "ordinary")
    executor.options(priority=1).submit(gate.note, "urgent")
    assert outcome(executor.options(timeout=0.01).submit(echo, 1)) is tymeac.RequestTimeoutError
    gate.open()
    executor.shutdown()
    assert gate.notes() == ["held", "urgent", "ordinary"]
    with pytest.raises(ValueError, match="priority"):
        executor.options(priorty=1)


def test_a_forced_cancel_ends_a_running_job(executor, gate):
    running = gate.occupy(executor)
    assert not running.cancel()
    assert running.cancel(force=True)
    gate.open()
    assert executor.submit(echo, 1).result() == 1


def test_callbacks_run_one_after_another_and_a_cancel_runs_them_itself(executor, gate):
    running, waiting, calls = gate.occupy(executor), executor.submit(echo, 1), []
    waiting.add_done_callback(lambda _: calls.append(threading.get_ident()))
    assert waiting.cancel()
    assert calls == [threading.get_ident()]
    # For longer than it takes the pool to add a thread.
    running.add_done_callback(lambda _: calls.append(time.sleep(2 * MOMENT)))
    running.add_done_callback(lambda _: calls.append("second"))
    gate.open()
    executor.shutdown()
    assert calls[1:] == [None, "second"]


def test_a_blocked_callback_does_not_hold_up_as_completed(executor, gate):
    running, may_return = gate.occupy(executor), threading.Event()
    running.add_done_callback(lambda _: may_return.wait(PATIENCE))
    threading.Timer(MOMENT, gate.open).start()
    assert list(futures.as_completed([running], timeout=PATIENCE / 2)) == [running]
    may_return.set()


def test_several_threads_each_see_every_future_complete_once(make, isolation):
    executor = make(isolation, 2)
    for _ in range(20):
        submitted = [executor.submit(echo, n) for n in range(300)]
        with futures.ThreadPoolExecutor(3) as watchers:
            seen = watchers.map(
                lambda them: sorted(it.result() for it in futures.as_completed(them, PATIENCE)),
                [submitted] * 3,
            )
        assert list(seen) == [list(range(300))] * 3


@pytest.mark.parametrize("chunksize", [1, 3, 100])
@pytest.mark.parametrize("buffersize", [None, 1, 4])
def test_map_gives_the_results_in_order(executor, chunksize, buffersize):
    found = executor.map(pow, range(10), range(20), chunksize=chunksize, buffersize=buffersize)
    assert list(found) == [n**n for n in range(10)]


def test_map_with_a_buffer_takes_no_more_than_it_needs(executor):
    numbers = itertools.count()
    found = executor.map(str, numbers, buffersize=2)
    assert (next(found), next(numbers)) == ("0", 3)


def test_map_cancels_the_rest_at_its_timeout(executor, gate):
    gate.occupy(executor)
    with pytest.raises(futures.TimeoutError):
        next(executor.map(gate.note, "ab", timeout=MOMENT))
    gate.open()
    executor.shutdown()
    assert gate.notes() == ["held"]


def test_map_goes_through_the_submit_of_a_subclass(isolation):
    class Negating(KINDS[isolation]):
        def submit(self, fn, number):
            return super().submit(fn, -number)

    with Negating(1) as executor:
        assert list(executor.options(priority=1).map(echo, [1, 2])) == [-1, -2]


@pytest.mark.parametrize("has_started", [False, True])
@pytest.mark.parametrize("wait", [False, True])
def test_submit_after_shutdown_raises_the_standard_error(executor, has_started, wait):
    view = executor.options(priority=1)
    if has_started:
        executor.submit(echo, 1)
    executor.shutdown(wait)
    for each, argument in itertools.product((executor, view), (1, threading.Lock())):
        with pytest.raises(RuntimeError, match="after shutdown") as caught:
            each.submit(echo, argument)
        assert caught.type is RuntimeError


def test_a_job_cannot_submit_after_shutdown_either(make, gate):
    executor = make("thread")
    job = executor.submit(lambda: gate.hold() and executor.submit(echo, 1))
    executor.shutdown(wait=False)
    gate.open()
    assert type(job.exception()) is RuntimeError


def test_a_job_or_a_callback_can_shut_its_executor_down(make):
    executor = make("thread")
    executor.submit(executor.shutdown, wait=False, cancel_futures=True).result()
    executor = make("thread")
    assert type(executor.submit(executor.shutdown).exception()) is RuntimeError
    executor, has_returned = make("process"), threading.Event()
    executor.submit(echo, 1).add_done_callback(lambda _: executor.shutdown() or has_returned.set())
    assert has_returned.wait(PATIENCE)


def test_cancel_futures_cancels_even_what_was_sent_ahead(executor, gate):
    list(executor.map(echo, range(2000)))  # Now a process is sent many at a time.
    running = executor.submit(gate.hold)
    waiting = [executor.submit(gate.note, n) for n in range(100)]
    gate.await_notes()
    executor.shutdown(wait=False, cancel_futures=True)
    assert all(it.cancelled() for it in waiting)
    gate.open()
    assert (running.result(), gate.notes()) == ("held", ["held"])


def test_cancel_futures_spares_what_only_waits_for_a_worker_to_start(make, isolation, gate):
    executor = make(isolation, 2, initializer=gate.hold)
    submitted = [executor.submit(echo, n) for n in range(4)]
    executor.shutdown(wait=False, cancel_futures=True)
    gate.open()
    assert list(map(outcome, submitted)) == [0, 1, tymeac.CancelledError, tymeac.CancelledError]


@pytest.mark.parametrize(("method", "number"), [("terminate", 15), ("kill", 9)])
def test_ending_the_workers_fails_what_runs_and_cancels_the_rest(make, gate, method, number):
    executor = make("process", 2, retries=1)
    running = [gate.occupy(executor), gate.occupy(executor)]
    waiting = executor.submit(gate.note, "never")
    getattr(executor, f"{method}_workers")()
    assert waiting.cancelled()
    assert [it.exception().signal for it in running] == [number, number]
    assert isinstance(running[0].exception(), BrokenProcessPool)
    with pytest.raises(RuntimeError):
        executor.submit(echo, 1)
    executor.kill_workers()
    executor.shutdown()
    assert gate.notes() == ["held", "held"]


def test_ending_the_workers_before_they_have_opened(make, isolation, gate):
    make(isolation).terminate_workers()
    executor = make(isolation, initializer=gate.hold)
    first = executor.submit(echo, 1)
    executor.terminate_workers()
    assert first.cancelled()


def test_killing_threads_gives_up_on_them(make, gate):
    executor = make("thread")
    running = gate.occupy(executor)
    executor.kill_workers()
    assert isinstance(running.exception(), BrokenThreadPool)


def test_a_dropped_executor_finishes_its_work(isolation, gate):
    executor = KINDS[isolation](1)
    submitted = [executor.submit(gate.hold, n) for n in range(3)]
    reference = weakref.ref(executor)
    del executor
    assert reference() is None
    gate.open()
    assert [it.result() for it in submitted] == [0, 1, 2]


def test_max_tasks_per_child_replaces_workers(make):
    executor = make("process", max_tasks_per_child=2)
    pids = [executor.submit(os.getpid) for _ in range(6)]
    assert [len(list(run)) for _, run in itertools.groupby(it.result() for it in pids)] == [2, 2, 2]


def test_at_max_bytes_submit_waits_even_in_a_job_and_for_a_larger_input(make, gate):
    executor = make("process", max_bytes="1MiB")
    executor.submit(lambda _: gate.hold(), bytes(700_000))
    outer = make("thread").submit(lambda: executor.submit(len, bytes(3_000_000)).result())
    assert not outer.wait(MOMENT)
    gate.open()
    assert outer.result() == 3_000_000


def test_threads_have_the_standard_names_and_end_with_the_executor(make):
    with make("thread", thread_name_prefix="Fetcher") as executor:
        thread = executor.submit(threading.current_thread).result()
        assert (thread.name, thread.is_alive()) == ("Fetcher_0", True)
        assert thread in threading.enumerate()
        assert not executor.submit(threading.Thread).result().daemon
    thread.join()
    assert not thread.is_alive()
    assert thread not in threading.enumerate()


def test_threads_take_the_hook_that_coverage_and_debuggers_set(make):
    called, before = [], threading.getprofile()
    threading.setprofile(lambda frame, *_: called.append(frame.f_code.co_name))
    try:
        make("thread").submit(echo, 1).result()
    finally:
        threading.setprofile(before)
    assert "echo" in called


def test_a_job_has_its_callers_context_but_for_what_the_initializer_set(make):
    def submit():
        colour.set("red"), size.set(1)
        return executor.submit(lambda: (colour.get(), size.get())).result()

    executor = make("thread", initializer=size.set, initargs=(50,))
    assert contextvars.copy_context().run(submit) == ("red", 50)


def test_a_function_and_its_arguments_are_not_kept(executor):
    class Thing:
        def method(self, _):
            return 1

    owner, argument = Thing(), Thing()
    future = executor.submit(owner.method, argument)
    references = weakref.ref(owner), weakref.ref(argument)
    del owner, argument
    assert future.result() == 1
    assert_collected(*references)


def test_asyncio_awaits_it_directly_and_through_the_loop(executor):
    async def main():
        loop = asyncio.get_running_loop()
        assert await executor.submit(echo, 1) == 1
        assert await loop.run_in_executor(executor.options(priority=1), echo, 2) == 2
        with pytest.raises(ZeroDivisionError):
            await loop.run_in_executor(executor, divmod, 1, 0)
        return await asyncio.gather(*(loop.run_in_executor(executor, echo, n) for n in range(500)))

    assert asyncio.run(main()) == list(range(500))


@pytest.mark.parametrize("wrap", [asyncio.wrap_future, asyncio.ensure_future])
def test_a_cancel_goes_both_ways_and_the_loop_is_never_blocked(executor, gate, wrap):
    async def main():
        running = wrap(gate.occupy(executor))
        first, second = executor.submit(echo, 1), executor.submit(echo, 2)
        awaited = [wrap(first), wrap(second)]
        await asyncio.sleep(0)
        awaited[0].cancel(), second.cancel()
        await asyncio.wait(awaited)
        assert all(it.cancelled() for it in [first, second, *awaited])
        asyncio.get_running_loop().call_later(MOMENT, gate.open)
        return await running

    assert asyncio.run(main()) == "held"


def test_it_can_be_a_loops_default_executor():
    async def main():
        asyncio.get_running_loop().set_default_executor(tymeac.ThreadPoolExecutor(2, "Default"))
        return await asyncio.to_thread(lambda: threading.current_thread().name)

    assert asyncio.run(main()) == "Default_0"


def test_a_module_that_was_added_to_the_path_later_is_found(make, tmp_path, monkeypatch):
    executor = make("process")
    executor.submit(echo, 1).result()
    (tmp_path / "latecomer.py").write_text("def where():\n    return __file__\n")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        assert executor.submit(__import__("latecomer").where).result().endswith("latecomer.py")
    finally:
        del sys.modules["latecomer"]


def test_awaiting_requests_that_have_ended_does_not_starve_other_tasks(executor):
    async def main():
        other, ended = asyncio.create_task(asyncio.sleep(0)), executor.submit(echo, 1)
        ended.wait()
        for _ in range(1000):
            await ended
        return other.done()

    assert asyncio.run(main())


def test_a_stop_iteration_does_not_keep_other_futures_from_the_loop(executor, gate):
    async def main():
        loop = asyncio.get_running_loop()
        tasks = [(gate.hold,), (kit.throw, StopIteration()), (echo, 1)]
        awaited = [loop.run_in_executor(executor, *task) for task in tasks]
        gate.open()
        executor.shutdown()
        return await asyncio.gather(*awaited, return_exceptions=True)

    held, error, last = asyncio.run(main())
    assert (held, "StopIteration" in str(error), last) == ("held", True, 1)


def test_a_failure_does_not_keep_its_callers_frames_until_a_collection(make):
    def catch():
        local = Refuses(None)
        with contextlib.suppress(ZeroDivisionError):
            executor.submit(divmod, 1, 0).result()
        return weakref.ref(local)

    executor = make("process")
    gc.disable()
    try:
        assert catch()() is None
    finally:
        gc.enable()


def test_a_cancel_that_comes_too_late_runs_no_callback(make, isolation, gate):
    executor, lock, had_the_lock = make(isolation, 4), threading.Lock(), []

    def callback(_):
        had_the_lock.append(lock.acquire(timeout=PATIENCE / 10))
        if had_the_lock[-1]:
            lock.release()

    running = [gate.occupy(executor) for _ in range(4)]
    for future in running:
        future.add_done_callback(callback)
    with lock:
        gate.open()
        while not all(it.done() for it in running):
            assert not any(it.cancel() for it in running)
        assert not any(it.cancel() for it in running)
    executor.shutdown()
    assert had_the_lock == [True] * 4


@pytest.mark.parametrize("wait", [futures.wait, lambda them: list(futures.as_completed(them))])
def test_quick_callbacks_have_run_when_a_wait_returns(executor, wait):
    behind = 0
    for _ in range(100):
        called, submitted = [], [executor.submit(time.sleep, 0.0002) for _ in range(3)]
        for future in submitted:
            future.add_done_callback(called.append)
        submitted[-1].wait()
        began = time.monotonic()
        wait(submitted)
        # A busy machine may keep them from their processor for longer than they are waited for.
        behind += len(called) < 3 and time.monotonic() - began < 0.005
        until(lambda called=called: len(called) == 3)
    assert behind < 10


def test_blocked_callbacks_do_not_hold_up_each_wait(executor, gate):
    gate.occupy(executor)
    lock, submitted = threading.Lock(), [executor.submit(echo, n) for n in range(2000)]
    with lock:
        for future in submitted:
            future.add_done_callback(lambda _: lock.acquire() and lock.release())
        gate.open()
        submitted[-1].wait()
        began = time.monotonic()
        assert sum(it.result() for it in futures.wait(submitted).done) == sum(range(2000))
        assert time.monotonic() - began < 3


def test_a_job_that_changes_its_decimal_context_changes_no_other(make):
    def narrow():
        before, decimal.getcontext().prec = decimal.getcontext().prec, 3
        return before

    executor = make("thread")
    with decimal.localcontext(decimal.Context(prec=10)) as own:
        assert [executor.submit(narrow).result() for _ in range(2)] == [10, 10]
        assert own.prec == 10


def test_a_waiting_job_does_not_keep_its_array_beside_the_copy(make, gate):
    executor, array = make("process"), numpy.zeros(10_000)
    gate.occupy(executor)
    executor.submit(len, array)
    reference = weakref.ref(array)
    del array
    assert_collected(reference)


def test_an_argument_is_let_go_though_nobody_looks_at_its_future(make):
    executor, argument, is_gone = make("process"), UserList(), threading.Event()
    weakref.finalize(argument, is_gone.set)
    executor.submit(len, argument)
    del argument
    until(is_gone.is_set)  # With no GIL it is this thread that frees it, and not while it sleeps.
