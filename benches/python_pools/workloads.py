"""The timed loops and their checks, which are the same for every Python contender."""

import asyncio
import os
from collections.abc import Callable, Iterable
from concurrent.futures import as_completed
from functools import partial
from itertools import count, cycle
from statistics import median
from threading import get_native_id
from time import perf_counter, sleep
from typing import Any, NamedTuple

from . import coroutines, handlers
from .pool import Handler, Pool, Shape

FUTURES_PER_BATCH = 1000
QUIET_SECONDS = 0.01
RUN_TIMEOUT_SECONDS = 0.1
# Two, so that a stale reply is a wrong one.
LARGE_PAYLOADS = [os.urandom(1 << 20) for _ in range(2)]

# Requests per second or a median in seconds, and how many requests it took.
Figure = tuple[float, int]


def check_worker_answers(pool: Pool) -> object:
    """Returns the id of the thread that answered."""
    worker = pool.result(pool.submit(None))
    if not isinstance(worker, int) or worker == get_native_id():
        raise AssertionError("the handler did not run on a worker")
    return worker


def throughput(
    pool: Pool, seconds: float, await_all: Callable[[list[Any]], object] | None = None
) -> Figure:
    arguments = list(range(FUTURES_PER_BATCH))
    requests = 0
    start = perf_counter()
    while True:
        futures = list(map(pool.submit, arguments))
        if await_all is not None:
            await_all(futures)
        if list(map(pool.result, futures)) != arguments:
            raise AssertionError("wrong reply")
        requests += len(arguments)
        if (elapsed := perf_counter() - start) >= seconds:
            return requests / elapsed, requests


def completed(pool: Pool, seconds: float) -> Figure:
    def await_all(futures: list[Any]) -> None:
        if sum(future.done() for future in as_completed(futures)) != len(futures):
            raise AssertionError("a future was yielded early, or never")

    return throughput(pool, seconds, await_all)


def median_call(pool: Pool, seconds: float, arguments: Iterable[object], pause: float) -> Figure:
    submit, result = pool.submit, pool.result
    samples = []
    deadline = perf_counter() + seconds
    for argument in arguments:
        start = perf_counter()
        reply = result(submit(argument))
        end = perf_counter()
        samples.append(end - start)
        if reply != argument:
            raise AssertionError("wrong reply")
        # The pause comes last, so that any spinning after a call is charged to that call.
        if pause:
            sleep(pause)
        if end >= deadline:
            break
    return median(samples), len(samples)


def round_trip(pool: Pool, seconds: float) -> Figure:
    return median_call(pool, seconds, count(), pause=0)


def after_quiet(pool: Pool, seconds: float) -> Figure:
    return median_call(pool, seconds, count(), pause=QUIET_SECONDS)


def large_payload(pool: Pool, seconds: float) -> Figure:
    return median_call(pool, seconds, cycle(LARGE_PAYLOADS), pause=0)


def parts(pool: Pool, seconds: float) -> Figure:
    call_parts = pool.call_parts
    if get_native_id() in list(call_parts(None)):
        raise AssertionError("a part did not run on a worker")
    samples = []
    deadline = perf_counter() + seconds
    for argument in count():
        start = perf_counter()
        first, second, third = call_parts(argument)
        end = perf_counter()
        samples.append(end - start)
        if not first == second == third == argument:
            raise AssertionError("wrong reply")
        if end >= deadline:
            break
    return median(samples), len(samples)


def awaited(pool: Pool, seconds: float, is_wrapped: bool = False) -> Figure:
    async def median_await() -> Figure:
        submit = Pool.awaitable_submit(pool) if is_wrapped else pool.awaitable_submit()
        samples = []
        deadline = perf_counter() + seconds
        for argument in count():
            start = perf_counter()
            reply = await submit(argument)
            end = perf_counter()
            samples.append(end - start)
            if reply != argument:
                raise AssertionError("wrong reply")
            if end >= deadline:
                break
        return median(samples), len(samples)

    return asyncio.run(median_await())


def median_fault(pool: Pool, seconds: float, time_fault: Callable[[], float]) -> Figure:
    """Each fault strikes a pool that is well and at rest, and must cost it its only worker."""
    samples: list[float] = []
    deadline = perf_counter() + seconds
    worker = check_worker_answers(pool)
    while not samples or perf_counter() < deadline:
        sleep(QUIET_SECONDS)
        samples.append(time_fault())
        victim, worker = worker, check_worker_answers(pool)
        if worker == victim:
            raise AssertionError("the worker was not replaced")
    return median(samples), len(samples)


def crash(pool: Pool, seconds: float) -> Figure:
    def time_to_next_result() -> float:
        start = perf_counter()
        pool.crash_worker()
        check_worker_answers(pool)
        return perf_counter() - start

    return median_fault(pool, seconds, time_to_next_result)


def hang(pool: Pool, seconds: float) -> Figure:
    def lateness_of_error() -> float:
        due = perf_counter() + RUN_TIMEOUT_SECONDS
        pool.expect_error(pool.timeout_error)
        if (lateness := perf_counter() - due) < 0:
            raise AssertionError("the error came early")
        return lateness

    return median_fault(pool, seconds, lateness_of_error)


class Workload(NamedTuple):
    run: Callable[[Pool, float], Figure]
    handler: Handler = handlers.echo
    run_timeout: float | None = None
    warms_up: bool = True
    shape: Shape = Shape.PLAIN


WORKLOADS = {
    "throughput": Workload(throughput),
    "round_trip": Workload(round_trip),
    "after_quiet": Workload(after_quiet),
    "large_payload": Workload(large_payload),
    "awaited": Workload(awaited),
    "wrapped": Workload(partial(awaited, is_wrapped=True)),
    "completed": Workload(completed),
    "parts": Workload(parts, shape=Shape.PARTS),
    "nested": Workload(round_trip, shape=Shape.NESTED),
    "keyed": Workload(round_trip, shape=Shape.KEYED),
    "delegated": Workload(round_trip, shape=Shape.DELEGATED),
    "metered": Workload(round_trip, shape=Shape.METERED),
    "metered_throughput": Workload(throughput, shape=Shape.METERED),
    "deferred": Workload(throughput, coroutines.echo_later),
    "naps": Workload(throughput, handlers.nap),
    "crash": Workload(crash, handlers.crash),
    # One hang can take seconds, and has nothing to gain from warm caches.
    "hang": Workload(hang, handlers.hang, RUN_TIMEOUT_SECONDS, warms_up=False),
}
