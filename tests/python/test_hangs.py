"""Jobs that outstay run_timeout, what they have started, and what that costs the others."""

import ctypes
import os
import signal
import subprocess
import time

import pytest
from kit import PATIENCE, apply, crash, echo, is_alive, outcome, retire, spawn, until, worker

import tymeac


def deadlock():
    """Locks a mutex twice, in C and with the GIL held."""
    mutex, libc = ctypes.create_string_buffer(64), ctypes.PyDLL(None)
    libc.pthread_mutex_lock(mutex)
    libc.pthread_mutex_lock(mutex)


def spin():
    """In C, with the GIL held."""
    sum(iter(int, 1))


def handle_all(handler):
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, handler)


DEAFNESS = {
    "default": lambda: None,
    "blocked": lambda: signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()),
    "ignored": lambda: handle_all(signal.SIG_IGN),
    "caught": lambda: handle_all(lambda *_: None),
}


@pytest.mark.parametrize("signals", DEAFNESS)
@pytest.mark.parametrize("hang", [deadlock, spin])
def test_a_hang_in_c_is_killed_whatever_it_does_with_signals(
    scheduler, process_queue, gate, hang, signals
):
    def deafen_and_hang():
        DEAFNESS[signals]()
        gate.note(os.getpid())
        hang()

    work = process_queue(apply)
    hung = work.submit(deafen_and_hang)
    gate.await_notes()
    scheduler.set("work", run_timeout=0.05)
    assert outcome(hung) is tymeac.RunTimeoutError
    until(lambda: not is_alive(int(gate.notes()[0])))
    scheduler.set("work", run_timeout=None)
    assert work(echo, 1) == 1


def test_a_job_that_ends_just_at_run_timeout_does_not_hurt_the_next(process_queue):
    limit = 0.02
    work = process_queue(time.sleep, run_timeout=limit)
    for step in range(20):
        began = time.monotonic()
        close_call, following = work.submit(limit - 0.001 + step * 0.0001), work.submit(0.003)
        first, second = outcome(close_call), outcome(following)
        assert first in (None, tymeac.RunTimeoutError) and outcome(close_call) is first
        # On a busy machine the next job may well use up an allowance of its own.
        had_its_time = time.monotonic() - began >= 2 * limit - 0.001
        assert second is None or (second is tymeac.RunTimeoutError and had_its_time)


def test_a_line_that_is_longer_than_run_timeout_is_served_to_its_end(queue):
    assert list(queue(time.sleep, run_timeout=0.5).map([0.02] * 40)) == [None] * 40


def test_a_thread_that_returns_a_little_late_costs_the_backlog_nothing(thread_queue, gate):
    work = thread_queue(apply, run_timeout=0.5)
    first = work(worker)
    late, backlog = work.submit(gate.hold), [work.submit(worker) for _ in range(100)]
    assert outcome(late) is tymeac.RunTimeoutError
    gate.open()
    assert [request.result(PATIENCE) for request in backlog] == [first] * 100
    assert outcome(late) is tymeac.RunTimeoutError


def start_family():
    """A child, one in a session of its own, and an orphan in another, all deaf to SIGTERM."""
    sleep = f"trap '' TERM HUP; exec sleep {PATIENCE + 5} >&- 2>&-"
    children = [spawn("sh", "-c", sleep, setsid=it) for it in (False, True)]
    orphan = subprocess.check_output(f"({sleep}) & echo $!", shell=True, start_new_session=True)
    return [*children, int(orphan)]


@pytest.mark.parametrize("end", ["crash", "retirement", "run_timeout", "shutdown"])
def test_descendants_end_with_their_worker_even_in_other_sessions(scheduler, process_queue, end):
    work = process_queue(apply)
    family = work(start_family)
    assert all(map(is_alive, family))
    match end:
        case "crash":
            work.submit(crash, "abort")
        case "retirement":
            work(retire)
        case "run_timeout":
            scheduler.set("work", run_timeout=0.05)
            work.submit(deadlock)
        case "shutdown":
            scheduler.shutdown()
    until(lambda: not any(map(is_alive, family)))


def test_the_death_of_one_worker_spares_the_descendants_of_another(process_queue, gate):
    work = process_queue(apply, max_workers=2)
    spared = work(start_family)
    gate.occupy(work)
    doomed = work(start_family)
    work.submit(crash, "abort")
    until(lambda: not any(map(is_alive, doomed)))
    assert all(map(is_alive, spared))


def test_the_child_of_a_worker_ends_when_its_template_is_killed(process_queue):
    work = process_queue(apply)
    child = work(os.posix_spawnp, "sleep", ["sleep", str(PATIENCE + 5)], dict(os.environ))
    os.kill(work(os.getppid), signal.SIGKILL)
    until(lambda: not is_alive(child))
