"""What the workloads ask of a contender. The defaults suit a pool that returns futures."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from enum import Enum, auto
from itertools import cycle
from operator import methodcaller
from typing import Any, NamedTuple

AwaitableSubmit = Callable[[object], Awaitable[object]]
Handler = Callable[[object], Any]


class Shape(Enum):
    PLAIN = auto()
    # `call_parts` is used, and each part has a third of the workers to run it.
    PARTS = auto()
    # A job calls a second pool of as many workers, which runs the handler.
    NESTED = auto()
    # Each request goes to the next of `amount` queues or pools.
    QUEUES = auto()
    # Plain work with a feature that only Tymeac has.
    KEYED = auto()
    DELEGATED = auto()
    METERED = auto()
    TIMED = auto()
    RANKED = auto()


class Settings(NamedTuple):
    handler: Handler
    shape: Shape
    workers: int
    run_timeout: float | None
    # Bytes, callers, queues or requests, as the workload has it.
    amount: int


class Pool(ABC):
    # Attributes rather than methods, so that no frame of ours stands between a loop and a pool.
    submit: Callable[[object], Any]
    result: Callable[[Any], object] = staticmethod(methodcaller("result"))

    crash_error: type[Exception]
    timeout_error: type[Exception]

    @abstractmethod
    def __init__(self, settings: Settings) -> None: ...

    @classmethod
    def start(cls, settings: Settings) -> "Pool":
        return ManyPools(cls, settings) if settings.shape is Shape.QUEUES else cls(settings)

    def awaitable_submit(self) -> AwaitableSubmit:
        """The form of `submit` for the running event loop; here, as in `loop.run_in_executor`."""
        loop = asyncio.get_running_loop()
        return lambda argument: asyncio.wrap_future(self.submit(argument), loop=loop)

    def call_parts(self, argument: object) -> Iterable[object]:
        """Runs the handler three times side by side, and gives the replies."""
        submit = self.submit
        return map(self.result, (submit(argument), submit(argument), submit(argument)))

    def expect_error(self, error: type[Exception]) -> None:
        """Sets off a faulty handler, and waits for the pool to report it."""
        try:
            self.result(self.submit(True))
        except error:
            return
        raise AssertionError(f"the request did not end with {error.__name__}")

    def crash_worker(self) -> None:
        """Sets off the crashing handler, and returns once the next request may be submitted."""
        self.expect_error(self.crash_error)

    @abstractmethod
    def close(self) -> None: ...


def in_turn(submits: Iterable[Callable[[object], Any]]) -> Callable[[object], Any]:
    turns = cycle(submits)
    return lambda argument: next(turns)(argument)


class ManyPools(Pool):
    def __init__(self, kind: type[Pool], settings: Settings) -> None:
        self.pools = [kind(settings) for _ in range(settings.amount)]
        self.submit, self.result = in_turn(it.submit for it in self.pools), self.pools[0].result

    def close(self) -> None:
        for pool in self.pools:
            pool.close()
