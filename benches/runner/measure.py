"""Takes one sample, in a fresh process.

A contender's program gets the arguments WORKLOAD WORKERS AMOUNT WARM_UP_SECONDS SECONDS. Just
before and just after its timed work it prints a line and waits for one, while its usage is read
from outside. Last it prints its figure and the number of requests behind it.
"""

import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from . import usage
from .contenders import BENCHES, Contender
from .work import Machine, Reading, Work

PATIENCE_SECONDS = 60
WARM_UP_SHARE = 0.2
IDLE_WORK_SHARE = 0.05


class Sample(NamedTuple):
    value: float
    # For each request, or for the whole of an idle watch.
    processor_seconds: float


class MeasurementError(Exception):
    """A program failed a check, died or stopped answering."""


class Program:
    """The runner's end of the dialogue."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self.pid, self.input, self.output = process.pid, process.stdin, process.stdout

    def read_line(self) -> bytes:
        if not select.select([self.output], [], [], PATIENCE_SECONDS)[0]:
            raise TimeoutError(f"no answer in {PATIENCE_SECONDS} s")
        if not (line := self.output.readline()):
            raise EOFError("it ended early")
        return line

    def resume(self) -> None:
        self.input.write(b"\n")


@contextmanager
def running(command: list[str]) -> Iterator[Program]:
    # Standard error is shown only after a failure, since some pools report each intended crash.
    with (
        tempfile.TemporaryFile("w+", errors="replace") as stderr,
        subprocess.Popen(
            command,
            bufsize=0,
            cwd=BENCHES,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield Program(process)
            if process.wait(PATIENCE_SECONDS):
                raise ChildProcessError(f"exit status {process.returncode}")
        except (OSError, EOFError, ValueError, subprocess.TimeoutExpired) as error:
            stderr.seek(0)
            raise MeasurementError(f"{' '.join(command)}: {error}\n{stderr.read()}") from error
        finally:
            # Some pools' workers outlive a failed host, and would disturb the next sample.
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def watch_idle(host: int, seconds: float) -> Sample:
    time.sleep(seconds / 2)  # to settle
    switches, used = usage.context_switches(host), usage.processor_seconds(host)
    time.sleep(seconds)
    wake_ups = usage.switches_between(switches, usage.context_switches(host))
    return Sample(wake_ups, usage.processor_seconds(host) - used)


@contextmanager
def on(machine: Machine) -> Iterator[list[str]]:
    """Gives the words to put before a command."""
    cores = os.sched_getaffinity(0)
    with ExitStack() as spinners:
        for _ in cores if machine is Machine.BUSY else ():
            spinner = subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True)
            spinners.enter_context(spinner)
            spinners.callback(spinner.kill)
        yield ["taskset", "--cpu-list", str(min(cores))] if machine is Machine.ONE_CORE else []


def measure(contender: Contender, work: Work) -> Sample:
    seconds = work.seconds * (IDLE_WORK_SHARE if work.reading is Reading.WAKE_UPS else 1)
    warm_up_seconds = seconds * WARM_UP_SHARE * work.warms_up
    arguments = map(str, [work.workload, work.workers, work.amount, warm_up_seconds, seconds])
    with on(work.machine) as prefix, running([*prefix, *contender.command, *arguments]) as program:
        program.read_line()
        is_growth = work.reading is Reading.MEMORY_PER_REQUEST
        memory_before = usage.memory_bytes(program.pid) if is_growth else 0
        used_before = usage.processor_seconds(program.pid)
        program.resume()

        program.read_line()
        used = usage.processor_seconds(program.pid) - used_before
        if work.reading is Reading.WAKE_UPS:
            idle = watch_idle(program.pid, work.seconds)
        elif work.reading is not Reading.FIGURE:
            memory = usage.memory_bytes(program.pid) - memory_before
        program.resume()

        value, requests = map(float, program.read_line().split())
    if work.reading is Reading.WAKE_UPS:
        return idle
    if work.reading is not Reading.FIGURE:
        value = memory / requests if is_growth else memory
    return Sample(value, used / requests)
