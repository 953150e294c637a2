"""Carries Python callables, values and exceptions between a host and its process workers.

What a worker can import goes by name; the rest goes by value. Each file uses only those below it:

    exceptions           a handler's failure, with its chain and tracebacks
    recipe               a queue's start
    audience             pickles a request's values, and remembers the manifests that they need
    inheritance          what forked workers need not be sent
    sending              gathers the parcels of a manifest
    reducers             takes apart what plain pickle would send by name, or not at all
    receiving            decides what a parcel may change
    likeness             whether a worker's own global is as good as the host's
    special              arrays, and what `multiprocessing` knows how to send
    scopes               the namespaces and definitions that this process shares with others
    anatomy, origins     the parts of a function or class; what a fresh interpreter can import
    exception_state      the parts of one exception
    seeds                random generators

Only `sending` and `reducers` need cloudpickle, so they are imported on first use.
"""

from .audience import Audience, anyone, own_workers
from .exceptions import dump_exception, load_exception
from .inheritance import Inheritance
from .receiving import labelled, load_labelled, take_in
from .recipe import capture, dumps, has_generators, inherit, refresh, reseed, restore

__all__ = [
    "Audience",
    "Inheritance",
    "anyone",
    "capture",
    "dump_exception",
    "dumps",
    "has_generators",
    "inherit",
    "labelled",
    "load_exception",
    "load_labelled",
    "own_workers",
    "refresh",
    "reseed",
    "restore",
    "take_in",
]
