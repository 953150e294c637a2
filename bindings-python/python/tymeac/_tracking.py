"""Keeping a worker from starting a resource tracker of `multiprocessing`'s.

When the worker ended, that would remove any shared memory of the host's that it had opened.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any

_MODULE = "multiprocessing.resource_tracker"


def is_shared_memory_in_use() -> bool:
    return "multiprocessing.shared_memory" in sys.modules


def adopt(fd: int | None = None) -> None:
    """Has this process and its forks report to `fd`, to the tracker that they have, or to none."""
    tracker: Any = import_module(_MODULE)._resource_tracker
    tracker._fd = fd or tracker._fd or os.open(os.devnull, os.O_WRONLY)
    _keep_in_forks(True)


@contextlib.contextmanager
def kept_in_forks() -> Iterator[None]:
    _keep_in_forks(True)
    try:
        yield
    finally:
        _keep_in_forks(False)


def _keep_in_forks(is_kept: bool) -> None:
    """Newer Pythons close it in this thread's forks unless they are told not to."""
    if intent := getattr(import_module(_MODULE), "_fork_intent", None):
        intent.preserve_fd = is_kept
