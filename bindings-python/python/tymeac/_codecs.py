"""What a handler makes of plain bytes, and how its result goes back as such."""

import contextlib
import json
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from ._request import Request, _Copy


def with_codec(codec: str, handler: Callable[..., object]) -> Callable[..., object]:
    encode = _as_json if codec == "json" else _as_bytes

    async def encode_later(result: Awaitable[object]) -> bytes:
        return encode(await result)

    def run(*args: Any) -> object:
        *earlier, payload = args
        if codec == "json":
            earlier = [{queue: _parsed(it) for queue, it in parts.items()} for parts in earlier]
            payload = json.loads(payload) if payload else None
        result = handler(*earlier, payload)
        return encode_later(result) if isinstance(result, Coroutine) else encode(result)

    return run


def _as_json(result: object) -> bytes:
    return json.dumps(result, allow_nan=False).encode()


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
            return _Copy(part.id, json.loads(part.result()), None, False)
    return part
