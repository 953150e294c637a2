"""Hand work to code that may crash, hang or crawl, and stay up."""

from concurrent.futures import CancelledError

from ._errors import (
    ConnectionLostError,
    DeadlockError,
    Error,
    ForkedError,
    HandlerError,
    MemoryLimitError,
    NotFoundError,
    NoWorkerError,
    OverloadedError,
    PartsError,
    RequestTimeoutError,
    RunTimeoutError,
    ShutdownError,
    SkippedError,
    StartupError,
    TooLargeError,
    WaitListFullError,
    WorkerCrashError,
    WorkerError,
)
from ._function import Function
from ._launching import include_dir
from ._native import Job, job
from ._request import Request
from ._scheduler import Scheduler
from ._stalled import StalledRequest
from ._storage import Storage

__all__ = [
    "CancelledError",
    "ConnectionLostError",
    "DeadlockError",
    "Error",
    "ForkedError",
    "Function",
    "HandlerError",
    "Job",
    "MemoryLimitError",
    "NoWorkerError",
    "NotFoundError",
    "OverloadedError",
    "PartsError",
    "Request",
    "RequestTimeoutError",
    "RunTimeoutError",
    "Scheduler",
    "ShutdownError",
    "SkippedError",
    "StalledRequest",
    "StartupError",
    "Storage",
    "TooLargeError",
    "WaitListFullError",
    "WorkerCrashError",
    "WorkerError",
    "include_dir",
    "job",
]
