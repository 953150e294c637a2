"""`ProcessPoolExecutor`, and how its scheduler starts."""

from __future__ import annotations

import contextlib
import itertools
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import process as standard
from functools import partial
from multiprocessing.context import BaseContext
from typing import Any, TypeVar

from .. import _lifetime, _shipping, _template, _tracking
from .._code import Code, apply
from .._options import Value, as_text
from . import broken, children, spawning
from .face import Face, cpus
from .initializer import Initializer
from .pool import LARGEST_STACK, QUEUE, Pool, stack_limit, stack_option

T = TypeVar("T")


class ProcessPoolExecutor(Face, standard.ProcessPoolExecutor):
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
        self._set_up(cpus() if max_workers is None else max_workers, initializer, make, options)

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


broken.blend(ProcessPoolExecutor, standard.BrokenProcessPool, is_of_processes=True)


class ProcessPool(Pool):
    def __init__(
        self,
        method: str | None,
        initializer: Callable[..., object] | None,
        initargs: Iterable[Any],
        options: dict[str, Value],
    ) -> None:
        super().__init__("process", None, stack_option(stack_limit() or LARGEST_STACK) | options)
        self._method, self._keep_fds = method, as_text("keep_fds", options.get("keep_fds"))
        self._initializer = Initializer(initializer, initargs, options["max_workers"])

    def _start(self) -> None:
        _shipping.refresh()
        with contextlib.ExitStack() as provisions:
            if self._method == "fork":
                self._prepare_fork(provisions)
            else:
                self._prepare_spawn(provisions)
            with _tracking.kept_in_forks():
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
