"""Gathers every parcel that a pickle needs.

The sender does not know which worker will read a value, so its manifest has all of them. But each
is pickled once per version, a worker opens only those that are news to it, and it fetches a large
one only then.
"""

import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from enum import EnumMeta
from types import FunctionType, ModuleType, NoneType
from typing import Any

from .._native import Annex, Sightings
from . import origins, receiving, scopes
from .receiving import Records
from .reducers import Pickler, home_of
from .scopes import INHERITED, SKELETON, Definition, Key, Namespace, Parcel, Scope

_LARGE = 4096
_NOT_DATA = (NoneType, int, float, str, bytes, type, FunctionType, ModuleType)

_REMEDIES = (
    'Make it at the top of a script whose work is under `if __name__ == "__main__":`, so that each '
    "worker imports the script and has its own; or in a module that workers can import; or in "
    '`open` or an initializer. An executor with `mp_context=multiprocessing.get_context("fork")` '
    "inherits it."
)


class _Shipment:
    def __init__(self, records: Records, payload: bytes) -> None:
        self._arguments = records, payload

    def __reduce__(self) -> tuple[Any, ...]:
        return receiving.receive, self._arguments


def dumps(
    value: Any, *, check: bool = False, sharing: AbstractContextManager[object] | None = None
) -> bytes:
    """Pickle `value`; with `check`, fail now for what a fresh interpreter would lack.

    Otherwise that is left to the reader, which may have its own, from `open` or through a fork.
    """
    pickler = Pickler()
    with sharing or nullcontext():
        payload = pickler.dumps(value)
    if not pickler.needs:
        return payload
    parcels = Gathering().gather(pickler.needs)
    for key, parcel in parcels.items():
        if check and isinstance(parcel.content, str) and not _can_do_without(key, parcel):
            raise TypeError(parcel.content)
        if isinstance(parcel.content, int) and (check or sharing):
            # For a process that is yet to come, and will not work for the one that has the annex.
            parcels[key] = parcel._replace(content=Annex.fetch(parcel.content) or parcel.content)
    return pickle.dumps(_Shipment(records_of(parcels), payload), protocol=4)


def records_of(parcels: dict[Key, Parcel]) -> Records:
    return [(key, tuple(parcel)) for key, parcel in parcels.items()]


def _home(scope: Scope) -> dict[str, Any] | None:
    return scope.globals if isinstance(scope, Namespace) else home_of(scope.target())


def _can_do_without(key: Key, parcel: Parcel) -> bool:
    scope, name = scopes.by_token[key[0]], key[1]
    is_importable = isinstance(scope, Namespace) and scope.is_importable
    if name == "__annotations__" or is_importable or parcel.is_optional:
        return True
    return name != SKELETON and origins.guarded_script(_home(scope) or {}) is not None


