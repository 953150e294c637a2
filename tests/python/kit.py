"""Handlers and ways to wait. Workers import this module, so it does without pytest."""

import contextlib
import ctypes
import gc
import itertools
import mmap
import os
import resource
import signal
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

import tymeac

PATIENCE = 30
"""Seconds to wait for something that must happen. Only a failing test uses them up."""

MOMENT = 0.03
"""Seconds to wait for something that must not happen."""

IS_FREE_THREADED = "t" in sys.abiflags


def until(condition, patience=PATIENCE):
    """Waits for a state that no event announces, and returns the condition's value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)
    return value


def assert_collected(*references):
    """A worker may let go just after its caller has woken."""

    def are_gone():
        gc.collect()
        return all(reference() is None for reference in references)

    until(are_gone, patience=5)


class Gate:
    """Holds handlers until the test opens it, and keeps their notes, across processes."""

    def __init__(self, directory):
        self.directory = Path(directory).absolute()
        self.directory.mkdir(exist_ok=True)
        (self.directory / "notes").touch()

    def note(self, text):
        with open(self.directory / "notes", "a") as notes:
            notes.write(f"{text}\n")

    def notes(self):
        return (self.directory / "notes").read_text().splitlines()

    def hold(self, value="held"):
        self.note(value)
        while not self.is_open():
            time.sleep(0.002)
        return value

    async def hold_async(self, value="held"):
        """Leaves a second note if it is cancelled."""
        import asyncio  # Slow to import, and most workers have no use for it.

        self.note(value)
        try:
            while not self.is_open():
                await asyncio.sleep(0.002)
        except asyncio.CancelledError:
            self.note(f"cancelled {value}")
            raise
        return value

    def hold_until_cancelled(self):
        self.note("held")
        until(lambda: tymeac.job().cancelled)
        self.note("told")

    def await_notes(self, count=1):
        until(lambda: len(self.notes()) >= count)

    def occupy(self, function):
        """Keeps a worker of a queue of `apply` busy, and returns its request."""
        count = len(self.notes())
        request = function.submit(self.hold)
        self.await_notes(count + 1)
        return request

    def occupy_async(self, function):
        """Keeps a job open in a queue of `apply_async`, and returns its request."""
        count = self.notes().count("held")
        request = function.submit(self.hold_async)
        until(lambda: self.notes().count("held") > count)
        return request

    def open(self):
        (self.directory / "open").touch()

    def is_open(self):
        return (self.directory / "open").exists()


class Process(NamedTuple):
    pid: int
    is_alive: bool
    parent: int
    session: int


def processes():
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as stat:
            state, parent, _, session = stat.read().rpartition(b")")[2].split()[:4]
            yield Process(int(name), state not in b"ZX", int(parent), int(session))


def is_alive(pid):
    return any(it.pid == pid and it.is_alive for it in processes())


def process_status(pid, name):
    """A field of /proc/PID/status, without its unit."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{name}:"))


def spawn(*command, setsid):
    """The pid of a child that nobody waits for. Not every build's `posix_spawn` has `setsid`."""
    import subprocess

    child = subprocess.Popen(command, start_new_session=setsid)
    child.returncode = 0  # Or it would warn as it is dropped.
    return child.pid


def stop(pid):
    os.kill(pid, signal.SIGSTOP)
    until(lambda: process_status(pid, "State") == "T")


def channel_descriptors():
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(f"/proc/self/fd/{name}").startswith("/memfd:tymeac"):
                yield int(name)


def channel_mappings():
    """The start and length of each."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        if "/memfd:tymeac" in line:
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            yield start, end - start


def recovered(scheduler):
    return until(lambda: queue_stats(scheduler)["state"] == "normal")


def queue_stats(scheduler, queue="work"):
    return scheduler.stats()["queues"][queue]


def worker_states(scheduler, queue="work"):
    return [worker["state"] for worker in queue_stats(scheduler, queue)["workers"]]


def open_jobs(scheduler):
    return [worker["deferred"] for worker in queue_stats(scheduler)["workers"]]


def outcome(request):
    """Its result, or the type of its error, once it has ended."""
    try:
        error = request.exception(PATIENCE)
    except tymeac.CancelledError:
        return tymeac.CancelledError
    return request.result() if error is None else type(error)


def outcomes(parts, /, *_):
    """Serves as an agent too."""
    return {queue: outcome(part) for queue, part in parts.items()}


# Handlers


def apply(function, /, *args, **kwargs):
    return function(*args, **kwargs)


async def apply_async(function, /, *args):
    return await function(*args)


def attempt(function, /, *args):
    """What it returns, or the type of what it raises."""
    try:
        return function(*args)
    except Exception as error:
        return type(error)


def ask(name, /, *args):
    return tymeac.job().scheduler[name](*args)


def echo(value):
    return value


def arguments(*args, **kwargs):
    return args, kwargs


def throw(error):
    raise error


def worker():
    """Tells one worker from another, under either isolation."""
    return threading.get_native_id()


def job_attribute(name):
    return getattr(tymeac.job(), name)


def retire():
    tymeac.job().retire()
    return worker()


def hang():
    """Sleeps for ever in C, holding the GIL and deaf to signals."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    ctypes.PyDLL(None).pause()


def crash(how):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    match how:
        case "segfault":
            ctypes.string_at(1, 1 << 10)
        case "abort":
            os.abort()
        case "exit(0)":
            ctypes.CDLL(None).exit(0)
        case "_exit(3)":
            os._exit(3)
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "_exit(0)":
            os._exit(0)
        case "bus error":
            empty = ctypes.CDLL(None).memfd_create(b"empty", 0)  # Not every build's `os` has it.
            os.ftruncate(empty, 1)
            mapping = mmap.mmap(empty, 1)
            os.ftruncate(empty, 0)
            mapping[0] = 1
        case "division":
            ctypes.CDLL(None).div(1, 0)
            signal.raise_signal(signal.SIGFPE)  # Not every processor traps.
        case "stack overflow":
            # Each of these asks the one inside it for an item, in C and with no check of depth.
            nest = iter([0])
            for _ in range(1_000_000):
                nest = itertools.chain(nest)
            next(nest)
        case "pthread_exit":
            ctypes.CDLL(None).pthread_exit(None)
        case "hang":
            hang()


def reverse(data, fault=None):
    if fault is not None:
        crash(fault)
    return data[::-1]
