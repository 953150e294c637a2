"""What a fresh interpreter does to become the template of a queue's worker processes."""

import contextlib
import faulthandler
import gc
import importlib
import io
import os
import pickle
import sys

from . import _lifetime, _logs, _native, _origin, _scheduler, _shipping
from ._code import Code

worker_number = 0
"""In a worker, which of its template's forks it is, from 1."""

is_loaded_by_worker = False

_is_shareable = True


def main() -> None:
    _become_template()
    _native.run_template(sys.argv[1:])


def adopt_copy_of_host() -> None:
    _become_template()
    _lifetime.disown_inherited()
    _shipping.inherit()
    gc.freeze()


def _become_template() -> None:
    # So that a crash loses no finished line.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    _origin.is_worker = True


def load(recipe: bytes) -> Code:
    global _is_shareable, is_loaded_by_worker
    name, address, alias, prelude, callables, logs = pickle.loads(recipe)
    if prelude is not None:
        prelude()
    descriptors = _descriptors()
    with _origin.loading():
        code = Code(*_shipping.restore(callables), lambda: scheduler)
    _logs.restore(logs)
    _is_shareable = _descriptors() <= descriptors | _logs.idle_descriptors()
    _is_shareable &= not _shipping.has_generators()
    scheduler = _scheduler.find(name, address, alias)
    if code.is_async:
        importlib.import_module("tymeac._coroutines")  # once, rather than in each worker
    _shipping.reseed()  # for a worker that loads for itself
    flush()
    is_loaded_by_worker = worker_number > 0
    if not is_loaded_by_worker:
        # A collection in a worker would otherwise copy every page that it shares with the template.
        gc.freeze()
    return code


def is_shareable() -> bool:
    """False if loading has opened a file or a connection, or made a random generator."""
    return _is_shareable


def _descriptors() -> set[int]:
    listed = os.listdir("/proc/self/fd")  # with the listing's own, which is closed by now
    return {int(name) for name in listed if os.path.lexists(f"/proc/self/fd/{name}")}


def prepare_worker(signal: int, fd: int, number: int) -> None:
    global worker_number
    worker_number = number
    faulthandler.register(signal, fd)
    _shipping.reseed()


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
