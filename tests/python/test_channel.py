"""A worker spoils the memory and the descriptors that it shares with the host."""

import ctypes
import os
import random

import pytest
from kit import PATIENCE, apply, channel_descriptors, channel_mappings, echo, outcome

import tymeac


def fill_with_noise(seed):
    for start, length in list(channel_mappings()):
        ctypes.memmove(start, random.Random(seed).randbytes(length), length)


def close_everything(_):
    os.closerange(3, 64)


def truncate():
    os.ftruncate(next(channel_descriptors()), 0)


def survive(work, gate, mischief, seed):
    """Returns the outcome of the mischief, and whether its worker was replaced."""
    assert all(work.map([abs] * 200, [1] * 200))  # Tiny jobs, so that the rest are sent ahead.
    pid, before = work(os.getpid), len(gate.notes())
    requests = [work.submit(mischief, seed), *(work.submit(gate.note, n) for n in range(20))]
    assert all(request.wait(PATIENCE) for request in requests)
    is_replaced = work.submit(os.getpid).result(PATIENCE) != pid
    ran = gate.notes()[before:]
    assert len(ran) == len(set(ran))
    return outcome(requests[0]), is_replaced


def test_a_worker_that_fills_its_channel_with_noise_is_replaced(process_queue, gate):
    work = process_queue(apply)
    for seed in range(5):
        assert survive(work, gate, fill_with_noise, seed) == (tymeac.WorkerCrashError, True)


def test_a_worker_that_closes_its_descriptors_hangs_nothing(process_queue, gate):
    result, _ = survive(process_queue(apply), gate, close_everything, 0)
    assert result in (None, tymeac.WorkerCrashError)


def test_a_channel_cannot_be_truncated(process_queue):
    work = process_queue(apply)
    with pytest.raises(PermissionError):
        work(truncate)
    assert work(echo, bytes(1 << 20)) == bytes(1 << 20)
