"""Splits a function or class into a bare skeleton and attributes, and joins them again.

A skeleton exists before any of its attributes is loaded, so attributes may refer back to it.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from enum import EnumMeta
from functools import lru_cache
from types import (
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    new_class,
)
from typing import Any

from .origins import layers

# These take effect only while a class is being made. The second line is for ctypes.
_SEEDS = {"__module__", "__doc__", "__slots__", "__orig_bases__"}
_SEEDS |= {"_pack_", "_anonymous_", "_type_", "_length_", "_flags_", "_argtypes_", "_restype_"}
# These Python makes for itself.
_NOT_ATTRIBUTES = _SEEDS | {"_abc_impl", "__slotnames__", "__annotations__"}
_NOT_ATTRIBUTES |= {"__annotate_func__", "__annotations_cache__"}
_ENUM_SETTINGS = ("_missing_", "_boundary_")


def class_skeleton(cls: type) -> tuple[Any, ...]:
    """The arguments of `make_class`."""
    body = {name: value for name, value in vars(cls).copy().items() if name in _SEEDS}
    body["__qualname__"] = cls.__qualname__
    if isinstance(cls, EnumMeta):
        members: Any = cls.__members__
        body.update({name: member._value_ for name, member in members.items()})
    # A TypedDict refuses to be given the `dict` base that it ends up with.
    bases = () if type(cls).__name__ == "_TypedDictMeta" else cls.__bases__
    # An inherited metaclass need not be named, and those of ctypes cannot be.
    metaclass = type if type(cls) in map(type, bases) else type(cls)
    return metaclass, cls.__name__, bases, body


def make_class(metaclass: type, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> type:
    def fill(namespace: dict[str, Any]) -> None:
        for key, value in body.items():  # one by one, as an enum's namespace requires
            namespace[key] = value

    return new_class(name, bases, {"metaclass": metaclass}, fill)


def make_cached(function: Callable[..., Any], maxsize: int | None, typed: bool) -> Any:
    return lru_cache(maxsize, typed)(function)


def make_cell() -> CellType:
    return CellType()


def fill_cell(cell: CellType, contents: tuple[Any]) -> None:
    (cell.cell_contents,) = contents


def closure(function: FunctionType) -> dict[str, Any]:
    """What a function's cells hold, by position."""
    found = {}
    for position, cell in enumerate(function.__closure__ or ()):
        with suppress(ValueError):  # not bound yet
            found[str(position)] = cell.cell_contents
    return found


def attributes(target: Any) -> dict[str, Any]:
    """What must be assigned to the skeleton of `target`, a function's closure aside."""
    if isinstance(target, FunctionType):
        found = vars(target).copy()
        if target.__defaults__:
            found["__defaults__"] = target.__defaults__
        if target.__kwdefaults__:
            found["__kwdefaults__"] = target.__kwdefaults__
    elif isinstance(target, type):
        found = _class_attributes(target)
    else:
        return {}
    # On older Pythons, merely reading a class's annotations may add them to it.
    if sys.version_info >= (3, 14) or "__annotations__" in vars(target) or _is_function(target):
        with suppress(Exception):  # from 3.14 they are evaluated here
            if annotations := target.__annotations__:
                found["__annotations__"] = annotations
    return found


def _is_function(value: Any) -> bool:
    return type(value) is FunctionType


def _class_attributes(cls: type) -> dict[str, Any]:
    found = {
        name: value
        for name, value in vars(cls).copy().items()
        if name not in _NOT_ATTRIBUTES
        and type(value) not in (MemberDescriptorType, GetSetDescriptorType)
        and type(value).__name__ != "CField"
    }
    if isinstance(cls, EnumMeta):
        members: Any = cls.__members__
        found = {
            name: value
            for name, value in found.items()
            if name in _ENUM_SETTINGS or not (name in members or _is_sunder(name))
        }
        for name, member in members.items():
            for key, value in vars(member).items():
                if not key.endswith("_"):
                    found[f"{name}.{key}"] = value
    return found


def _is_sunder(name: str) -> bool:
    return name.startswith("_") and name.endswith("_") and not name.startswith("__")


def assign(target: Any, name: str, value: Any) -> None:
    """Set one thing that `attributes` or `closure` listed."""
    if name.isdigit() and _is_function(target):
        target.__closure__[int(name)].cell_contents = value
    elif "." in name and isinstance(target, EnumMeta):
        member, _, key = name.partition(".")
        vars(getattr(target, member))[key] = value
    else:
        setattr(target, name, value)


def assign_all(target: Any, values: dict[str, Any]) -> None:
    for name, value in values.items():
        assign(target, name, value)


def fingerprint(target: Any) -> list[Any]:
    """What tells a definition from another of the same name, such as one under a script's guard."""
    if not isinstance(target, type):
        return [layer.__code__ for layer in layers(target) if _is_function(layer)]
    values = vars(target).copy().values()
    lines = [value.__code__.co_firstlineno for value in values if _is_function(value)]
    members = list(target.__members__) if isinstance(target, EnumMeta) else None
    return [vars(target).get("__firstlineno__"), lines, members]


@lru_cache(maxsize=1024)
def names_used(code: CodeType) -> tuple[tuple[str, ...], frozenset[str], frozenset[str]]:
    """The globals that `code` reads and assigns, and all that it mentions, nested code included."""
    import dis

    loads = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
    steps = list(dis.get_instructions(code))
    read = [step.argval for step in steps if step.opname in loads]
    assigned = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
    mentioned = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner_read, inner_assigned, inner_mentioned = names_used(constant)
            read += inner_read
            assigned |= inner_assigned
            mentioned |= inner_mentioned
    sent = tuple(name for name in dict.fromkeys(read) if name not in _OWN)
    return sent, frozenset(assigned), frozenset(mentioned)


# These describe a module in the process where it is, so they never travel.
_OWN = ("__name__", "__spec__", "__loader__", "__builtins__")
