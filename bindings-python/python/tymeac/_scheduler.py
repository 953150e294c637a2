"""`Scheduler`: declaring queues, and starting and stopping them."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from types import TracebackType
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    NoReturn,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    cast,
    overload,
)

from . import _launching, _lifetime, _named, _origin
from ._arguments import check_names, check_scheduler_name, checked_id, is_thread, list_of_names
from ._code import Code
from ._function import Function
from ._native import ConfigFile, Engine
from ._options import Duration, Value, as_pairs, as_text
from ._stalled import StalledRequest
from ._storage import Storage, check_key, pack

if TYPE_CHECKING:
    from typing_extensions import Buffer, Self

    from ._request import Request

P = ParamSpec("P")
R = TypeVar("R")

Isolation: TypeAlias = Literal["thread", "process"]

_by_address: weakref.WeakValueDictionary[str, Scheduler] = weakref.WeakValueDictionary()


class QueueDecorator(Protocol):
    @overload
    def __call__(self, handler: Callable[P, Coroutine[Any, Any, R]], /) -> Function[P, R]: ...
    @overload
    def __call__(self, handler: Callable[P, R], /) -> Function[P, R]: ...


class Scheduler:
    """Owns queues and functions. It starts with `start()`, `with` or its first request."""

    __module__ = "tymeac"

    # What a template calls before it loads anything else.
    _prelude: Callable[[], object] | None = None

    def __init__(self, name: str | None = None, **options: Value) -> None:
        alias = _origin.new_alias()
        self._set_up(name, alias, _origin.host_engine(alias))
        self._engine.set(None, as_pairs(options))
        _named.add(self)

    def _set_up(self, name: str | None, alias: str | None, host: Engine | None) -> None:
        self.name, self._alias = name, alias
        self._engine = Engine(name, alias) if host is None else Engine.private()
        # In a worker process, the way to the scheduler that this one stands for.
        self._host = host
        self._lock = threading.RLock()
        self._handlers: dict[str, Callable[..., Any]] = {}
        self._process_queues: dict[str, Code] = {}
        self._register()

    def _register(self) -> None:
        weakref.finalize(self, _lifetime.shut_down_aside, id(self._engine)).atexit = False
        addresses = (self._host or self._engine).address, self._alias
        _by_address.update((it, self) for it in addresses if it)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """A scheduler with the queues, functions and options of a TOML file.

        A mistake in it raises `ValueError`, with its line and column.
        """
        return cls._configured(ConfigFile(path))

    @classmethod
    def _configured(cls, config: ConfigFile) -> Self:
        from ._configuring import declare

        scheduler = cls(config.name)
        declare(scheduler, config)
        return scheduler

    @property
    def _is_rehearsing(self) -> bool:
        """What a module does as a worker imports it, the host has done for itself."""
        return self._host is not None and _origin.is_importing()

    @property
    def _acting(self) -> Engine:
        return self._engine if self._host is None or self._is_rehearsing else self._host

    @overload
    def add_queue(
        self,
        name: str,
        handler: Callable[P, Coroutine[Any, Any, R]],
        *,
        isolation: Isolation,
        open: Callable[[], object] | None = None,
        close: Callable[[Any], object] | None = None,
        **options: Value,
    ) -> Function[P, R]: ...

    @overload
    def add_queue(
        self,
        name: str,
        handler: Callable[P, R],
        *,
        isolation: Isolation,
        open: Callable[[], object] | None = None,
        close: Callable[[Any], object] | None = None,
        **options: Value,
    ) -> Function[P, R]: ...

    def add_queue(
        self,
        name: str,
        handler: Callable[..., Any],
        *,
        isolation: Isolation,
        open: Callable[[], object] | None = None,
        close: Callable[[Any], object] | None = None,
        **options: Value,
    ) -> Function[..., Any]:
        """Adds a queue whose workers, threads or processes, run `handler`.

        Each worker calls `open()` before its first job, and `close(state)` with the result after
        its last. Any of the three may be `async`. `options` are those of a queue and of a function.
        """
        check_names(name)
        code = Code(
            handler, open, close, weakref.ref(self), str(options.get("codec", "pickle")).strip()
        )
        code.check()
        with self._lock:
            if is_thread(isolation):
                self._acting.add_thread_queue(name, code, as_pairs(options))
            else:
                command, recipe = self._template(code) if self._engine.is_running() else ([], b"")
                self._acting.add_process_queue(name, command, recipe, as_pairs(options))
                self._process_queues[name] = code
            self._handlers[name] = handler
        return self[name]

    def queue(
        self,
        name: str | None = None,
        *,
        isolation: Isolation,
        open: Callable[[], object] | None = None,
        close: Callable[[Any], object] | None = None,
        **options: Value,
    ) -> QueueDecorator:
        """`add_queue` as a decorator. The queue is named after the function by default."""
        if name is not None:
            check_names(name)

        def add(handler: Callable[..., Any], /) -> Function[..., Any]:
            queue = getattr(handler, "__name__", None) if name is None else name
            if queue is None:
                raise TypeError(f"{handler!r} has no name of its own: give the queue one")
            return self.add_queue(
                queue, handler, isolation=isolation, open=open, close=close, **options
            )

        return cast("QueueDecorator", add)

    def add_plugin_queue(
        self,
        name: str,
        library: str | os.PathLike[str],
        symbol: str,
        *,
        isolation: Isolation,
        **options: Value,
    ) -> Function[[Buffer], bytes]:
        """Adds a queue whose handler is the C function `symbol` of the shared library at a path.

        It takes one bytes-like argument and returns `bytes`. A failure raises `HandlerError`.
        """
        check_names(name)
        command = None if is_thread(isolation) else _launching.plugin_template()
        with self._lock:
            self._acting.add_plugin_queue(name, library, symbol, command, as_pairs(options))
        return self[name]

    def add_remote_queue(
        self, name: str, url: str, target: str, **options: Value
    ) -> Function[[Any], Any]:
        """Adds a queue whose jobs run wherever `tymeac serve --nats` serves `"NAME.FUNCTION"`.

        It takes one argument: bytes, or with `codec="json"` any value that JSON can hold. Its
        result is of the same kind, and a handler's failure raises `HandlerError`.
        """
        check_names(name)
        with self._lock:
            self._acting.add_remote_queue(name, url, target, "", as_pairs(options))
        return self[name]

    def add_function(
        self,
        name: str,
        queues: Sequence[str],
        *,
        agent: str | None = None,
        after: Mapping[str, Sequence[str]] | None = None,
        **options: Value,
    ) -> Function[..., Any]:
        """Adds a function whose requests have a part for each of `queues`, run side by side.

        `after` makes a queue wait for others, as in `{"ship": ["price", "stock"]}`. The `agent` is
        a queue that runs last, however the others ended. Each of these gets the parts that it came
        after as its first argument. The result is the agent's, or else `{queue: result}`, or with
        one queue that queue's own.
        """
        check_names(name, *([] if agent is None else [agent]))
        queues = list_of_names("queues", queues)
        if not isinstance(after, Mapping | None):
            raise TypeError('after must be a mapping, such as {"ship": ["price", "stock"]}')
        check_names(*after or ())
        order = [(it, list_of_names(f"after[{it!r}]", rest)) for it, rest in (after or {}).items()]
        with self._lock:
            self._acting.add_function(name, queues, order, as_pairs(options | {"agent": agent}))
            if len(queues) == 1 and queues[0] in self._handlers:
                self._handlers[name] = self._handlers[queues[0]]
        return self[name]

    def __getitem__(self, name: str) -> Function[..., Any]:
        check_names(name)
        if self._host is not None and not self._is_rehearsing:
            self._host.lookup(name)
        return self._function(name, [])

    def __iter__(self) -> Iterator[str]:
        """The names of its queues and functions."""
        return iter(self._acting.names())

    def set(self, target: str | None = None, **options: Value) -> None:
        """Changes options of a queue, a function or, with no target, the scheduler: all or none."""
        if target is not None:
            check_names(target)
        self._acting.set(target, as_pairs(options))

    def pause(self, queue: str) -> None:
        """Has a queue start no more jobs before `resume`, or a shutdown. It still accepts them."""
        check_names(queue)
        self._acting.set_paused(queue, True)

    def resume(self, queue: str) -> None:
        check_names(queue)
        self._acting.set_paused(queue, False)

    def kill(self, queue: str, worker_id: int) -> None:
        """Ends a worker, by its id in `stats()`. Its jobs end with `WorkerCrashError`.

        A process is killed. A thread is given up on, which frees its place.
        """
        check_names(queue)
        self._acting.kill(queue, checked_id(worker_id))

    def stack(self, queue: str, worker_id: int) -> str:
        """Where a worker is now: a line for each frame, most recent call first. Its job goes on."""
        check_names(queue)
        return self._acting.stack(queue, checked_id(worker_id))

    def cancel(self, id: str, force: bool = False) -> bool:
        """As `Request.cancel`, for whoever has only the id. A post that it ends is stalled."""
        return self._acting.cancel(id, force)

    def reload(self, queue: str, library: str | os.PathLike[str] | None = None) -> None:
        """Gives a queue new code: a plugin's present build, or a fresh import for processes.

        The workers are replaced one at a time, each after its jobs, and this returns when all have
        been. If the new code cannot open, the old stays and this raises `StartupError`.
        """
        check_names(queue)
        self._started()
        if self._host is not None:
            self._acting.reload(queue, [], b"")  # It is refused, as a thread's is.
        elif (code := self._process_queues.get(queue)) is None:
            self._engine.reload_plugin(queue, library)
        elif library is not None:
            raise ValueError(f'queue "{queue}" is not a plugin, so it takes no library')
        else:
            _launching.discard_stale_bytecode()
            self._engine.reload(queue, *self._template(code))

    @property
    def storage(self) -> Storage:
        """The common storage, which the host and all of its workers share."""
        return Storage(self)

    def notify(self, key: str, value: object = None) -> None:
        """Ends the oldest `wait_for(key)` with a copy of `value`, or keeps that for the next."""
        if not self._is_rehearsing:
            self._started().notify(check_key(key), pack(value), False)

    def wait_for(self, key: str, timeout: Duration | None = None) -> Request[Any]:
        """A request that ends with the value of one `notify(key, value)`. It does not block."""
        engine = self._started()
        request = engine.wait_for(check_key(key), as_text("timeout", timeout))
        request._notify_again = lambda value: engine.notify(key, value, True)
        return request

    def stalled(self) -> list[StalledRequest]:
        """The failures that had no caller to go to, oldest first."""
        engine = self._acting
        return [StalledRequest(*fields, engine) for fields in engine.stalled()]

    def stats(self) -> dict[str, Any]:
        """The queues and their workers, as plain JSON data."""
        import json  # Of no use to a template.

        stats: dict[str, Any] = json.loads(self._acting.stats())
        return stats

    def snapshot(self, queue: str | None = None, limit: int = 100) -> dict[str, Any]:
        """`stats()`, and up to `limit` each of the running, waiting, failed and stalled requests.

        It is plain JSON data, with no payloads. With a `queue`, it has only what concerns that.
        """
        import json

        snapshot: dict[str, Any] = json.loads(self._acting.snapshot(queue, max(limit, 0)))
        return snapshot

    def start(self) -> None:
        """Starts the scheduler: for the first time, after a shutdown, or in a forked host."""
        with self._lock:
            if self._host is None and not self._engine.is_running():
                self._start()

    def shutdown(self, grace: Duration | None = None) -> None:
        """Refuses new requests, finishes the accepted ones, and ends the workers.

        After `grace`, or a Ctrl-C, the rest end with `ShutdownError` and busy worker processes are
        killed. It never waits for a thread that is stuck past its `run_timeout`.
        """
        if self._host is None:
            _lifetime.shut_down(self._engine, as_text("grace", grace))
            _named.release(self)
        elif _origin.is_worker and not _origin.is_importing():
            self._host.shutdown("0")  # It is refused, as a thread's is.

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

        # That is how asyncio delivers a Ctrl-C. Before 3.11 a task cannot tell whose cancel it is.
        is_cancelled = getattr(asyncio.current_task(), "cancelling", lambda: True)()
        if isinstance(error, asyncio.CancelledError) and is_cancelled:
            return self.shutdown(0)
        try:
            await asyncio.to_thread(self.__exit__, kind, error, traceback)
        except asyncio.CancelledError:
            self.shutdown(0)
            raise

    def __repr__(self) -> str:
        return f"<tymeac.Scheduler {self.name!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return find, (self.name, (self._host or self._engine).address, self._alias)

    def _function(self, name: str, changes: list[tuple[str, str]]) -> Function[..., Any]:
        with self._lock:
            base = self._host.function_of_host(name) if self._host else self._engine.lookup(name)
            function = Function(base, changes)
            function.name, function._scheduler, function._changes = name, self, changes
            function.handler = _no_handler
            if name in self._handlers:
                function._stand_for(self._handlers[name])
        return function

    def _can_send(self, handler: object) -> bool:
        return any(code.handler is handler for code in self._process_queues.values())

    def _started(self) -> Engine:
        if self._engine.awaits_start():
            self.start()
        return self._host or self._engine

    def _start(self) -> None:
        # The storage and clients need it even with threads, perhaps when no file can be opened.
        from . import _shipping  # noqa: F401

        for name, code in self._process_queues.items():
            self._engine.set_template(name, *self._template(code))
        _lifetime.start(self._engine)
        _named.hold(self)

    def _template(self, code: Code) -> tuple[list[str], bytes]:
        """The command that starts a template, and the recipe for its handler."""
        import pickle  # These are slow to import, and a thread executor does without.

        from . import _logs, _shipping, _tracking

        callables = _shipping.capture(code.handler, code.open, code.close)
        identity = self.name, self._engine.address, self._alias
        usual_prelude = _tracking.adopt if _tracking.is_shared_memory_in_use() else None
        prelude = self._prelude or usual_prelude
        recipe = *identity, prelude, callables, code.codec, _logs.capture()
        return _launching.python_template(), pickle.dumps(recipe)


def find(name: str | None, address: str, alias: str | None) -> Scheduler:
    """The scheduler of this address if it is in this process, or else one that stands for it."""
    if (known := _by_address.get(address)) is not None:
        return known
    scheduler = _by_address.get(alias or "")
    if scheduler is not None and scheduler._host is not None and scheduler._host.address == alias:
        # An import has made one, which so far knows the host's only by its alias.
        scheduler._host, _by_address[address] = Engine.stand_in(address), scheduler
    else:
        scheduler = Scheduler.__new__(Scheduler)
        scheduler._set_up(name, None, Engine.stand_in(address))
        _named.hold(scheduler)
    return scheduler


def get(name: str) -> Scheduler:
    """The scheduler of this name in this process, or in a worker process its host's.

    If there are several it is the newest. Raises `NotFoundError` if there is none.
    """
    check_scheduler_name(name)
    if (scheduler := _named.find(name)) is None:
        scheduler = Scheduler.__new__(Scheduler)
        scheduler._set_up(name, None, Engine.in_host(name, _origin.is_loading()))
        _named.add(scheduler)
    return scheduler


def reload_for_operator(address: str, queue: str, library: str | None) -> None:
    _by_address[address].reload(queue, library)


def _no_handler(*_: object, **__: object) -> NoReturn:
    raise TypeError(
        "this function has several handlers, a plugin, or one that is in another process"
    )
