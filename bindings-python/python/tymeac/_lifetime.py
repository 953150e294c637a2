"""Seeing to it that every scheduler that starts is shut down."""

import atexit
import contextlib
import importlib
import sys
import threading

from ._errors import ForkedError
from ._native import Engine

# An engine must not be dropped while it runs, even if its `Scheduler` is.
_running: dict[int, Engine] = {}


def start(engine: Engine) -> None:
    _running[id(engine)] = engine
    _outlast_multiprocessing()
    # An async job needs it, and once Python is exiting it cannot be imported.
    with contextlib.suppress(RuntimeError):
        importlib.import_module("concurrent.futures.thread")
    engine.start()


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


def orphaned(engine_id: int) -> None:
    """Finishes the work of a scheduler that was dropped, without holding up whoever dropped it."""
    # It goes by id, since a reference would keep alive handlers that refer to the scheduler.
    if (engine := _running.get(engine_id)) is not None:
        # With no thread to be had, it is left for the exit.
        with contextlib.suppress(RuntimeError):
            threading.Thread(target=shut_down, args=(engine, "none"), daemon=True).start()


def _forget(engine: Engine) -> None:
    # Another thread may have started it afresh.
    if not engine.is_running():
        _running.pop(id(engine), None)


def _outlast_multiprocessing() -> None:
    """A child of `multiprocessing` leaves without running `atexit` hooks, but runs its own."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        multiprocessing.util.Finalize(None, _shut_down_all, exitpriority=100)


@atexit.register
def _shut_down_all() -> None:
    # At a prompt, the last exception is just something that happened earlier.
    cause = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    try:
        while _running:
            shut_down(_running.copy().popitem()[1], grace_after(cause))
    except KeyboardInterrupt:
        for engine in _running.copy().values():
            shut_down(engine, "0")
