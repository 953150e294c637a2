"""Tymeac under either isolation, with default options but for those in the settings."""

from typing import Literal

import tymeac

from .pool import AwaitableSubmit, Pool, Settings


class TymeacPool(Pool):
    isolation: Literal["thread", "process"]
    crash_error = tymeac.WorkerCrashError
    timeout_error = tymeac.RunTimeoutError

    def __init__(self, settings: Settings) -> None:
        self.scheduler = tymeac.Scheduler()
        function = self.scheduler.add_queue(
            "work",
            settings.handler,
            isolation=self.isolation,
            max_workers=settings.workers,
            run_timeout=settings.run_timeout,
        )
        self.scheduler.start()
        self.submit = function.submit

    def awaitable_submit(self) -> AwaitableSubmit:
        return self.submit

    def close(self) -> None:
        self.scheduler.shutdown()


class Threads(TymeacPool):
    isolation = "thread"


class Processes(TymeacPool):
    isolation = "process"
