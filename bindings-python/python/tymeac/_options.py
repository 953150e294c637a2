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


def as_text(option: str, value: Value) -> str:
    if value is None:
        return "none"
    if isinstance(value, str):
        return value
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
        for option in options:
            check_option(option)
        raise
