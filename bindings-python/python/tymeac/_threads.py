"""Making the core's threads look to `threading` like its own."""

import contextvars
import itertools
import os
import sys
import threading
from collections.abc import Callable

_numbers = itertools.count(1)


class _Thread(threading._DummyThread):
    """The standard stand-in for a foreign thread never ends, and is listed for ever."""

    def __init__(self) -> None:
        self._has_ended = threading.Event()
        super().__init__()
        self.name = f"tymeac-{next(_numbers)}"

    def is_alive(self) -> bool:
        return not self._has_ended.is_set()

    def join(self, timeout: float | None = None) -> None:
        if self is threading.current_thread():
            raise RuntimeError("cannot join current thread")
        self._has_ended.wait(timeout)


def _become_main() -> None:
    """Before 3.13, a forked child that has a stand-in for its main thread cannot exit cleanly."""
    if isinstance(threading.main_thread(), _Thread):
        threading._main_thread = threading._MainThread()  # type: ignore[attr-defined]


os.register_at_fork(after_in_child=_become_main)


def adopt() -> Callable[[], None]:
    """Call it as a thread starts, and what it returns as that ends."""
    if threading.get_ident() == threading.main_thread().ident:  # of a worker process
        return lambda: None
    thread = _Thread()
    # For debuggers, profilers and coverage.
    if (trace := threading.gettrace()) is not None:
        sys.settrace(trace)
    if (profile := threading.getprofile()) is not None:
        sys.setprofile(profile)

    def end() -> None:
        sys.settrace(None)
        sys.setprofile(None)
        thread._delete()  # type: ignore[attr-defined]
        thread._has_ended.set()

    return end


def run_bytecode() -> None:
    """Entering it lets the interpreter do what it has put off for this thread."""


def decimal_variable() -> object:
    """The variable in which `decimal` keeps its context, if it does. It has no public name."""
    import decimal

    (context := contextvars.Context()).run(decimal.getcontext)
    return next((it for it in context if isinstance(context[it], decimal.Context)), None)
