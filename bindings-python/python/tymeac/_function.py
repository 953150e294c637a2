"""`Function`: what callers make requests with. Its verbs are native."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, ParamSpec, TypedDict, TypeVar

from . import _mapping
from ._native import FunctionBase
from ._options import Duration, as_pairs

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._request import Request
    from ._scheduler import Scheduler

P = ParamSpec("P")
R = TypeVar("R")


class RequestOptions(TypedDict, total=False):
    priority: int
    timeout: Duration | None
    key: str | int | None


class Function(FunctionBase[P, R]):
    """A queue, or a function of one or more. It takes its handlers' own arguments."""

    __module__ = "tymeac"

    name: str
    handler: Callable[P, R]
    """The plain callable, which runs in the caller's own thread."""
    _scheduler: Scheduler
    _changes: list[tuple[str, str]]

    def options(self, **options: Unpack[RequestOptions]) -> Function[P, R]:
        """This function with a `priority`, `timeout` or `key` for the requests made through it.

        While a request with a key is unfinished, another with the same is not run: it is a
        `duplicate`, and shares the outcome.
        """
        changes = as_pairs(options)  # type: ignore[arg-type]
        changed = Function(self, changes)
        changed.__dict__ = dict(self.__dict__, _changes=self._changes + changes)
        return changed

    async def delegate_async(self, /, *args: P.args, **kwargs: P.kwargs) -> Request[R]:
        """`delegate`, without blocking the event loop while it waits for the outcome."""
        from ._awaiting import linger  # asyncio is slow to import.

        request = self._begin_delegation(*args, **kwargs)
        await linger(request)
        self._end_delegation(request)
        return request

    def map(self, *iterables: Iterable[Any]) -> Iterator[R]:
        """Submits a request for each set of arguments now, and yields the results in order.

        If one raises, or the iteration is left early, those that have not started are cancelled.
        """
        if not iterables:
            raise TypeError("map() needs at least one iterable")
        submit: Callable[..., Request[R]] = self.submit
        requests: deque[Future[R]] = deque()
        try:
            requests.extend(map(submit, *iterables))
        except BaseException:
            _mapping.cancel(requests)
            raise
        return _mapping.results(requests)

    def __repr__(self) -> str:
        return f"<tymeac.Function {self.name!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # The handler is state, since it may well refer to this function. A thread's stays here.
        handler = self.handler if self._scheduler._can_send(self.handler) else None
        return self._scheduler._function, (self.name, self._changes), handler

    def __setstate__(self, handler: Callable[P, R]) -> None:
        self._stand_for(handler)

    def _stand_for(self, handler: Callable[P, R]) -> None:
        self.handler = handler
        functools.update_wrapper(self, handler, updated=())

    def _start(self) -> None:
        self._scheduler._started()
