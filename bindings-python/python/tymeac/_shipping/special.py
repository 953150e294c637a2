"""Where a pickler writes, and what every one must treat apart: arrays, and the objects that
`multiprocessing` knows how to send."""

import os
import sys
from functools import partial
from pickle import PickleBuffer
from types import MethodDescriptorType, MethodType, WrapperDescriptorType
from typing import Any
from weakref import getweakrefcount

from . import origins

_LARGE = 4096
# `multiprocessing` has reducers for these too, from before pickle had its own.
_ORDINARY = frozenset({MethodType, MethodDescriptorType, WrapperDescriptorType, partial})


def _pickling_of(kind: Any) -> tuple[object, ...]:
    return kind.__reduce_ex__, kind.__reduce__, getattr(kind, "__getstate__", None)


_ORDINARY_PICKLING = _pickling_of(object)


class Output:
    """A pickler's file. The memory of large arrays stays out of it, unless it `is_alone`."""

    def __init__(self, is_alone: bool = False, may_outlast_us: bool = False) -> None:
        self.frames: list[Any] = []
        self.write = self.frames.append
        self.buffers: list[tuple[memoryview, bool]] = []  # with whether each is a private copy
        self.ordinary: set[int] = set()  # the ids of kinds that have needed nothing special
        self.may_own = False  # something that the pickle only names, and that goes when it does
        self._is_alone, self._may_outlast_us = is_alone, may_outlast_us
        self._copies: dict[int, Any] = {}
        self._shared: dict[int, tuple[Any, Any]] = {}

    @property
    def settings(self) -> dict[str, Any]:
        """Protocol 4 is the newest under which every array arrives writable by itself."""
        return {"protocol": 4} if self._is_alone else {"protocol": 5, "buffer_callback": self.keeps}

    def keeps(self, buffer: PickleBuffer) -> bool:
        """Whether `buffer` is to go in the pickle itself."""
        view = buffer.raw()
        if view.nbytes > _LARGE:
            self.buffers.append((view, id(view.obj) in self._copies))
        return view.nbytes <= _LARGE

    def start_again(self) -> None:
        self.frames.clear()
        self.ordinary.clear()
        self.buffers.clear()

    def reduce(self, value: Any) -> Any:
        """The reduction of an instance, or `None` if it needs no special one."""
        kind = type(value)
        if kind.__module__ == "numpy" and kind.__name__ == "ndarray":
            return None if self._is_alone else self._reduce_array(value)
        self.may_own = self.may_own or _may_own(value)
        if kind.__module__ == "multiprocessing.synchronize":
            return _check_lock(value)
        if (reducer := self._sharing_reducer(kind)) is None:
            self.ordinary.add(id(kind))
            return None
        # Once, even if the pickle is started again: it may set a descriptor aside for the reader.
        if id(value) not in self._shared:
            self._shared[id(value)] = value, reducer(value)
        return self._shared[id(value)][1]

    def _sharing_reducer(self, kind: type) -> Any:
        pickler = getattr(sys.modules.get("multiprocessing.reduction"), "ForkingPickler", None)
        if pickler is None or type(kind).__hash__ is None or kind in _ORDINARY:
            return None
        reducer = pickler._extra_reducers.get(kind)
        # PyTorch's would have the reader fetch a tensor from this process, which may have ended.
        is_copied = self._may_outlast_us and getattr(reducer, "__module__", "").startswith("torch.")
        return None if is_copied else reducer

    def _reduce_array(self, array: Any) -> Any:
        """numpy would keep a read-only one read-only, and copy a scattered one three times."""
        if array.dtype.hasobject or (array.flags.writeable and array.flags.forc):
            return None
        copy = array.copy("A")
        self._copies[id(copy)] = copy
        return copy.__reduce_ex__(5)


def _may_own(value: Any) -> bool:
    """Whether it has a finalizer, or could be hiding from the pickler something that has."""
    kind: Any = type(value)
    if kind.__module__ == "builtins":
        return False
    if getweakrefcount(value) or hasattr(kind, "__del__"):
        return True
    is_plain_data = origins.is_standard(module := str(kind.__module__)) or module.startswith(
        "numpy"
    )
    return not is_plain_data and _pickling_of(kind) != _ORDINARY_PICKLING


def _check_lock(value: Any) -> None:
    """One of a fork context has no name by which another process could open it."""
    is_for_a_child = sys.modules["multiprocessing.context"].get_spawning_popen() is not None
    if is_for_a_child and hasattr(value, "_semlock") and value._semlock.name is None:
        raise TypeError(
            "a Lock, Queue, Value or the like was made in a fork context, so only a fork can carry "
            'it. Give the executor `mp_context=multiprocessing.get_context("fork")`, or make the '
            'object with `multiprocessing.get_context("spawn")`'
        )


def check_global(value: Any) -> None:
    """Pickle would send the number of a connection's descriptor, which means nothing elsewhere."""
    connection = getattr(sys.modules.get("multiprocessing.connection"), "Connection", ())
    if issubclass(type(value), connection):
        raise TypeError("cannot pickle 'Connection' object")


def reduce_mapped(value: Any) -> tuple[Any, ...] | None:
    """A global that maps a file is mapped again. A copy could be huge, and would lose writes."""
    kind = type(value)
    if kind is not getattr(sys.modules.get("numpy"), "memmap", None):
        return None
    is_whole = type(value.base).__name__ == "mmap"  # A slice keeps the offset of its whole.
    if not is_whole or value.mode == "c" or not os.path.isfile(value.filename or ""):
        return None
    mode, order = "r" if value.mode == "r" else "r+", "C" if value.flags.c_contiguous else "F"
    return kind, (value.filename, value.dtype, mode, value.offset, value.shape, order)
