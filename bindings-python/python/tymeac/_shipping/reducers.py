"""The pickler: takes apart what plain pickle would send by a name that no worker knows, or refuse.

It writes only tokens for classes, top-level functions and globals, and lists them in `needs`.
"""

import io
import marshal
import operator
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache, partial
from importlib import import_module
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle  # type: ignore[import-untyped]

from . import anatomy, exception_state, origins, receiving, scopes, special
from .scopes import SKELETON, Key, Namespace, Process, Scope
from .special import Output

_CACHED = type(lru_cache(len))
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_LABELS = ("__name__", "__qualname__", "__module__", "__doc__")
_BASICS = ("__package__", "__file__", "__path__")
_TYPE_VARIABLES = ("TypeVar", "ParamSpec", "TypeVarTuple")


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles a request's values into `output`; or else one value by itself, such as the parcel
    `key`, whose sentinels may be globals in `home`."""

    def __init__(
        self,
        key: Key | None = None,
        home: dict[str, Any] | None = None,
        output: Output | None = None,
    ) -> None:
        self._key, self._home, self._output = key, home, output or Output(is_alone=True)
        super().__init__(self._output, **self._output.settings)
        self.needs: dict[Key, None] = {}
        self.kinds: set[type] = set()

    def dumps(self, value: Any) -> bytes:
        self.dump(value)
        return b"".join(self._output.frames)

    def skeleton(self, scope: Scope) -> tuple[Any, ...]:
        """The function that finds or makes `scope` in another process, and its arguments."""
        if isinstance(scope, Namespace):
            if scope.is_importable:
                return receiving.find_module, (scope.name,)
            basics = {name: scope.globals[name] for name in _BASICS if name in scope.globals}
            basics["__name__"] = scope.name
            is_listed = scope.module is not None and sys.modules.get(scope.name) is scope.module
            script = origins.guarded_script(scope.globals)
            return receiving.find_namespace, (Process.lineage, is_listed, script, basics)
        target, address = scope.target(), None
        if (home := home_of(target)) and (depth := _depth(home, target)) is not None:
            name = target.__qualname__
            address = scopes.namespace(home), name, depth, anatomy.fingerprint(target)
        return receiving.find_definition, (address, *self._bare(target, None))

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is FunctionType or kind is _CACHED:
            return self._function(value)
        if issubclass(kind, type):
            return self._class(value)
        if kind is Namespace:
            return receiving.scope_of, (self._need(value),)
        if issubclass(kind, ModuleType):
            return self._module(value)
        self.kinds.add(kind)
        if self._key is not None:
            special.check_global(value)
            if reduction := special.reduce_mapped(value):
                return reduction
        elif reduction := self._output.reduce(value):
            return reduction
        return self._sentinel(value) or _reduce_other(value) or NotImplemented

    def _need(self, scope: Scope, names: Iterable[str] = ()) -> str:
        self.needs[scope.token, SKELETON] = None
        for name in names:
            self.needs[scope.token, name] = None
        return scope.token

    def _class(self, cls: type) -> Any:
        if cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) != _HEAP_TYPE:
            return super().reducer_override(cls)  # written in C
        if cls not in scopes.definitions and (found := _by_name(cls) or _ctypes_class(cls)):
            return NotImplemented if isinstance(found, str) else found
        return receiving.target_of, (self._need(scopes.definition(cls)),)

    def _function(self, function: Any) -> Any:
        if function not in scopes.definitions:
            if found := _by_name(function):
                return NotImplemented if isinstance(found, str) else found
            home = home_of(function)
            if "." in function.__qualname__ or not home or _depth(home, function) is None:
                # Closures, lambdas and methods go whole, as they are now.
                state = anatomy.attributes(function)
                if self._home is None and state.keys() & {"__defaults__", "__kwdefaults__"}:
                    self._home = function.__globals__
                bare = self._bare(function, getattr(function, "__closure__", None))
                return *bare, state or None, None, None, anatomy.assign_all
        return receiving.target_of, (self._need(scopes.definition(function)),)

    def _bare(self, target: Any, cells: tuple[CellType, ...] | None) -> tuple[Any, ...]:
        if isinstance(target, type):
            return anatomy.make_class, anatomy.class_skeleton(target)
        if type(target) is _CACHED:
            settings = target.cache_parameters()
            return anatomy.make_cached, (target.__wrapped__, settings["maxsize"], settings["typed"])
        home = scopes.users[target] = scopes.namespace(target.__globals__)
        read, assigned, mentioned = anatomy.names_used(target.__code__)
        home.assigned |= assigned
        if not (home.is_importable and origins.is_standard(home.name)):
            self._need(home, read)
        values: list[Any] = [*map(home.globals.get, read), *anatomy.closure(target).values()]
        modules = [value.__name__ for value in values if issubclass(type(value), ModuleType)]
        submodules = [name for module in modules for name in _submodules(module, mentioned)]
        labels = {name: getattr(target, name) for name in _LABELS}
        return receiving.make_function, (target.__code__, home, cells, labels, submodules)

    def _module(self, module: ModuleType) -> Any:
        name = module.__name__
        file = getattr(sys.modules.get(name), "__file__", None)
        if origins.is_importable(name) and getattr(module, "__file__", None) == file:
            return import_module, (name,)
        scope = scopes.namespace(vars(module))
        scope.module = module
        scopes.users[module] = scope
        names = () if scope.name in origins.MAIN_NAMES else list(vars(module))
        return receiving.target_of, (self._need(scope, (n for n in names if n[:2] != "__")),)

    def _sentinel(self, value: Any) -> Any:
        """Parcels share no objects, so a global that is nothing but its identity goes by name."""
        if self._home and (type(value) is object or getattr(value, "__dict__", None) == {}):
            for name, held in self._home.copy().items():
                if held is value:
                    scope = scopes.namespace(self._home)
                    if (scope.token, name) == self._key:
                        break
                    return receiving.value_of, (self._need(scope, [name]), name)
        return None


def home_of(target: Any) -> dict[str, Any] | None:
    """The globals of the module in which a class or function says that it was defined."""
    innermost = list(origins.layers(target))[-1]
    if isinstance(innermost, FunctionType):
        return innermost.__globals__
    return getattr(sys.modules.get(target.__module__), "__dict__", None)


def _depth(home: dict[str, Any], target: Any) -> int | None:
    return origins.depth_at(home.__getitem__, target)


def _by_name(value: Any) -> str | tuple[Any, ...] | None:
    """How a worker can import `value`, if it can: a bare name where plain pickle would do."""
    module, name = value.__module__, value.__qualname__
    if "<" in name or not isinstance(module, str) or not origins.is_importable(module):
        return None
    depth = origins.depth_at(partial(getattr, sys.modules[module]), value)
    if depth is None:
        return None
    return (origins.import_by_name, (module, name, depth)) if depth else str(name)


def _submodules(module: str, mentioned: frozenset[str]) -> Iterator[str]:
    """What code that mentions these names may reach through `module`, as `xml.etree` from `xml`."""
    for word in mentioned:
        if origins.is_importable(name := f"{module}.{word}"):
            yield name
            yield from _submodules(name, mentioned)


def _ctypes_class(cls: Any) -> tuple[Any, ...] | None:
    """ctypes makes array and pointer types on demand, and tells them apart by identity."""
    if (ctypes := sys.modules.get("ctypes")) and (element := vars(cls).get("_type_")):
        if cls.__base__ is ctypes.Array and "_Array_" in cls.__name__:
            return operator.mul, (element, cls._length_)
        if cls.__base__ is ctypes._Pointer:
            return ctypes.POINTER, (element,)
    return None


def _reduce_other(value: Any) -> Any:
    kind = type(value)
    if kind is CodeType:
        return marshal.loads, (marshal.dumps(value),)
    if kind is CellType:  # one cell for all the closures that share it
        try:
            return anatomy.make_cell, (), (value.cell_contents,), None, None, anatomy.fill_cell
        except ValueError:
            return anatomy.make_cell, ()
    if kind is MethodType or kind is BuiltinMethodType:
        return _reduce_method(value)
    if kind is cached_property:  # it holds a lock before 3.12
        return kind, (value.func,), {"attrname": value.attrname}
    if kind is WeakKeyDictionary:  # `singledispatch` keeps one
        return kind, (dict(value),)
    if issubclass(kind, BaseException):
        return exception_state.reduce(value)
    if kind.__module__ == "typing":
        return _reduce_typing(value)
    if kind.__module__ == "dataclasses" and value is sys.modules["dataclasses"].MISSING:
        return origins.import_by_name, ("dataclasses", "MISSING", 0)
    # cloudpickle would send a library's address in this process, and a file's text.
    is_library = issubclass(kind, getattr(sys.modules.get("ctypes"), "CDLL", ()))
    if is_library or (kind is io.TextIOWrapper and value not in (sys.stdout, sys.stderr)):
        raise TypeError(f"cannot pickle {kind.__name__!r} object")
    return _by_name(value) if callable(value) and _is_decorator_object(value) else None


def _is_decorator_object(value: Any) -> bool:
    """Whether it took the name of the function that it wraps, and has no reduction of its own."""
    kind: Any = type(value)
    if kind.__reduce__ is not object.__reduce__:
        return False
    return {"__module__", "__qualname__"} <= set(getattr(value, "__dict__", ()))


def _reduce_method(method: Any) -> Any:
    owner, name = method.__self__, getattr(method, "__name__", "")
    module = type(owner).__module__
    if getattr(sys.modules.get(module), name, None) is method and origins.is_importable(module):
        # Such as `random.randint`, which must draw from the worker's generator, not from a copy.
        return origins.import_by_name, (module, name, 0)
    if type(method) is MethodType and getattr(owner, name, None) == method:
        return getattr, (owner, name)
    return None


def _reduce_typing(value: Any) -> Any:
    """These pickle as their names, and so would be looked for in a module that lacks them."""
    kind = type(value)
    if kind.__name__ in _TYPE_VARIABLES:
        arguments: tuple[Any, ...] = (value.__name__,)
    elif kind.__name__ == "NewType":
        arguments = value.__name__, value.__supertype__
    elif kind.__name__ == "TypeAliasType":
        arguments = value.__name__, Any  # its value may refer to itself
    else:
        return None
    home = sys.modules.get(value.__module__)
    if getattr(home, value.__name__, None) is value and origins.is_importable(value.__module__):
        return None
    return kind, arguments
