"""Takes one exception apart, and makes it again without running its `__init__`.

Plain pickle calls `__init__` with `args`, which are often not the arguments that it takes.
"""

import builtins
import copyreg
from contextlib import suppress
from types import FunctionType, MemberDescriptorType
from typing import Any

GROUP: Any = getattr(builtins, "BaseExceptionGroup", ())  # new in 3.11


def reduce(error: BaseException) -> tuple[Any, ...] | None:
    """The reduction of `error`, unless its class has one of its own."""
    kind = type(error)
    author = getattr(kind.__reduce__, "__objclass__", kind)
    has_own = author.__module__ != "builtins" or kind.__reduce_ex__ is not object.__reduce_ex__
    if has_own or kind in copyreg.dispatch_table or _in_python(kind, "__setstate__"):
        return None
    return make, (kind, error.args), state_of(error), None, None, fill


def _in_python(kind: type, name: str) -> bool:
    return isinstance(getattr(kind, name, None), FunctionType)


def state_of(error: BaseException) -> dict[str, Any]:
    """Attributes, with those in slots and in built-in fields such as `errno`."""
    state = {}
    for base in type(error).__mro__:
        for name, field in vars(base).items():
            # `AttributeError.obj` may be anything at all, and a group's fields are read-only.
            is_left = base is GROUP or (base, name) == (AttributeError, "obj")
            if type(field) is MemberDescriptorType and not is_left and name != "__weakref__":
                with suppress(AttributeError):
                    value = field.__get__(error)
                    if value is not None or base.__module__ != "builtins":  # there, None is unset
                        state[name] = value
    return state | vars(error)


def make(kind: Any, args: tuple[Any, ...]) -> Any:
    native = next(
        base
        for base in kind.__mro__
        if issubclass(base, BaseException)
        and not (_in_python(base, "__new__") or _in_python(base, "__init__"))
    )
    error = native.__new__(kind, *args)
    with suppress(Exception):  # `args` may have been replaced with something that it refuses
        native.__init__(error, *args)
    fill(error, {"args": args})
    return error


def fill(error: BaseException, state: dict[str, Any]) -> None:
    for name, value in state.items():
        BaseException.__setattr__(error, name, value)  # even if it is a frozen dataclass
