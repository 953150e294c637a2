"""The results of a `map`, in order."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

R = TypeVar("R")


def results(
    futures: deque[Future[R]],
    deadline: float | None = None,
    refill: Callable[[], object] | None = None,
) -> Iterator[R]:
    """Keeps no result that it has yielded, and cancels the rest if it is left early."""
    try:
        while futures:
            if refill is not None:
                refill()
            futures[0].exception(None if deadline is None else deadline - time.monotonic())
            yield futures.popleft().result()
    finally:
        cancel(futures)


def cancel(futures: deque[Future[R]]) -> None:
    # From the back, or the workers would take each next one as it reaches the front.
    while futures:
        futures.pop().cancel()
