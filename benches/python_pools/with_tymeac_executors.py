"""Tymeac's two executors, used as the standard ones are."""

from collections.abc import Callable
from functools import partial

import tymeac

from .pool import AwaitableSubmit, Pool, Settings


class ExecutorPool(Pool):
    kind: type[tymeac.ThreadPoolExecutor] | type[tymeac.ProcessPoolExecutor]
    crash_error = tymeac.WorkerCrashError
    timeout_error = tymeac.RunTimeoutError

    def __init__(self, settings: Settings) -> None:
        self.executor = self.kind(settings.workers, run_timeout=settings.run_timeout)
        submit: Callable[..., object] = self.executor.submit
        self.submit = partial(submit, settings.handler)

    def awaitable_submit(self) -> AwaitableSubmit:
        return self.submit

    def close(self) -> None:
        self.executor.shutdown()


class Threads(ExecutorPool):
    kind = tymeac.ThreadPoolExecutor


class Processes(ExecutorPool):
    kind = tymeac.ProcessPoolExecutor
