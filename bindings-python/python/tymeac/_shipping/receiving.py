"""Loads a value that came with parcels, and decides what each parcel may change."""

import builtins
import pickle
import sys
import threading
import traceback
from collections.abc import Callable
from importlib import import_module
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from .._native import Annex
from . import anatomy, origins, scopes, seeds
from .likeness import is_alike
from .scopes import INHERITED, SKELETON, Cache, Definition, Key, Namespace, Parcel, Process, Scope

Address = tuple[Namespace, str, int, list[Any]]  # home, qualified name, depth, fingerprint


class _Delivery(threading.local):
    def __init__(self) -> None:
        self.pending: dict[Key, Parcel] = {}
        self.alive: list[Any] = []  # scopes and targets that nothing else may hold yet


_delivery = _Delivery()


Records = list[tuple[Key, tuple[Any, ...]]]

labelled: Cache[int, Callable[..., Any]] = Cache()
"""The functions that executors' jobs have brought, by the numbers of their manifests."""
_taken_in: Cache[int, list[Callable[[], Any]]] = Cache()


def receive(records: Records, payload: bytes) -> Any:
    """Take in the parcels that are news here, then load the value that needs them."""
    _alive = _open_all(records)
    return pickle.loads(payload)


def take_in(number: int, inline: bytes) -> list[Any]:
    """Take in a manifest, if that has not been done. Returns what its pickle needs kept alive."""
    if (known := _taken_in.get(number)) is not None:
        alive = [found for reference in known if (found := reference()) is not None]
        if len(alive) == len(known):
            return alive
    with Process.receiving:
        alive = _open_all(pickle.loads(inline or _fetch(number)))
        _taken_in.keep(number, [scopes.hold(it) for it in alive if it is not None])
    return alive


def load_labelled(number: int) -> Callable[..., Any]:
    path, records, payload = pickle.loads(_fetch(number))
    sys.path.extend([entry for entry in path if entry not in sys.path])
    return labelled.keep(number, receive(records, payload))


