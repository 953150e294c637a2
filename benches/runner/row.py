"""What a row of the benchmark is made of."""

from typing import NamedTuple

from .contenders import Contender
from .targets import Target, Unit
from .work import Work


class Task(NamedTuple):
    title: str
    unit: Unit
    work: Work
    # Where the peers lack the feature and do without, or the peer is Tymeac with less to do.
    peers_work: Work | None = None

    def work_of(self, contender: Contender) -> Work:
        return self.work if contender.is_tymeac else self.peers_work or self.work

    def token(self) -> "Task":
        peers_work = self.peers_work and self.peers_work.token()
        return self._replace(work=self.work.token(), peers_work=peers_work)


class Field(NamedTuple):
    title: str
    tymeac: Contender
    peers: tuple[Contender, ...]
    # Measured and listed, but not what the targets are set against.
    references: tuple[Contender, ...] = ()

    def against(self, *peers: Contender) -> "Field":
        return self._replace(peers=peers)


class Row(NamedTuple):
    key: str
    field: Field
    task: Task
    goal: Target

    @property
    def title(self) -> str:
        return f"{self.field.title}: {self.task.title}"

    @property
    def contenders(self) -> tuple[Contender, ...]:
        return (self.field.tymeac, *self.field.peers, *self.field.references)
