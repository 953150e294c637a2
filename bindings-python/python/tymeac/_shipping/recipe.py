"""Starts a queue's processes: what the host sends to the template, and what each worker renews."""

import os
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from . import origins, scopes, seeds
from .scopes import Process

Hook = Callable[..., Any]


def dumps(value: Any, *, sharing: AbstractContextManager[object] | None = None) -> bytes:
    """Pickle `value` for `pickle.loads`, sending by value what the reader could not import.

    Within `sharing`, `multiprocessing` lets its objects be pickled for a process that is to come.
    """
    from . import sending

    return sending.dumps(value, sharing=sharing)


def refresh() -> None:
    """For a queue that starts: it must not get what was pickled for an earlier one."""
    origins.forget_searches()
    for scope in scopes.everything():
        scope.refresh()
    scopes.Cache.clear_all()


def capture(handler: Hook, open: Hook | None, close: Hook | None) -> bytes:
    """The recipe from which a template gets these callables, with their globals as they are now.

    Raises `TypeError` if they cannot be sent.
    """
    from . import sending

    refresh()
    try:
        # In one pickle, so that they share what they share here: an instance, a closure's cell.
        callables = sending.dumps((handler, open, close), check=True)
    except Exception as error:
        raise TypeError(f"cannot pickle the handler, `open` or `close`: {error}") from error
    directory = None
    with suppress(OSError):  # it may have been removed
        directory = os.getcwd()
    path = origins.search_path()
    hosts = Process.hosts | {Process.lineage}
    return pickle.dumps((path, list(sys.argv), directory, hosts, time.monotonic_ns(), callables))


def restore(recipe: bytes) -> tuple[Hook, Hook | None, Hook | None]:
    """Make this process look like the host, and load the handler, `open` and `close`."""
    sys.path[:], sys.argv[:], directory, hosts, since, callables = pickle.loads(recipe)
    if directory is not None:
        with suppress(OSError):
            os.chdir(directory)
    origins.forget_searches()
    scopes.become_worker(hosts, since)
    handler, open, close = pickle.loads(callables)
    scopes.take_baselines()
    return handler, open, close


def inherit() -> None:
    """In place of `restore`, for a template that was forked from the host."""
    scopes.become_worker(Process.hosts | {Process.lineage}, time.monotonic_ns())
    scopes.take_baselines()


def has_generators() -> bool:
    """Whether one of the program's own modules has a random generator."""
    own = (names for _, names in origins.own_modules() if "__file__" in names)
    return any(seeds.is_generator(value) for names in own for value in names.values())


def reseed() -> None:
    """Give a newly forked worker its own random seeds."""
    seeds.renew()
