"""A queue's Python code, as its workers get it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_COROUTINE = 0x80  # `inspect.CO_COROUTINE`; that module is slow to import.


def apply(function: Callable[..., T], /, *args: object, **kwargs: object) -> T:
    """The handler of an executor. The native module knows it, and calls `function` itself."""
    return function(*args, **kwargs)


class Code(NamedTuple):
    handler: Callable[..., object]
    open: Callable[[], object] | None
    close: Callable[[Any], object] | None
    find_scheduler: Callable[[], object]
    codec: str = "pickle"

    @property
    def plain_handler(self) -> Callable[..., object]:
        """For an input of plain bytes, which is from C or the command."""
        if self.codec == "pickle":
            return self.handler
        from ._codecs import with_codec

        return with_codec(self.codec, self.handler)

    @property
    def is_async(self) -> bool:
        """Whether a worker is sure to need an event loop. Others get one if it turns out so."""
        return bool(getattr(getattr(self.handler, "__code__", None), "co_flags", 0) & _COROUTINE)

    @property
    def is_executors(self) -> bool:
        return self.handler is apply

    def check(self) -> None:
        for role in ("handler", "open", "close"):
            given = getattr(self, role)
            if not callable(given) and (given is not None or role == "handler"):
                raise TypeError(f"{role} must be callable, not {type(given).__name__}")
