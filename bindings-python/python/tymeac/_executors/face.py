"""What the two executors have in common. Their `submit` is native."""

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
from .pool import Pool, Seat

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from .._function import RequestOptions
    from .._scheduler import Scheduler

T = TypeVar("T")

_MOST_WORKERS = 10_000


def cpus() -> int:
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1


class Face(ExecutorBase, futures.Executor):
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