class Gathering:
    """One walk over what a value needs, and what that needs in turn.

    It does not pickle the globals for which `is_inherited(scope, name, value)`.
    """

    def __init__(self, is_inherited: Callable[[Scope, str, Any], bool] | None = None) -> None:
        self.sightings = Sightings()
        self.annexes: list[Annex] = []
        self._is_inherited = is_inherited
        self._scopes: dict[str, tuple[Scope, Mapping[str, Any]]] = {}
        self._picklers: list[Pickler] = []  # each keeps alive what it has pickled

    def gather(self, needs: Iterable[Key]) -> dict[Key, Parcel]:
        """The parcels, each after those that it needs as far as cycles allow."""
        found: dict[Key, Parcel] = {}
        visited: set[Key] = set()
        stack: list[tuple[Key, Parcel | None, Iterator[Key]]] = [(("", ""), None, iter(needs))]
        while stack:
            for key in stack[-1][2]:
                if key not in visited:
                    visited.add(key)
                    if parcel := self._parcel(*key):
                        stack.append((key, parcel, iter(self._needs(key, parcel))))
                        break
            else:
                key, parcel, _ = stack.pop()
                if parcel:
                    found[key] = parcel
        return found

    def annex_the_large(self, parcels: dict[Key, Parcel]) -> None:
        """Leaves only their numbers, and has them in `annexes` for this process's workers."""
        for (token, name), parcel in parcels.items():
            scope, content = self._scopes[token][0], parcel.content
            if isinstance(content, int):  # It came from this process's own host.
                annex = Annex.find(content) or Annex(content, Annex.fetch(content) or b"", [])
            elif isinstance(content, bytes) and len(content) > _LARGE:
                known = scope.annexes.get(name)
                is_known = known is not None and known[0] is parcel and Annex.find(known[1].number)
                annex = known[1] if known and is_known else Annex(scopes.new_number(), content, [])
                scope.annexes[name] = parcel, annex
            else:
                continue
            self.annexes.append(annex)
            parcels[token, name] = parcel._replace(content=annex.number)

    def _enter(self, token: str) -> bool:
        """Hold a scope and its names for the rest of the walk, unless it is gone."""
        if token not in self._scopes:
            scope = scopes.by_token.get(token)
            if scope is None:
                return False
            if isinstance(scope, Definition) and not scope.is_mirror:
                target = scope.target()
                members: Any = target.__members__ if isinstance(target, EnumMeta) else {}
                for owner in (target, *members.values()):
                    self.sightings.add_attributes(owner)
            self._scopes[token] = scope, scope.parcels.copy() if scope.is_mirror else scope.names()
        return True

    def _needs(self, key: Key, parcel: Parcel) -> Iterable[Key]:
        token, name = key
        scope, names = self._scopes[token]
        if name == SKELETON and isinstance(scope, Definition):
            return [*parcel.needs, *((token, name) for name in names)]
        return parcel.needs

    def _parcel(self, token: str, name: str) -> Parcel | None:
        if not self._enter(token):
            return None
        scope, names = self._scopes[token]
        parcel = scope.parcels.get(name)
        if scope.is_mirror and (parcel or name != SKELETON):
            return parcel
        if isinstance(scope, Namespace) and name != SKELETON:
            self.sightings.add_global(scope.globals, name)
        observed = (0, None) if name == SKELETON else scope.observe(name, names)
        if observed is None:
            return None
        version, value = observed
        if self._is_inherited is not None and self._is_inherited(scope, name, value):
            return INHERITED
        # A class that the old pickle names may be gone, if the value was changed in place.
        if parcel and parcel.version == version and all(self._enter(t) for t, _ in parcel.needs):
            return parcel
        if scope.annexes.pop(name, None) is not None:
            scopes.Cache.clear_all()  # or old manifests would keep each old version
        parcel = scope.parcels[name] = self._pack(scope, name, version, value)
        return parcel

    def _pack(self, scope: Scope, name: str, version: int, value: Any) -> Parcel:
        pickler = Pickler((scope.token, name), _home(scope))
        self._picklers.append(pickler)
        try:
            content = pickler.dumps(pickler.skeleton(scope) if name == SKELETON else value)
        except Exception as error:  # any `__reduce__` may have run
            problem = f"{scope.describe(name)} cannot be sent to a worker ({error}). {_REMEDIES}"
            is_optional = isinstance(scope, Namespace) and name in scope.assigned
            return Parcel(version, problem, (), False, is_optional)
        has_instances = any(kind in scopes.definitions for kind in pickler.kinds)
        alias = _alias(scope, name, value) if isinstance(scope, Namespace) else None
        return Parcel(version, content, tuple(pickler.needs), has_instances, alias=alias)


def _alias(scope: Namespace, name: str, value: Any) -> tuple[str, str] | None:
    """Where else a global is one, as after `from module import name`, if it can change in place."""
    if name == SKELETON or issubclass(type(value), _NOT_DATA):
        return None
    for module, found in sys.modules.copy().items():
        is_another = type(found) is ModuleType and found is not scope.module
        if is_another and vars(found).get(name) is value:
            return module, name
    for module, names in origins.own_modules():
        for other, held in names.copy().items() if names is not scope.globals else ():
            if held is value:
                return module, other
    return None
