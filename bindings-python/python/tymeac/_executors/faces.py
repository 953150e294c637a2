"""`ProcessPoolExecutor` and `ThreadPoolExecutor`. Their `submit` is native."""

from __future__ import annotations

import itertools
import math
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from .. import _mapping
from .._native import ExecutorBase
from .._options import Value, as_pairs
from . import broken, children
from .pool import Pool, ProcessPool, Seat, ThreadPool

if TYPE_CHECKING:
    from multiprocessing.context import BaseContext

    from typing_extensions import Self, Unpack

    from .._function import RequestOptions
    from .._scheduler import Scheduler

T = TypeVar("T")

_MOST_WORKERS = 10_000
_pool_numbers = itertools.count()


def _cpus() -> int:
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1


class _Executor(ExecutorBase, futures.Executor):
    _max_workers: int  # Dask reads it.
    _seat: Seat
    _changes: list[tuple[str, str]]

    def _set_up(
        self,
        max_workers: int,
        initializer: object,
        make: Callable[..., Pool],
        options: dict[str, Value],
    ) -> None:
        if max_workers <= 0:
            raise ValueError("max_workers must be greater than 0")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        options = options | {"max_workers": math.ceil(min(max_workers, _MOST_WORKERS))}
        self._max_workers, self._seat, self._changes = max_workers, Seat(partial(make, options)), []

    @property
    def scheduler(self) -> Scheduler:
        """Its scheduler, whose one queue is called "executor"."""
        return self._seat.pool

    def options(self, **options: Unpack[RequestOptions]) -> Self:
        """This executor with another `priority` or `timeout` for what is submitted through it."""
        changes = self._changes + as_pairs(options)  # type: ignore[arg-type]
        self._seat.pool.function(changes)
        changed = ExecutorBase.__new__(type(self))
        vars(changed).update(vars(self), _changes=changes)
        return changed

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """Like `map(fn, *iterables)`. Every call is submitted now, or `buffersize` at a time."""
        if buffersize is not None and not isinstance(buffersize, int):
            raise TypeError("buffersize must be an integer or None")
        if buffersize is not None and buffersize < 1:
            raise ValueError("buffersize must be None or > 0")
        deadline = None if timeout is None else time.monotonic() + timeout
        submit: Callable[..., futures.Future[T]] = self.submit
        unsubmitted = map(submit, itertools.repeat(fn), *iterables) if iterables else iter(())
        submitted = deque(itertools.islice(unsubmitted, buffersize))

        def refill() -> None:
            submitted.extend(itertools.islice(unsubmitted, 1))

        return _mapping.results(submitted, deadline, refill if buffersize else None)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Refuses new work, and ends the workers once they have finished the rest."""
        self._seat.pool.finish(wait, cancel_futures)

    def terminate_workers(self) -> None:
        """Cancels what has not started, and ends the workers without waiting: by SIGTERM."""
        self._seat.pool.end_workers(signal.SIGTERM)

    def kill_workers(self) -> None:
        """The same by SIGKILL. Either way a thread, which cannot be ended, is given up on."""
        self._seat.pool.end_workers(signal.SIGKILL)

    def __enter__(self) -> Self:
        self._seat.pool.start_if_eager()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> Literal[False]:
        if isinstance(error, KeyboardInterrupt):
            self._seat.pool.finish(wait=False, cancel=True)
            self._seat.pool.shutdown(0)
        self.shutdown(wait=True)
        return False

    def _start_for(self, function: object) -> None:
        """For `submit`: the first time, and the first time in a forked copy of the host."""
        pool = self._seat.pool
        pool.start_for(function)
        self._aim(pool.function(self._changes), pool.audience)


class ThreadPoolExecutor(_Executor, futures.ThreadPoolExecutor):
    """`concurrent.futures.ThreadPoolExecutor`, which also takes a queue's options."""

    __module__ = "tymeac"

    def __init__(
        self,
        max_workers: int | None = None,
        thread_name_prefix: str = "",
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        **options: Value,
    ) -> None:
        prefix = thread_name_prefix or f"ThreadPoolExecutor-{next(_pool_numbers)}"
        make = partial(ThreadPool, prefix, initializer, initargs)
        max_workers = min(32, _cpus() + 4) if max_workers is None else max_workers
        self._set_up(max_workers, initializer, make, options)


class ProcessPoolExecutor(_Executor, futures.ProcessPoolExecutor):
    """`concurrent.futures.ProcessPoolExecutor`, in which a crash fails one future.

    It also takes a queue's options, such as `run_timeout` and `memory_limit`.
    """

    __module__ = "tymeac"

    def __init__(
        self,
        max_workers: int | None = None,
        mp_context: BaseContext | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        *,
        max_tasks_per_child: int | None = None,
        **options: Value,
    ) -> None:
        method = None if mp_context is None else mp_context.get_start_method()
        if max_tasks_per_child is not None:
            if not isinstance(max_tasks_per_child, int):
                raise TypeError("max_tasks_per_child must be an integer")
            if max_tasks_per_child <= 0:
                raise ValueError("max_tasks_per_child must be >= 1")
            if method == "fork":
                raise ValueError("max_tasks_per_child cannot be used with a 'fork' context")
            options["recycle_after"] = int(max_tasks_per_child)
        make = partial(ProcessPool, method, initializer, initargs)
        self._set_up(_cpus() if max_workers is None else max_workers, initializer, make, options)

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """Like `map(fn, *iterables)`. A job is `chunksize` calls, and `buffersize` counts jobs."""
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        if chunksize == 1:
            return super().map(fn, *iterables, timeout=timeout, buffersize=buffersize)
        calls = zip(*iterables, strict=False)
        chunks = iter(lambda: tuple(itertools.islice(calls, chunksize)), ())
        functions = itertools.repeat(fn)
        return _flatten(
            super().map(children.run_all, functions, chunks, timeout=timeout, buffersize=buffersize)
        )


def _flatten(chunks: Iterator[list[T]]) -> Iterator[T]:
    """Keeps no result that it has yielded."""
    for chunk in chunks:
        chunk.reverse()
        while chunk:
            yield chunk.pop()


for _blend in broken.OF_PROCESSES.values():
    setattr(ProcessPoolExecutor, _blend.__name__, _blend)
for _blend in broken.OF_THREADS.values():
    setattr(ThreadPoolExecutor, _blend.__name__, _blend)
