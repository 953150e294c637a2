"""Tells whether the host's copy of a global is news to a worker that has its own.

If it is not, the worker's stays, and so stays identical to what the module's other objects hold.
"""

import pickle
from contextlib import suppress
from itertools import count
from types import CodeType, FunctionType
from typing import Any

from . import anatomy, special

_MOST_OBJECTS = 200_000


def is_alike(own: Any, sent: Any) -> bool:
    if (mapping := special.reduce_mapped(sent)) is not None:
        return mapping == special.reduce_mapped(own)  # without reading the file
    with suppress(Exception):
        if own is sent or (type(own) is type(sent) and (own == sent) is True):
            return True
    with suppress(Exception):
        if _Digest().of(own) == _Digest().of(sent):
            return True
    with suppress(Exception):
        return _Outline(count()).of(own) == _Outline(count()).of(sent)
    return False


class _Hash:
    def __init__(self) -> None:
        import hashlib  # It is slow to import, and most workers never get here.

        self.state = hashlib.sha256()
        self.write = self.state.update


class _Digest(pickle.Pickler):
    def __init__(self) -> None:
        self._hash = _Hash()
        super().__init__(self._hash, protocol=4)

    def of(self, value: Any) -> bytes:
        self.dump(value)
        return self._hash.state.digest()


class _Outline(_Digest):
    """Slower, but it takes closures, and ignores the order of sets and which strings are one."""

    def __init__(self, objects: "count[int]") -> None:
        super().__init__()
        self._objects = objects

    def persistent_id(self, value: Any) -> Any:
        if next(self._objects) > _MOST_OBJECTS:
            raise OverflowError
        kind = type(value)
        if kind is str:
            return value.encode(errors="surrogatepass")
        if issubclass(kind, type):
            return id(value)
        if kind is set or kind is frozenset:
            # One that leads back to itself ends in a `RecursionError`.
            return kind, sorted(_Outline(self._objects).of(it) for it in value)
        return None

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not FunctionType:
            return NotImplemented
        code = value.__code__
        constants = [it for it in code.co_consts if type(it) is not CodeType]  # -1 hashes as -2
        place = id(value.__globals__), code.co_firstlineno, hash(code), constants
        return tuple, place, (anatomy.closure(value), anatomy.attributes(value))
