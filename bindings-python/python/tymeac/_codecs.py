"""What a handler makes of plain bytes, and how its result goes back as such."""

import contextlib
import json
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from ._request import Request, _Copy

_encode = json.JSONEncoder(allow_nan=False).encode


def with_codec(codec: str, handler: Callable[..., object]) -> Callable[..., object]:
    encode = as_json if codec == "json" else _as_bytes

    async def encode_later(result: Awaitable[object]) -> bytes:
        return encode(await result)

    def run(*args: Any) -> object:
        *earlier, payload = args
        if codec == "json":
            earlier = [{queue: _parsed(it) for queue, it in parts.items()} for parts in earlier]
            payload = from_json(payload)
        result = handler(*earlier, payload)
        return encode_later(result) if isinstance(result, Coroutine) else encode(result)

    return run


def from_json(payload: bytes) -> object:
    return json.loads(payload) if payload else None


def as_json(value: object) -> bytes:
    return _encode(value).encode()


def input_as_json(*args: object, **kwargs: object) -> bytes:
    if len(args) > 1 or kwargs:
        raise TypeError("a remote queue takes one argument, and no keywords")
    return as_json(*args or [None])


def _as_bytes(result: Any) -> bytes:
    try:
        return b"" if result is None else bytes(memoryview(result))
    except TypeError:
        kind = type(result).__name__
        raise TypeError(f"under the bytes codec a handler returns bytes, not a {kind}") from None


def _parsed(part: Request[Any]) -> Future[Any]:
    """An earlier part, whose result is its JSON's value if it is JSON."""
    if not part.cancelled() and part.exception() is None:
        with contextlib.suppress(ValueError):
            return _Copy(part.id, from_json(part.result()), None, False)
    return part
