"""A worker or its template is killed, at each stage of its life, or stopped."""

import contextlib
import ctypes
import importlib
import mmap
import os
import signal
import sys
import time

import pytest
from kit import (
    MOMENT,
    PATIENCE,
    apply,
    apply_async,
    channel_mappings,
    crash,
    echo,
    is_alive,
    outcome,
    queue_stats,
    recovered,
    retire,
    stop,
    until,
)

import tymeac

LARGE = bytes(range(256)) * (32 << 10)

APPLICATION = """
import os, pathlib, kit

def reach(stage):
    fault = pathlib.Path(__file__).with_name(stage)
    try:
        how, is_lasting = fault.read_text().split()
        if is_lasting == "False":
            fault.unlink()
    except FileNotFoundError:
        return
    kit.crash(how)

def apply(function, *args): return function(*args)
def open(): reach("opening")
def close(_): reach("closing")

if os.getpid() != {host}:
    reach("loading")
    os.register_at_fork(after_in_child=lambda: reach("starting"))
"""


@pytest.fixture
def work(process_queue, tmp_path, monkeypatch):
    """A queue of `apply` from a module that meets each `fault` that is laid for it."""
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "fated.py").write_text(APPLICATION.format(host=os.getpid()))
    module = importlib.import_module("fated")
    yield process_queue(module.apply, open=module.open, close=module.close)
    del sys.modules["fated"]


@pytest.fixture
def fault(tmp_path):
    """Lays a crash for the next process to reach a stage, or for all until the file is removed."""

    def lay(stage, how="kill", is_lasting=False):
        (tmp_path / "draft").write_text(f"{how} {is_lasting}")
        return (tmp_path / "draft").rename(tmp_path / stage)

    return lay


@pytest.fixture
def stopped():
    """Stops a process, and continues it at the end if it is still there."""
    pids = []
    yield lambda pid: (pids.append(pid), stop(pid))
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("stage", ["loading", "starting", "opening", "closing"])
def test_a_kill_outside_a_job_fails_nothing(work, fault, gate, stage):
    pending = fault(stage)
    requests = [work.submit(retire), work.submit(gate.note, "ran")]
    assert [request.exception(PATIENCE) for request in requests] == [None, None]
    assert gate.notes() == ["ran"]
    assert not pending.exists()


def test_a_worker_killed_as_it_closes_does_not_hold_up_a_shutdown(scheduler, work, fault):
    pending = fault("closing")
    with scheduler:
        assert work(echo, 1) == 1
    assert not pending.exists()


@pytest.mark.parametrize("stage", ["loading", "opening"])
@pytest.mark.parametrize(("how", "cause"), [("segfault", "SIGSEGV"), ("hang", "open_timeout")])
def test_a_start_that_keeps_failing_gives_its_cause_until_that_is_gone(
    scheduler, work, fault, stage, how, cause
):
    pending = fault(stage, how, is_lasting=True)
    scheduler.set("work", open_timeout=0.3 if how == "hang" else 60)
    with pytest.raises(tymeac.StartupError, match=cause):
        work(echo, 1)
    # A probe that has already met the fault must not outlast the test's patience.
    scheduler.set("work", open_timeout=5)
    pending.unlink()
    recovered(scheduler)
    assert work(echo, 1) == 1


def test_an_open_that_keeps_crashing_is_tried_ever_less_often(process_queue, gate):
    work = process_queue(echo, open=lambda: (gate.note(time.monotonic()), crash("abort")))
    assert outcome(work.submit(1)) is tymeac.StartupError
    while len(gate.notes()) < 6:
        with pytest.raises(tymeac.NoWorkerError):
            work.submit(1)
        time.sleep(0.002)
    fifth, sixth = map(float, gate.notes()[4:6])
    assert sixth - fifth >= 0.02 * 2**4


def test_jobs_that_a_killed_worker_had_not_started_run_elsewhere(work, stopped):
    pid = work(os.getpid)
    stopped(pid)
    requests = [work.submit(echo, value) for value in (LARGE, 1)]
    assert not requests[0].wait(MOMENT)
    os.kill(pid, signal.SIGKILL)
    assert [request.result(PATIENCE) for request in requests] == [LARGE, 1]


class FatalToRead:
    def __reduce__(self):
        return crash, ("kill",)


def test_a_worker_killed_halfway_through_its_input_fails_that_job(work):
    dying, following = work.submit(echo, [LARGE, FatalToRead(), LARGE]), work.submit(echo, LARGE)
    assert dying.exception(PATIENCE).signal == signal.SIGKILL
    assert following.result() == LARGE


