"""A scheduler in another process."""

from __future__ import annotations

import os
from typing import Any

from . import _lifetime
from ._arguments import check_names, check_scheduler_name
from ._native import Engine
from ._options import Duration, as_text
from ._scheduler import Scheduler


class Client(Scheduler):
    __module__ = "tymeac"

    def __init__(self, name: str) -> None:
        engine = Engine.connect(name)
        self._set_up(engine.name, None, engine)
        self._wanted, self._engine = name, engine
        _lifetime.add_client(self, engine)
        self.start()

    def _register(self) -> None:
        """It has no address, and its end is its engine's."""

    @property
    def _is_rehearsing(self) -> bool:
        return False

    def start(self) -> None:
        """Connects again, if need be. Any use of it does that too."""
        self._engine.names()

    def shutdown(self, grace: Duration | None = None) -> None:
        """Waits for its own requests, and disconnects. The scheduler itself goes on."""
        try:
            _lifetime.shut_down(self._engine, as_text("grace", grace))
        finally:
            _lifetime.keep_client(self._engine)

    def reload(self, queue: str, library: str | os.PathLike[str] | None = None) -> None:
        check_names(queue)
        self._engine.reload_plugin(queue, library)

    def __repr__(self) -> str:
        return f"<tymeac.Scheduler {self._wanted!r}, elsewhere>"

    def __reduce__(self) -> tuple[Any, ...]:
        return connect, (self._wanted,)


def connect(name: str) -> Scheduler:
    """The scheduler `NAME` or `NAME@PID` that another process of this user runs on this machine.

    It can do all that the host can, but declare queues. If the host goes away its requests end with
    `ConnectionLostError`, and its next use connects again, as it does in a forked copy. Raises
    `NotFoundError` if there is none.
    """
    check_scheduler_name(name)
    return Client(name)
