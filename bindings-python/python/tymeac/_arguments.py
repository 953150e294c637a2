"""Checks of what callers give a scheduler, where the native module's words would not help."""

from collections.abc import Sequence


def checked_id(worker_id: int) -> int:
    if worker_id < 0:
        raise ValueError(f"a worker's id is its number in stats(), not {worker_id}")
    return worker_id


def is_thread(isolation: str) -> bool:
    if isolation not in ("thread", "process"):
        raise ValueError(f'isolation must be "thread" or "process", not {isolation!r}')
    return isolation == "thread"


def check_names(*names: object) -> None:
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"a queue or function goes by its name, a str, not by {name!r}")


def list_of_names(what: str, names: Sequence[str]) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"{what} must be a list of names, such as [{names!r}]")
    listed = list(names)
    check_names(*listed)
    return listed


def check_scheduler_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a scheduler goes by its name, a str, not by {name!r}")
