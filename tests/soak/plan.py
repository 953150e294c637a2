"""The scheduler that both hosts declare, and the requests of a round, drawn from the seed."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from ledger import Cancel, Fate, Status, Verb

ROUND = 4000
RUN_TIMEOUT_MS = 250
MOST_WORKERS = 4


class Queue(NamedTuple):
    name: str
    isolation: str
    kind: str = "plain"
    retries: int = 0

    @property
    def is_process(self):
        return self.isolation == "process"

    @property
    def defers(self):
        return self.kind == "deferring"


QUEUES = (
    Queue("thread", "thread"),
    Queue("process", "process"),
    Queue("retrying", "process", retries=2),
    Queue("plugin_thread", "thread", "plugin"),
    Queue("plugin_process", "process", "plugin"),
    Queue("deferring_thread", "thread", "deferring"),
    Queue("deferring_process", "process", "deferring"),
    Queue("later", "thread"),
    Queue("agent", "process"),
)
# Its template is never replaced, so that a leak in one has the whole run to show.
STEADY = QUEUES[1]
# Those that take requests of their own.
ALONE = range(7)
# The last but one of a function's queues comes after those before it, and the last is its agent.
FUNCTIONS = {"order": (1, 3, 7, 8), "survey": (0, 2, 4, 6, 7, 8)}
NAMES = [*(queue.name for queue in QUEUES), *FUNCTIONS]
ROUTES = [*((queue,) for queue in range(len(QUEUES))), *FUNCTIONS.values()]

TARGETS = dict.fromkeys(ALONE, 14) | {9: 2, 10: 2}
VERBS = {Verb.CALL: 1, Verb.WAIT: 3, Verb.POST: 2, Verb.CALLBACK: 2, Verb.TAG: 2}
CRASHES = {Fate.SEGFAULT: 90, Fate.ABORT: 70, Fate.EXIT: 90}
THREAD_FATES = {Fate.FINE: 9500, Fate.NAP: 100, Fate.NEST: 200, Fate.FAIL: 200, Fate.HANG: 3}
PROCESS_FATES = THREAD_FATES | CRASHES | {Fate.GROW: 3, Fate.CRASH_ONCE: 100}
# The most bits in a payload's size.
SIZES = {6: 7000, 12: 2700, 17: 280, 22: 20}


@dataclass
class Round:
    """A stretch of the ledger, after which the scheduler is left to finish all of its work."""

    numbers: range
    victims: list
    """The queues that are disturbed. The others have no excuse for an error."""
    excuses: Counter = field(default_factory=Counter)
    """How many innocent parts may end so, by queue and status."""
    ended_at: int = 0
    stalled: list = field(default_factory=list)
    stats: dict = field(default_factory=dict)


def declare(host, plugin):
    for number, queue in enumerate(QUEUES):
        host.do("queue", queue.name, queue.isolation, queue.kind, plugin)
        options = {"max_workers": 3, "wait_lists": 3, "max_deferred": 16, "open_timeout": "20s"}
        options |= {"run_timeout": f"{RUN_TIMEOUT_MS}ms", "config": f"{number}{queue.isolation[0]}"}
        if queue.is_process:
            options |= {"memory_limit": "64MiB", "retries": queue.retries}
        for option, value in options.items():
            host.do("set", queue.name, option, value)
    for name, route in FUNCTIONS.items():
        host.do("function", name, *(NAMES[queue] for queue in route))


def deal_victims(random):
    """Two for a round. Every queue has had a turn in five rounds, and a sixth is calm."""
    while True:
        queues = random.sample(range(len(QUEUES)), len(QUEUES))
        yield from (queues[first : first + 2] for first in range(0, len(queues) + 2, 2))


def draw(random, weights):
    return random.choices(tuple(weights), tuple(weights.values()))[0]


def write_orders(ledger, random, round):
    has_empty, is_nested = set(), False
    for number in round.numbers:
        entry = ledger.entries[number]
        entry.admission = entry.status = Status.PENDING
        entry.parts[:] = [Status.PENDING] * len(QUEUES)
        entry.target = random.choice(ALONE) if is_nested else draw(random, TARGETS)
        entry.verb = Verb.NESTED if is_nested else draw(random, VERBS)
        route = ROUTES[entry.target]
        entry.last, entry.culprit = route[-1], random.choice(route)
        entry.priority = random.randint(1, 3)
        entry.size = max(4, random.getrandbits(draw(random, SIZES)))
        entry.reply_size = random.getrandbits(draw(random, SIZES))
        if entry.target in ALONE and entry.target not in has_empty and random.random() < 0.02:
            has_empty.add(entry.target)
            entry.size, ledger.head.empty[entry.target] = 0, number
        # Python's `call` gives no id by which to find such a request on the stalled list.
        if random.random() < 0.03 and (entry.verb != Verb.CALL or entry.target in ALONE):
            entry.timeout_ms = random.choice((1, 3, 20, 200))
        fate = draw(random, PROCESS_FATES if QUEUES[entry.culprit].is_process else THREAD_FATES)
        entry.fate = fate if _suits(fate, entry, number, round) else Fate.FINE
        odds_of_cancel = 0.3 if entry.fate in (Fate.NAP, Fate.HANG) else 0.03
        if entry.verb in (Verb.WAIT, Verb.CALLBACK) and random.random() < odds_of_cancel:
            entry.cancel = random.choice((Cancel.PLAIN, Cancel.FORCED))
        is_nested = entry.fate == Fate.NEST


def _suits(fate, entry, number, round):
    queue = QUEUES[entry.culprit]
    if fate == Fate.NEST:
        # A retry would make the inner request twice.
        can_nest = not (queue.retries or queue.defers) and entry.verb != Verb.NESTED
        return can_nest and number + 1 in round.numbers
    if fate == Fate.CRASH_ONCE:
        return queue.retries > 0
    # Such a death takes the worker's other jobs with it.
    return fate in THREAD_FATES or not queue.defers or entry.culprit in round.victims
