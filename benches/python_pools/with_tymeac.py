"""Tymeac under either isolation, with default options but for those in the settings."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

import tymeac

from .handlers import relay
from .pool import AwaitableSubmit, Pool, Settings, Shape, in_turn

PART_QUEUES = ("first", "second", "third")


def submit_with_key(function: tymeac.Function[[object], Any], argument: Any) -> object:
    return function.options(key=argument).submit(argument)


class TymeacPool(Pool):
    isolation: Literal["thread", "process"]
    crash_error = tymeac.WorkerCrashError
    timeout_error = tymeac.RunTimeoutError

    def __init__(self, settings: Settings) -> None:
        self.scheduler = tymeac.Scheduler()
        if settings.shape is Shape.PARTS:
            share = settings._replace(workers=settings.workers // len(PART_QUEUES))
            function, *_ = [self.add_queue(name, share) for name in PART_QUEUES]
            self.all_parts = self.scheduler.add_function("parts", PART_QUEUES)
        elif settings.shape is Shape.NESTED:
            handler = partial(relay, self.add_queue("inner", settings))
            function = self.add_queue("work", settings._replace(handler=handler))
        elif settings.shape is Shape.QUEUES:
            queues = [self.add_queue(str(it), settings) for it in range(settings.amount)]
            function = queues[0]
        else:
            function = self.add_queue("work", settings)
        if settings.shape is Shape.METERED:
            self.scheduler.set(max_in_flight=10_000)
            self.scheduler.set("work", slow_threshold=1)
        if settings.shape is Shape.TIMED:
            self.scheduler.set("work", timeout=60, run_timeout=60)
        self.scheduler.start()
        self.submit = function.delegate if settings.shape is Shape.DELEGATED else function.submit
        if settings.shape is Shape.KEYED:
            self.submit = partial(submit_with_key, function)
        if settings.shape is Shape.RANKED:
            self.submit = in_turn([function.options(priority=1).submit, *7 * [function.submit]])
        if settings.shape is Shape.QUEUES:
            self.submit = in_turn(it.submit for it in queues)

    @classmethod
    def start(cls, settings: Settings) -> Pool:
        return cls(settings)

    def add_queue(self, name: str, settings: Settings) -> tymeac.Function[[object], Any]:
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
