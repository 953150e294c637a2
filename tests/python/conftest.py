"""Fixtures for the Python tests, and the check that each test leaves nothing behind."""

import contextlib
import functools
import gc
import itertools
import os
import subprocess
import sys
import time
from pathlib import Path
from textwrap import dedent

import pytest
from kit import PATIENCE, Gate, processes, until

import tymeac


def resources():
    descriptors = set()
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):
            descriptors.add(f"descriptor {name}: {os.readlink(f'/proc/self/fd/{name}')}")
    threads = {f"thread {name}" for name in os.listdir("/proc/self/task")}
    children = {f"child {it.pid}" for it in processes() if it.parent == os.getpid()}
    return descriptors | threads | children


def marked_processes(mark):
    """Finds even the orphans among a test's descendants, by what they inherited."""
    found = set()
    for process in processes():
        with contextlib.suppress(OSError):
            if mark.encode() in Path(f"/proc/{process.pid}/environ").read_bytes().split(b"\0"):
                found.add(f"descendant {process.pid}")
    return found


@pytest.fixture(autouse=True)
def nothing_is_left(monkeypatch):
    token = f"{os.getpid()}-{time.monotonic_ns()}"
    monkeypatch.setenv("STARTED_BY_TEST", token)
    before = resources()
    yield
    deadline = time.monotonic() + 10
    while left := (resources() - before) | marked_processes(f"STARTED_BY_TEST={token}"):
        assert time.monotonic() < deadline, f"left behind: {sorted(left)}"
        gc.collect()
        time.sleep(0.01)


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path / "gate")


@pytest.fixture
def scheduler(gate):
    """Has not been started."""
    scheduler = tymeac.Scheduler()
    yield scheduler
    gate.open()
    scheduler.shutdown(PATIENCE)


@pytest.fixture
def second_gate(scheduler, tmp_path):
    """Asks for the scheduler so as to be opened before that shuts down."""
    gate = Gate(tmp_path / "second gate")
    yield gate
    gate.open()


@pytest.fixture(params=["thread", "process"])
def isolation(request):
    return request.param


@pytest.fixture
def queue(scheduler, isolation):
    """Adds a queue, with one worker unless told otherwise. The test runs under each isolation."""
    return functools.partial(add_queue, scheduler, isolation)


@pytest.fixture
def thread_queue(scheduler):
    return functools.partial(add_queue, scheduler, "thread")


@pytest.fixture
def process_queue(scheduler):
    return functools.partial(add_queue, scheduler, "process")


@pytest.fixture(params=["thread", "process", "thread-process", "process-thread"])
def mixed_queue(scheduler, request):
    """Like `queue`, and the test also runs with queues that alternate between the isolations."""
    isolations = itertools.cycle(request.param.split("-"))
    return lambda *args, **options: add_queue(scheduler, next(isolations), *args, **options)


def add_queue(scheduler, isolation, handler, name="work", **options):
    return scheduler.add_queue(name, handler, isolation=isolation, **{"max_workers": 1} | options)


class Host(subprocess.Popen):
    """A program that embeds a scheduler, in a session of its own like a terminal's."""

    def __init__(self, script):
        # Buffered output is the kind that can be lost, or written twice.
        environment = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"}
        super().__init__(
            [sys.executable, "-W", "error", script],
            cwd=script.parent,
            env=environment | {"PYTHONPATH": str(Path(__file__).parent)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def finish(self):
        """Its status and output, once nothing of its session is left."""
        output, errors = self.communicate(timeout=PATIENCE)
        until(lambda: not any(it.session == self.pid and it.is_alive for it in processes()))
        return self.returncode, output, errors


HOST_PRELUDE = """\
import os, signal, sys, threading, time
import kit, tymeac

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
gate = kit.Gate("gate")
scheduler = tymeac.Scheduler()

def queue(handler, name="work", **options):
    return scheduler.add_queue(name, handler, isolation=ISOLATION, max_workers=1, **options)
"""


@pytest.fixture(scope="session")
def hardship_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("hardship") / "libhardship.so"
    sources = Path(__file__).parents[1].glob("hardship/*.c")
    subprocess.run(["cc", "-shared", "-fPIC", *sources, "-o", library], check=True)
    return library


@pytest.fixture
def hard_host(host, hardship_library, monkeypatch):
    """Like `host`, and the program has the functions of hardship.h as `hardship`."""
    monkeypatch.setenv("LD_PRELOAD", str(hardship_library))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    prelude = "import ctypes\nhardship = ctypes.CDLL(None)\n"
    return lambda source, isolation: host(prelude + dedent(source), isolation)


@pytest.fixture
def host(tmp_path, gate):
    """Starts a program that has a `scheduler`, a `queue` and the test's `gate`."""
    with contextlib.ExitStack() as stack:

        def start(source, isolation):
            script = tmp_path / "host.py"
            script.write_text(f"ISOLATION = {isolation!r}\n{HOST_PRELUDE}{dedent(source)}")
            started = stack.enter_context(Host(script))
            stack.callback(started.kill)
            return started

        yield start
