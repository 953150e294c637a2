"""Reloading a process queue whose handler is in Python."""

import importlib
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import pytest
from kit import PATIENCE, apply, ask, attempt, echo, queue_stats

import tymeac


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a module that can be imported, with cached bytecode, always in the same second."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    # Each version is later than the one before and than its bytecode, as a real edit would be.
    times = iter(range(4_000_000_000 * 10**9, 4_000_000_001 * 10**9, 10**6))

    def write(source, name="application"):
        path, moment = tmp_path / f"{name}.py", next(times)
        path.write_text(dedent(source))
        os.utime(path, ns=(moment, moment))
        importlib.invalidate_caches()

    yield write
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


def application():
    return importlib.import_module("application")


def test_an_edit_within_the_same_second_is_seen_by_workers_alone(scheduler, process_queue, write):
    write("def version(): return 1")
    work = process_queue(application().version, recycle_after=1)
    for version in (2, 3):
        assert work() == version - 1
        write(f"def version(): return {version}")
        assert work() == version - 1
        scheduler.reload("work")
    assert (work(), work.handler()) == (3, 1)


@pytest.mark.parametrize(
    "source",
    [
        "import helper\ndef version(): return helper.VERSION",
        "def version():\n import helper\n return helper.VERSION",
    ],
    ids=["at the top", "in the handler"],
)
def test_the_modules_that_the_handler_imports_are_fresh_too(
    scheduler, process_queue, write, source
):
    write("VERSION = 1", "helper")
    write(source)
    work = process_queue(application().version)
    assert work() == 1
    write("VERSION = 2", "helper")
    scheduler.reload("work")
    assert work() == 2


def test_a_handler_that_goes_by_value_is_captured_again(scheduler, process_queue):
    work = process_queue(lambda: version, recycle_after=1)
    version = 1
    assert work() == 1
    version = 2
    assert work() == 1
    scheduler.reload("work")
    assert work() == 2


GOOD = "def version(): return {}\ndef open(): pass\n"
BAD = {
    "syntax": ("def version(:", "SyntaxError"),
    "import": ("import a_module_that_is_not_there", "a_module_that_is_not_there"),
    "renamed": ("def edition(): return 2", "version"),
    "exit": ("raise SystemExit('goodbye')", "goodbye"),
    "crash": ("import kit; kit.crash('abort')", "SIGABRT"),
    "open": (GOOD.format(2) + "def open(): raise OSError('no licence')", "no licence"),
    "open crashes": (GOOD.format(2) + "def open(): import kit; kit.crash('abort')", "SIGABRT"),
}


@pytest.mark.parametrize("how", BAD)
def test_the_old_code_stays_if_the_new_is_broken(scheduler, process_queue, write, how):
    write(GOOD.format(1))
    work = process_queue(application().version, open=application().open, recycle_after=20)
    assert work() == 1
    source, words = BAD[how]
    write(source)
    requests = [work.submit() for _ in range(100)]
    with pytest.raises(tymeac.StartupError, match=words):
        scheduler.reload("work")
    assert {it.result(PATIENCE) for it in requests} | {work()} == {1}
    write(GOOD.format(3))
    scheduler.reload("work")
    assert work() == 3


def test_calls_and_nested_calls_go_on_through_reloads(scheduler, process_queue):
    work = process_queue(apply, max_workers=2)
    scheduler.start()
    with ThreadPoolExecutor(1) as pool:
        reloads = [pool.submit(scheduler.reload, "work") for _ in range(4)]
        while not reloads[-1].done():
            assert work(ask, "work", echo, 7) == 7
    assert [it.result() for it in reloads] == [None] * 4
    assert queue_stats(scheduler)["failed"] == 0


def test_a_reload_returns_though_some_worker_is_always_opening(scheduler, process_queue):
    def open():
        time.sleep(random.uniform(0.05, 0.15))  # Unevenly, so that the workers fall out of step.

    work = process_queue(int, open=open, max_workers=4, recycle_after=1)
    backlog = [work.submit() for _ in range(5000)]
    backlog[0].result(PATIENCE)
    scheduler.reload("work")
    assert not backlog[-1].done()
    scheduler.shutdown(0)


def test_open_async_jobs_finish_in_the_old_worker(scheduler, process_queue, gate):
    work = process_queue(gate.hold_async)
    requests = [work.submit(n) for n in range(3)]
    gate.await_notes(3)
    [old] = queue_stats(scheduler)["workers"]
    with ThreadPoolExecutor(1) as pool:
        reload = pool.submit(scheduler.reload, "work")
        gate.open()
        reload.result(PATIENCE)
    assert [it.result(0) for it in requests] == [0, 1, 2]
    assert old["id"] not in [it["id"] for it in queue_stats(scheduler)["workers"]]


def test_only_a_process_queue_has_code_to_reload(scheduler, thread_queue, process_queue):
    thread_queue(echo, "threads")
    work = process_queue(os.getpid)
    scheduler.add_function("function", ["work"])
    pid = work()
    assert attempt(scheduler.reload, "threads") is ValueError
    assert attempt(scheduler.reload, "work", "libwork.so") is ValueError
    assert attempt(scheduler.reload, "function") in (ValueError, tymeac.NotFoundError)
    assert attempt(scheduler.reload, work) is TypeError
    with pytest.raises(tymeac.NotFoundError, match='"work"'):
        scheduler.reload("wrok")
    assert work() == pid


def test_a_module_that_is_missing_for_a_while_fails_only_that_reload(
    scheduler, process_queue, write
):
    write("def version(): return 1")
    work = process_queue(application().version)
    write("def version(): return 2")
    scheduler.reload("work")
    os.remove(application().__file__)
    with pytest.raises(tymeac.StartupError, match="No module named"):
        scheduler.reload("work")
    assert work() == 2
    write("def version(): return 3")
    scheduler.reload("work")
    assert work() == 3
