"""Threads that use the same requests at once. It has the most to find where there is no GIL."""

import concurrent.futures as futures
import gc
import random
import sys
import threading

import pytest
from kit import PATIENCE, apply, outcome, until

import tymeac

THREADS, ROUNDS, BATCH = 8, 10, 20


def answer(number):
    if number % 5 == 0:
        raise KeyError(number)
    return [number]


@pytest.fixture(params=["queue", "executor"])
def submit(request, queue, isolation):
    if request.param == "queue":
        yield queue(apply, max_workers=3).submit
    else:
        kind = tymeac.ThreadPoolExecutor if isolation == "thread" else tymeac.ProcessPoolExecutor
        with kind(3) as executor:
            yield executor.submit


def test_all_threads_see_one_end_and_each_callback_runs_once(submit):
    barrier, batches = threading.Barrier(THREADS, timeout=PATIENCE), [None] * THREADS
    called, seen = [], []

    def use(me):
        chance = random.Random(me)
        for turn in range(ROUNDS):
            first = (turn * THREADS + me) * BATCH
            batches[me] = [(n, submit(answer, n)) for n in range(first, first + BATCH)]
            barrier.wait()
            everyones = [pair for batch in batches for pair in batch]
            for number, request in reversed(everyones):
                request.add_done_callback(lambda _, key=(me, number): called.append(key))
                if chance.random() < 0.02 and request.cancel():
                    assert request.cancelled()
            requests = [request for _, request in everyones]
            if me % 3 == 1:
                assert not futures.wait(requests, PATIENCE).not_done
            elif me % 3 == 2:
                assert len(list(futures.as_completed(requests, PATIENCE))) == len(requests)
            seen.extend([(number, outcome(request)) for number, request in everyones])
            if me == 0:
                gc.collect(0)
            barrier.wait()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with futures.ThreadPoolExecutor(THREADS) as pool:
            for thread in futures.as_completed([pool.submit(use, me) for me in range(THREADS)]):
                if thread.exception():
                    barrier.abort()
                thread.result()
    finally:
        sys.setswitchinterval(interval)
    ends = dict(seen)
    assert all(end is ends[number] for number, end in seen)
    for number, end in ends.items():
        assert end in (tymeac.CancelledError, [number] if number % 5 else KeyError)
    until(lambda: len(called) >= len(seen))
    assert len(called) == len(set(called)) == len(seen)
