"""Hand work to code that may crash, hang or crawl, and stay up."""

from concurrent.futures import CancelledError
from typing import TYPE_CHECKING

from ._client import connect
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
from ._scheduler import Scheduler, get
from ._stalled import StalledRequest
from ._storage import Storage

if TYPE_CHECKING:
    from ._executors.processes import ProcessPoolExecutor
    from ._executors.threads import ThreadPoolExecutor
else:

    def __getattr__(name: str) -> object:
        """The executors derive from the standard ones, which are slow to import."""
        if name == "ProcessPoolExecutor":
            from ._executors import processes as home
        elif name == "ThreadPoolExecutor":
            from ._executors import threads as home
        else:
            raise AttributeError(f"module 'tymeac' has no attribute {name!r}")
        return globals().setdefault(name, getattr(home, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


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
    "ProcessPoolExecutor",
    "Request",
    "RequestTimeoutError",
    "RunTimeoutError",
    "Scheduler",
    "ShutdownError",
    "SkippedError",
    "StalledRequest",
    "StartupError",
    "Storage",
    "ThreadPoolExecutor",
    "TooLargeError",
    "WaitListFullError",
    "WorkerCrashError",
    "WorkerError",
    "connect",
    "get",
    "include_dir",
    "job",
]
