"""Carries Python callables, values and exceptions between a host and its process workers.

What a worker can import goes by name; the rest goes by value. Each file uses only those below it:

    exceptions           a handler's failure, with its chain and tracebacks
    recipe               a queue's start
    sending              pickles a value, and gathers the parcels that it needs
    reducers             takes apart what plain pickle would send by name, or not at all
    receiving            decides what a parcel may change
    scopes               the namespaces and definitions that this process shares with others
    anatomy, origins     the parts of a function or class; what a fresh interpreter can import
    exception_state      the parts of one exception
    seeds                the global random generators

Only `sending` and `reducers` need cloudpickle, so they are imported on first use.
"""

from .exceptions import dump_exception, load_exception
from .recipe import capture, dumps, reseed, restore

__all__ = ["capture", "dump_exception", "dumps", "load_exception", "reseed", "restore"]
