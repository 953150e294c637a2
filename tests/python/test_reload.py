"""Giving a plugin queue new code while it works."""

import contextlib
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from kit import MOMENT, PATIENCE, attempt, processes, queue_stats, until, worker_states
from plugin_kit import UNLOADABLE, build, build_version, spoil

import tymeac

only_processes = pytest.mark.parametrize("isolation", ["process"])


@pytest.fixture
def library(tmp_path):
    return build_version(tmp_path / "libwork.so", 1)


@pytest.fixture
def plugin(scheduler, isolation, library):
    """Adds a queue of version 1, and starts the scheduler."""

    def add(**options):
        options = {"isolation": isolation, "max_workers": 1} | options
        work = scheduler.add_plugin_queue("work", library, "serve", **options)
        scheduler.start()
        return work

    return add


@pytest.fixture
def background(scheduler):
    """Runs a function on another thread, and returns its future."""
    with ThreadPoolExecutor(8) as pool:
        yield pool.submit
        open_gate(scheduler)


def open_gate(scheduler):
    scheduler.storage.add("gate", 1)


def count(scheduler, key):
    return scheduler.storage.add(key, 0)


def await_count(scheduler, key, number=1):
    until(lambda: count(scheduler, key) == number)


def is_still_waiting(future):
    return not wait([future], MOMENT).done


@contextlib.contextmanager
def callers(work, background):
    """Keeps the queue busy with calls and batches. Yields the versions that each caller got."""
    is_over, versions = threading.Event(), [[], [], []]

    def keep_calling(size, seen):
        while not is_over.is_set():
            requests = [work.submit(b"") for _ in range(size)]
            seen.append({int(it.result(PATIENCE)) for it in requests})

    running = [background(keep_calling, *it) for it in zip([1, 1, 100], versions, strict=True)]
    try:
        until(lambda: all(versions))
        yield versions
    finally:
        is_over.set()
    for caller in running:
        caller.result()


@pytest.mark.parametrize("workers", [1, 3])
def test_reloads_under_load_lose_nothing_and_keep_to_max_workers(
    scheduler, plugin, library, background, workers
):
    work = plugin(min_workers=workers, max_workers=workers)
    await_count(scheduler, "open", workers)
    with callers(work, background):
        for old, new in [(1, 2), (2, 3), (3, 1), (1, 2)]:
            build_version(library, new)
            scheduler.reload("work")
            assert count(scheduler, f"closed {old}") == count(scheduler, f"opened {old}")
            assert int(work(b"")) == new
            await_count(scheduler, "open", workers)
    assert f"{workers + 1} open" not in scheduler.storage
    stats = queue_stats(scheduler)
    assert (stats["completed"], stats["failed"]) == (stats["accepted"], 0)


def test_the_workers_are_replaced_one_at_a_time(scheduler, plugin, library, background):
    work = plugin(min_workers=3, max_workers=3)
    await_count(scheduler, "open", 3)
    build_version(library, 2, "-DON_OPEN=hold")
    reload = background(scheduler.reload, "work")
    await_count(scheduler, "held")
    assert is_still_waiting(reload)
    assert (work(b""), count(scheduler, "open")) == (b"1", 2)
    open_gate(scheduler)
    reload.result()
    assert [count(scheduler, it) for it in ("closed 1", "opened 2", "4 open")] == [3, 3, 0]


@pytest.mark.parametrize("how", [b"hold", b"defer"])
def test_an_old_worker_finishes_its_job_first(scheduler, plugin, library, background, how):
    work = plugin()
    running = work.submit(how)
    await_count(scheduler, "held")
    build_version(library, 2)
    reload = background(scheduler.reload, "work")
    assert is_still_waiting(reload)
    open_gate(scheduler)
    reload.result()
    assert (running.result(), work(b""), count(scheduler, "2 open")) == (b"1", b"2", 0)


def check_that_the_old_code_stays(scheduler, work, library, background, words):
    with callers(work, background) as versions:
        with pytest.raises(tymeac.StartupError, match=rf"(?s)old stays.*{words}"):
            scheduler.reload("work")
        scheduler.set("work", open_timeout=None)
        assert work(b"") == b"1"
    assert all(batch == {1} for caller in versions for batch in caller)
    assert queue_stats(scheduler)["failed"] == count(scheduler, "2 open") == 0
    build_version(library, 2)
    scheduler.reload("work")
    assert work(b"") == b"2"


@pytest.mark.parametrize("how", UNLOADABLE)
def test_the_old_code_stays_if_the_new_cannot_load(scheduler, plugin, library, background, how):
    work = plugin()
    check_that_the_old_code_stays(scheduler, work, library, background, spoil(library, how))


