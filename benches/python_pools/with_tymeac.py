"""Tymeac under either isolation, with default options but for those in the settings."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, TypeAlias

import tymeac

from .handlers import relay
from .pool import AwaitableSubmit, Pool, Settings, Shape, in_turn

Function: TypeAlias = "tymeac.Function[[object], Any]"

PART_QUEUES = ("first", "second", "third")


def submit_with_key(function: Function, argument: Any) -> object:
    return function.options(key=argument).submit(argument)


def way_to_submit(shape: Shape, functions: list[Function]) -> Callable[[object], Any]:
    function = functions[0]
    if shape is Shape.DELEGATED:
        return function.delegate
    if shape is Shape.KEYED:
        return partial(submit_with_key, function)
    if shape is Shape.RANKED:
        return in_turn([function.options(priority=1).submit, *7 * [function.submit]])
    if shape is Shape.QUEUES:
        return in_turn(it.submit for it in functions)
    return function.submit


class TymeacPool(Pool):
    isolation: Literal["thread", "process"]
    crash_error = tymeac.WorkerCrashError
    timeout_error = tymeac.RunTimeoutError

    def __init__(self, settings: Settings) -> None:
        self.scheduler = tymeac.Scheduler()
        functions = self.declare(settings)
        if settings.shape is Shape.METERED:
            self.scheduler.set(max_in_flight=10_000)
            self.scheduler.set("work", slow_threshold=1)
        if settings.shape is Shape.TIMED:
            self.scheduler.set("work", timeout=60, run_timeout=60)
        self.scheduler.start()
        self.submit = way_to_submit(settings.shape, functions)

    @classmethod
    def start(cls, settings: Settings) -> Pool:
        return cls(settings)

    def declare(self, settings: Settings) -> list[Function]:
        """Returns the queues that the workload submits to."""
        if settings.shape is Shape.PARTS:
            share = settings._replace(workers=settings.workers // len(PART_QUEUES))
            queues = [self.add_queue(name, share) for name in PART_QUEUES]
            self.all_parts = self.scheduler.add_function("parts", PART_QUEUES)
            return queues
        if settings.shape is Shape.QUEUES:
            return [self.add_queue(str(it), settings) for it in range(settings.amount)]
        if settings.shape is Shape.NESTED:
            settings = settings._replace(handler=partial(relay, self.add_queue("inner", settings)))
        return [self.add_queue("work", settings)]

    def add_queue(self, name: str, settings: Settings) -> Function:
        return self.scheduler.add_queue(
            name,
            settings.handler,
            isolation=self.isolation,
            max_workers=settings.workers,
            run_timeout=settings.run_timeout,
        )

    def call_parts(self, argument: object) -> Iterable[object]:
        replies: dict[str, object] = self.all_parts(argument)
        return replies.values()

    def awaitable_submit(self) -> AwaitableSubmit:
        return self.submit

    def close(self) -> None:
        self.scheduler.shutdown()


class Threads(TymeacPool):
    isolation = "thread"


class Processes(TymeacPool):
    isolation = "process"
