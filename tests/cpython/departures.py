"""The tests of CPython's suite that do not pass, and why."""

from typing import NamedTuple

LEFT_OUT = {"FutureTests"}
"""These classes test the standard `Future` alone, and never touch an executor."""


class Departure(NamedTuple):
    tests: str
    """A pattern for CLASS.TEST. Not every version of the suite has every test."""
    symptom: str
    """A regular expression for the failure, so that one for another cause is noticed."""
    reason: str


FAILURES = [
    # These expect the whole pool to break.
    Departure(
        "ProcessPool*.test_killed_child",
        "BrokenProcessPool not raised",
        "A killed worker fails only the job that it had started, and `submit` goes on working.",
    ),
    Departure(
        "ProcessPool*.test_error_at_task_unpickle",
        "TypeError: cannot unpickle the arguments",
        "Arguments that cannot be unpickled fail their own future, with a `TypeError`.",
    ),
    Departure(
        "ProcessPool*.test_error_during_result_unpickle_in_result_handler",
        "TypeError: cannot unpickle the result",
        "A result that cannot be unpickled fails its own future, with a `TypeError`.",
    ),
    Departure(
        "ProcessPool*.test_exit_at_task_unpickle",
        "SystemExit: 1",
        "A `SystemExit` from unpickling the arguments is that future's exception.",
    ),
    Departure(
        "ProcessPool*.test_exit_during_result_unpickle_in_result_handler",
        "SystemExit: 1",
        "A `SystemExit` from unpickling the result is that future's exception.",
    ),
    # These test what is private.
    Departure(
        "ProcessPool*.test_traceback",
        "_RemoteTraceback",
        "It wants the private `_RemoteTraceback` as the cause. The worker's frames are in the "
        "exception's own traceback.",
    ),
    Departure(
        "ProcessPool*.test_max_tasks_per_child_defaults_to_spawn_context",
        "no attribute '_mp_context'",
        "It reads only `_mp_context`. Workers come from a fresh interpreter by default.",
    ),
    Departure(
        "ProcessPool*.test_saturation",
        "0 != 5",
        "It counts `_processes` after jobs that cannot be pickled, for which no worker starts.",
    ),
    Departure(
        "ProcessPool*.test_processes_terminate",
        "0 != [35]",
        "It counts `_processes` after jobs that cannot be pickled, for which no worker starts.",
    ),
    Departure(
        "ProcessPool*.test_python_finalization_error",
        "TypeError: mul",
        "It patches `threading` so that the private `QueueFeederThread` cannot start. There is "
        "no such thread.",
    ),
]

SKIPS = {
    "Windows-only process limit",
    "Incompatible with the fork start method.",
    "Hangs, see https://github.com/python/cpython/issues/83386",
}
"""What the suite says as it skips a test, for the standard executors too."""
