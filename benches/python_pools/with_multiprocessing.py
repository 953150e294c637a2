"""multiprocessing's two pools."""

import asyncio
import multiprocessing.pool
from operator import methodcaller

from .pool import AwaitableSubmit, Pool, Settings


class MultiprocessingPool(Pool):
    pool_class: type[multiprocessing.pool.Pool]
    result = staticmethod(methodcaller("get"))

    def __init__(self, settings: Settings) -> None:
        self.pool = pool = self.pool_class(settings.workers)
        self.handler = handler = settings.handler
        self.submit = lambda argument: pool.apply_async(handler, (argument,))

    def awaitable_submit(self) -> AwaitableSubmit:
        loop = asyncio.get_running_loop()

        def submit(argument: object) -> asyncio.Future[object]:
            future = loop.create_future()

            def deliver(reply: object) -> None:
                loop.call_soon_threadsafe(future.set_result, reply)

            self.pool.apply_async(self.handler, (argument,), callback=deliver)
            return future

        return submit

    def crash_worker(self) -> None:
        """This pool replaces the worker but never ends its request: there is no error to await."""
        self.submit(True)

    def close(self) -> None:
        self.pool.terminate()


class Threads(MultiprocessingPool):
    pool_class = multiprocessing.pool.ThreadPool


class Processes(MultiprocessingPool):
    pool_class = multiprocessing.pool.Pool