def echo_into_a_trap(data):
    """A large reply takes the place of its input, whose middle this makes fatal to write."""
    start, _ = max(channel_mappings(), key=lambda mapping: mapping[1])
    middle = ctypes.c_void_p(start + len(data) // 2)
    assert ctypes.CDLL(None).mprotect(middle, mmap.PAGESIZE, mmap.PROT_READ) == 0
    return data


def test_a_worker_that_dies_halfway_through_its_reply_fails_that_job(work):
    dying, following = work.submit(echo_into_a_trap, LARGE), work.submit(echo, LARGE)
    assert dying.exception(PATIENCE).signal == signal.SIGSEGV
    assert following.result() == LARGE


async def note_and_reply(gate):
    gate.note(os.getpid())
    return LARGE


def test_an_async_reply_that_a_kill_may_cut_short_is_whole_or_a_crash(process_queue, gate):
    work, result = process_queue(apply_async), tymeac.WorkerCrashError
    # The kill comes ever later, until a reply gets through.
    while result is tymeac.WorkerCrashError:
        attempt = len(gate.notes())
        request = work.submit(note_and_reply, gate)
        gate.await_notes(attempt + 1)
        time.sleep(0.0005 * 1.5**attempt)
        os.kill(int(gate.notes()[-1]), signal.SIGKILL)
        result = outcome(request)
    assert result == LARGE


def test_a_kill_at_any_moment_fails_at_most_one_job_and_repeats_none(work, gate):
    for moment in range(0, 60, 3):
        pid, before = work(os.getpid), len(gate.notes())
        requests = [work.submit(gate.note, n) for n in range(moment)]
        os.kill(pid, signal.SIGKILL)
        requests += [work.submit(gate.note, n) for n in range(moment, 60)]
        failed = {str(n) for n, it in enumerate(requests) if outcome(it) is not None}
        ran = gate.notes()[before:]
        assert len(failed) <= 1 and len(ran) == len(set(ran))
        assert {*ran, *failed} == set(map(str, range(60)))
        until(lambda pid=pid: not is_alive(pid))


# The template


def test_a_killed_template_fails_only_the_running_job(work, gate):
    template = work(os.getppid)
    running, waiting = gate.occupy(work), work.submit(os.getppid)
    os.kill(template, signal.SIGKILL)
    assert outcome(running) is tymeac.WorkerCrashError
    assert "template" in str(running.exception())
    assert waiting.result(PATIENCE) != template


def test_a_killed_template_that_cannot_start_again_says_why(scheduler, work, tmp_path):
    pid, template = work(os.getpid), work(os.getppid)
    hidden = (tmp_path / "fated.py").rename(tmp_path / "hidden")
    os.kill(template, signal.SIGKILL)
    until(lambda: not is_alive(pid))
    with pytest.raises(tymeac.StartupError, match="fated"):
        work(echo, 1)
    assert queue_stats(scheduler)["state"] == "disabled"
    hidden.rename(tmp_path / "fated.py")
    recovered(scheduler)
    assert work(echo, 1) == 1


def test_a_template_that_is_stopped_for_a_while_costs_no_request(work, stopped):
    pid, template = work(os.getpid), work(os.getppid)
    stopped(template)
    assert work(os.getpid) == pid
    dying, following = work.submit(crash, "kill"), work.submit(os.getppid)
    until(lambda: not is_alive(pid))
    os.kill(template, signal.SIGCONT)
    assert [outcome(dying), outcome(following)] == [tymeac.WorkerCrashError, template]


def test_a_stopped_template_holds_up_neither_run_timeout_nor_a_shutdown_past_its_grace(
    scheduler, process_queue, gate, stopped
):
    work = process_queue(apply)
    pid, template = work(os.getpid), work(os.getppid)
    stopped(template)
    scheduler.set("work", run_timeout=0.05)
    assert outcome(work.submit(gate.hold)) is tymeac.RunTimeoutError
    scheduler.shutdown(MOMENT)
    until(lambda: not is_alive(pid) and not is_alive(template))


def test_open_timeout_bounds_the_wait_for_a_stopped_template(scheduler, work, stopped):
    stopped(work(os.getppid))
    scheduler.set("work", open_timeout=0.3)
    work(retire)
    assert outcome(work.submit(echo, 1)) in (1, tymeac.StartupError)


def test_a_stopped_template_does_not_hold_up_a_shutdown_with_no_limit(scheduler, work, stopped):
    template = work(os.getppid)
    stopped(template)
    scheduler.set("work", open_timeout=0.3)
    scheduler.shutdown()
    assert not is_alive(template)
