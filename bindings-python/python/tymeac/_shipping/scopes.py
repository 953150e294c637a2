"""The namespaces and definitions that this process shares with others, and their versions.

A *scope* is a module's globals (a `Namespace`), or a class or top-level function that goes by value
(a `Definition`). A token names it in every process, so what goes out comes back as itself. Each
name in a scope travels as a *parcel*: a pickle of its own, with a version. The parcel called
`SKELETON` says how to find or make the scope itself.

Parcels flow one way. A scope's owner makes them and never accepts any. Elsewhere the scope is a
*mirror*, which accepts parcels and passes on only those that it was given.

A *manifest* has all the parcels that a pickle needs, and a random number.
"""

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice
from threading import RLock
from types import FunctionType, MethodType, ModuleType
from typing import Any, ClassVar, NamedTuple, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary, ref

from .._native import Annex
from . import anatomy, origins

SKELETON = ""
Key = tuple[str, str]  # a scope's token, and a name in it
_WATCHED_ITEMS, _WATCHED_IN_ALL = 64, 128
_CACHED = 512

K = TypeVar("K")
V = TypeVar("V")


class Parcel(NamedTuple):
    version: int  # 0 as first seen; after that, the time at which a rebinding was noticed
    content: bytes | int | str  # a pickle, the number of its annex, or why there is none
    needs: tuple[Key, ...]
    has_instances: bool  # of by-value classes, whose methods may run while it loads
    is_optional: bool = False  # code that goes by value assigns the name too
    alias: tuple[str, str] | None = None  # another module that has the same object, and its name


INHERITED = Parcel(-1, b"", (), False)
"""Stands for the value that a forked worker has of its own. It undoes a later parcel."""


class Process:
    """This process's place among those that exchange parcels."""

    lineage = os.urandom(8).hex()  # shared with forked copies, which have the same modules
    hosts: frozenset[str] = frozenset()  # the lineages that it works for; none in a host
    since = 0  # when its queue started
    tables = RLock()  # never held while pickling, which runs the program's code
    receiving = RLock()


class Baseline:
    """Names as they were on loading, to tell later which of them a worker has changed."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self.names = dict(names)
        self._contents = {name: _contents(value) for name, value in self.names.items()}

    def holds(self, name: str, value: Any) -> bool:
        if name not in self.names or self.names[name] is not value:
            return False
        (sizes, items), (old_sizes, old_items) = _contents(value), self._contents[name]
        return sizes == old_sizes and list(map(id, items)) == list(map(id, old_items))


def _contents(value: Any) -> tuple[list[int], list[Any]]:
    """A limited look inside, enough to notice that a cache or a settings object was filled."""
    sizes: list[int] = []
    found = [value]
    for each in found:  # which grows meanwhile
        if len(found) > _WATCHED_IN_ALL:
            break
        size, items = _look_inside(each, is_outermost=not sizes)
        sizes.append(size)
        found += items
    return sizes, found


def _look_inside(value: Any, is_outermost: bool) -> tuple[int, list[Any]]:
    kind = type(value)  # not isinstance, which would wake a lazy proxy
    for container in (list, tuple, set, deque):
        if issubclass(kind, container):
            return container.__len__(value), list(islice(container.__iter__(value), _WATCHED_ITEMS))
    if issubclass(kind, dict):
        return dict.__len__(value), list(islice(dict.values(value), _WATCHED_ITEMS))
    if kind is FunctionType:
        return 0, list(anatomy.closure(value).values())
    if kind is MethodType:
        return 0, [value.__self__]
    # Such as a logger or a path, which changes by being used.
    is_machinery = not is_outermost and origins.is_standard(str(kind.__module__))
    if kind.__dictoffset__ and not (is_machinery or issubclass(kind, (type, ModuleType))):
        with suppress(AttributeError, TypeError):
            return _look_inside(object.__getattribute__(value, "__dict__"), False)
    return 0, []


class Scope:
    def __init__(self, token: str | None) -> None:
        self.token = token or os.urandom(8).hex()
        self.is_mirror = False
        self.is_loaded = False  # a mirror that this process imported or inherited for itself
        self.baseline = Baseline({})
        self.parcels: dict[str, Parcel] = {}
        self.displaced: dict[str, Any] = {}  # its own values, from before their first parcels
        self.annexes: dict[str, tuple[Parcel, Annex]] = {}  # of its large parcels
        self._seen: dict[str, tuple[int, int, Callable[[], Any]]] = {}
        by_token[self.token] = self

    def target(self) -> Any:
        """The module, class or function."""
        raise NotImplementedError

    def names(self) -> Mapping[str, Any]:
        raise NotImplementedError

    def bind(self, name: str, value: Any) -> None:
        raise NotImplementedError

    def describe(self, name: str) -> str:
        raise NotImplementedError

    def follow(self) -> None:
        """Turn into a mirror that starts from this process's own values."""
        if not self.is_mirror:
            self.is_mirror = self.is_loaded = True
            self.baseline, self.parcels = self._baseline(), {}
            self.annexes, self.displaced = {}, {}

    def _baseline(self) -> Baseline:
        return Baseline(self.names())

    def observe(self, name: str, names: Mapping[str, Any]) -> tuple[int, Any] | None:
        """The version and value of `name` in `names`, if it is bound."""
        with Process.tables:
            try:
                value = names[name]
            except KeyError:
                return None
            version = 0
            if name in self._seen:
                version, identity, held = self._seen[name]
                if identity == id(value) and held() is value:
                    return version, value
                version = max(time.monotonic_ns(), version + 1)
            self._seen[name] = version, id(value), hold(value)
            return version, value

    def refresh(self) -> None:
        """Notice every rebinding so far, and pickle each name anew when it is next needed."""
        if not self.is_mirror:
            names = self.names()
            for name in list(self._seen):
                self.observe(name, names)
            self.parcels, self.annexes = {}, {}


