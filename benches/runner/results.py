"""Turns samples into each row's result: its best peer, its ratio and its verdicts."""

from dataclasses import dataclass

from .contenders import Contender
from .rounds import Samples
from .row import Row
from .targets import Summary, is_met, summarise


@dataclass(frozen=True)
class Result:
    row: Row
    # Of those that were run; None where the program failed.
    summaries: dict[Contender, Summary | None]

    @classmethod
    def of(cls, row: Row, samples: Samples) -> "Result":
        summaries = {}
        for contender in row.contenders:
            if (entry := (contender, row.task.work_of(contender))) in samples:
                taken = samples[entry]
                summaries[contender] = summarise(taken) if taken else None
        return cls(row, summaries)

    @property
    def ours(self) -> Summary | None:
        return self.summaries.get(self.row.field.tymeac)

    @property
    def best_peer(self) -> tuple[Contender, Summary] | tuple[None, None]:
        """Unknown unless every peer was measured: the missing one might be the best."""
        peers = self.row.field.peers
        measured = [(peer, summary) for peer in peers if (summary := self.summaries.get(peer))]
        if len(measured) < len(peers):
            return None, None
        return min(measured, key=lambda entry: self.row.task.unit.cost(entry[1]))

    @property
    def ratio(self) -> float | None:
        """Above 1 where Tymeac is ahead."""
        unit, (_, peer) = self.row.task.unit, self.best_peer
        if self.ours is None or peer is None or not self.ours.median:
            return None
        return unit.times_better(self.ours, peer)

    @property
    def meets_goal(self) -> bool | None:
        if self.ours is None:
            return None
        return is_met(self.row.goal, self.row.task.unit, self.ours, self.best_peer[1])
