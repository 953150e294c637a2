"""Handlers for configuration files."""

import os
import time

import kit

import tymeac

VERSION = 1


def double(number):
    return 2 * number


async def double_later(number):
    return 2 * number


def total(parts, _):
    return sum(part.result() for part in parts.values())


def shout(data):
    return data.upper()


def version(_):
    return VERSION


def nap(seconds):
    tymeac.job().scheduler.storage.add("naps")
    time.sleep(seconds)
    return seconds


def crash(_):
    os.abort()


def connect():
    return "a connection"


def connect_slowly():
    time.sleep(0.2)


def state(_):
    return tymeac.job().state


def obey(order):
    """Notes its value at a gate, and returns that with the process and the attempt."""
    gate, job = kit.Gate(order["gate"]), tymeac.job()
    gate.note(order.get("value"))
    time.sleep(order.get("sleep", 0))
    while order.get("holds") and not gate.is_open() and not job.cancelled:
        time.sleep(0.002)
    if job.cancelled:
        gate.note("told")
    if job.attempt <= order.get("failures", 0):
        raise ValueError(f"attempt {job.attempt}")
    if "post" in order:
        job.scheduler[order.pop("post")].post(order | {"value": "posted"})
    return {"value": order.get("value"), "pid": os.getpid(), "attempt": job.attempt}


def audit(parts, given):
    return {"given": given} | {
        queue: type(it.exception()).__name__ if it.exception() else it.result()
        for queue, it in parts.items()
    }


def swell(size):
    return "x" * size
