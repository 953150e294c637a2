"""pebble's process pool."""

from collections.abc import Callable
from concurrent import futures
from functools import partial

import pebble

from .pool import Pool, Settings


class Processes(Pool):
    crash_error = pebble.ProcessExpired
    timeout_error = futures.TimeoutError

    def __init__(self, settings: Settings) -> None:
        self.pool = pebble.ProcessPool(settings.workers)
        submit: Callable[..., object] = self.pool.submit
        self.submit = partial(submit, settings.handler, settings.run_timeout)

    def close(self) -> None:
        self.pool.stop()  # type: ignore[no-untyped-call]
        self.pool.join()
