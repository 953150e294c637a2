"""`Storage`: the common storage as a mapping."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, MutableMapping
from typing import TYPE_CHECKING, Any

from ._native import decode, encode

if TYPE_CHECKING:
    from ._native import _Packed as Packed
    from ._scheduler import Scheduler

_COUNTER = range(-(2**63), 2**63)
_DECIMAL = re.compile(rb"0|-?[1-9][0-9]{0,18}")
_REQUIRED: Any = object()


class Storage(MutableMapping[str, Any]):
    """A map from text to copies of values. What is done to one key is atomic."""

    __module__ = "tymeac"

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def add(self, key: str, n: Any = 1) -> Any:
        """Adds `n` to the key's number, which counts from 0, and returns the sum."""
        if _is_counter(n):
            # The core adds 64-bit integers, and refuses the rest.
            with contextlib.suppress(ValueError):
                return self._scheduler._acting.storage_add(check_key(key), n)
        while True:
            old = self._get(key)
            total = (0 if old is None else _load(old)) + n
            if self._replace(key, old, total):
                return total

    def compare_and_set(self, key: str, old: object, new: object) -> bool:
        """Sets the key to `new` if its value equals `old`, and says whether it did.

        A key with no value equals `None`.
        """
        while True:
            found = self._get(key)
            if (None if found is None else _load(found)) != old:
                return False
            if self._replace(key, found, new):
                return True

    def setdefault(self, key: str, default: Any = None, /) -> Any:
        while (found := self._get(key)) is None:
            if self._replace(key, None, default):
                return default
        return _load(found)

    def pop(self, key: str, default: Any = _REQUIRED, /) -> Any:
        found = self._scheduler._acting.storage_swap(check_key(key), None)
        if found is None and default is _REQUIRED:
            raise KeyError(key)
        return default if found is None else _load(found)

    def clear(self) -> None:
        for key in self:
            self._scheduler._acting.storage_swap(key, None)

    def __getitem__(self, key: str) -> Any:
        if (found := self._get(key)) is None:
            raise KeyError(key)
        return _load(found)

    def __setitem__(self, key: str, value: Any) -> None:
        self._scheduler._acting.storage_swap(check_key(key), _dump(value))

    def __delitem__(self, key: str) -> None:
        if self._scheduler._acting.storage_swap(check_key(key), None) is None:
            raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._get(key) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._scheduler._acting.storage_keys())

    def __len__(self) -> int:
        return len(self._scheduler._acting.storage_keys())

    def __repr__(self) -> str:
        return f"<tymeac.Storage of {self._scheduler!r}>"

    def _get(self, key: str) -> Packed | None:
        return self._scheduler._acting.storage_get(check_key(key))

    def _replace(self, key: str, old: Packed | None, new: object) -> bool:
        return self._scheduler._acting.storage_compare_and_set(key, old, _dump(new))


def check_key(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError(f"a key must be a str, not {type(key).__name__}")
    return key


def _is_counter(value: object) -> bool:
    return type(value) is int and value in _COUNTER


def pack(value: object) -> Packed:
    """`bytes` stay as they are, for a plugin to read."""
    return (value, False) if type(value) is bytes else (encode(value), True)


def _dump(value: Any) -> Packed:
    """A counter is decimal text, so `bytes` that look like one are encoded."""
    if _is_counter(value):
        return b"%d" % value, False
    return (
        (encode(value), True) if type(value) is bytes and _DECIMAL.fullmatch(value) else pack(value)
    )


def _load(stored: Packed) -> Any:
    value, is_encoded = stored
    if is_encoded:
        return decode(value)
    return int(value) if _DECIMAL.fullmatch(value) else value
