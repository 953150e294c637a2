"""`ThreadPoolExecutor`, and how its scheduler starts."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import thread as standard
from functools import partial
from typing import Any

from .. import _lifetime
from .._options import Value
from . import broken
from .face import Face, cpus
from .initializer import Initializer
from .pool import Pool, stack_limit, stack_option

_pool_numbers = itertools.count()


class ThreadPoolExecutor(Face, standard.ThreadPoolExecutor):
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
        max_workers = min(32, cpus() + 4) if max_workers is None else max_workers
        self._set_up(max_workers, initializer, make, options)


broken.blend(ThreadPoolExecutor, standard.BrokenThreadPool, is_of_processes=False)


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
        options = stack_option(size or stack_limit() or 0) | options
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
