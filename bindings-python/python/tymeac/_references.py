"""Handlers that a configuration file names as `MODULE:NAME`."""

import importlib
import sys
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from ._function import Function


def resolve(folder: str, reference: str) -> Callable[..., Any]:
    if folder not in sys.path:
        sys.path.insert(0, folder)
    module, _, name = reference.partition(":")
    found: object = attrgetter(name)(importlib.import_module(module))
    if not callable(found):
        raise TypeError(f"{reference} is a {type(found).__name__}, which cannot be called")
    return found.handler if isinstance(found, Function) else found


class Reference:
    """It is imported as it is unpickled, so a host need not import what its processes run."""

    def __init__(self, folder: str, reference: str) -> None:
        self._arguments = folder, reference

    def __call__(self, *args: object, **kwargs: object) -> object:
        return resolve(*self._arguments)(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve, self._arguments
