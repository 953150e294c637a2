"""The checks, for both hosts: what the ledger says against what Tymeac promises."""

import math
from collections import Counter, defaultdict

from ledger import Cancel, Fate, Status, Verb
from plan import ALONE, CRASHES, NAMES, QUEUES, ROUTES, RUN_TIMEOUT_MS

SURVIVABLE = Fate.FINE, Fate.NAP, Fate.NEST, Fate.CRASH_ONCE
REFUSALS = Status.WAIT_LIST_FULL, Status.OVERLOADED, Status.NO_WORKER
# How far a measure may rise after the warm-up: allocators and the callback pool keep a little.
SLACK = {"KiB": 3072, "mappings": 64, "descriptors": 2, "threads": 4, "children": 1, "zombies": 0}


def count_deaths(entry):
    """The workers that the request's fate has certainly ended."""
    queue, runs = QUEUES[entry.culprit], entry.runs[entry.culprit]
    if entry.fate == Fate.HANG:
        return runs if queue.is_process and not queue.defers else 0
    if entry.fate == Fate.CRASH_ONCE:
        return runs > 1
    # Several such jobs may share a worker that defers them.
    return runs if entry.fate in (*CRASHES, Fate.GROW) and not queue.defers else 0


def find_growth(samples):
    """The first third is the warm-up. A leak keeps the whole of the last third above it."""
    third = max(1, len(samples) // 3)
    for who, measures in samples[0].items():
        for measure in measures:
            values = [sample[who][measure] for sample in samples]
            allowed = 0 if measure == "zombies" else max(values[:third]) + SLACK[measure]
            if min(values[-third:]) > allowed:
                yield f"the {who} has grown in {measure}: {values}"


class Audit:
    """Of one round. Where nobody saw an outcome, the statistics get a range rather than a sum."""

    def __init__(self, ledger, round, earlier_stats):
        self.round, self.excuses = round, round.excuses.copy()
        self.entries = {number: ledger.entries[number] for number in round.numbers}
        self.faults, self.outcomes = [], Counter()
        self.certain, self.doubtful = Counter(), Counter()
        self._excuse_bystanders()
        self.stalls = self._match_stalls()
        for number, entry in self.entries.items():
            if entry.made_at or entry.verb != Verb.NESTED:
                self.faults += (f"request {number} {it}: {entry}" for it in self._judge(number))
        self._add_up(earlier_stats)

    def _excuse_bystanders(self):
        for entry in self.entries.values():
            queue = entry.culprit
            if QUEUES[queue].defers and entry.runs[queue] and entry.fate in (*CRASHES, Fate.GROW):
                self.excuses[queue, Status.WORKER_CRASH] = math.inf
                if entry.fate == Fate.GROW:
                    self.excuses[queue, Status.MEMORY_LIMIT] = math.inf
        # Threads that wait for a stopped or paused queue can all be stuck for long enough.
        for number, inner in self.entries.items():
            if inner.verb == Verb.NESTED and inner.ended_at - inner.made_at > 1e9:
                self.excuses[self.entries[number - 1].culprit, Status.NO_WORKER] = math.inf

    def _match_stalls(self):
        """The status with which each entry was stalled."""
        by_id = {entry.id: number for number, entry in self.entries.items() if entry.id}
        stalls, unknown, unrun = {}, defaultdict(list), defaultdict(list)
        for id, name, status in self.round.stalled:
            if id not in by_id:
                unknown[name].append(status)
            elif by_id[id] in stalls:
                self.faults.append(f"request {by_id[id]} was stalled twice")
            else:
                stalls[by_id[id]] = status
        # Nobody has seen the id of a post that never ran, so these can only be paired off.
        for number, entry in self.entries.items():
            if entry.verb == Verb.POST and entry.admission == Status.OK and not entry.id:
                unrun[NAMES[entry.target]].append(number)
        for name in unknown.keys() | unrun.keys():
            numbers = sorted(unrun[name], key=lambda it: not self.entries[it].timeout_ms)
            statuses = sorted(unknown[name], key=lambda it: it != Status.REQUEST_TIMEOUT)
            if len(numbers) != len(statuses):
                self.faults.append(f"posts {numbers} to {name} never ran; stalled are {statuses}")
            stalls.update(zip(numbers, statuses, strict=False))
        return stalls

    def _judge(self, number):
        entry, stall = self.entries[number], self.stalls.get(number)
        route, is_post = ROUTES[entry.target], entry.verb == Verb.POST
        if entry.has_wrong_bytes:
            yield "had wrong bytes"
        if entry.has_wrong_build:
            yield "ran in a build that was not in force"
        for queue, runs in enumerate(entry.runs):
            if runs > (QUEUES[queue].retries + 1 if queue in route else 0):
                yield f"ran {runs} times in {NAMES[queue]}"
            elif runs > 1:
                self.certain[queue, "retried"] += runs - 1

        if entry.admission not in (Status.OK, Status.PENDING):
            self.outcomes[f"refused: {Status(entry.admission).name}"] += 1
            self.certain["rejected"] += 1
            if any(entry.runs) or entry.ends or stall:
                yield "was refused, and yet went ahead"
            if not self._may_refuse(entry):
                yield f"was refused for no reason, with {Status(entry.admission).name}"
            return
        is_in_doubt = entry.admission == Status.PENDING and not any(entry.runs)
        self.doubtful["rejected"] += is_in_doubt
        for queue in route:
            (self.doubtful if is_in_doubt else self.certain)[queue, "accepted"] += 1
        if entry.verb == Verb.NESTED and not entry.ends and self._has_lost_its_caller(number):
            self.doubtful[entry.last, "completed"] += entry.has_returned[entry.last]
            return
        if entry.ends != (0 if is_post else 1):
            yield f"ended {entry.ends} times"
            return

        status = Status((stall or Status.OK) if is_post else entry.status)
        self.outcomes[f"stalled: {status.name}" if is_post and stall else status.name] += 1
        if bool(entry.was_withdrawn) != (status == Status.CANCELLED):
            yield "did not end as its cancel said"
        if stall and not is_post and entry.target in ALONE:
            yield "was stalled, though it had a caller"
        if entry.target not in ALONE and not is_post:
            if status == Status.CANCELLED or self._has_timed_out(entry, status):
                status = Status(stall or Status.OK)  # the agent's, since that goes on
            elif is_in_doubt:
                return
        for queue in route:
            outcome = status if queue == entry.last else Status(entry.parts[queue])
            if outcome == Status.PENDING and status != Status.OK and queue != entry.last:
                self.doubtful[queue, "completed"] += entry.has_returned[queue]
            elif not self._is_possible(entry, queue, outcome):
                yield f"cannot end with {outcome.name} in {NAMES[queue]}"
            self.certain[queue, "completed"] += outcome == Status.OK

    def _has_lost_its_caller(self, number):
        outer = self.entries[number - 1]
        return QUEUES[outer.culprit].is_process and not outer.has_returned[outer.culprit]

    def _may_refuse(self, entry):
        if entry.admission == Status.REQUEST_TIMEOUT:
            causes = REFUSALS[:2] if entry.timeout_ms else ()  # it was waiting for room
        else:
            causes = [entry.admission] if entry.admission in REFUSALS else ()
        return any(self.excuses[queue, it] for queue in ROUTES[entry.target] for it in causes)

    def _has_timed_out(self, entry, status):
        is_due = 0 < entry.timeout_ms * 1e6 <= (entry.ended_at or math.inf) - entry.made_at
        return status == Status.REQUEST_TIMEOUT and is_due

    def _is_possible(self, entry, queue, status):
        fate = entry.fate if entry.culprit == queue else Fate.FINE
        runs, retries, route = entry.runs[queue], QUEUES[queue].retries, ROUTES[entry.target]
        may_have_waited = runs <= retries
        is_agent = len(route) > 1 and queue == entry.last
        is_later = len(route) > 1 and queue == route[-2]
        is_unblocked = all(entry.parts[it] == Status.OK for it in route[:-2])
        match status:
            case Status.OK:
                has_run = runs > 0 and entry.has_returned[queue]
                return has_run and fate in SURVIVABLE and (is_unblocked or not is_later)
            case Status.FAILED:
                return runs > 0 and fate == Fate.FAIL
            case Status.SKIPPED:
                return is_later and runs == 0 and not is_unblocked
            case Status.CANCELLED:
                is_in_reach = entry.cancel == Cancel.FORCED or (entry.cancel and may_have_waited)
                return is_in_reach and not is_agent
            case Status.DEADLOCK:
                return entry.verb == Verb.NESTED and runs == 0 and not QUEUES[queue].defers
            case Status.RUN_TIMEOUT:
                # A busy machine can hold up any job, so the test is that it is never early.
                ended_at = entry.ended_at if len(route) == 1 else 0
                return (ended_at or self.round.ended_at) - entry.made_at >= RUN_TIMEOUT_MS * 1e6
            case Status.REQUEST_TIMEOUT if self._has_timed_out(entry, status) and not is_agent:
                return True
            case Status.WORKER_CRASH if fate in CRASHES and runs == retries + 1:
                return True
            case Status.MEMORY_LIMIT if fate == Fate.GROW and runs > 0:
                return True
            case Status.REQUEST_TIMEOUT | Status.STARTUP | Status.NO_WORKER if not may_have_waited:
                return False
        if self.excuses[queue, status] < 1:
            return False
        self.excuses[queue, status] -= 1
        return True

    def _add_up(self, earlier_stats):
        def compare(what, count, key):
            least, most = self.certain[key], self.certain[key] + self.doubtful[key]
            if not least <= count <= most:
                where = self.round.numbers
                self.faults.append(f"stats count {count} {what} in {where}, not {least} to {most}")

        def rise(name, counter):
            return stats["queues"][name][counter] - earlier_stats["queues"][name][counter]

        stats = self.round.stats
        for number, queue in enumerate(QUEUES):
            # A worker may be killed between taking a job and counting its run.
            self.doubtful[number, "retried"] = math.inf if queue.retries else 0
            for counter in "accepted", "completed", "retried":
                compare(f"{counter} by {queue.name}", rise(queue.name, counter), (number, counter))
            ended = rise(queue.name, "completed") + rise(queue.name, "failed")
            if ended != rise(queue.name, "accepted") or any(stats["queues"][queue.name]["waiting"]):
                self.faults.append(f"the stats of {queue.name} do not add up: {stats}")
        compare("rejected", sum(rise(queue.name, "rejected") for queue in QUEUES), "rejected")
        for counter in "held_bytes", "stalled", "stalled_dropped":
            compare(counter, stats[counter], counter)
