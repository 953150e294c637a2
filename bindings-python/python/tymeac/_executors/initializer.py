"""An executor's `initializer`, under either isolation."""

import logging
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class Initializer(NamedTuple):
    function: Callable[..., object] | None
    arguments: Iterable[Any]
    max_workers: Any

    def run(self, worker_number: int) -> None:
        try:
            if self.function is not None:
                self.function(*self.arguments)
        except BaseException:
            # Those that come later are the same few, trying again.
            if worker_number <= self.max_workers:
                logger = logging.getLogger("concurrent.futures")
                logger.critical("Exception in initializer:", exc_info=True)
            raise
