"""Random sequences of steps, each done both to a scheduler and to a plain model of its rules.

Every job holds until a step releases it, so after each step the scheduler must come to rest in just
the model's state. TYMEAC_MODEL_SEEDS=FIRST:END picks the seeds.
"""

import json
import os
import random
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial

import pytest
from kit import PATIENCE, until

import tymeac

SEEDS = range(*map(int, os.environ.get("TYMEAC_MODEL_SEEDS", "0:16").split(":")))
STEPS = 150
QUEUES = ("red", "green", "blue", "grey")
THRESHOLDS = ("overall_threshold", "list_threshold", "weighted_threshold", "average_threshold")
COUNTERS = ("accepted", "completed", "failed", "rejected", "backed_out")
OK, FAILED, CANCELLED, SKIPPED = "ok", "ValueError", "cancelled", "SkippedError"


@dataclass(eq=False)
class Part:
    request: "Request"
    queue: "Queue"
    list: int
    overflowed: bool
    after: list = field(default_factory=list)
    is_agent: bool = False
    # Then "waiting", "running", and last how it ended.
    state: str = "held"

    @property
    def name(self):
        return f"{self.request.number}-{self.queue.name}"

    @property
    def has_ended(self):
        return self.state not in ("held", "waiting", "running")


@dataclass(eq=False)
class Request:
    number: int
    is_post: bool
    parts: list = field(default_factory=list)
    outcome: str | None = None


class Queue:
    def __init__(self, name, options):
        self.name, self.options = name, options
        self.workers, self.counts = 0, Counter()
        # Parts in the order of their arrival; `jobs` has those that occupy a worker.
        self.held, self.waiting, self.jobs = [], [], []

    def taken(self):
        return Counter(part.list for part in self.held + self.waiting)

    def find_room(self, priority):
        """The list, if any has room, and whether that is an overflow."""
        last, taken = self.options["wait_lists"], self.taken()
        first = min(priority, last)
        lists = (it for it in range(first, last + 1) if taken[it] < self.options["capacity"])
        found = next(lists, None)
        return found, found != first

    def unserved(self):
        """The number in each list that no idle or starting worker is about to take."""
        in_order = sorted(part.list for part in self.waiting)
        return Counter(in_order[self.workers - len(self.jobs) :])

    def has_threshold(self):
        return any(self.options.get(name) is not None for name in THRESHOLDS)

    def needs_worker(self, p, overflowed=False):
        n, weight = self.unserved(), self.options["weight"]
        if not n or self.workers >= self.options["max_workers"]:
            return False
        if not self.has_threshold() or self.workers == 0 or overflowed:
            return True
        weighted = [n[i] + Fraction(weight, i) for i in n if i <= p]
        average = sum(weighted) / max(1, min(len(self.jobs), len(weighted)))
        loads = (n.total(), n[p], n[p] + Fraction(weight, p), average)
        limits = map(self.options.get, THRESHOLDS)
        return any(t is not None and load > t for load, t in zip(loads, limits, strict=True))

    def fill_places(self, count):
        for _ in range(count):
            self.workers += any(self.needs_worker(part.list) for part in self.waiting)