@pytest.mark.parametrize(
    ("isolation", "mishap", "words"),
    [
        ("thread", "ON_OPEN=refuse", "no licence"),
        ("process", "ON_OPEN=refuse", "no licence"),
        ("process", "ON_OPEN=crash", "SIGABRT.*versioned.c.*the last words"),
        ("process", "ON_OPEN=leave", "status 0"),
        ("process", "ON_OPEN=hang", "open_timeout"),
        ("process", "ON_LOAD=crash", "SIGABRT"),
        ("process", "ON_LOAD=leave", "status 0"),
        ("process", "ON_LOAD=hang", "open_timeout"),
    ],
)
def test_the_old_code_stays_if_the_new_cannot_open(
    scheduler, plugin, library, background, mishap, words
):
    work = plugin()
    assert work(b"") == b"1"
    build_version(library, 2, f"-D{mishap}")
    if "hang" in mishap:
        scheduler.set("work", open_timeout=0.5)
    check_that_the_old_code_stays(scheduler, work, library, background, words)


@pytest.mark.parametrize("isolation", ["thread"])
def test_a_thread_that_opens_too_late_never_serves(scheduler, plugin, library):
    work = plugin(max_workers=2, open_timeout=0.3)
    build_version(library, 2, "-DON_OPEN=hold")
    with pytest.raises(tymeac.StartupError, match="open_timeout"):
        scheduler.reload("work")
    assert work(b"") == b"1"
    open_gate(scheduler)
    await_count(scheduler, "closed 2")
    assert work(b"") == b"1"


def test_another_library_becomes_the_queues_own_only_if_it_opens(scheduler, plugin, tmp_path):
    work, other = plugin(), tmp_path / "libother.so"
    scheduler.reload("work", build_version(other, 2))
    assert work(b"") == b"2"
    with pytest.raises(tymeac.StartupError, match="nowhere"):
        scheduler.reload("work", tmp_path / "nowhere")
    build_version(other, 3)
    scheduler.reload("work")
    scheduler.shutdown()
    other.unlink()
    scheduler.start()
    assert work(b"") == b"3"


def test_a_reload_revives_a_disabled_queue(scheduler, plugin, library):
    build_version(library, 2, "-DON_OPEN=refuse")
    work = plugin()
    assert attempt(work, b"") is tymeac.StartupError
    build_version(library, 1)
    scheduler.reload("work")
    assert work(b"") == b"1"


def test_a_reload_before_the_start_takes_the_new_file(scheduler, isolation, library):
    work = scheduler.add_plugin_queue("work", library, "serve", isolation=isolation)
    scheduler.reload("work", build_version(library, 2))
    assert work(b"") == b"2"


def test_a_reload_before_the_start_tries_the_new_code_too(scheduler, isolation, library):
    work = scheduler.add_plugin_queue("work", library, "serve", isolation=isolation)
    with pytest.raises(tymeac.StartupError, match=spoil(library, "no handler")):
        scheduler.reload("work")
    assert work(b"") == b"1"


def test_a_cpp_plugin_gets_its_new_statics(scheduler, isolation, tmp_path):
    library = build(tmp_path / "libgreeter.so", "greeter.cpp")
    work = scheduler.add_plugin_queue("work", library, "greet", isolation=isolation)
    assert work(b"you") == b"hello, you"
    scheduler.reload("work", build(library, "greeter.cpp", '-DGREETING="welcome"'))
    assert work(b"you") == b"welcome, you"


def test_reloads_at_once_take_turns(scheduler, plugin, tmp_path, background):
    work = plugin(min_workers=2, max_workers=2)
    libraries = [build_version(tmp_path / f"lib{n}.so", n) for n in (1, 2, 3)]
    with callers(work, background):
        for reload in [background(scheduler.reload, "work", it) for it in libraries]:
            reload.result()
    [version] = {work(b"") for _ in range(20)}
    assert "3 open" not in scheduler.storage
    scheduler.reload("work")
    assert work(b"") == version


def test_a_reload_that_waits_its_turn_uses_the_library_of_the_one_before(
    scheduler, plugin, tmp_path, background
):
    work, other = plugin(), build_version(tmp_path / "libother.so", 2, "-DON_OPEN=hold")
    first = background(scheduler.reload, "work", other)
    await_count(scheduler, "held")
    second = background(scheduler.reload, "work")
    assert is_still_waiting(second)
    open_gate(scheduler)
    assert [first.result(), second.result(), work(b"")] == [None, None, b"2"]


@pytest.mark.parametrize("grace", [0, None])
def test_a_shutdown_ends_a_reload(scheduler, plugin, library, background, grace):
    work = plugin()
    for _ in range(5):
        scheduler.start()
        requests = [work.submit(b"") for _ in range(200)]
        reload = background(attempt, scheduler.reload, "work", build_version(library, 2))
        requests[0].result()
        scheduler.shutdown(grace)
        assert reload.result(PATIENCE) in (None, tymeac.ShutdownError)
        errors = {type(it.exception(0)) for it in requests} - {type(None)}
        assert errors <= ({tymeac.ShutdownError} if grace == 0 else set())
        scheduler.shutdown()


