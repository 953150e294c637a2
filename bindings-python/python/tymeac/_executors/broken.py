"""Errors that existing code catches as `BrokenProcessPool` or `BrokenThreadPool`."""

from .._errors import MemoryLimitError, NoWorkerError, StartupError, WorkerCrashError

_KINDS = (MemoryLimitError, NoWorkerError, StartupError, WorkerCrashError)

_blends: dict[tuple[type, bool], type[BaseException]] = {}


def blend(executor: type, standard: type[BaseException], *, is_of_processes: bool) -> None:
    """Each is an attribute of its executor's class, by which name it is shown and pickled."""
    for kind in _KINDS:
        names = {"__module__": "tymeac", "__qualname__": f"{executor.__name__}.{kind.__name__}"}
        _blends[kind, is_of_processes] = made = type(kind.__name__, (kind, standard), names)
        setattr(executor, kind.__name__, made)


def as_broken(error: BaseException, is_of_processes: bool) -> BaseException:
    if blended := _blends.get((type(error), is_of_processes)):
        error.__class__ = blended
    return error
