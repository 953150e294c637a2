"""Matching a scheduler that a worker's import makes with the one that the host's import made.

Both go by an alias: the file that was being imported, and how many it had made before.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from types import CodeType, FrameType

from ._errors import ForkedError
from ._native import Engine

is_worker = False
_is_loading = False
_made: dict[str, tuple[CodeType, int]] = {}


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """While a template loads its handler, there is no host to ask."""
    global _is_loading
    _is_loading = True
    try:
        yield
    finally:
        _is_loading = False


def is_loading() -> bool:
    return _is_loading


def is_importing() -> bool:
    return _is_loading or _module_being_run() is not None


def statement_being_run() -> tuple[str, int] | None:
    """The file and line of the innermost module that is being run."""
    frame = _module_being_run()
    return frame and (os.path.realpath(frame.f_code.co_filename), frame.f_lineno)


def new_alias() -> str | None:
    """For a scheduler that is being made."""
    if (frame := _module_being_run()) is None:
        return None
    module = frame.f_code
    file = os.path.realpath(module.co_filename)
    last_run, count = _made.get(file, (None, 0))
    _made[file] = module, count + 1 if last_run is module else 1
    return f"{file}:{_made[file][1]}"


def host_engine(alias: str | None) -> Engine | None:
    """The way to the scheduler that one with this alias stands for, if it stands for one."""
    if _is_loading:
        return Engine.stand_in(alias or "")
    if is_worker and alias is not None:
        # A module that only the worker has imported gets a scheduler of its own.
        with contextlib.suppress(ForkedError):
            (engine := Engine.stand_in(alias)).names()
            return engine
    return None


def _module_being_run() -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        code = frame.f_code
        if code.co_name == "<module>" and not code.co_filename.startswith("<"):
            return frame
        frame = frame.f_back
    return None
