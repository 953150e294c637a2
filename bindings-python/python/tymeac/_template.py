"""What a fresh interpreter does to become the template of a queue's worker processes."""

import contextlib
import faulthandler
import gc
import importlib
import io
import os
import pickle
import sys
from typing import Any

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
    fields = _from_c(recipe) if recipe.startswith(b"\0") else pickle.loads(recipe)
    name, address, alias, prelude, callables, codec, logs = fields
    if prelude is not None:
        prelude()
    descriptors = _descriptors()
    with _origin.loading():
        handler, open, close = callables() if callable(callables) else _shipping.restore(callables)
        code = Code(handler, open, close, lambda: scheduler, codec)
    if logs is not None:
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


def _from_c(recipe: bytes) -> tuple[Any, ...]:
    """A host that is not Python names the code of its configuration file, and takes no log."""
    from ._references import resolve

    _, folder, codec, *references, name, address = os.fsdecode(recipe).split("\0")

    def import_all() -> list[object]:
        _shipping.inherit()
        return [resolve(folder, it) if it else None for it in references]

    return name or None, address, None, None, import_all, codec, None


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
