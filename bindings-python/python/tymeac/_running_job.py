"""Which job the present asyncio task works for."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ._native import Job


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
