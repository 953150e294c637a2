"""`Request`: a `Future` whose state lives in the core."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, InvalidStateError, _base
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from ._errors import ShutdownError, logger
from ._native import RequestBase

T = TypeVar("T")


class _Mirror:
    """The fields by which `concurrent.futures.wait` and `as_completed` follow a future."""

    __slots__ = ("condition", "state", "waiters")

    def __init__(self) -> None:
        # They only ever lock it, and a real condition is slow to make.
        self.condition = threading.RLock()
        self.state = _base.PENDING
        self.waiters: list[_base._Waiter] = []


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

    # `Future.__init__` would cost more than the rest of a request. Its fields come when used.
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

    # To a type checker they are the plain attributes that `as_completed` asks for.
    if not TYPE_CHECKING:

        @property
        def _condition(self) -> threading.RLock:
            # Whoever reads the state takes this first, and must not find it behind `done()`.
            self._update_mirror()
            return self._mirror.condition

        @property
        def _state(self) -> str:
            return self._mirror.state

        @property
        def _waiters(self) -> list[_base._Waiter]:
            return self._mirror.waiters

    @property
    def _mirror(self) -> _Mirror:
        mirror: _Mirror | None = self.__dict__.get("mirror")
        if mirror is None:
            new = _Mirror()
            mirror = self.__dict__.setdefault("mirror", new)
            if mirror is new:
                self.add_done_callback(Request._update_mirror)
        return mirror

    def _update_mirror(self) -> None:
        mirror = self._mirror
        if mirror.state != _base.PENDING or not self.done():
            return
        with mirror.condition:
            if mirror.state != _base.PENDING:
                return
            mirror.state = _base.CANCELLED_AND_NOTIFIED if self.cancelled() else _base.FINISHED
            for waiter in mirror.waiters:
                if self.cancelled():
                    waiter.add_cancelled(self)
                elif self.exception() is None:
                    waiter.add_result(self)
                else:
                    waiter.add_exception(self)
