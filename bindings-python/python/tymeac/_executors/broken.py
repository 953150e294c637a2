"""Errors that existing code catches as `BrokenProcessPool` or `BrokenThreadPool`."""

from concurrent.futures.process import BrokenProcessPool
from concurrent.futures.thread import BrokenThreadPool

from .._errors import MemoryLimitError, NoWorkerError, StartupError, WorkerCrashError

_KINDS = (MemoryLimitError, NoWorkerError, StartupError, WorkerCrashError)


def _blend(executor: str, standard: type[BaseException]) -> dict[type, type[BaseException]]:
    """Each is an attribute of its executor's class, by which name it is shown and pickled."""
    return {
        kind: type(
            kind.__name__,
            (kind, standard),
            {"__module__": "tymeac", "__qualname__": f"{executor}.{kind.__name__}"},
        )
        for kind in _KINDS
    }


OF_PROCESSES = _blend("ProcessPoolExecutor", BrokenProcessPool)
OF_THREADS = _blend("ThreadPoolExecutor", BrokenThreadPool)


def as_broken(error: BaseException, is_of_processes: bool) -> BaseException:
    if blend := (OF_PROCESSES if is_of_processes else OF_THREADS).get(type(error)):
        error.__class__ = blend
    return error
