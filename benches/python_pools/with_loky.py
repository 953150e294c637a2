"""loky's reusable executor."""

from loky import get_reusable_executor  # type: ignore[import-untyped]

from .with_executors import ExecutorPool


class Processes(ExecutorPool):
    make_executor = staticmethod(get_reusable_executor)
