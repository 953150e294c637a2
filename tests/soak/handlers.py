"""The Python handlers, which count each run in the ledger and then meet the fate that it orders,
and the requests that they and the Python host make."""

import asyncio
import ctypes
import functools
import os
import re
import sys
import time

from ledger import CRASHES_IN_OPEN, GOOD_BUILDS, Fate, Ledger, Status, Verb

import tymeac

LEDGER = Ledger(os.environ["SOAK_LEDGER"])
GROWTH = 96 << 20
REFUSALS = Status.WAIT_LIST_FULL, Status.OVERLOADED
# `call` raises these alike for a refusal and for an end.
AMBIGUOUS = Status.NO_WORKER, Status.REQUEST_TIMEOUT


class Build:
    """An argument of a handler, which a template loads as its number, or fails to load."""

    number = GOOD_BUILDS[0]

    def __reduce__(self):
        return load, (self.number,)


def load(build):
    if build == CRASHES_IN_OPEN:
        os.abort()
    if build not in GOOD_BUILDS:
        raise ImportError("this is a broken build")
    return build


class OrderedError(Exception):
    pass


def status_of(error):
    if isinstance(error, OrderedError | tymeac.HandlerError):
        return Status.FAILED
    name = "_".join(re.findall("[A-Z][a-z]+", type(error).__name__)[:-1]).upper()
    return Status.__members__.get(name, Status.INVALID)


def short_id(id):
    return int(id[16:], 16)


@functools.cache
def function_for(scheduler, target, priority, timeout_ms):
    function = scheduler[LEDGER.names[target]]
    return function.options(priority=priority, timeout=timeout_ms / 1000 or None)


def make_request(scheduler, number):
    """Makes the request that an entry orders. Returns it, if it was submitted and accepted."""
    entry = LEDGER.entries[number]
    function = function_for(scheduler, entry.target, entry.priority, entry.timeout_ms)
    data, request = LEDGER.input(number), None
    entry.made_at = time.monotonic_ns()
    if entry.verb in (Verb.CALL, Verb.NESTED):
        record_end(number, lambda: function(data))
        return None
    try:
        request = function.post(data) if entry.verb == Verb.POST else function.submit(data)
        entry.admission = Status.OK
    except tymeac.Error as error:
        entry.admission = status_of(error)
    return request


def read(number, queue, result):
    """The status of a request or a part, whose bytes it checks."""
    try:
        if result() != LEDGER.reply(number, queue):
            LEDGER.entries[number].has_wrong_bytes = True
        return Status.OK
    except Exception as error:
        sys.stderr.write(f"request {number}: {error!r:.200}\n")
        return status_of(error)


def record_end(number, result, request=None):
    entry = LEDGER.entries[number]
    status = read(number, entry.last, result)
    if request is None and status in REFUSALS:
        entry.admission = status
        return
    if request is None and status not in AMBIGUOUS:
        entry.admission = Status.OK
    if request is not None and status != Status.OK:
        entry.id = short_id(request.id)
    entry.status, entry.ended_at = status, time.monotonic_ns()
    entry.ends += 1


def begin(build, queue, data):
    number = int.from_bytes(data[:4], "little") if data else LEDGER.head.empty[queue]
    entry = LEDGER.entries[number]
    entry.id = short_id(tymeac.job().id)
    entry.runs[queue] += 1
    if data != LEDGER.input(number):
        entry.has_wrong_bytes = True
    if LEDGER.head.builds[queue] not in (0, build):
        entry.has_wrong_build = True
    return number, entry.fate if entry.culprit == queue else Fate.FINE


def finish(queue, number, fate):
    if fate == Fate.FAIL:
        raise OrderedError
    if fate == Fate.GROW:
        _ballast = b"x" * GROWTH
        time.sleep(3600)
    elif fate == Fate.SEGFAULT:
        ctypes.string_at(0)
    elif fate == Fate.EXIT:
        os._exit(0)
    elif fate == Fate.ABORT or (fate == Fate.CRASH_ONCE and tymeac.job().attempt == 1):
        os.abort()
    LEDGER.entries[number].has_returned[queue] = True
    return LEDGER.reply(number, queue)


def work(build, queue, isolation, *arguments):
    job = tymeac.job()
    number, fate = begin(build, queue, arguments[-1])
    for name, part in arguments[0].items() if len(arguments) > 1 else ():
        earlier = LEDGER.names.index(name)
        LEDGER.entries[number].parts[earlier] = read(number, earlier, part.result)
    if fate == Fate.NAP:
        time.sleep(0.002)
    elif fate == Fate.NEST and not job.cancelled:
        make_request(job.scheduler, number + 1)
    while fate == Fate.HANG and (isolation == "process" or not job.cancelled):
        time.sleep(0.002)
    return finish(queue, number, fate)


async def work_later(build, queue, _isolation, data):
    number, fate = begin(build, queue, data)
    await asyncio.sleep({Fate.NAP: 0.002, Fate.HANG: 3600}.get(fate, 0))
    return finish(queue, number, fate)
