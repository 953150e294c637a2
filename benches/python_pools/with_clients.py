"""Calls to a thread of another process: by Tymeac's client, and by a manager's proxy."""

import multiprocessing
import os
import signal
from multiprocessing.synchronize import Event

import tymeac

from .pool import Pool, Settings
from .with_managers import ManagedPool


def serve(name: str, settings: Settings, is_ready: Event) -> None:
    scheduler = tymeac.Scheduler(name)
    scheduler.add_queue("work", settings.handler, isolation="thread")
    scheduler.start()
    is_ready.set()
    signal.pause()


class Client(Pool):
    def __init__(self, settings: Settings) -> None:
        name, is_ready = f"bench-{os.getpid()}", multiprocessing.Event()
        self.host = multiprocessing.Process(target=serve, args=(name, settings, is_ready))
        self.host.start()
        is_ready.wait()
        self.client = tymeac.connect(name)
        self.submit = self.client["work"].submit

    def close(self) -> None:
        self.host.kill()
        self.host.join()


class Proxy(ManagedPool):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.submit, self.result = self.proxy.call, lambda reply: reply