class Model:
    def __init__(self, isolation, first_to_start):
        self.isolation, self.first_to_start = isolation, first_to_start
        self.queues, self.functions, self.priorities = {}, {}, defaultdict(lambda: 2)
        self.requests, self.stalled, self.starts = [], [], []

    def admit(self, request, function, priority):
        """Returns the name of the queue that refuses it, if one does."""
        names, after, agent = self.functions[function]
        parts = {}
        for queue in map(self.queues.get, names + [agent] * bool(agent)):
            room, overflowed = queue.find_room(priority or self.priorities[function])
            if room is None:
                queue.counts["rejected"] += 1
                for part in parts.values():
                    part.queue.counts["backed_out"] += 1
                return queue.name
            parts[queue.name] = Part(request, queue, room, overflowed, is_agent=queue.name == agent)
        for name, part in parts.items():
            part.after = [parts[it] for it in (names if part.is_agent else after.get(name, ()))]
            part.queue.held.append(part)
            part.queue.counts["accepted"] += 1
        request.parts = list(parts.values())
        self.requests.append(request)
        self.advance(request)
        return None

    def advance(self, request):
        """Lets in or skips the parts whose turn has come, and ends the request after its last."""
        for part in request.parts:
            if part.state != "held":
                continue
            if not part.is_agent and any(it.has_ended and it.state != OK for it in part.after):
                self.end(part, SKIPPED)
            elif all(it.has_ended for it in part.after):
                part.state = "waiting"
                part.queue.held.remove(part)
                part.queue.waiting.append(part)
                part.queue.workers += part.queue.needs_worker(part.list, part.overflowed)
        if not all(part.has_ended for part in request.parts):
            return
        last = request.parts[-1]
        if last.is_agent or len(request.parts) == 1:
            outcome = last.state
        else:
            outcome = OK if all(part.state == OK for part in request.parts) else "PartsError"
        if outcome != OK and (request.is_post or (last.is_agent and request.outcome)):
            self.stalled.append((request.number, outcome))
        request.outcome = request.outcome or outcome

    def end(self, part, outcome):
        if part.state != "running":
            (part.queue.held if part.state == "held" else part.queue.waiting).remove(part)
        part.state = outcome
        part.queue.counts["completed" if outcome == OK else "failed"] += 1

    def finish(self, part, outcome):
        part.queue.jobs.remove(part)
        if not part.has_ended:
            self.end(part, outcome)
            self.advance(part.request)

    def cancel(self, request, force):
        states = ("held", "waiting", "running") if force else ("held", "waiting")
        victims = [part for part in request.parts if part.state in states and not part.is_agent]
        for part in victims:
            # A thread is only told, and keeps its place until its job returns.
            if part.state == "running" and self.isolation == "process":
                part.queue.jobs.remove(part)
                part.queue.workers -= 1
                part.queue.fill_places(1)
            self.end(part, CANCELLED)
        if victims or force:
            request.outcome = request.outcome or CANCELLED
        if victims:
            self.advance(request)
        return request.outcome == CANCELLED

    def set(self, target, option, value):
        if option == "priority":
            self.priorities[target] = value
            return
        queue = self.queues[target]
        places = queue.options["max_workers"]
        queue.options[option] = value
        # Under a threshold, what waits is weighed again only for places that are new.
        queue.fill_places(queue.options["max_workers"] - (places if queue.has_threshold() else 0))

    def start_jobs(self):
        for queue in self.queues.values():
            while queue.waiting and len(queue.jobs) < queue.workers:
                best = min(part.list for part in queue.waiting)
                line = [part for part in queue.waiting if part.list == best]
                may_pass = self.isolation == "process" and queue.workers > 1
                part = self.first_to_start(line) if may_pass else line[0]
                part.state = "running"
                queue.waiting.remove(part)
                queue.jobs.append(part)
                self.starts.append((part.name, {it.queue.name: it.state for it in part.after}))

    def state(self):
        state = {"stalled": self.stalled, "in_flight": 0}
        for name, queue in self.queues.items():
            busy = len(queue.jobs)
            workers = ["busy"] * busy + ["idle"] * (queue.workers - busy)
            state[name] = describe_queue(queue.counts, queue.taken(), workers)
        for request in self.requests:
            state["in_flight"] += not all(part.has_ended for part in request.parts)
            if not request.is_post:
                ends = {it.queue.name: it.state if it.has_ended else None for it in request.parts}
                state[f"request {request.number}"] = request.outcome, ends
        return state | {f"job {name}": [seen] for name, seen in self.starts}


def describe_queue(counts, waiting, workers):
    return {name: counts[name] for name in COUNTERS}, dict(+waiting), sorted(workers)


def outcome_of(request):
    if not request.done():
        return None
    if request.cancelled():
        return CANCELLED
    return type(request.exception()).__name__ if request.exception() else OK


def outcomes_of(parts):
    return {name: outcome_of(part) for name, part in parts.items()}


def hold(gate, queue, earlier=None, *, number):
    name = f"{number}-{queue}"
    gate.note(json.dumps([name, tymeac.job().id, outcomes_of(earlier or {})]))
    while not gate.is_open() and not (gate.directory / f"{name}-{OK}").exists():
        if (gate.directory / f"{name}-{FAILED}").exists():
            raise ValueError(name)
        time.sleep(0.001)


