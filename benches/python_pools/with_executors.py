"""The standard library's two executors."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

from .handlers import relay
from .pool import Pool, Settings


class ExecutorPool(Pool):
    make_executor: Callable[[int], Executor]
    crash_error = BrokenExecutor

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.build()

    def build(self) -> None:
        self.executor = self.make_executor(self.settings.workers)
        submit: Callable[..., object] = self.executor.submit
        self.submit = partial(submit, self.settings.handler)

    def crash_worker(self) -> None:
        """A crash breaks an executor for good, so another takes its place."""
        super().crash_worker()
        self.executor.shutdown(wait=False)
        self.build()

    def close(self) -> None:
        self.executor.shutdown()


class Threads(ExecutorPool):
    make_executor = ThreadPoolExecutor


class NestedThreads(Threads):
    def __init__(self, settings: Settings) -> None:
        self.inner = Threads(settings)
        submit = self.inner.submit
        handler = partial(relay, lambda argument: submit(argument).result())
        super().__init__(settings._replace(handler=handler))

    def close(self) -> None:
        super().close()
        self.inner.close()


class Processes(ExecutorPool):
    make_executor = ProcessPoolExecutor
