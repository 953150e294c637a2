"""What the workers run. Given None, every handler tells which thread it is on."""

import ctypes
import os
from collections.abc import Callable
from threading import get_native_id
from time import sleep
from typing import Any


def echo(value: object) -> object:
    return get_native_id() if value is None else value


def nap(value: object) -> object:
    sleep(0.01)
    return echo(value)


def short_nap(value: object) -> object:
    sleep(0.001)
    return echo(value)


def compute_briefly(value: object) -> object:
    """For about 10 µs."""
    sum(range(1000))
    return echo(value)


def compute(value: object) -> object:
    """For about 1 ms."""
    sum(range(100_000))
    return echo(value)


def compute_unevenly(value: Any) -> object:
    lot = (value or 0) % 100
    return compute(value) if lot == 0 else compute_briefly(value) if lot % 10 == 5 else value


def pass_gate(value: object) -> object:
    """Given the name of a file, it makes that longer and waits until it is gone."""
    if isinstance(value, str):
        os.truncate(value, 1)
    while isinstance(value, str) and os.path.exists(value):
        sleep(0.001)
    return echo(value)


def relay(call: Callable[[object], object], value: object) -> object:
    """Makes a nested call. Given None, it tells which other thread that ran on."""
    reply = call(value)
    if value is None and reply == get_native_id():
        raise AssertionError("the nested call ran on the worker that made it")
    return reply


def crash(value: object) -> int:
    """Dies of a segmentation fault."""
    if value is not None:
        ctypes.string_at(0)
    return get_native_id()


def hang(value: object) -> int:
    """Deadlocks in C with the GIL held, where no signal handler written in Python can run."""
    if value is not None:
        libc = ctypes.PyDLL(None)
        mutex = (ctypes.c_uint64 * 8)()
        libc.pthread_mutex_lock(mutex)
        libc.pthread_mutex_lock(mutex)
    return get_native_id()
