"""Seeing to it that every scheduler that starts is shut down."""

import atexit
import contextlib
import sys
import threading

from ._errors import ForkedError
from ._native import Engine

# An engine must not be dropped while it runs, even if its `Scheduler` is.
_running: set[Engine] = set()


def start(engine: Engine) -> None:
    _running.add(engine)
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


def orphaned(engine: Engine) -> None:
    """Finishes the work of a scheduler that was dropped, without holding up whoever dropped it."""
    if engine in _running:
        # With no thread to be had, it is left for the exit.
        with contextlib.suppress(RuntimeError):
            threading.Thread(target=shut_down, args=(engine, "none"), daemon=True).start()


def _forget(engine: Engine) -> None:
    # Another thread may have started it afresh.
    if not engine.is_running():
        _running.discard(engine)


@atexit.register
def _shut_down_all() -> None:
    # At a prompt, the last exception is just something that happened earlier.
    cause = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    try:
        while _running:
            shut_down(next(iter(_running.copy())), grace_after(cause))
    except KeyboardInterrupt:
        for engine in _running.copy():
            shut_down(engine, "0")
