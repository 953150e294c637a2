"""Pickles a value together with every parcel that it needs.

The sender does not know which worker will read a value, so all of its parcels go every time. But
each is pickled once per version, and a worker opens only those that are news to it.
"""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from . import origins, receiving, scopes
from .reducers import Pickler, home_of
from .scopes import SKELETON, Definition, Key, Namespace, Parcel, Scope

_REMEDIES = (
    'Put the script\'s work under `if __name__ == "__main__":`, so that each worker imports the '
    "script and makes its own; or move it to a module that workers can import; or make it in "
    "`open` or an initializer."
)


class _Shipment:
    def __init__(self, parcels: dict[Key, Parcel], payload: bytes) -> None:
        self._arguments = [(key, tuple(parcel)) for key, parcel in parcels.items()], payload

    def __reduce__(self) -> tuple[Any, ...]:
        return receiving.receive, self._arguments


def dumps(value: Any, *, check: bool = False) -> bytes:
    """Pickle `value`; with `check`, fail now for what a fresh interpreter would lack.

    Otherwise that is left to the reader, which may have its own, from `open` or through a fork.
    """
    pickler = Pickler()
    payload = pickler.dumps(value)
    if not pickler.needs:
        return payload
    parcels = _Gathering().gather(pickler.needs)
    if check:
        for (token, name), parcel in parcels.items():
            if isinstance(parcel.content, str) and not _can_do_without(token, name):
                raise TypeError(parcel.content)
    return pickle.dumps(_Shipment(parcels, payload), protocol=4)


def _home(scope: Scope) -> dict[str, Any] | None:
    return scope.globals if isinstance(scope, Namespace) else home_of(scope.target())


def _can_do_without(token: str, name: str) -> bool:
    scope = scopes.by_token[token]
    if name == "__annotations__" or (isinstance(scope, Namespace) and scope.is_importable):
        return True
    return name != SKELETON and origins.guarded_script(_home(scope) or {}) is not None


class _Gathering:
    """One walk over what a value needs, and what that needs in turn."""

    def __init__(self) -> None:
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

    def _enter(self, token: str) -> bool:
        """Hold a scope and its names for the rest of the walk, unless it is gone."""
        if token not in self._scopes:
            scope = scopes.by_token.get(token)
            if scope is None:
                return False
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
        observed = (0, None) if name == SKELETON else scope.observe(name, names)
        if observed is None:
            return None
        version, value = observed
        # A class that the old pickle names may be gone, if the value was changed in place.
        if parcel and parcel.version == version and all(self._enter(t) for t, _ in parcel.needs):
            return parcel
        parcel = scope.parcels[name] = self._pack(scope, name, version, value)
        return parcel

    def _pack(self, scope: Scope, name: str, version: int, value: Any) -> Parcel:
        pickler = Pickler((scope.token, name), _home(scope))
        self._picklers.append(pickler)
        try:
            content = pickler.dumps(pickler.skeleton(scope) if name == SKELETON else value)
        except Exception as error:  # any `__reduce__` may have run
            problem = f"{scope.describe(name)} cannot be sent to a worker ({error}). {_REMEDIES}"
            return Parcel(version, problem, (), False)
        has_instances = any(kind in scopes.definitions for kind in pickler.kinds)
        return Parcel(version, content, tuple(pickler.needs), has_instances)
