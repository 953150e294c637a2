"""An executor's scheduler."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import _lifetime
from .._code import apply
from .._errors import DeadlockError, NotFoundError, ShutdownError
from .._function import Function
from .._native import check_option
from .._options import Value, as_pairs
from .._scheduler import Isolation, Scheduler

if TYPE_CHECKING:
    from .._shipping import Audience

QUEUE = "executor"

# As in the standard library, workers stay, an initializer may take its time, and there is room.
_DEFAULTS: dict[str, Value] = {
    "idle_timeout": None,
    "open_timeout": None,
    "capacity": sys.maxsize,
    "when_full": "wait",
    "max_payload": None,
}

_USUAL_STACK, LARGEST_STACK = 8 << 20, 16 << 30

_is_exiting = False


def stack_limit() -> int | None:
    limit, _ = resource.getrlimit(resource.RLIMIT_STACK)
    return None if limit == resource.RLIM_INFINITY else limit


def stack_option(size: int) -> dict[str, Value]:
    """A program that recurses deeply has asked for more in a way that the standard pools follow."""
    return {"stack_size": min(size, LARGEST_STACK)} if size > _USUAL_STACK else {}


def _finish_before_exit() -> None:
    """Like the standard library's, this comes before `atexit` hooks, which may count on it."""
    global _is_exiting
    _is_exiting = True
    _lifetime.shut_down_all(only_executors=True)


threading._register_atexit(_finish_before_exit)  # type: ignore[attr-defined]


class Seat:
    """Has an executor's pool. A forked copy of the process gets a new one, which starts afresh."""

    def __init__(self, make: Callable[[], Pool]) -> None:
        self._make, self._pools = make, {os.getpid(): make()}

    @property
    def pool(self) -> Pool:
        if (pool := self._pools.get(os.getpid())) is None:
            new = self._make()
            new.is_closed = any(it.is_closed for it in self._pools.copy().values())
            pool = self._pools.setdefault(os.getpid(), new)
        return pool


class Pool(Scheduler):
    """It is its process's own even in a worker, where another scheduler stands for the host's."""

    audience: Audience | None = None

    def __init__(
        self, isolation: Isolation, open: Callable[[], None] | None, options: dict[str, Value]
    ) -> None:
        self._set_up(None, None, None)
        self.is_closed = False
        self._is_eager = bool(options.get("min_workers"))
        self._first_function: object = None
        pairs = as_pairs(_DEFAULTS | options)
        own = [it for it in pairs if check_option(it[0]) == "scheduler"]
        self._engine.set(None, own)
        queue = {name: value for name, value in pairs if (name, value) not in own}
        self.add_queue(QUEUE, apply, isolation=isolation, open=open, close=None, **queue)

    def function(self, changes: list[tuple[str, str]]) -> Function[..., Any]:
        return Function(self._engine.lookup(QUEUE), changes)

    def start_if_eager(self) -> None:
        if self._is_eager:
            self.start_for(None)

    def start_for(self, function: object) -> None:
        with self._lock:
            if self.is_closed or _is_exiting:
                event = "interpreter shutdown" if _is_exiting else "shutdown"
                raise RuntimeError(f"cannot schedule new futures after {event}")
            self._first_function = function
            try:
                self._started()
            finally:
                self._first_function = None

    def finish(self, wait: bool, cancel: bool) -> None:
        with self._lock:
            self.is_closed = True
        self._engine.close()
        if cancel:
            self._engine.cancel_waiting(spares_the_first=True)
        if wait:
            with contextlib.suppress(DeadlockError):
                return self.shutdown()
        _lifetime.shut_down_aside(id(self._engine))
        if wait:
            raise RuntimeError("a job cannot wait for the shutdown of its own executor")

    def end_workers(self, how: signal.Signals) -> None:
        with self._lock:
            self.is_closed = True
        self._engine.close()
        self.set(QUEUE, retries=0)
        self._engine.cancel_waiting(spares_the_first=False)
        for worker in self.stats()["queues"][QUEUE]["workers"]:
            with contextlib.suppress(NotFoundError, ProcessLookupError, ShutdownError):
                if how != signal.SIGKILL and worker["pid"] not in (None, os.getpid()):
                    os.kill(worker["pid"], how)
                else:
                    self.kill(QUEUE, worker["id"])
        _lifetime.shut_down_aside(id(self._engine))
