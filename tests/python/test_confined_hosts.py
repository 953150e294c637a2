"""Hosts that are allowed little: no file, privilege or pidfd, one core, a share of the time, or a
wall clock that cannot be trusted."""

import os
import signal
from textwrap import dedent

import pytest
from kit import stop, until

EVERYTHING = """
work, other = queue(kit.apply), queue(bytes, "other")
assert work(lambda: other(1 << 20)) == bytes(1 << 20)
assert work(kit.retire) != work(kit.worker)
scheduler.set("work", run_timeout=0.05)
assert kit.attempt(work, time.sleep, 100 if ISOLATION == "process" else 0.5) is (
    tymeac.RunTimeoutError
)
scheduler.set("work", run_timeout=None)
if ISOLATION == "process":
    assert work.submit(kit.crash, "segfault").exception().signal == signal.SIGSEGV
print(work(abs, -1))
"""

CONFINEMENTS = {
    "no file is made or written, on disk or in /dev/shm": """
        hardship.forbid_writing_files()
        assert os.WTERMSIG(os.system("ulimit -c 0; exec >/dev/null")) == signal.SIGSYS
        """,
    "no pidfd": """
        hardship.deny_pidfds()
        assert hardship.syscall(434, os.getpid(), 0) == -1  # pidfd_open, which `os` may lack
        """,
    "no privileges": """
        hardship.drop_privileges_but_for_files()
        assert kit.attempt(os.setuid, 0) is PermissionError
        """,
}


@pytest.mark.parametrize("confinement", CONFINEMENTS)
def test_everything_works_in_confinement(hard_host, isolation, confinement):
    source = dedent(CONFINEMENTS[confinement]) + EVERYTHING
    assert hard_host(source, isolation).finish()[:2] == (0, "1\n")


def test_on_one_core_neither_side_spins_away_the_others_time(host, isolation):
    """If one spun until it was preempted, each call would use a time slice of a millisecond or
    more. Processor time, unlike time on the clock, does not depend on the machine's load."""
    source = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        clock = queue(time.process_time)
        before = clock() + time.process_time()
        readings = [clock() for _ in range(2_000)]
        print(readings[-1] + time.process_time() - before < 2_000 * 0.001)
        """
    assert host(source, isolation).finish() == (0, "True\n", "")


def test_calls_go_on_when_host_and_worker_are_throttled(host, isolation, gate):
    """A control group takes a privilege, so this does to the processes what its quota would."""
    source = """
        work = queue(os.getpid)
        while not gate.is_open():
            [pid] = {work() for _ in range(100)}
            gate.note(pid)
        """
    running = host(source, isolation)
    sides = [running.pid, int(until(gate.notes)[0])]
    for period in range(20):
        try:
            for pid in sides:
                stop(pid)
            count = len(gate.notes())
        finally:
            for pid in sides[:: -1 if period % 2 else 1]:
                os.kill(pid, signal.SIGCONT)
        gate.await_notes(count + 2)
    gate.open()
    assert running.finish() == (0, "", "")
    assert set(gate.notes()) == {str(sides[1])}


@pytest.mark.parametrize("jump", [86_400, -86_400])
def test_no_timer_moves_when_the_wall_clock_jumps(hard_host, isolation, jump):
    source = f"""
        def wall_clock_jumps():
            return abs(time.time() - time.time()) > 80_000
        def after_its_time(wait):
            began = time.monotonic()
            return kit.attempt(wait), time.monotonic() - began >= 0.05

        hardship.set_wall_clock_jump(ctypes.c_long({jump}))
        work = queue(kit.apply, run_timeout=60, wait_timeout=60, timeout=60, idle_timeout=60)
        assert wall_clock_jumps() and work(wall_clock_jumps)
        first, held, waiting = work(kit.worker), gate.occupy(work), work.submit(kit.worker)
        assert after_its_time(lambda: held.wait(0.05)) == (False, True)
        impatient = work.options(timeout=0.05)
        assert after_its_time(lambda: impatient(int)) == (tymeac.RequestTimeoutError, True)
        gate.open()
        assert (held.result(), waiting.result()) == ("held", first)

        scheduler.set("work", run_timeout=0.05, idle_timeout=0.05)
        linger = lambda: kit.until(lambda: tymeac.job().cancelled)
        assert after_its_time(lambda: work(linger)) == (tymeac.RunTimeoutError, True)
        kit.until(lambda: not kit.worker_states(scheduler))
        """
    assert hard_host(source, isolation).finish() == (0, "", "")
