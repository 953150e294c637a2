"""A worker that dies or hangs fails its own job, and nothing else."""

import os
import random
import signal
import subprocess
import sys
import threading

import pytest
from kit import (
    PATIENCE,
    apply,
    crash,
    echo,
    hang,
    is_alive,
    outcome,
    queue_stats,
    reverse,
    until,
    worker_states,
)

import tymeac

DEATHS = {
    "segfault": (signal.SIGSEGV, None),
    "abort": (signal.SIGABRT, None),
    "exit(0)": (None, 0),
    "_exit(3)": (None, 3),
    "kill": (signal.SIGKILL, None),
    "_exit(0)": (None, 0),
    "pthread_exit": (None, 0),
    "bus error": (signal.SIGBUS, None),
    "division": (signal.SIGFPE, None),
    "stack overflow": (signal.SIGSEGV, None),
}


def test_of_ten_thousand_requests_exactly_the_hundred_faulty_ones_fail(scheduler, process_queue):
    # The hangs overlap, so that the limit can be long enough for a loaded machine.
    work = process_queue(reverse, max_workers=16, run_timeout=2)
    chance = random.Random(0)
    inputs = [chance.randbytes(chance.randrange(8, 400)) for _ in range(10_000)]
    kinds = ["segfault", "abort", "exit(0)", "hang"] * 25
    faults = dict(zip(chance.sample(range(10_000), 100), kinds, strict=True))

    requests = [work.submit(data, faults.get(i)) for i, data in enumerate(inputs)]

    for i, request in enumerate(requests):
        if i not in faults:
            assert request.result() == inputs[i][::-1]
        elif faults[i] == "hang":
            assert type(request.exception()) is tymeac.RunTimeoutError
        else:
            error = request.exception()
            assert type(error) is tymeac.WorkerCrashError
            assert (error.signal, error.exit_code) == DEATHS[faults[i]]
    until(lambda: scheduler.stats()["in_flight"] == 0)
    stats = queue_stats(scheduler)
    assert (stats["completed"], stats["failed"]) == (9_900, 100)


@pytest.mark.parametrize(
    ("how", "words"), [("segfault", "SIGSEGV"), ("kill", "SIGKILL"), ("_exit(3)", "3")]
)
def test_a_crash_names_its_queue_and_cause(process_queue, how, words):
    with pytest.raises(tymeac.WorkerCrashError, match=f"decode.*{words}") as caught:
        process_queue(crash, "decode")(how)
    assert (caught.value.signal, caught.value.exit_code) == DEATHS[how]


@pytest.mark.parametrize("how", DEATHS)
def test_each_kind_of_death_spares_what_was_sent_ahead(process_queue, how):
    work = process_queue(reverse)
    assert all(work.map([b"tiny"] * 500))
    dying, followers = work.submit(b"", how), [work.submit(b"ab") for _ in range(100)]
    error = dying.exception(PATIENCE)
    assert type(error) is tymeac.WorkerCrashError
    assert (error.signal, error.exit_code) == DEATHS[how]
    assert [request.result() for request in followers] == [b"ba"] * 100


def test_pthread_exit_is_a_crash_though_another_thread_would_live_on(process_queue):
    work = process_queue(apply)
    work(lambda: threading.Thread(target=threading.Event().wait).start())
    assert outcome(work.submit(crash, "pthread_exit")) is tymeac.WorkerCrashError


def test_when_every_job_crashes_each_costs_one_start(scheduler, process_queue, gate):
    work = process_queue(crash, open=lambda: gate.note("opened"), max_workers=4)
    with scheduler:
        requests = [work.submit("segfault") for _ in range(40)]
    assert len({str(request.exception()) for request in requests}) == 40
    assert 40 <= len(gate.notes()) <= 40 + 4


def test_a_queue_whose_every_job_crashes_stays_usable(process_queue):
    work = process_queue(reverse)
    requests = [work.submit(b"", "abort") for _ in range(10)]
    assert {type(request.exception()) for request in requests} == {tymeac.WorkerCrashError}
    assert work(b"ab") == b"ba"


def test_a_crash_makes_no_job_run_twice(process_queue, gate):
    work = process_queue(apply)
    for n in range(100):
        last = work.submit(crash, "kill") if n % 10 == 5 else work.submit(gate.note, n)
    last.result()
    assert gate.notes() == [str(n) for n in range(100) if n % 10 != 5]


def test_an_idle_worker_that_is_killed_costs_no_request(process_queue):
    work = process_queue(os.getpid)
    first = work()
    os.kill(first, signal.SIGKILL)
    until(lambda: not is_alive(first))
    assert work() != first