def explain(error: BaseException) -> BaseException:
    """A better error than a `NameError`, if the name is one that could not be sent."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if type(error) is NameError and frames:
        parcel = scopes.namespace(frames[-1].f_globals).parcels.get(error.name or "")
        if parcel is not None and isinstance(parcel.content, str):
            return TypeError(parcel.content).with_traceback(error.__traceback__)
    return error


def _fetch(number: int) -> bytes:
    if (content := Annex.fetch(number)) is None:
        raise LookupError("the host has replaced it since")
    return content


def _open_all(records: Records) -> list[Any]:
    outer = _delivery.pending, _delivery.alive
    alive: list[Any] = []
    pending: dict[Key, Parcel] = {}
    _delivery.pending, _delivery.alive = pending, alive
    try:
        with Process.receiving:
            known = {}
            for (token, name), _ in records:
                if name == SKELETON and (scope := scopes.by_token.get(token)):
                    alive += scope, scope.target()
                    known[token] = scope
            for key, fields in records:
                if key[0] not in known or _is_news(known[key[0]], key[1], fields[0]):
                    pending[key] = Parcel(*fields)
            # Classes get their methods, and methods their globals, before any instance is made.
            # Within each group the sender's order holds: what is needed comes first.
            for key in sorted(pending, key=lambda key: (pending[key].has_instances, bool(key[1]))):
                _open(key)
        return alive
    finally:
        _delivery.pending, _delivery.alive = outer


def _is_news(scope: Scope, name: str, version: int) -> bool:
    # An older version is news too: a request that was overtaken sees what it was submitted with.
    held = scope.parcels.get(name, INHERITED)
    return scope.is_mirror and name != SKELETON and held.version != version


def _open(key: Key) -> None:
    parcel = _delivery.pending.pop(key, None)
    if parcel is None:
        return
    token, name = key
    if name != SKELETON:
        scope = scope_of(token)
        if _is_news(scope, name, parcel.version):
            Cache.clear_all()
            if parcel == INHERITED:
                _give_back(scope, name)
                del scope.parcels[name]
            else:
                _apply(scope, name, parcel)
                scope.parcels[name] = parcel
        return
    if isinstance(parcel.content, str):
        raise TypeError(parcel.content)
    find, arguments = _load(parcel.content)
    scope = find(token, *arguments)
    _delivery.alive.append(scope)
    with Process.tables:
        scopes.by_token[token] = scope  # which may have another token already
    if scope.is_mirror:
        scope.parcels[SKELETON] = parcel


def _load(content: bytes | int) -> Any:
    return pickle.loads(_fetch(content) if isinstance(content, int) else content)


def _apply(scope: Scope, name: str, parcel: Parcel) -> None:
    rebound = name in scope.parcels or parcel.version > Process.since
    names = scope.names()
    has_own = not rebound and name in names and (scope.is_loaded or isinstance(scope, Namespace))
    if has_own and not scope.baseline.holds(name, names[name]):
        return  # `open` or a job has set it
    if has_own and parcel.alias is not None and _is_at(parcel.alias, names[name]):
        return  # that module may have changed it, and would not see changes to a copy
    if has_own and scope.is_loaded and seeds.is_generator(names[name]):
        return  # with the host's, every worker would draw the same numbers
    if has_own and isinstance(scope, Definition) and (parcel.needs or not name[0].isalpha()):
        return  # of an imported class only plain settings are replaced, never its machinery
    if isinstance(parcel.content, str):
        if scope.is_loaded or parcel.is_optional or name == "__annotations__":
            _give_back(scope, name)
            return
        raise TypeError(parcel.content)
    try:
        value = _load(parcel.content)
    except Exception as error:
        if has_own or name == "__annotations__":
            return
        raise TypeError(f"{scope.describe(name)} cannot be unpickled: {error!r}") from error
    if not (has_own and is_alike(names[name], value)):
        if name in names and name in scope.baseline.names:
            scope.displaced.setdefault(name, names[name])
        scope.bind(name, value)


def _give_back(scope: Scope, name: str) -> None:
    if name in scope.displaced:
        scope.bind(name, scope.displaced.pop(name))


def _is_at(alias: tuple[str, str], value: Any) -> bool:
    module = sys.modules.get(alias[0])
    return (
        type(module) is ModuleType and alias[1] in vars(module) and vars(module)[alias[1]] is value
    )


# Pickles call the rest.


def scope_of(token: str) -> Scope:
    _open((token, SKELETON))
    return scopes.by_token[token]


def target_of(token: str) -> Any:
    return scope_of(token).target()


def value_of(token: str, name: str) -> Any:
    _open((token, name))
    return scope_of(token).names()[name]


def find_module(_token: str, name: str) -> Namespace:
    """The namespace of an importable module."""
    return scopes.namespace(vars(import_module(name)))


def find_namespace(
    token: str, lineage: str, is_listed: bool, script: str | None, basics: dict[str, Any]
) -> Namespace:
    """The namespace of any other module: inherited through a fork, imported, or empty."""
    name = basics["__name__"]
    if is_listed and lineage == Process.lineage and name in sys.modules:
        module = sys.modules[name]
    elif script and lineage in Process.hosts:
        module = origins.import_script(script, basics.get("__package__"))
    else:
        module = ModuleType(name)
        vars(module).update(basics, __builtins__=builtins)
        is_free = name in origins.MAIN_NAMES or name not in sys.modules
        if is_listed and is_free and lineage in Process.hosts:
            sys.modules[name] = module
        with Process.tables:
            scope = Namespace(vars(module), token)
        scope.module, scope.is_mirror, scope.is_importable = module, True, False
        if "__file__" in basics:
            scopes.pinned.add(scope)
        return scope
    scope = scopes.namespace(vars(module))
    if Process.hosts:
        scope.follow()
    return scope


def find_definition(
    token: str, address: Address | None, make: Callable[..., Any], arguments: tuple[Any, ...]
) -> Definition:
    """This process's own class or function at `address` if it is the same one, else a new one."""
    if address:
        home, qualname, depth, fingerprint = address
        names = home.baseline.names if home.is_mirror else home.globals
        for own in origins.layers_at(names.__getitem__, qualname)[depth : depth + 1]:
            is_same = getattr(own, "__qualname__", None) == qualname
            if is_same and anatomy.fingerprint(own) == fingerprint:
                scope = scopes.definition(own)
                if home.is_mirror:
                    scope.follow()
                return scope
    target = make(*arguments)
    _delivery.alive.append(target)
    if address:
        scopes.pinned.add(target)  # so that it is built once, and keeps its state between jobs
    with Process.tables:
        scope = Definition(target, token)
    scope.is_mirror = True
    return scope


def make_function(
    code: CodeType,
    home: Namespace,
    cells: tuple[CellType, ...] | None,
    labels: dict[str, Any],
    submodules: list[str],
) -> FunctionType:
    for name in submodules:
        import_module(name)
    cells = cells or tuple(CellType() for _ in code.co_freevars)
    function = FunctionType(code, home.globals, closure=cells)
    anatomy.assign_all(function, labels)
    scopes.users[function] = home
    return function
