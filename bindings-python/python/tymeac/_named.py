"""The schedulers of this process that have names."""

from __future__ import annotations

import itertools
import weakref
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._scheduler import Scheduler

_numbers = itertools.count()
_by_age: weakref.WeakValueDictionary[int, Scheduler] = weakref.WeakValueDictionary()
# The newest of each name lives until its shutdown, even if nothing but its name leads to it.
_held: dict[str, Scheduler] = {}


def add(scheduler: Scheduler) -> None:
    if scheduler.name is not None:
        _by_age[next(_numbers)] = _held[scheduler.name] = scheduler


def hold(scheduler: Scheduler) -> None:
    if scheduler.name is not None:
        _held.setdefault(scheduler.name, scheduler)


def release(scheduler: Scheduler) -> None:
    if _held.get(scheduler.name or "") is scheduler:
        _held.pop(scheduler.name or "", None)


def find(name: str) -> Scheduler | None:
    """The one that is held, or else the newest that is running, or else the newest."""
    if (held := _held.get(name)) is not None:
        return held
    alive = (reference() for reference in reversed(_by_age.valuerefs()))
    named = (it for it in alive if it is not None and it.name == name)
    return max(named, key=lambda it: it._engine.is_running(), default=None)