def test_a_killed_template_is_started_again(process_queue):
    work = process_queue(apply)
    pid, template = work(os.getpid), work(os.getppid)
    assert template != os.getpid()
    os.kill(template, signal.SIGKILL)
    until(lambda: not is_alive(pid))
    assert work(os.getppid) != template


# run_timeout


def test_a_process_past_run_timeout_is_replaced(scheduler, process_queue):
    work = process_queue(apply)
    first = work(os.getpid)
    scheduler.set("work", run_timeout="50ms")
    with pytest.raises(tymeac.RunTimeoutError, match=r"work.*run_timeout") as caught:
        work(hang)
    assert isinstance(caught.value, TimeoutError)
    scheduler.set("work", run_timeout=None)
    assert work(os.getpid) != first
    assert not is_alive(first)


def test_a_stopped_process_is_killed_at_run_timeout(process_queue):
    with pytest.raises(tymeac.RunTimeoutError):
        process_queue(signal.raise_signal, run_timeout=0.05)(signal.SIGSTOP)


def test_a_killed_worker_takes_its_children_along(process_queue, gate):
    work = process_queue(apply)
    sleeper = [sys.executable, "-c", "import time; time.sleep(100)"]
    child = work(os.posix_spawn, sys.executable, sleeper, {})
    gate.occupy(work).cancel(force=True)
    until(lambda: not is_alive(child))


def test_a_handler_can_run_a_subprocess(queue):
    assert queue(subprocess.call)(["sh", "-c", "exit 7"]) == 7


def test_a_thread_past_run_timeout_is_stuck_until_it_returns(scheduler, thread_queue, gate):
    work = thread_queue(apply, run_timeout=0.05)
    with pytest.raises(tymeac.RunTimeoutError):
        work(gate.hold)
    until(lambda: worker_states(scheduler) == ["stuck"])
    scheduler.set("work", run_timeout=60)
    gate.open()
    until(lambda: "stuck" not in worker_states(scheduler))
    assert work(echo, 1) == 1


def test_a_queue_of_stuck_threads_refuses_and_then_recovers(scheduler, thread_queue, gate):
    work = thread_queue(apply, run_timeout=0.05)
    stuck, waiting = work.submit(gate.hold), work.submit(gate.note, "ran")
    assert type(stuck.exception()) is tymeac.RunTimeoutError
    assert type(waiting.exception()) is tymeac.NoWorkerError
    with pytest.raises(tymeac.NoWorkerError, match=r"work.*stuck"):
        work.submit(echo, 1)
    scheduler.set("work", run_timeout=60)
    gate.open()
    until(lambda: "stuck" not in worker_states(scheduler))
    assert work(echo, 1) == 1
    assert gate.notes() == ["held"]


def test_shutdown_does_not_wait_for_a_stuck_thread(scheduler, thread_queue, gate):
    with scheduler, pytest.raises(tymeac.RunTimeoutError):
        thread_queue(gate.hold, run_timeout=0.05)()


def test_waiting_and_opening_do_not_count_against_run_timeout(queue, gate):
    work = queue(echo, open=gate.hold, run_timeout=0.5)
    request = work.submit(1)
    gate.await_notes()
    assert not request.wait(0.6)
    gate.open()
    assert request.result() == 1


# The caller's clocks


@pytest.mark.parametrize("clock", ["timeout", "wait_timeout"])
def test_a_request_that_expires_while_waiting_never_starts(scheduler, queue, gate, clock):
    work = queue(apply)
    busy = gate.occupy(work)
    scheduler.set("work", **{clock: 0.05})
    with pytest.raises(tymeac.RequestTimeoutError, match=f"work.*{clock}") as caught:
        work(gate.note, "ran")
    assert isinstance(caught.value, TimeoutError)
    scheduler.set("work", **{clock: None})
    gate.open()
    assert busy.result() == "held"
    work(gate.note, "next")
    assert gate.notes() == ["held", "next"]


def test_a_running_job_is_told_of_its_timeout_but_not_killed(queue, gate):
    work = queue(apply)
    pid = work(os.getpid)
    with pytest.raises(tymeac.RequestTimeoutError):
        work.options(timeout=0.5)(gate.hold_until_cancelled)
    assert work(os.getpid) == pid
    assert gate.notes() == ["held", "told"]


def test_a_job_that_ends_as_its_clock_does_has_one_outcome(queue):
    work = queue(echo)
    work(0)
    for n in range(300):
        request = work.options(timeout=(n + 1) * 1e-6).submit(n)
        error = request.exception()
        assert type(error) is tymeac.RequestTimeoutError if error else request.result() == n
        assert work(-n) == -n
        assert request.exception() is error
