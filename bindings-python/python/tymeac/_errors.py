"""The exception for each status of the core's error table."""

from __future__ import annotations

import itertools
import logging
import sys
import traceback
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._request import Request

logger = logging.getLogger("tymeac")

_MAX_FRAMES = 100
_BY_STATUS: dict[str, type[BaseException]] = {"CANCELLED": CancelledError, "INVALID": ValueError}


class Error(Exception):
    """The base of Tymeac's own errors."""

    __module__ = "tymeac"

    def __init_subclass__(cls, status: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if status is not None:
            cls.__module__ = "tymeac"
            _BY_STATUS[status] = cls


class WorkerError(Error):
    """The base of those with a post-mortem, which their message has too."""

    __module__ = "tymeac"

    signal: int | None = None
    exit_code: int | None = None
    stack: str = ""
    """Where the worker was: a line for each frame, most recent call first."""
    stderr: str = ""
    """The end of what a process's job wrote to standard error."""


class WaitListFullError(Error, status="WAIT_LIST_FULL"):
    """No wait list of this priority or a later one has room."""


class NoWorkerError(Error, status="NO_WORKER"):
    """The queue is disabled, or all of its workers are stuck."""


class OverloadedError(Error, status="OVERLOADED"):
    """`max_in_flight`, `max_bytes` or `max_kept` is reached, or the system has no more to give."""


class ShutdownError(Error, status="SHUTDOWN"):
    """The scheduler is shutting down, or has shut down."""


class TooLargeError(Error, status="TOO_LARGE"):
    """The arguments or the result are larger than `max_payload`."""


class HandlerError(Error, status="FAILED"):
    """The handler failed, and there is no exception of its own to raise."""

    code: int = 0
    """What a plugin returned."""


class PartsError(Error):
    """Not all of a request's `parts` succeeded. The first failure is the `__cause__`."""

    __module__ = "tymeac"

    parts: dict[str, Request[Any]]


class RequestTimeoutError(Error, TimeoutError, status="REQUEST_TIMEOUT"):
    """The request's `timeout`, or the queue's `wait_timeout`, passed."""


class RunTimeoutError(WorkerError, TimeoutError, status="RUN_TIMEOUT"):
    """The handler ran for longer than the queue's `run_timeout`."""


class WorkerCrashError(WorkerError, status="WORKER_CRASH"):
    """The worker process died during the job, by `signal` or with `exit_code`."""


class MemoryLimitError(WorkerError, status="MEMORY_LIMIT"):
    """The worker process outgrew the queue's `memory_limit`."""


class StartupError(WorkerError, status="STARTUP"):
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
    status: str,
    message: str,
    cause: BaseException | None,
    facts: tuple[int, int | None, int | None, str, str],
    stuck_thread: int | None,
) -> BaseException:
    code, signal, exit_code, stack, stderr = facts
    if stuck_thread is not None and (stack := stack_of(stuck_thread)):
        message += "\nstack, most recent call first:" + "\n  ".join(["", *stack.splitlines()])
    error = _BY_STATUS[status](message)
    if cause is not None:
        error.__cause__ = cause
    if isinstance(error, HandlerError):
        error.code = code
    if isinstance(error, WorkerError):
        error.signal, error.exit_code, error.stack, error.stderr = signal, exit_code, stack, stderr
    return error


def stack_of(thread: int) -> str:
    """In the form that `faulthandler` gives that of a process."""
    frame = sys._current_frames().get(thread)
    frames = itertools.islice(traceback.walk_stack(frame), _MAX_FRAMES) if frame else ()
    return "".join(
        f'File "{it.f_code.co_filename}", line {line} in {it.f_code.co_name}\n'
        for it, line in frames
    )


def standard_cause(error: BaseException) -> BaseException:
    """For a value that cannot be pickled, a standard executor raises what pickle raised."""
    cause = error.__cause__
    if type(error) is not TypeError or cause is None or type(cause) is TypeError:
        return error
    vars(cause).setdefault("__notes__", []).append(str(error).partition(":")[0])
    return cause


def of_parts(message: str, parts: dict[str, Request[Any]]) -> PartsError:
    error = PartsError(message)
    error.parts = parts
    failures = (part.exception() for part in parts.values() if not part.cancelled())
    error.__cause__ = next((it for it in failures if it is not None), None)
    return error


def status_of(error: BaseException) -> str:
    return next((status for status, kind in _BY_STATUS.items() if isinstance(error, kind)), "")


def log_event(
    kind: str, queue: str, message: str, error: BaseException | None, is_told_to_callers: bool
) -> None:
    # A program that has set up no logging would have each crash printed, as well as raised.
    if not is_told_to_callers or logger.hasHandlers():
        logger.log(
            logging.WARNING if error is None else logging.ERROR,
            "%s",
            message,
            exc_info=error if error is not None and error.__traceback__ else None,
            extra={"event": kind, "queue": queue},
        )
