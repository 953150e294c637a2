"""The loops that count requests per second."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from itertools import count
from tempfile import NamedTemporaryFile
from time import perf_counter, sleep
from typing import Any

from .pool import Pool
from .trial import Figure, Trial

BATCH = 1000


def check_replies(pool: Pool, futures: list[Any], arguments: list[int]) -> None:
    if list(map(pool.result, futures)) != arguments:
        raise AssertionError("wrong reply")


def throughput(trial: Trial, await_all: Callable[[list[Any]], object] | None = None) -> Figure:
    arguments = list(range(trial.amount or BATCH))
    requests = 0
    start = perf_counter()
    while True:
        futures = list(map(trial.pool.submit, arguments))
        if await_all is not None:
            await_all(futures)
        check_replies(trial.pool, futures, arguments)
        requests += len(arguments)
        if (elapsed := perf_counter() - start) >= trial.seconds:
            return requests / elapsed, requests


def completed(trial: Trial) -> Figure:
    def await_all(futures: list[Any]) -> None:
        if sum(future.done() for future in as_completed(futures)) != len(futures):
            raise AssertionError("a future was yielded early, or never")

    return throughput(trial, await_all)


def many_callers(trial: Trial) -> Figure:
    submit, result = trial.pool.submit, trial.pool.result

    def keep_calling(deadline: float) -> int:
        for argument in count(1):
            if result(submit(argument)) != argument:
                raise AssertionError("wrong reply")
            if perf_counter() >= deadline:
                break
        return argument

    start = perf_counter()
    with ThreadPoolExecutor(trial.amount) as callers:
        requests = sum(callers.map(keep_calling, trial.amount * [start + trial.seconds]))
    return requests / (perf_counter() - start), requests


def hold_up_worker(pool: Pool, until: ExitStack) -> None:
    gate = NamedTemporaryFile()  # noqa: SIM115
    until.callback(pool.result, pool.submit(gate.name))
    until.enter_context(gate)
    while os.path.getsize(gate.name) == 0:
        sleep(0.001)


def pile_up(trial: Trial) -> Figure:
    """Leaves `amount` requests waiting, and has no figure."""
    arguments, futures = trial.amount * [1], list[Any]()
    trial.afterwards.callback(check_replies, trial.pool, futures, arguments)
    hold_up_worker(trial.pool, trial.afterwards)
    futures += map(trial.pool.submit, arguments)
    return 0, trial.amount


def backlog(trial: Trial) -> Figure:
    """Once only: a second pile would reuse the memory of the first."""
    start = perf_counter()
    with ExitStack() as draining:
        pile_up(trial._replace(afterwards=draining))
    return trial.amount / (perf_counter() - start), trial.amount


def cancels(trial: Trial) -> Figure:
    requests, spent, deadline = 0, 0.0, perf_counter() + trial.seconds
    while not requests or perf_counter() < deadline:
        with ExitStack() as held:
            hold_up_worker(trial.pool, held)
            start = perf_counter()
            cancelled = sum(it.cancel() for it in list(map(trial.pool.submit, range(BATCH))))
            spent += perf_counter() - start
        # The peers' process pools send a few ahead, which they cannot take back.
        if cancelled < BATCH * 0.9:
            raise AssertionError("a waiting request could not be cancelled")
        trial.pool.result(trial.pool.submit(0))
        requests += BATCH
    return requests / spent, requests