class Run:
    """Makes the choices, and does each step to both sides."""

    def __init__(self, scheduler, gate, isolation, seed):
        self.scheduler, self.gate, self.random = scheduler, gate, random.Random(seed)
        self.model = Model(isolation, self.first_to_start)
        self.requests, self.steps = {}, []
        for name in QUEUES:
            self.add_queue(name, isolation)
        for name in ("one", "two", "three"):
            self.add_function(name)

    def choose_value(self, option):
        if option in THRESHOLDS:
            return self.random.choice([None, 1, 2, 3, 4])
        return self.random.randint(1, 3 if option == "wait_lists" else 4)

    def add_queue(self, name, isolation):
        thresholds = self.random.sample(THRESHOLDS, self.random.choice([0, 1, 1, 1, 2]))
        options = {it: self.choose_value(it) for it in ["wait_lists", "capacity", "weight"]}
        options |= {it: self.choose_value(it) for it in thresholds}
        options |= {"max_workers": self.random.randint(1, 4), "idle_timeout": None}
        self.steps.append(f"add_queue {name}: {options}")
        handler = partial(hold, self.gate, name)
        self.scheduler.add_queue(name, handler, isolation=isolation, **options)
        self.model.queues[name] = Queue(name, options)
        self.model.functions[name] = [name], {}, None

    def add_function(self, name):
        queues = self.random.sample(QUEUES, self.random.randint(2, 4))
        agent = queues.pop() if self.random.random() < 0.6 else None
        after = {
            queue: earlier
            for index, queue in enumerate(queues)
            if (earlier := [it for it in queues[:index] if self.random.random() < 0.5])
        }
        self.steps.append(f"add_function {name}: {queues}, after={after}, agent={agent}")
        self.scheduler.add_function(name, queues, after=after, agent=agent)
        self.model.functions[name] = queues, after, agent

    def ask(self):
        name = self.random.choice(list(self.model.functions))
        verb = self.random.choice(["submit", "submit", "post"])
        priority = self.random.choice([None, 1, 1, 2, 3, 4])
        number = len(self.steps)
        self.steps.append(f"{verb} {number} to {name}, priority={priority}")
        function = self.scheduler[name]
        send = getattr(function.options(priority=priority) if priority else function, verb)
        if full := self.model.admit(Request(number, verb == "post"), name, priority):
            with pytest.raises(tymeac.WaitListFullError, match=full):
                send(number=number)
        elif request := send(number=number):
            self.requests[number] = request

    def release(self):
        if jobs := [part for queue in self.model.queues.values() for part in queue.jobs]:
            part, outcome = self.random.choice(jobs), self.random.choice([OK, OK, FAILED])
            self.steps.append(f"release {part.name}: {outcome}")
            (self.gate.directory / f"{part.name}-{outcome}").touch()
            self.model.finish(part, outcome)

    def cancel(self):
        submitted = [it for it in self.model.requests if not it.is_post]
        unfinished = [it for it in submitted if not all(part.has_ended for part in it.parts)]
        if choices := unfinished + submitted[:1]:
            request, force = self.random.choice(choices), self.random.random() < 0.4
            self.steps.append(f"cancel {request.number}, force={force}")
            is_cancelled = self.requests[request.number].cancel(force=force)
            assert is_cancelled == self.model.cancel(request, force), f"it returned {is_cancelled}"

    def change(self):
        threshold = self.random.choice(THRESHOLDS)
        option = self.random.choice(
            ["capacity", "wait_lists", "max_workers", "priority", threshold]
        )
        target = self.random.choice(list(self.model.functions) if option == "priority" else QUEUES)
        value = self.choose_value(option)
        if option == "max_workers":
            value = self.model.queues[target].options[option] + self.random.randint(1, 2)
        self.steps.append(f"set {target}: {option}={value}")
        self.scheduler.set(target, **{option: value})
        self.model.set(target, option, value)

    def starts(self):
        # The last note may be half written.
        return [json.loads(note) for note in self.gate.notes() if note.endswith("]")]

    def first_to_start(self, line):
        """Among several process workers, the order within a list is the scheduler's choice."""

        def find():
            started = {name for name, _, _ in self.starts()}
            return next((part for part in line if part.name in started), None)

        return until(find, PATIENCE)

    def state(self):
        stats, numbers = self.scheduler.stats(), {}
        state = {"in_flight": stats["in_flight"]}
        for name, queue in stats["queues"].items():
            waiting = Counter(dict(enumerate(queue["waiting"], 1)))
            state[name] = describe_queue(queue, waiting, [it["state"] for it in queue["workers"]])
        for number, request in self.requests.items():
            state[f"request {number}"] = outcome_of(request), outcomes_of(request.parts)
        for name, id, seen in self.starts():
            numbers[id] = int(name.partition("-")[0])
            state.setdefault(f"job {name}", []).append(seen)
        stalled = self.scheduler.stalled()
        return state | {
            "stalled": [(numbers.get(it.id), type(it.error).__name__) for it in stalled]
        }

    def step(self, action):
        action()
        self.model.start_jobs()
        expected, deadline = self.model.state(), time.monotonic() + PATIENCE
        while (seen := self.state()) != expected:
            assert time.monotonic() < deadline, "\n".join(
                f"{key}:\n  expected {expected.get(key)}\n  seen     {seen.get(key)}"
                for key in expected | seen
                if expected.get(key) != seen.get(key)
            )
            time.sleep(0.001)

    def play(self):
        # Some seeds keep the lists full, and some keep them nearly empty.
        weights = {self.ask: 10, self.release: self.random.randint(3, 14), self.cancel: 2}
        weights[self.change] = 2
        for action in self.random.choices(list(weights), list(weights.values()), k=STEPS):
            self.step(action)
        while any(queue.jobs for queue in self.model.queues.values()):
            self.step(self.release)
        assert all(request.outcome for request in self.model.requests)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_scheduler_follows_the_model_of_its_rules(scheduler, gate, isolation, seed):
    run = Run(scheduler, gate, isolation, seed)
    try:
        run.play()
    except (Exception, pytest.fail.Exception) as error:
        pytest.fail("\n".join([f"seed {seed}, after:", *run.steps, str(error)]))