@only_processes
@pytest.mark.parametrize("mishap", ["ON_LOAD=hang", "ON_OPEN=hang"])
def test_a_shutdown_does_not_wait_for_new_code_that_hangs(
    scheduler, plugin, library, background, mishap
):
    work = plugin(max_workers=2, open_timeout=None)
    assert work(b"") == b"1"
    build_version(library, 2, f"-D{mishap}")
    reload = background(attempt, scheduler.reload, "work")
    until(lambda: len(templates()) == 2 and ("LOAD" in mishap or len(worker_states(scheduler)) > 1))
    scheduler.shutdown(0.1)
    assert reload.result(PATIENCE) is tymeac.ShutdownError
    scheduler.start()
    assert work(b"") == b"1"


def templates():
    return {it.pid for it in processes() if it.parent == os.getpid()}


@only_processes
def test_a_reload_leaves_one_template(scheduler, plugin, library):
    plugin()(b"")
    [old] = templates()
    for mishap in ("ON_OPEN=refuse", "ON_LOAD=crash"):
        build_version(library, 2, f"-D{mishap}")
        assert attempt(scheduler.reload, "work") is tymeac.StartupError
        until(lambda: templates() == {old})
    scheduler.reload("work", build_version(library, 2))
    until(lambda: len(templates()) == 1 and old not in templates())


@only_processes
def test_a_reload_outlives_the_old_template(scheduler, plugin, library, background):
    work = plugin()
    running = work.submit(b"hold")
    await_count(scheduler, "held")
    [old] = templates()
    reload = background(scheduler.reload, "work", build_version(library, 2))
    until(lambda: len(templates()) == 2)
    os.kill(old, signal.SIGKILL)
    reload.result(PATIENCE)
    assert (type(running.exception()), work(b"")) == (tymeac.WorkerCrashError, b"2")


def test_killing_the_busy_old_worker_lets_a_reload_finish(scheduler, plugin, library, background):
    work = plugin()
    running = work.submit(b"hold")
    await_count(scheduler, "held")
    reload = background(scheduler.reload, "work", build_version(library, 2))
    assert is_still_waiting(reload)
    scheduler.kill("work", queue_stats(scheduler)["workers"][0]["id"])
    reload.result(PATIENCE)
    assert (type(running.exception()), work(b"")) == (tymeac.WorkerCrashError, b"2")


def test_killing_the_worker_on_trial_keeps_the_old_code(scheduler, plugin, library, background):
    work = plugin()
    reload = background(scheduler.reload, "work", build_version(library, 2, "-DON_OPEN=hold"))
    await_count(scheduler, "held")
    waiting = work.submit(b"")
    scheduler.kill("work", queue_stats(scheduler)["workers"][0]["id"])
    assert type(reload.exception(PATIENCE)) is tymeac.StartupError
    assert waiting.result(PATIENCE) == b"1"


def test_a_paused_queue_is_reloaded_and_stays_paused(scheduler, plugin, library):
    work = plugin()
    assert work(b"") == b"1"
    scheduler.pause("work")
    waiting = work.submit(b"")
    scheduler.reload("work", build_version(library, 2))
    assert not waiting.wait(MOMENT)
    scheduler.resume("work")
    assert waiting.result(PATIENCE) == b"2"


@pytest.mark.parametrize("isolation", ["thread"])
def test_a_reload_does_not_wait_for_a_stuck_thread(scheduler, plugin, library, background):
    work = plugin(run_timeout=0.05)
    assert attempt(work, b"hold") is tymeac.RunTimeoutError
    with pytest.raises(tymeac.NoWorkerError, match="stuck"):
        scheduler.reload("work", build_version(library, 2))
    scheduler.set("work", max_workers=2, run_timeout=None)
    scheduler.reload("work")
    open_gate(scheduler)
    await_count(scheduler, "closed 1")
    assert work(b"") == b"2"


def test_a_handler_cannot_reload(scheduler, plugin, queue):
    plugin()
    assert queue(attempt, "front")(scheduler.reload, "work") is tymeac.DeadlockError


def test_a_callback_can_reload(scheduler, plugin, library):
    work, outcomes = plugin(), []
    request = work.submit(b"hold")
    build_version(library, 2)
    request.add_done_callback(lambda _: outcomes.append(attempt(scheduler.reload, "work")))
    open_gate(scheduler)
    assert until(lambda: outcomes) == [None]
    assert work(b"") == b"2"
