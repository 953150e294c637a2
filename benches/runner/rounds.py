"""Takes the samples, interleaved so that the machine's swings fall on all contenders alike."""

import sys
from collections.abc import Iterable

from .contenders import Contender
from .measure import MeasurementError, Sample, Work, measure
from .rows import Row

# Each heat is the contenders of one language that do the same work, one right after another.
Heats = dict[tuple[Work, bool], list[Contender]]
# None where a program failed.
Samples = dict[tuple[Contender, Work], list[Sample] | None]


def plan_heats(entries: Iterable[tuple[Row, Contender]]) -> Heats:
    """Rows that have a peer and their work in common share its samples."""
    heats: Heats = {}
    for row, contender in entries:
        heat = heats.setdefault((row.task.work, contender.native), [])
        if contender not in heat:
            heat.append(contender)
    return heats


def take_sample(samples: Samples, contender: Contender, work: Work, time_scale: float) -> None:
    taken = samples.setdefault((contender, work), [])
    # Wake-ups do not swing with the machine, and are slow to count.
    if taken is None or (taken and work.then_idle):
        return
    try:
        taken.append(measure(contender, work, time_scale))
    except MeasurementError as error:
        print(f"failed: {error}", file=sys.stderr)
        samples[contender, work] = None


def run_rounds(heats: Heats, rounds: int, time_scale: float) -> Samples:
    samples: Samples = {}
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        for (work, _), heat in heats.items():
            first = number % len(heat)
            for contender in heat[first:] + heat[:first]:
                take_sample(samples, contender, work, time_scale)
    return samples
