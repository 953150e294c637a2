"""An executor's scheduler."""

from __future__ import annotations

import contextlib
import itertools
import os
import resource
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from .. import _lifetime, _shipping, _template
from .._code import Code, apply
from .._errors import DeadlockError, NotFoundError, ShutdownError
from .._function import Function
from .._native import check_option
from .._options import Value, as_pairs, as_text
from .._scheduler import Isolation, Scheduler
from . import children, spawning
from .children import Initializer

QUEUE = "executor"

# As in the standard library, workers stay, an initializer may take its time, and there is room.
_DEFAULTS: dict[str, Value] = {
    "idle_timeout": None,
    "open_timeout": None,
    "capacity": sys.maxsize,
    "when_full": "wait",
    "max_payload": None,
}

_USUAL_STACK, _LARGEST_STACK = 8 << 20, 16 << 30

_is_exiting = False


def _stack_limit() -> int | None:
    limit, _ = resource.getrlimit(resource.RLIMIT_STACK)
    return None if limit == resource.RLIM_INFINITY else limit


def _stack(size: int) -> dict[str, Value]:
    """A program that recurses deeply has asked for more in a way that the standard pools follow."""
    return {"stack_size": min(size, _LARGEST_STACK)} if size > _USUAL_STACK else {}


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

    audience: _shipping.Audience | None = None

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


class ThreadPool(Pool):
    def __init__(
        self,
        prefix: str,
        initializer: Callable[..., object] | None,
        initargs: Iterable[Any],
        options: dict[str, Value],
    ) -> None:
        initialize = Initializer(initializer, initargs, options["max_workers"])
        threading.stack_size(size := threading.stack_size())  # Asking resets it.
        options = _stack(size or _stack_limit() or 0) | options
        super().__init__(
            "thread", partial(_open_thread, prefix, itertools.count(), initialize), options
        )

    def _start(self) -> None:
        _lifetime.start(self._engine, contextlib.ExitStack())


def _open_thread(prefix: str, numbers: itertools.count[int], initialize: Initializer) -> None:
    thread, number = threading.current_thread(), next(numbers)
    thread.name = f"{prefix}_{number}"
    # Or the threads that its jobs start would be daemons too.
    thread._daemonic = False  # type: ignore[attr-defined]
    initialize.run(number + 1)


class ProcessPool(Pool):
    def __init__(
        self,
        method: str | None,
        initializer: Callable[..., object] | None,
        initargs: Iterable[Any],
        options: dict[str, Value],
    ) -> None:
        super().__init__("process", None, _stack(_stack_limit() or _LARGEST_STACK) | options)
        self._method, self._keep_fds = method, as_text("keep_fds", options.get("keep_fds"))
        self._initializer = Initializer(initializer, initargs, options["max_workers"])

    def _start(self) -> None:
        _shipping.refresh()
        with contextlib.ExitStack() as provisions:
            if self._method == "fork":
                self._prepare_fork(provisions)
            else:
                self._prepare_spawn(provisions)
            _lifetime.start(self._engine, provisions.pop_all())

    def reload(self, queue: str, library: str | os.PathLike[str] | None = None) -> None:
        if self._method == "fork":
            raise ValueError("an executor that was forked from the host has no code to reload")
        super().reload(queue, library)

    def _prepare_fork(self, provisions: contextlib.ExitStack) -> None:
        inheritance = _shipping.Inheritance()
        provisions.callback(inheritance.forget)
        self.audience = _shipping.Audience(can_fetch=True, inheritance=inheritance)
        opening = partial(children.open_forked, children.Heritage.now("fork"), self._initializer)
        self._engine.set_forked_template(
            QUEUE, Code(apply, opening, children.close, weakref.ref(self))
        )
        _template.flush()

    def _prepare_spawn(self, provisions: contextlib.ExitStack) -> None:
        self.audience = _shipping.own_workers
        spawner = provisions.enter_context(spawning.Spawner(self._method))
        opening = spawner.pack(self._initializer, self._first_function)
        self._prelude = spawner.prelude()
        kept = [*map(str, spawner.descriptors), *{self._keep_fds} - {"", "none"}]
        self.set(QUEUE, keep_fds=",".join(kept) or None)
        code = Code(apply, opening, children.close, weakref.ref(self))
        self._process_queues[QUEUE] = code
        self._engine.set_template(QUEUE, *self._template(code))
