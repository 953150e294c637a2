"""Looks after the generators of `random` and numpy, without importing either."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

_GENERATORS = {"random": ("getstate", "setstate"), "numpy.random": ("get_state", "set_state")}


def is_generator(value: object) -> bool:
    """Whether copies of it would draw the same numbers."""
    numpy, standard = sys.modules.get("numpy.random"), sys.modules.get("random")
    kinds = [getattr(numpy, name, ()) for name in ("Generator", "RandomState", "BitGenerator")]
    return issubclass(type(value), (*kinds, getattr(standard, "Random", ())))


def renew() -> None:
    """Seed each loaded generator from the operating system."""
    for name in _GENERATORS:
        if seed := getattr(sys.modules.get(name), "seed", None):
            seed()


@contextmanager
def preserved() -> Iterator[None]:
    """Undo any seeding by the enclosed code, which every worker would otherwise repeat alike."""
    states = [
        (getattr(module, setter), getattr(module, getter)())
        for name, (getter, setter) in _GENERATORS.items()
        if hasattr(module := sys.modules.get(name), getter)
    ]
    try:
        yield
    finally:
        renew()
        for put_back, state in states:
            put_back(state)
