"""How a row is judged: the summary of a contender's samples, and the kinds of target."""

from collections.abc import Sequence
from enum import Enum, auto
from statistics import median
from typing import NamedTuple

from .measure import Sample


class Summary(NamedTuple):
    median: float
    lowest: float
    highest: float
    processor_seconds: float


def summarise(samples: Sequence[Sample]) -> Summary:
    values = [sample.value for sample in samples]
    processor_seconds = median(sample.processor_seconds for sample in samples)
    return Summary(median(values), min(values), max(values), processor_seconds)


class Unit(Enum):
    PER_SECOND = auto()
    SECONDS = auto()
    WAKE_UPS = auto()
    BYTES = auto()

    def cost(self, summary: Summary) -> float:
        """The median, turned so that less is better."""
        return 1 / summary.median if self is Unit.PER_SECOND else summary.median

    def times_better(self, ours: Summary, peer: Summary) -> float:
        return self.cost(peer) / self.cost(ours)


class Times(NamedTuple):
    """At least `speed` times as fast as the best peer, for at most `processor` times its time."""

    speed: float
    processor: float | None = None


class AtMost(NamedTuple):
    """A bound in the row's unit, whatever the peers do."""

    limit: float


Target = Times | AtMost


def is_met(target: Target, unit: Unit, ours: Summary, peer: Summary | None) -> bool | None:
    """None if it takes a peer to tell, and none was measured."""
    if isinstance(target, AtMost):
        return ours.median <= target.limit
    if peer is None:
        return None
    if target.processor and ours.processor_seconds > target.processor * peer.processor_seconds:
        return False
    return unit.times_better(ours, peer) >= target.speed
