"""Python's option values as the text that the core's options table reads."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from numbers import Real
from typing import Protocol, TypeAlias, runtime_checkable

from ._native import check_option

Duration: TypeAlias = float | str | timedelta


@runtime_checkable
class HasFileno(Protocol):
    def fileno(self) -> int: ...


Value: TypeAlias = Duration | Iterable[int | HasFileno] | None


def key_as_text(key: object) -> str:
    """So a user's number is the same key whether it came from a database or from a URL."""
    if isinstance(key, bool) or not isinstance(key, str | int):
        raise TypeError(f"the key of a request is a str or an int, not a {type(key).__name__}")
    if key == "":
        raise ValueError("the key of a request cannot be empty")
    return key if isinstance(key, str) else str(int(key))


def as_text(option: str, value: Value) -> str:
    if option == "key":
        return "" if value is None else key_as_text(value)
    if value is None:
        return "none"
    if isinstance(value, str) or (option in ("listen", "durable") and isinstance(value, bool)):
        return str(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.6f}s"
    if option == "keep_fds" and isinstance(value, Iterable):
        return ",".join(str(it.fileno() if isinstance(it, HasFileno) else it) for it in value)
    if isinstance(value, (int, float, Real)) and not isinstance(value, bool):
        return str(int(value) if value % 1 == 0 else float(value))
    raise TypeError(f"{option} cannot be a {type(value).__name__}")


def as_pairs(options: Mapping[str, Value]) -> list[tuple[str, str]]:
    try:
        return [(option, as_text(option, value)) for option, value in options.items()]
    except TypeError:
        # A misspelt name is the likelier mistake, and the more helpful to hear of.
        for option in options.keys() - {"key"}:
            check_option(option)
        raise
