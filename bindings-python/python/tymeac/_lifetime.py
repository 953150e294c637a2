"""Seeing to it that every scheduler that starts is shut down."""

import atexit
import contextlib
import importlib
import os
import sys
import threading
import weakref
from typing import NamedTuple

from . import _running_job, _threads  # noqa: F401 (A thread may need them when no file can be opened.)
from ._errors import ForkedError
from ._native import Engine


class _Running(NamedTuple):
    # It must not be dropped while it runs, even if its `Scheduler` is.
    engine: Engine
    # What an executor's workers need, until its shutdown. `None` if it is no executor's.
    provisions: contextlib.ExitStack | None


_running: dict[int, _Running] = {}
_inherited: list[_Running] = []
# The exit waits for these, or a daemon thread could be stopped halfway through giving provisions
# back. Each has a lock of its own, since that runs the user's finalizers.
_forgettings: set[contextlib.AbstractContextManager[bool]] = set()
os.register_at_fork(after_in_child=_forgettings.clear)


def start(engine: Engine, provisions: contextlib.ExitStack | None = None) -> None:
    _running[id(engine)] = _Running(engine, provisions)
    _outlast_multiprocessing()
    # An async job needs it, and once Python is exiting it cannot be imported.
    with contextlib.suppress(RuntimeError):
        importlib.import_module("concurrent.futures.thread")
    engine.start()


def add_client(owner: object, engine: Engine) -> None:
    """It disconnects once its own requests have ended, when `owner` goes or at the exit."""
    importlib.import_module("tymeac._shipping")  # A call may need it when no file can be opened.
    keep_client(engine)
    weakref.finalize(owner, shut_down_aside, id(engine)).atexit = False


def keep_client(engine: Engine) -> None:
    """Even after a shutdown, since any use of it connects again."""
    _running[id(engine)] = _Running(engine, None)


def shut_down(engine: Engine, grace: str) -> None:
    try:
        # In a forked copy of the host, the workers are the original's to stop.
        with contextlib.suppress(ForkedError):
            engine.shutdown(grace)
    except KeyboardInterrupt:
        engine.shutdown("0")
        _forget(engine)
        raise
    _forget(engine)


def grace_after(error: BaseException | None) -> str:
    """The grace period of a shutdown that `error` is leading to."""
    return "0" if isinstance(error, KeyboardInterrupt) else "none"


def shut_down_aside(engine_id: int) -> None:
    """Finishes a scheduler's work without holding up the caller, who may just have dropped it."""
    # It goes by id, since a reference would keep alive handlers that refer to the scheduler.
    if (running := _running.get(engine_id)) is not None:
        # With no thread to be had, it is left for the exit.
        with contextlib.suppress(RuntimeError):
            threading.Thread(target=shut_down, args=(running.engine, "none"), daemon=True).start()


def _forget(engine: Engine) -> None:
    with contextlib.ExitStack() as stack:
        stack.enter_context(lock := threading.RLock())
        stack.callback(_forgettings.discard, lock)
        _forgettings.add(lock)
        # Another thread may have started it afresh.
        running = None if engine.is_running() else _running.pop(id(engine), None)
        if running is not None and running.provisions is not None:
            running.provisions.close()


def disown_inherited() -> None:
    """For a template that is a copy of its host."""
    _inherited.extend(_running.values())
    _running.clear()


def _outlast_multiprocessing() -> None:
    """A child of `multiprocessing` leaves without running `atexit` hooks, but runs its own."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        multiprocessing.util.Finalize(None, shut_down_all, exitpriority=100)


@atexit.register
def shut_down_all(only_executors: bool = False) -> None:
    def engines() -> list[Engine]:
        running = _running.copy().values()
        for lock in _forgettings.copy():
            with lock:
                pass
        return [it.engine for it in running if it.provisions is not None or not only_executors]

    # At a prompt, the last exception is just something that happened earlier.
    cause = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    try:
        while left := engines():
            for engine in reversed(left):
                shut_down(engine, grace_after(cause))
    except KeyboardInterrupt:
        for engine in engines():
            shut_down(engine, "0")
