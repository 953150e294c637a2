"""The exception for each status of the core's error table."""

from __future__ import annotations

import logging
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._request import Request

logger = logging.getLogger("tymeac")

_BY_STATUS: dict[str, type[BaseException]] = {"CANCELLED": CancelledError, "INVALID": ValueError}


class Error(Exception):
    """The base of Tymeac's own errors."""

    __module__ = "tymeac"

    def __init_subclass__(cls, status: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if status is not None:
            cls.__module__ = "tymeac"
            _BY_STATUS[status] = cls


class WaitListFullError(Error, status="WAIT_LIST_FULL"):
    """No wait list of this priority or a later one has room."""


class NoWorkerError(Error, status="NO_WORKER"):
    """The queue is disabled, or all of its workers are stuck."""


class OverloadedError(Error, status="OVERLOADED"):
    """There is no memory, thread or descriptor to spare, or `max_kept` is reached."""


class ShutdownError(Error, status="SHUTDOWN"):
    """The scheduler is shutting down, or has shut down."""


class TooLargeError(Error, status="TOO_LARGE"):
    """The arguments or the result are larger than `max_payload`."""


class HandlerError(Error, status="FAILED"):
    """The handler failed, and there is no exception of its own to raise."""


class PartsError(Error):
    """Not all of a request's `parts` succeeded. The first failure is the `__cause__`."""

    __module__ = "tymeac"

    parts: dict[str, Request[Any]]


class RequestTimeoutError(Error, TimeoutError, status="REQUEST_TIMEOUT"):
    """The request's `timeout`, or the queue's `wait_timeout`, passed."""


class RunTimeoutError(Error, TimeoutError, status="RUN_TIMEOUT"):
    """The handler ran for longer than the queue's `run_timeout`."""


class WorkerCrashError(Error, status="WORKER_CRASH"):
    """The worker process died during the job, by `signal` or with `exit_code`."""

    signal: int | None = None
    exit_code: int | None = None


class MemoryLimitError(Error, status="MEMORY_LIMIT"):
    """The worker process outgrew its memory limit."""


class StartupError(Error, status="STARTUP"):
    """No worker could be opened. If `open` raised, that is the `__cause__`."""


class SkippedError(Error, status="SKIPPED"):
    """A part that this one came after failed."""


class ConnectionLostError(Error, status="CONNECTION_LOST"):
    """A scheduler elsewhere went away; the request may have run."""


class DeadlockError(Error, status="DEADLOCK"):
    """A handler waited for the request, and every worker that might serve it was blocked too."""


class ForkedError(Error, status="FORKED"):
    """The scheduler was used in another process than the one that started it."""


class NotFoundError(Error, LookupError, status="NOT_FOUND"):
    """Nothing has that name or id."""


def make(
    status: str, message: str, cause: BaseException | None, death: tuple[int | None, int | None]
) -> BaseException:
    error = _BY_STATUS[status](message)
    if cause is not None:
        error.__cause__ = cause
    if isinstance(error, WorkerCrashError):
        error.signal, error.exit_code = death
    return error


def of_parts(message: str, parts: dict[str, Request[Any]]) -> PartsError:
    error = PartsError(message)
    error.parts = parts
    failures = (part.exception() for part in parts.values() if not part.cancelled())
    error.__cause__ = next((it for it in failures if it is not None), None)
    return error


def log_stalled(what: str, message: str, error: BaseException) -> None:
    logger.error("%s: %s", what, message, exc_info=error if error.__traceback__ else None)
