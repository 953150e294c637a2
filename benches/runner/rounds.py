"""Takes the samples, interleaved so that the machine's swings fall on all contenders alike."""

import sys
from collections.abc import Iterable

from .contenders import Contender
from .measure import MeasurementError, Sample, measure
from .row import Row
from .work import Reading, Work

Entry = tuple[Contender, Work]
# None where a program failed.
Samples = dict[Entry, list[Sample] | None]


def plan_heats(entrants: Iterable[tuple[Row, Contender]]) -> list[list[Entry]]:
    """A heat is the contenders of one language that do like work, one right after another.

    Rows that have a peer and its work in common share its samples.
    """
    heats: dict[tuple[Work, bool], dict[Entry, None]] = {}
    for row, contender in entrants:
        heat = heats.setdefault((row.task.peers_work or row.task.work, contender.native), {})
        heat[contender, row.task.work_of(contender)] = None
    return [list(heat) for heat in heats.values()]


def take_sample(samples: Samples, contender: Contender, work: Work) -> None:
    taken = samples.setdefault((contender, work), [])
    # Wake-ups and memory do not swing with the machine, and are slow to count.
    if taken is None or (taken and work.reading is not Reading.FIGURE):
        return
    try:
        taken.append(measure(contender, work))
    except MeasurementError as error:
        print(f"failed: {error}", file=sys.stderr)
        samples[contender, work] = None


def run_rounds(heats: list[list[Entry]], rounds: int) -> Samples:
    samples: Samples = {}
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        for heat in heats:
            first = number % len(heat)
            for contender, work in heat[first:] + heat[:first]:
                take_sample(samples, contender, work)
    return samples
