"""What a fresh interpreter does to become the template of a queue's worker processes."""

import contextlib
import faulthandler
import gc
import importlib
import io
import pickle
import sys

from . import _logs, _native, _origin, _scheduler, _shipping
from ._code import Code


def main() -> None:
    # So that a crash loses no finished line.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    _origin.is_worker = True
    _native.run_template(sys.argv[1:])


def load(recipe: bytes) -> Code:
    name, address, alias, callables, logs = pickle.loads(recipe)
    with _origin.loading():
        code = Code(*_shipping.restore(callables), lambda: scheduler)
    _logs.restore(logs)
    scheduler = _scheduler.find(name, address, alias)
    if code.is_async:
        importlib.import_module("tymeac._coroutines")  # once, rather than in each worker
    _shipping.reseed()  # for a worker that loads for itself
    flush()
    # A collection in a worker would otherwise copy every page that it shares with the template.
    gc.freeze()
    return code


def prepare_worker(signal: int, fd: int) -> None:
    faulthandler.register(signal, fd)
    _shipping.reseed()


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
