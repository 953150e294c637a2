"""Workers come and go: `open`, `close`, their number, and what they inherit."""

import errno
import functools
import importlib
import os
import sys
import threading
from textwrap import dedent

import pytest
from kit import (
    apply,
    crash,
    echo,
    hang,
    job_attribute,
    queue_stats,
    recovered,
    retire,
    throw,
    until,
    worker,
    worker_states,
)

import tymeac


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes and imports a module that workers can import too."""
    monkeypatch.syspath_prepend(tmp_path)

    def load(source):
        (tmp_path / "application.py").write_text(dedent(source))
        importlib.invalidate_caches()
        return importlib.import_module("application")

    yield load
    del sys.modules["application"]


@pytest.fixture
def hooks(gate):
    """An `open` that makes the worker's identity its state, and a `close`. Both leave notes."""

    def open():
        gate.note(f"open {worker()}")
        return worker()

    return {"open": open, "close": lambda state: gate.note(f"close {state} on {worker()}")}


def life(*workers):
    return [note for it in workers for note in (f"open {it}", f"close {it} on {it}")]


def test_open_every_job_and_close_run_on_one_thread(scheduler, queue, gate, hooks):
    work = queue(apply, **hooks)
    with scheduler:
        state = work(job_attribute, "state")
        assert work(worker) == work(job_attribute, "state") == state
    assert gate.notes() == life(state)


def test_a_retired_worker_closes_before_its_successor_opens(scheduler, queue, gate, hooks):
    work = queue(apply, **hooks)
    with scheduler:
        a, b, c, d = work.map([worker, retire, worker, worker])
    assert a == b != c == d
    assert gate.notes() == life(a, c)


def test_recycle_after_retires_a_worker(queue):
    work = queue(worker, recycle_after=2)
    a, b, c, d, e = (request.result() for request in [work.submit() for _ in range(5)])
    assert a == b != c == d != e


def test_an_idle_worker_retires_and_another_starts_on_demand(scheduler, queue):
    work = queue(worker, idle_timeout="20ms")
    first = work()
    until(lambda: worker_states(scheduler) == [])
    assert work() != first


def test_no_request_is_lost_to_a_worker_that_is_retiring(queue):
    work = queue(echo, idle_timeout=0.0001)
    assert [work(n) for n in range(200)] == list(range(200))


def test_min_workers_start_with_the_scheduler_and_stay(scheduler, queue, gate):
    work = queue(apply, min_workers=2, max_workers=3, idle_timeout=0.02)
    scheduler.start()
    until(lambda: worker_states(scheduler) == ["idle", "idle"])
    requests = [gate.occupy(work) for _ in range(3)]
    gate.open()
    assert all(request.wait() for request in requests)
    until(lambda: worker_states(scheduler) == ["idle", "idle"])


def test_max_workers_bounds_the_jobs_and_can_be_changed(scheduler, queue, gate):
    work = queue(gate.hold, max_workers=2)
    requests = [work.submit() for _ in range(10)]
    for count in (2, 4):
        scheduler.set("work", max_workers=count)
        gate.await_notes(count)
        assert len(worker_states(scheduler)) == len(gate.notes()) == count
    scheduler.set("work", max_workers=1)
    gate.open()
    assert [request.result() for request in requests] == ["held"] * 10
    until(lambda: len(worker_states(scheduler)) == 1)


def test_thread_locals_last_as_long_as_their_worker(thread_queue):
    local, work = threading.local(), thread_queue(apply)
    work(setattr, local, "connection", 1)
    assert work(getattr, local, "connection") == 1


def test_a_failing_close_does_not_spoil_shutdown(scheduler, queue, monkeypatch, capfd):
    monkeypatch.setattr(sys, "unraisablehook", sys.__unraisablehook__)
    with scheduler:
        assert queue(echo, open=KeyError, close=throw)(1) == 1
    assert "KeyError" in capfd.readouterr().err


def test_a_close_that_hangs_is_bounded_by_open_timeout(scheduler, queue, gate):
    with scheduler:
        queue(echo, close=gate.hold)(1)
        scheduler.set("work", open_timeout=0.05)


# Failing to start


def test_a_failing_open_gives_its_cause_and_the_queue_recovers(scheduler, queue, tmp_path):
    licence = tmp_path / "licence"
    work = queue(job_attribute, open=licence.read_text)
    with pytest.raises(tymeac.StartupError, match=r"work.*FileNotFoundError") as caught:
        work("state")
    assert type(caught.value.__cause__) is FileNotFoundError
    assert queue_stats(scheduler)["state"] == "disabled"
    with pytest.raises(tymeac.NoWorkerError, match="FileNotFoundError"):
        work.submit("state")
    (tmp_path / "draft").write_text("granted")
    (tmp_path / "draft").rename(licence)
    recovered(scheduler)
    assert work("state") == "granted"


def test_an_open_that_fails_once_costs_no_request(queue, gate):
    def open():
        gate.note("tried")
        if len(gate.notes()) == 1:
            raise ConnectionError

    assert queue(echo, open=open)(1) == 1


def test_an_open_that_crashes_is_a_startup_error(process_queue):
    with pytest.raises(tymeac.StartupError, match="SIGSEGV"):
        process_queue(echo, open=functools.partial(crash, "segfault"))(1)


def test_an_open_that_hangs_is_a_startup_error(process_queue):
    with pytest.raises(tymeac.StartupError, match="open_timeout"):
        process_queue(echo, open=hang, open_timeout=0.2)(1)


def test_a_failing_import_gives_its_cause_and_the_queue_recovers(
    scheduler, process_queue, module, tmp_path
):
    settings = tmp_path / "settings"
    settings.touch()
    application = module(f"import os\nos.stat({str(settings)!r})\ndef answer(): return 42")
    settings.unlink()
    work = process_queue(application.answer)
    with pytest.raises(tymeac.StartupError, match="FileNotFoundError") as caught:
        work()
    assert "application.py" in str(caught.value)
    settings.touch()
    recovered(scheduler)
    assert work() == 42


def test_a_module_may_start_a_thread_when_it_is_imported(process_queue, module):
    application = module(
        """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()
        def double(n): return pool.submit(lambda: 2 * n).result(10)
        """
    )
    application.pool.shutdown()
    work = process_queue(application.double, recycle_after=1)
    assert [work(1), work(2)] == [2, 4]


# Descriptors


def test_a_worker_inherits_only_the_descriptors_in_keep_fds(process_queue, tmp_path):
    with open(tmp_path / "kept", "wb") as kept, open(tmp_path / "private", "wb") as private:
        os.set_inheritable(private.fileno(), True)
        work = process_queue(os.write, keep_fds=[kept])
        assert work(kept.fileno(), b"hello") == 5
        with pytest.raises(OSError) as caught:
            work(private.fileno(), b"hello")
    assert caught.value.errno == errno.EBADF
    assert (tmp_path / "kept").read_bytes() == b"hello"


def test_a_worker_does_not_keep_the_hosts_pipe_open(process_queue):
    reading, writing = os.pipe2(os.O_NONBLOCK)
    process_queue(echo)(1)
    os.close(writing)
    assert os.read(reading, 1) == b""
    os.close(reading)
