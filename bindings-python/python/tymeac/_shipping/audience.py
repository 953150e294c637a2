"""Pickles a request's values, and remembers the manifests that they need.

A program passes the same few functions and classes again and again. Once each has been taken apart,
plain pickle can write its token, and the manifest from last time serves until something is rebound.
"""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any
from weakref import ref

from .._native import Annex, Manifest, Sightings
from . import exception_state, origins, receiving, scopes
from .inheritance import Inheritance
from .scopes import SKELETON, Cache, Key
from .special import Output

_FUNCTIONS = (FunctionType, type(lru_cache(len)))

# The labels of what goes by name. There are only as many as the program has functions.
_pinned: dict[bytes, tuple[Annex, Manifest]] = {}
os.register_at_fork(after_in_child=_pinned.clear)


class _NeedsTakingApartError(Exception):
    pass


class _QuickPickler(pickle.Pickler):
    output: Output
    needs: dict[Key, None]

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if id(kind) in self.output.ordinary:
            return NotImplemented
        if kind in _FUNCTIONS or issubclass(kind, type):
            if "<" not in value.__qualname__ and _can_import(value.__module__):
                return NotImplemented
            if (scope := scopes.definitions.get(value)) is None:
                raise _NeedsTakingApartError
            self.needs[scope.token, SKELETON] = None
            return receiving.target_of, (scope.token,)
        if issubclass(kind, BaseException):
            return exception_state.reduce(value) or NotImplemented
        return self.output.reduce(value) or NotImplemented


def _can_import(module: str) -> bool:
    """An installed package may list modules that no finder knows, and will in a worker too."""
    return origins.is_importable(module) or origins.is_library(vars(sys.modules[module]))


def _names_main(frames: list[Any]) -> bool:
    """Plain pickle succeeds on whatever gives its own name, which a worker may not know.

    A frame that does not begin as one is the contents of a large `bytes` or string.
    """
    return any(b"_main__" in it for it in frames if it[:1] in (pickle.PROTO, pickle.FRAME))


class Audience:
    """The readers of a pickle, as far as they decide what has to go with it."""

    def __init__(self, can_fetch: bool, inheritance: Inheritance | None = None) -> None:
        """If they `can_fetch`, they are this process's workers. Forked ones have `inheritance`."""
        self.labels: Cache[int, tuple[ref[Any], Manifest]] = Cache()
        self._manifests: Cache[object, Manifest] = Cache()
        self._can_fetch = can_fetch
        self._is_inherited = None if inheritance is None else inheritance.has

    def pickle(self, value: Any) -> tuple[list[Any], list[Any], Manifest | None, bool]:
        """The frames, the large buffers, the manifest if one is needed, and `may_own`."""
        output = Output(False, not self._can_fetch)
        needs = _dump(value, output)
        if not needs:
            return output.frames, output.buffers, None, output.may_own
        manifest = self._manifests.get(key := tuple(needs))
        if manifest is None or not manifest.is_current():
            manifest = self._manifests.keep(key, self._gather(needs, lambda records: records))
        return output.frames, output.buffers, manifest, output.may_own

    def label(self, function: Any) -> Manifest | None:
        """A manifest that has `function` itself, unless that has state of its own to bring."""
        if not _is_stateless(function):
            return None
        # A lambda in a loop is a new function each time round.
        key = (function.__code__, id(function.__globals__)) if _is_local(function) else None
        manifest = self._manifests.get(key)
        if manifest is None or not manifest.is_current():
            needs = _dump(function, output := Output(is_alone=True))
            payload, path = b"".join(output.frames), origins.search_path()
            if not needs:
                manifest = _pin(payload, pickle.dumps((path, [], payload)))
            else:
                manifest = self._gather(needs, lambda records: (path, records, payload))
            if key is not None:
                self._manifests.keep(key, manifest)
        self.labels.keep(id(function), (ref(function), manifest))
        return manifest

    def _gather(self, needs: dict[Key, None], wrap: Callable[[Any], object]) -> Manifest:
        from . import sending

        gathering = sending.Gathering(self._is_inherited)
        parcels, number = gathering.gather(needs), scopes.new_number()
        if self._can_fetch:
            gathering.annex_the_large(parcels)
        content = pickle.dumps(wrap(sending.records_of(parcels)))
        records = Annex(number, content, gathering.annexes) if self._can_fetch else content
        return Manifest(number, records, gathering.sightings)


def _dump(value: Any, output: Output) -> dict[Key, None]:
    """Returns what the pickle needs."""
    with suppress(Exception):
        quick = _QuickPickler(output, **output.settings)
        quick.output, quick.needs = output, {}
        quick.dump(value)
        if not _names_main(output.frames):
            return quick.needs
    from .reducers import Pickler

    output.start_again()
    pickler = Pickler(output=output)
    pickler.dump(value)
    return pickler.needs


def _is_stateless(function: Any) -> bool:
    kind = type(function)
    if kind is BuiltinFunctionType:
        return isinstance(function.__self__, ModuleType)
    if kind is FunctionType and _is_local(function):
        extras = function.__closure__, function.__defaults__, function.__kwdefaults__
        return not (any(extras) or vars(function))
    return issubclass(kind, type) or (kind in _FUNCTIONS and _is_at_its_name(function))


def _is_local(function: Any) -> bool:
    return type(function) is FunctionType and "<" in function.__qualname__


def _is_at_its_name(function: Any) -> bool:
    """A decorator's wrapper that is not has taken the name of another, and is a closure."""
    names = getattr(sys.modules.get(function.__module__), "__dict__", {})
    return origins.depth_at(names.__getitem__, function) is not None


def _pin(payload: bytes, content: bytes) -> Manifest:
    number = scopes.new_number()
    new = Annex(number, content, []), Manifest(number, None, Sightings())
    return _pinned.setdefault(payload, new)[1]


own_workers = Audience(can_fetch=True)
anyone = Audience(can_fetch=False)
