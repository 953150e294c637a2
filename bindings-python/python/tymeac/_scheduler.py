"""`Scheduler`: declaring queues, and starting and stopping them."""

from __future__ import annotations

import contextlib
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeAlias, TypeVar, cast

from . import _lifetime, _shipping
from ._code import Code
from ._errors import ForkedError
from ._function import Function
from ._native import Engine
from ._options import Duration, Value, as_pairs, as_text

if TYPE_CHECKING:
    from typing_extensions import Self

P = ParamSpec("P")
R = TypeVar("R")

Isolation: TypeAlias = Literal["thread", "process"]

_is_standing_in = False


class Scheduler:
    """Owns queues and functions. It starts with `start()`, `with` or its first request."""

    __module__ = "tymeac"

    def __init__(self, name: str | None = None, **options: Value) -> None:
        self.name = name
        self._engine = Engine(name)
        self._engine.set(None, as_pairs(options))
        self._is_stand_in = _is_standing_in
        self._lock = threading.RLock()
        self._handlers: dict[str, Callable[..., Any]] = {}
        # By the name of a queue or function. Only queues have their code here.
        self._in_process: dict[str, Code | None] = {}
        weakref.finalize(self, _lifetime.orphaned, id(self._engine)).atexit = False

    def add_queue(
        self,
        name: str,
        handler: Callable[P, R],
        *,
        isolation: Isolation,
        open: Callable[[], object] | None = None,
        close: Callable[[Any], object] | None = None,
        **options: Value,
    ) -> Function[P, R]:
        """Adds a queue whose workers, threads or processes, run `handler`.

        Each worker calls `open()` before its first job, and `close(state)` with the result after
        its last. `options` are those of a queue and of a function.
        """
        _check_names(name)
        code = Code(handler, open, close, weakref.ref(self))
        code.check()
        with self._lock:
            if isolation == "thread":
                self._engine.add_thread_queue(name, code, as_pairs(options))
            elif isolation == "process":
                command, recipe = _template_for(code) if self._engine.is_running() else ([], b"")
                self._engine.add_process_queue(name, command, recipe, as_pairs(options))
                self._in_process[name] = code
            else:
                raise ValueError(f'isolation must be "thread" or "process", not {isolation!r}')
            self._handlers[name] = handler
        return cast("Function[P, R]", self[name])

    def queue(
        self,
        name: str | None = None,
        *,
        isolation: Isolation,
        open: Callable[[], object] | None = None,
        close: Callable[[Any], object] | None = None,
        **options: Value,
    ) -> Callable[[Callable[P, R]], Function[P, R]]:
        """`add_queue` as a decorator. The queue is named after the function by default."""
        if name is not None:
            _check_names(name)

        def add(handler: Callable[P, R]) -> Function[P, R]:
            queue = getattr(handler, "__name__", None) if name is None else name
            if queue is None:
                raise TypeError(f"{handler!r} has no name of its own: give the queue one")
            return self.add_queue(
                queue, handler, isolation=isolation, open=open, close=close, **options
            )

        return add

    def add_function(
        self, name: str, queues: Sequence[str], **options: Value
    ) -> Function[..., Any]:
        """Adds another name for a queue, with its own `priority`, `timeout` and `when_full`."""
        if isinstance(queues, str):
            raise TypeError(f"queues must be a list of names, such as [{queues!r}]")
        _check_names(name, *queues)
        with self._lock:
            self._engine.add_function(name, queues, as_pairs(options))
            self._handlers[name] = self._handlers[queues[0]]
            if queues[0] in self._in_process:
                self._in_process[name] = None
        return self[name]

    def __getitem__(self, name: str) -> Function[..., Any]:
        _check_names(name)
        with self._lock:
            if self._is_stand_in and name not in self._handlers:
                self.add_queue(name, self._check_is_original, isolation="thread")
            function = Function(self._engine.lookup(name, name in self._in_process), [])
            function.name, function._scheduler = name, self
            function._stand_for(self._handlers[name])
        return function

    def __iter__(self) -> Iterator[str]:
        """The names of its queues and functions."""
        return iter(list(self._handlers))

    def set(self, target: str | None = None, **options: Value) -> None:
        """Changes options of a queue, a function or, with no target, the scheduler: all or none."""
        if target is not None:
            _check_names(target)
        self._engine.set(target, as_pairs(options))

    def stats(self) -> dict[str, Any]:
        """The queues and their workers, as plain JSON data."""
        import json  # Of no use to a template.

        self._check_is_original()
        stats: dict[str, Any] = json.loads(self._engine.stats())
        return stats

    def start(self) -> None:
        """Starts the scheduler: for the first time, after a shutdown, or in a forked host."""
        with self._lock:
            if self._is_stand_in or self._engine.is_running():
                return
            for name, code in self._in_process.items():
                if code is not None:
                    self._engine.set_template(name, *_template_for(code))
            _lifetime.start(self._engine)

    def shutdown(self, grace: Duration | None = None) -> None:
        """Refuses new requests, finishes the accepted ones, and ends the workers.

        After `grace`, or a Ctrl-C, the rest end with `ShutdownError` and busy worker processes are
        killed. It never waits for a thread that is stuck past its `run_timeout`.
        """
        if not self._is_stand_in:
            _lifetime.shut_down(self._engine, as_text("grace", grace))

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.shutdown(_lifetime.grace_after(error))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        import asyncio

        try:
            await asyncio.to_thread(self.__exit__, kind, error, traceback)
        except asyncio.CancelledError:
            self.shutdown(0)
            raise

    def __repr__(self) -> str:
        return f"<tymeac.Scheduler {self.name!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return stand_in, (self.name,)

    def _start_for_request(self) -> None:
        self._check_is_original()
        self.start()

    def _check_is_original(self) -> None:
        if self._is_stand_in:
            raise ForkedError(
                "this is a worker process's copy of the scheduler; only the host's own can be used"
            )


@contextlib.contextmanager
def standing_in() -> Iterator[None]:
    """While a worker imports the application, a scheduler that is made stands for the host's."""
    global _is_standing_in
    _is_standing_in = True
    try:
        yield
    finally:
        _is_standing_in = False


def stand_in(name: str | None = None) -> Scheduler:
    scheduler = Scheduler(name)
    scheduler._is_stand_in = True
    return scheduler


def _check_names(*names: object) -> None:
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"a queue or function goes by its name, a str, not by {name!r}")


def _template_for(code: Code) -> tuple[list[str], bytes]:
    """The command that starts a template, and the recipe for its handler."""
    import subprocess

    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    path = [entry for entry in sys.path if isinstance(entry, str)]
    # It binds no name in `__main__`, which becomes the namespace of the host's script.
    program = (
        f"__import__('sys').path[:] = {path!a}; __import__('tymeac._template')._template.main()"
    )
    recipe = _shipping.capture(code.handler, code.open, code.close)
    return [sys.executable, *flags, "-c", program], recipe
