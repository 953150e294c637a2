"""What forked workers have of their own. A copy must not take its place: that would cost as much
as the fork saves, and would not share the memory that the original does."""

import sys
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from . import origins, scopes
from .scopes import Namespace, Scope


class Inheritance:
    """The data of the program's own modules, and of the script's classes and functions."""

    def __init__(self) -> None:
        """Make it just before the fork."""
        # By a module's name or a definition's token.
        self._held: dict[tuple[str, str], tuple[int, Callable[[], Any]]] = {}
        for module, names in origins.own_modules():
            self._note(module, names.copy())
        main = vars(sys.modules["__main__"])
        values, seen = list(main.copy().values()), set()
        for value in values:  # which grows meanwhile
            if id(value) not in seen and _is_defined_in(main, value):
                seen.add(id(value))
                scope = scopes.definition(value)  # now, so that the workers know its token
                self._note(scope.token, attributes := scope.names())
                values += attributes.values()

    def _note(self, owner: str, names: Mapping[str, Any]) -> None:
        for name, value in names.items():
            # Code is walked even so, since what it uses may be rebound.
            if not _is_code(value):
                self._held[owner, name] = id(value), scopes.hold(value)

    def has(self, scope: Scope, name: str, value: Any) -> bool:
        key = scope.token, name
        if isinstance(scope, Namespace) and sys.modules.get(scope.name, False) is scope.module:
            key = scope.name, name
        identity, held = self._held.get(key, (0, lambda: None))
        if identity == id(value) and held() is value:
            return True
        # Once another value has been sent, the first would have to be as well.
        self._held.pop(key, None)
        return False

    def forget(self) -> None:
        """It keeps some of them alive."""
        self._held.clear()


def _is_defined_in(main: dict[str, Any], value: Any) -> bool:
    if not issubclass(type(value), (type, FunctionType)) or type(value).__hash__ is None:
        return False
    if getattr(value, "__module__", None) not in origins.MAIN_NAMES:
        return False
    if type(value) is not FunctionType:
        return True
    # Any other goes whole, and has no scope.
    return "." not in value.__qualname__ and origins.depth_at(main.__getitem__, value) is not None


def _is_code(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, (type, FunctionType, classmethod, staticmethod, property)):
        return True
    try:  # A decorator's object. Not `getattr`, which would wake a lazy proxy.
        return callable(value) and "__wrapped__" in object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return False
