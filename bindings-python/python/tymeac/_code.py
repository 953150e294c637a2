"""A queue's Python code, as its workers get it."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Code(NamedTuple):
    handler: Callable[..., object]
    open: Callable[[], object] | None
    close: Callable[[Any], object] | None
    find_scheduler: Callable[[], object]

    def check(self) -> None:
        import inspect  # Slow to import, and of no use to a template.

        for role in ("handler", "open", "close"):
            given = getattr(self, role)
            if not callable(given) and (given is not None or role == "handler"):
                raise TypeError(f"{role} must be callable, not {type(given).__name__}")
            if any(map(inspect.iscoroutinefunction, (given, type(given).__call__))):
                raise TypeError(f"{role} cannot be an async function")
