"""What a timed loop is given, and what it gives back."""

from contextlib import ExitStack
from threading import get_native_id
from typing import NamedTuple

from .pool import Pool


class Trial(NamedTuple):
    pool: Pool
    amount: int
    seconds: float
    # For what is to be done once the runner has taken its readings.
    afterwards: ExitStack


# Requests per second or a median in seconds, and how many requests it took.
Figure = tuple[float, int]


def check_worker_answers(pool: Pool) -> object:
    """Returns the id of the thread that answered."""
    worker = pool.result(pool.submit(None))
    if not isinstance(worker, int) or worker == get_native_id():
        raise AssertionError("the handler did not run on a worker")
    return worker
