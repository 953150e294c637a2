"""`Request`: a `Future` whose state lives in the core."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator
from concurrent.futures import Future, InvalidStateError
from typing import Any, NoReturn, TypeVar

from ._errors import ShutdownError, logger
from ._native import RequestBase

T = TypeVar("T")


class _Copy(Future[Any]):
    """What a request that has ended is in another process."""

    def __init__(
        self, id: str, result: object, error: BaseException | None, is_cancelled: bool
    ) -> None:
        super().__init__()
        self.id, self._fields = id, (id, result, error, is_cancelled)
        if is_cancelled:
            self.cancel()
            self.set_running_or_notify_cancel()
        elif error is None:
            self.set_result(result)
        else:
            self.set_exception(error)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Copy, self._fields


class Request(RequestBase[T], Future[T]):
    """One use of a function: a `concurrent.futures.Future` that can also be awaited."""

    __module__ = "tymeac"

    _notify_again: Callable[[tuple[bytes, bool]], None] | None = None

    # `Future.__init__` would cost more than the rest of a request.
    __init__ = object.__init__

    def __await__(self) -> Generator[Any, None, T]:
        from ._awaiting import until_ended  # asyncio is slow to import.

        yield from until_ended(self)
        return self.result()

    def __repr__(self) -> str:
        state = "finished" if self.done() else "running" if self.running() else "waiting"
        return f"<tymeac.Request {self.id} {'cancelled' if self.cancelled() else state}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """So that an agent can pass its `parts` on, and a `PartsError` can leave a worker."""
        if not self.done():
            raise TypeError("a request cannot be pickled before it has ended")
        if self.cancelled():
            return _Copy, (self.id, None, None, True)
        error = self.exception()
        return _Copy, (self.id, self.result() if error is None else None, error, False)

    def set_result(self, *_: object, **__: object) -> NoReturn:
        raise InvalidStateError("only its scheduler can move a request on")

    set_exception = set_running_or_notify_cancel = set_result

    def _get_snapshot(self) -> tuple[bool, bool, T | None, BaseException | None]:
        """How asyncio reads a future from 3.15: done, cancelled, the result, the exception."""
        if not self.done():
            return False, False, None, None
        if self.cancelled():
            return True, True, None, None
        error = self.exception()
        return True, False, self.result() if error is None else None, error

    def _give_back(self) -> None:
        """The notification of a `wait_for` came just as the task that awaited it was cancelled."""
        if self._notify_again is not None and (value := self._retract()) is not None:
            # A shutdown would have dropped it too.
            with contextlib.suppress(ShutdownError):
                self._notify_again(value)

    def _invoke(self, callback: Callable[[Request[T]], object]) -> None:
        try:
            callback(self)
        except Exception:
            logger.exception("a done-callback of %r raised", self)