def hold(value: Any) -> Callable[[], Any]:
    """Weakly where possible: a method that uses `super` would keep its class alive."""
    try:
        return ref(value)
    except TypeError:
        return lambda: value


class Namespace(Scope):
    def __init__(self, names: dict[str, Any], token: str | None = None) -> None:
        self.globals = names
        self.name = str(names.get("__name__"))
        self.assigned: set[str] = set()
        module = sys.modules.get(self.name)
        self.module = module if getattr(module, "__dict__", None) is names else None
        self.is_importable = self.module is not None and origins.is_importable(self.name)
        super().__init__(token or (self.name if self.is_importable else None))
        _namespaces[id(names)] = self
        if self.module is not None:
            pinned.add(self)

    def target(self) -> Any:
        return self.module

    def names(self) -> Mapping[str, Any]:
        return self.globals

    def bind(self, name: str, value: Any) -> None:
        self.globals[name] = value

    def describe(self, name: str) -> str:
        return f"the global {name!r} of {self.name}"

    def _baseline(self) -> Baseline:
        if origins.is_library(self.globals):
            return Baseline({})  # so all of it counts as the worker's own
        return _baselines.pop(self.name, None) or Baseline(self.globals)


class Definition(Scope):
    def __init__(self, target: Any, token: str | None = None) -> None:
        self._target = ref(target)  # a program may make a class for each request
        super().__init__(token)
        definitions[target] = self

    def target(self) -> Any:
        return self._target()

    def names(self) -> Mapping[str, Any]:
        target = self.target()
        found = anatomy.attributes(target)
        return found | anatomy.closure(target) if isinstance(target, FunctionType) else found

    def bind(self, name: str, value: Any) -> None:
        anatomy.assign(self.target(), name, value)

    def describe(self, name: str) -> str:
        target = self.target()
        if name.isdigit():
            name = target.__code__.co_freevars[int(name)]
        return f"{name!r} of {target.__qualname__}" if name else str(target.__qualname__)


by_token: WeakValueDictionary[str, Scope] = WeakValueDictionary()
_namespaces: WeakValueDictionary[int, Namespace] = WeakValueDictionary()
_baselines: dict[str, Baseline] = {}
# A scope lives as long as one of these three holds it.
definitions: WeakKeyDictionary[Any, Definition] = WeakKeyDictionary()
users: WeakKeyDictionary[Any, Namespace] = WeakKeyDictionary()
pinned: set[Any] = set()


class Cache(dict[K, V]):
    """What holds only while no parcel changes. It is bounded, since it keeps things alive."""

    _all: ClassVar[WeakValueDictionary[int, Any]] = WeakValueDictionary()

    def __init__(self) -> None:
        self._all[id(self)] = self

    def keep(self, key: K, value: V) -> V:
        if len(self) >= _CACHED:
            self.clear()
        self[key] = value
        return value

    @classmethod
    def clear_all(cls) -> None:
        for reference in cls._all.valuerefs():
            if (cache := reference()) is not None:
                cache.clear()


def new_number() -> int:
    """For a manifest or an annex."""
    return int.from_bytes(os.urandom(8), "little") | 1


def namespace(names: dict[str, Any]) -> Namespace:
    """The scope of these globals."""
    with Process.tables:
        scope = _namespaces.get(id(names))
        if scope is None:
            scope = Namespace(names)
            if Process.hosts and (scope.is_importable or scope.name in origins.MAIN_NAMES):
                scope.follow()
        return scope


def definition(target: Any) -> Definition:
    """The scope of this class or function."""
    with Process.tables:
        return definitions.get(target) or Definition(target)


def everything() -> set[Scope]:
    with Process.tables:
        return set(by_token.values())


def become_worker(hosts: frozenset[str], since: int) -> None:
    """From here on the host's scopes are mirrors, those inherited through a fork included."""
    Process.hosts, Process.since = hosts, since
    for scope in everything():
        scope.follow()


def take_baselines() -> None:
    """Note the program's own modules as loaded, before `open` or a job can change them."""
    _baselines.update((name, Baseline(names)) for name, names in origins.own_modules())


def _after_fork() -> None:
    Process.tables, Process.receiving = RLock(), RLock()
    Cache.clear_all()  # They name annexes, which only the original's workers can fetch.


os.register_at_fork(after_in_child=_after_fork)
