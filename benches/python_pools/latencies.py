"""The loops that time each request."""

import asyncio
import os
from collections.abc import Callable, Iterable
from functools import cache
from itertools import count, cycle
from statistics import median
from threading import get_native_id
from time import perf_counter, sleep

from .pool import Pool
from .trial import Figure, Trial, check_worker_answers

QUIET_SECONDS = 0.01
RUN_TIMEOUT_SECONDS = 0.1


def time_calls(trial: Trial, arguments: Iterable[object], pause: float = 0) -> list[float]:
    submit, result = trial.pool.submit, trial.pool.result
    samples = []
    deadline = perf_counter() + trial.seconds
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
    return samples


def median_of(samples: list[float]) -> Figure:
    return median(samples), len(samples)


def round_trip(trial: Trial) -> Figure:
    return median_of(time_calls(trial, count()))


def slow_round_trip(trial: Trial) -> Figure:
    """The 99th percentile."""
    samples = sorted(time_calls(trial, count()))
    return samples[len(samples) * 99 // 100], len(samples)


def after_quiet(trial: Trial) -> Figure:
    return median_of(time_calls(trial, count(), QUIET_SECONDS))


def in_turn(trial: Trial) -> Figure:
    # So that the warm-up starts every worker, however short it is.
    for _ in range(trial.amount):
        check_worker_answers(trial.pool)
    median_seconds, requests = round_trip(trial)
    return median_seconds, requests + trial.amount


@cache
def payloads(size: int) -> list[bytes]:
    """Two, so that a stale reply is a wrong one."""
    return [(os.urandom(4096) * (size // 4096 + 1))[:size] for _ in range(2)]


def payload(trial: Trial) -> Figure:
    return median_of(time_calls(trial, cycle(payloads(trial.amount))))


def parts(trial: Trial) -> Figure:
    call_parts = trial.pool.call_parts
    if get_native_id() in list(call_parts(None)):
        raise AssertionError("a part did not run on a worker")
    samples = []
    deadline = perf_counter() + trial.seconds
    for argument in count():
        start = perf_counter()
        first, second, third = call_parts(argument)
        end = perf_counter()
        samples.append(end - start)
        if not first == second == third == argument:
            raise AssertionError("wrong reply")
        if end >= deadline:
            break
    return median_of(samples)


def awaited(trial: Trial, is_wrapped: bool = False) -> Figure:
    async def median_await() -> Figure:
        pool = trial.pool
        submit = Pool.awaitable_submit(pool) if is_wrapped else pool.awaitable_submit()
        samples = []
        deadline = perf_counter() + trial.seconds
        for argument in count():
            start = perf_counter()
            reply = await submit(argument)
            end = perf_counter()
            samples.append(end - start)
            if reply != argument:
                raise AssertionError("wrong reply")
            if end >= deadline:
                break
        return median_of(samples)

    return asyncio.run(median_await())


def median_fault(trial: Trial, time_fault: Callable[[], float]) -> Figure:
    """Each fault strikes a pool that is well and at rest, and must cost it its only worker."""
    samples: list[float] = []
    deadline = perf_counter() + trial.seconds
    worker = check_worker_answers(trial.pool)
    while not samples or perf_counter() < deadline:
        sleep(QUIET_SECONDS)
        samples.append(time_fault())
        victim, worker = worker, check_worker_answers(trial.pool)
        if worker == victim:
            raise AssertionError("the worker was not replaced")
    return median_of(samples)


def crash(trial: Trial) -> Figure:
    def time_to_next_result() -> float:
        start = perf_counter()
        trial.pool.crash_worker()
        check_worker_answers(trial.pool)
        return perf_counter() - start

    return median_fault(trial, time_to_next_result)


def hang(trial: Trial) -> Figure:
    def lateness_of_error() -> float:
        due = perf_counter() + RUN_TIMEOUT_SECONDS
        trial.pool.expect_error(trial.pool.timeout_error)
        if (lateness := perf_counter() - due) < 0:
            raise AssertionError("the error came early")
        return lateness

    return median_fault(trial, lateness_of_error)
