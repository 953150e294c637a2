"""The standard library's process pools, whose jobs make a nested call by a manager's proxy."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing.managers import BaseManager
from operator import methodcaller
from typing import Any

from .handlers import relay
from .pool import Handler, Pool, Settings

# In a worker: the proxy's method. A proxy sent with each job would connect anew each time.
call_service: Handler


class Service:
    """Lives in the manager's process."""

    def __init__(self, handler: Handler) -> None:
        self.call = handler


class Manager(BaseManager):
    service: Any


Manager.register("service", Service)


def keep_proxy(proxy: Service) -> None:
    global call_service
    call_service = proxy.call


def relay_to_service(value: object) -> object:
    return relay(call_service, value)


class ManagedPool(Pool):
    def __init__(self, settings: Settings) -> None:
        self.manager = Manager()
        self.manager.start()
        self.proxy = self.manager.service(settings.handler)

    def close(self) -> None:
        self.manager.shutdown()


class Executor(ManagedPool):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.executor = ProcessPoolExecutor(
            settings.workers, initializer=keep_proxy, initargs=(self.proxy,)
        )
        submit: Callable[..., object] = self.executor.submit
        self.submit = partial(submit, relay_to_service)

    def close(self) -> None:
        self.executor.shutdown()
        super().close()


class Multiprocessing(ManagedPool):
    result = staticmethod(methodcaller("get"))

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.pool = pool = multiprocessing.Pool(settings.workers, keep_proxy, (self.proxy,))
        self.submit = lambda argument: pool.apply_async(relay_to_service, (argument,))

    def close(self) -> None:
        self.pool.terminate()
        super().close()
