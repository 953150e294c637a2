"""What a fresh interpreter does to become the template of a queue's worker processes."""

import contextlib
import gc
import io
import sys

from . import _native, _scheduler, _shipping
from ._code import Code


def main() -> None:
    # So that a crash loses no finished line.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    _native.run_template(sys.argv[1:])


def load(recipe: bytes) -> Code:
    with _scheduler.standing_in():
        code = Code(*_shipping.restore(recipe), _scheduler.stand_in)
    flush()
    # A collection in a worker would otherwise copy every page that it shares with the template.
    gc.freeze()
    return code


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
