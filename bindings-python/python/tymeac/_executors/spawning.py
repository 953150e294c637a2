"""Packing what the workers of a fresh template need, as `multiprocessing` would for one child."""

from __future__ import annotations

import contextlib
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing import context, resource_tracker
from typing import Any

from .. import _origin, _shipping, _tracking
from .._shipping import origins, scopes
from . import children
from .children import Descriptor, Heritage
from .initializer import Initializer


class Spawner(contextlib.ExitStack):
    """To `multiprocessing`, the `Popen` of a child. It keeps what the workers need."""

    DupFd = Descriptor

    def __init__(self, method: str | None) -> None:
        super().__init__()
        self._heritage = Heritage.now(method)
        self.descriptors: list[int] = []
        statement = _origin.statement_being_run()
        if statement in children.starters and statement is not None:
            raise RuntimeError(
                "a worker is importing {}, which starts workers of its own at line {}, and so on "
                'without end. Put that under `if __name__ == "__main__":`'.format(*statement)
            )
        self._starters = children.starters | {statement}

    def duplicate_for_child(self, fd: int) -> int:
        """The program may close its own before a template has started, or the next one."""
        self.descriptors.append(copy := os.dup(fd))
        self.callback(os.close, copy)
        return copy

    def pack(self, initializer: Initializer, first_function: object) -> Callable[[], None]:
        """The `open` of the workers. Loading it has the template do their imports."""
        # A semaphore's name goes with its object.
        self.callback(lambda _: None, initializer)
        try:
            packed = _shipping.dumps(initializer, sharing=self._sharing())
        except Exception as error:
            raise TypeError(f"cannot pickle the initializer or initargs: {error}") from error
        # An initializer may have to come before the import of a job's function.
        modules = [*self._preloads(), _home_of(initializer.function or first_function)]
        imports = children.Imports([it for it in modules if origins.is_importable(it)])
        return partial(children.open_spawned, self._heritage, packed, (_script(), imports))

    def prelude(self) -> Callable[[], None]:
        """For the template. Call it after `pack`, which may have started the resource tracker."""
        tracker: Any = resource_tracker._resource_tracker
        # Starting it for nothing would leave a process behind.
        is_needed = tracker._fd or _tracking.is_shared_memory_in_use()
        fd = self.duplicate_for_child(tracker.getfd()) if is_needed else None
        return partial(children.prepare_template, self._heritage, fd, self._starters)

    def _preloads(self) -> list[str]:
        module = sys.modules.get("multiprocessing.forkserver")
        is_used = module is not None and self._heritage.method == "forkserver"
        return list(module._forkserver._preload_modules) if module and is_used else []

    @contextlib.contextmanager
    def _sharing(self) -> Iterator[None]:
        context.set_spawning_popen(self)  # type: ignore[arg-type]
        try:
            yield
        finally:
            context.set_spawning_popen(None)


def _home_of(function: Any) -> str:
    while isinstance(function, partial):
        function = function.func
    return str(getattr(function, "__module__", None))


def _script() -> scopes.Namespace | None:
    """The program's own main script, if it can be imported. That of a tool it runs in can wait."""
    names = vars(sys.modules["__main__"])
    path = origins.guarded_script(names)
    homes = ("scripts", "stdlib", "purelib", "platlib")
    if path is None or path.startswith(tuple(sysconfig.get_path(it) + os.sep for it in homes)):
        return None
    return scopes.namespace(names)
