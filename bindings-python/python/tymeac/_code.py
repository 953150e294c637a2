"""A queue's Python code, as its workers get it."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ._native import Job

_COROUTINE = 0x80  # `inspect.CO_COROUTINE`; that module is slow to import.


class Code(NamedTuple):
    handler: Callable[..., object]
    open: Callable[[], object] | None
    close: Callable[[Any], object] | None
    find_scheduler: Callable[[], object]

    @property
    def is_async(self) -> bool:
        """Whether a worker is sure to need an event loop. Others get one if it turns out so."""
        return bool(getattr(getattr(self.handler, "__code__", None), "co_flags", 0) & _COROUTINE)

    def check(self) -> None:
        for role in ("handler", "open", "close"):
            given = getattr(self, role)
            if not callable(given) and (given is not None or role == "handler"):
                raise TypeError(f"{role} must be callable, not {type(given).__name__}")


class RunningJob(NamedTuple):
    """The job of an `async` handler, for its task and those that it starts."""

    job: Job
    serial: int
    loop: object
    task: Callable[[], object]


running_job: ContextVar[RunningJob | None] = ContextVar("tymeac.job", default=None)


def job_of_task() -> Job:
    running = running_job.get()
    if running is None:
        raise RuntimeError("job() works only in a handler, on its own thread")
    return running.job
