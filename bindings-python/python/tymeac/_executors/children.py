"""What an executor's worker does as it opens and closes, to be like a standard one."""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import io
import itertools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from functools import cached_property
from multiprocessing import context, process, util
from typing import Any, NamedTuple, TypeVar

from .. import _lifetime, _template, _tracking
from .initializer import Initializer

T = TypeVar("T")

starters: frozenset[tuple[str, int] | None] = frozenset()
"""The statements of modules that started the executors which this process descends from."""

# Neither has a public face for what is done here.
_process: Any = process
_util: Any = util


class Heritage(NamedTuple):
    """What a child of `multiprocessing` knows of its parent."""

    method: str | None
    name: str
    pid: int
    identity: tuple[int, ...]
    authkey: bytes

    @classmethod
    def now(cls, method: str | None) -> Heritage:
        own = _process.current_process()
        method = method or multiprocessing.get_start_method(allow_none=True)
        method = method if method in multiprocessing.get_all_start_methods() else None
        return cls(method, own.name, os.getpid(), own._identity, bytes(own.authkey))

    def assume(self) -> None:
        """Makes this process such a child."""
        own = _process.current_process()
        own._identity = (*self.identity, _template.worker_number)
        kind = {"fork": "Fork", "forkserver": "ForkServer"}.get(self.method or "", "Spawn")
        own.name = f"{kind}Process-{':'.join(map(str, own._identity))}"
        own.authkey, own._config["daemon"], own._parent_pid = self.authkey, False, self.pid
        _process._process_counter, _process._children = itertools.count(1), set()
        _process._parent_process = _Parent(self.name, self.pid, None)
        if self.method is not None:
            context._force_start_method(self.method)


class _Parent(_process._ParentProcess):  # type: ignore[misc]
    """A worker does not outlive its host."""

    @cached_property
    def sentinel(self) -> int:
        """For a watchdog to wait on. It never becomes ready."""
        return os.pipe()[0]

    def is_alive(self) -> bool:
        return True

    def join(self, timeout: float | None = None) -> None:
        threading.Event().wait(timeout)


class Descriptor(NamedTuple):
    """One that the workers inherit."""

    fd: int

    def detach(self) -> int:
        return self.fd


class Imports(NamedTuple):
    """Unpickling it imports these modules. One that fails is left to the jobs that need it."""

    names: list[str]

    def __reduce__(self) -> tuple[Any, ...]:
        return _import_all, (self.names,)


def _import_all(names: list[str]) -> None:
    for name in names:
        with contextlib.suppress(Exception):
            importlib.import_module(name)


def prepare_template(
    heritage: Heritage, tracker: int | None, statements: frozenset[tuple[str, int] | None]
) -> None:
    global starters
    starters = statements
    heritage.assume()
    _tracking.adopt(tracker)
    # While it is set, importing the script cannot start a process.
    _process.current_process()._inheriting = True


def open_spawned(heritage: Heritage, initializer: bytes, _imported: object) -> None:
    del _process.current_process()._inheriting
    heritage.assume()
    if not _template.is_loaded_by_worker:
        # They guard what all the workers share with their template, such as a temporary folder.
        _disown_finalizers()
        _util._run_after_forkers()
    _initialize(pickle.loads(initializer))


def open_forked(heritage: Heritage, initializer: Initializer) -> None:
    heritage.assume()
    _tracking.adopt()
    atexit._clear()
    _disown_finalizers()
    _util._finalizer_registry.clear()
    _util._run_after_forkers()
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(handler := signal.getsignal(number)):
            signal.signal(number, handler)  # The template had put the default in its place.
    _initialize(initializer)


def _initialize(initializer: Initializer) -> None:
    try:
        initializer.run(_template.worker_number)
    except BaseException:
        # No `close` follows a failed `open`, and what was put on a Queue would be lost.
        _util._exit_function()
        raise


def _disown_finalizers() -> None:
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False


def close(_state: None) -> None:
    """What the end of an interpreter would do, though with less cleaning up."""
    threading._shutdown()  # type: ignore[attr-defined]
    _lifetime.shut_down_all()
    atexit._run_exitfuncs()
    _util._exit_function()  # It waits until what was put on a Queue has been sent.
    for found in gc.get_objects():  # which leaves out the template's
        if issubclass(type(found), _FILE) and found not in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                found.flush()


# The class in C beneath `IOBase`, which is much quicker to test for.
_FILE = io.IOBase.__base__ or io.IOBase


def run_all(function: Callable[..., T], calls: Iterable[tuple[Any, ...]]) -> list[T]:
    """The job of one chunk of a `map`."""
    return [function(*args) for args in calls]
