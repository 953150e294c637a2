"""What one sample is to measure, and in what conditions."""

from enum import Enum, auto
from typing import NamedTuple


class Reading(Enum):
    # What the program itself prints.
    FIGURE = auto()
    # The rest the runner takes from outside, once the work is over.
    WAKE_UPS = auto()
    MEMORY = auto()
    MEMORY_PER_REQUEST = auto()


class Machine(Enum):
    QUIET = auto()
    ONE_CORE = auto()
    # Other programs spin, one for each core.
    BUSY = auto()


class Work(NamedTuple):
    workload: str
    workers: int = 1
    # Bytes, microseconds, callers, queues or requests, as the workload has it.
    amount: int = 0
    seconds: float = 0.2
    warms_up: bool = True
    reading: Reading = Reading.FIGURE
    machine: Machine = Machine.QUIET

    def token(self) -> "Work":
        """The least of it that shows that the programs work."""
        return self._replace(
            workers=min(self.workers, 3),
            amount=8,
            seconds=0.002,
            warms_up=False,
            machine=Machine.QUIET,
        )
