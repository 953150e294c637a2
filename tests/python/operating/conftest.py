"""Here the scheduler has a name, and so a socket."""

import contextlib
import functools
import itertools
import os
import subprocess
import sys

import pytest
from kit import PATIENCE
from operator_kit import COMMANDS, Command, Served

import tymeac

numbers = itertools.count()


@pytest.fixture
def name():
    """That of no other test's scheduler."""
    return f"test-{os.getpid()}-{next(numbers)}"


@pytest.fixture
def scheduler(name, gate):
    scheduler = tymeac.Scheduler(name)
    yield scheduler
    gate.open()
    scheduler.shutdown(PATIENCE)


@pytest.fixture
def client(scheduler):
    scheduler.start()
    client = tymeac.connect(scheduler.name)
    yield client
    client.shutdown(0)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """The one of `make install`, for which this Python is the system's."""
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    with Command(COMMANDS["make"], tmp_path) as command:
        yield command


@pytest.fixture(params=COMMANDS)
def each_command(request, command):
    command.program = COMMANDS[request.param]
    return command


@pytest.fixture
def serve(command, name):
    """Starts `tymeac serve` for the rest of a file, which may name handlers of `served`."""
    return functools.partial(Served, command, name)


@pytest.fixture
def console(command):
    """Starts the console of a scheduler, and returns its address."""
    return lambda name: command.start("console", name).stdout.readline().strip()


@pytest.fixture
def program(tmp_path):
    """Starts Python on some source, with pipes to and from it."""
    with contextlib.ExitStack() as stack:

        def start(source, *arguments, **keywords):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command = [sys.executable, "-u", "-c", source, *map(str, arguments)]
            started = stack.enter_context(subprocess.Popen(command, **pipes, **keywords))
            stack.callback(started.kill)
            return started

        yield start
