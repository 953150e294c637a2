"""Takes one sample, in a fresh process.

A contender's program gets the arguments WORKLOAD WORKERS WARM_UP_SECONDS SECONDS. Just before and
just after its timed work it prints a line and waits for one, while its usage is read from outside.
Last it prints its figure and the number of requests behind it.
"""

import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from . import usage
from .contenders import BENCHES, Contender

PATIENCE_SECONDS = 60
WARM_UP_SHARE = 0.2
SETTLE_SECONDS = 0.5
IDLE_SECONDS = 1.0


class Work(NamedTuple):
    workload: str
    workers: int = 1
    seconds: float = 0.25
    # The sample is not of the workload, but of the wake-ups once it is over.
    then_idle: bool = False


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


def watch_idle(host: int, time_scale: float) -> Sample:
    time.sleep(SETTLE_SECONDS * time_scale)
    switches, used = usage.context_switches(host), usage.processor_seconds(host)
    time.sleep(IDLE_SECONDS * time_scale)
    wake_ups = usage.switches_between(switches, usage.context_switches(host))
    return Sample(wake_ups, usage.processor_seconds(host) - used)


def measure(contender: Contender, work: Work, time_scale: float) -> Sample:
    seconds = work.seconds * time_scale
    arguments = [work.workload, work.workers, seconds * WARM_UP_SHARE, seconds]
    with running([*contender.command, *map(str, arguments)]) as program:
        program.read_line()
        used_before = usage.processor_seconds(program.pid)
        program.resume()

        program.read_line()
        used = usage.processor_seconds(program.pid) - used_before
        idle = watch_idle(program.pid, time_scale) if work.then_idle else None
        program.resume()

        value, requests = map(float, program.read_line().split())
    return idle or Sample(value, used / requests)
