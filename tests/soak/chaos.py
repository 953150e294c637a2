"""What is done to a host while it is under load, and which errors each deed excuses."""

import contextlib
import math
import os
import signal
import threading
import time
from collections import Counter

from ledger import CRASHES_IN_OPEN, FAILS_TO_OPEN, GARBAGE, GOOD_BUILDS, Status
from plan import MOST_WORKERS, NAMES, QUEUES, STEADY
from processes import SoakError, parent

# These stay until they are changed again, and excuse nothing.
HARMLESS = {
    "max_workers": range(2, MOST_WORKERS + 1),
    "min_workers": (0, 1, 2),
    "idle_timeout": ("5ms", "1s", "60s"),
    "recycle_after": (100, 1000, "none"),
    "wait_lists": (1, 2, 3),
    "overall_threshold": (4, "none", "none"),
    "when_full": ("reject", "wait"),
}
# These last for a moment: the value, the usual one, and what it excuses.
HARSH = {
    "capacity": (2, 1_000_000, Status.WAIT_LIST_FULL),
    "wait_timeout": ("2ms", "none", Status.REQUEST_TIMEOUT),
    "max_bytes": ("256KiB", "25%", Status.OVERLOADED),
}


def send(pidfd, number):
    with contextlib.suppress(ProcessLookupError):
        signal.pidfd_send_signal(pidfd, number)


class Chaos:
    def __init__(self, host, language, ledger, folder, random):
        self.host, self.language, self.ledger = host, language, ledger
        self.folder, self.random = folder, random
        self.deeds, self.timers = Counter(), []

    def disturb(self, round):
        self.round = round
        deeds = [self.change_option]
        if round.victims:
            deeds += [self.signal, self.signal, self.kill, self.pause, self.squeeze, self.reload]
        self.random.choice(deeds)(self.random.choice(round.victims or range(len(QUEUES))))
        time.sleep(self.random.uniform(0, 0.04))

    def calm_down(self):
        while self.timers:
            self.timers.pop().join()

    def change_option(self, queue):
        option = self.random.choice(list(HARMLESS))
        target = self.random.choice(NAMES) if option == "when_full" else NAMES[queue]
        self.host.do("set", target, option, self.random.choice(HARMLESS[option]))
        self.deeds["option change"] += 1

    def squeeze(self, queue):
        option = self.random.choice(list(HARSH))
        harsh, usual, status = HARSH[option]
        target = "" if option == "max_bytes" else NAMES[queue]
        for affected in [queue] if target else range(len(QUEUES)):
            self.round.excuses[affected, status] = math.inf
        self.host.do("set", target, option, harsh)
        time.sleep(self.random.uniform(0, 0.02))
        self.host.do("set", target, option, usual)
        self.deeds[f"low {option}"] += 1

    def pause(self, queue):
        self.host.do("pause", NAMES[queue])
        self.disturb(self.round)
        self.host.do("resume", NAMES[queue])
        self.deeds["pause"] += 1

    def kill(self, queue):
        if worker := self._pick_worker(queue):
            answer = self.host.ask("kill", NAMES[queue], worker["id"])
            if answer == Status.OK:
                self._excuse_deaths(queue, 1)
                self.deeds["kill"] += 1
            elif answer != Status.NOT_FOUND:
                raise SoakError(f"a kill in {NAMES[queue]} answered {Status(answer).name}")

    def signal(self, queue):
        self._signal(queue, self._pick_worker(queue))

    def reload(self, queue):
        if not self._can_load_again(queue):
            return
        name, builds, worker = NAMES[queue], self.ledger.head.builds, self._pick_worker(queue)
        broken = [FAILS_TO_OPEN, GARBAGE] + [CRASHES_IN_OPEN] * QUEUES[queue].is_process
        build, in_force = (
            self.random.choice(self.random.choice([GOOD_BUILDS, broken])),
            builds[queue],
        )
        if is_good := build in GOOD_BUILDS:
            builds[queue] = 0
        self.host.send("reload", name, self.folder / f"plugin{build}.so", build)
        if self.random.random() < 0.3:
            time.sleep(self.random.uniform(0, 0.01))
            self._signal(queue, worker)
        answer = Status(self.host.answer())
        may_fail = not is_good or self.round.excuses[queue, Status.STARTUP]
        if not (is_good if answer == Status.OK else answer == Status.STARTUP and may_fail):
            raise SoakError(f"a reload of {name} to build {build} answered {answer.name}")
        builds[queue] = build if answer == Status.OK else in_force
        self.deeds["good reload" if is_good else "broken reload"] += 1

    def _can_load_again(self, queue):
        is_python = self.language == "python" and QUEUES[queue].is_process
        return QUEUES[queue].kind == "plugin" or (is_python and QUEUES[queue] != STEADY)

    def _pick_worker(self, queue):
        workers = self.host.ask("stats")["queues"][NAMES[queue]]["workers"]
        return self.random.choice(workers) if workers else None

    def _signal(self, queue, worker):
        if not (QUEUES[queue].is_process and worker and worker["pid"]):
            return
        is_template, is_kill = self.random.random() < 0.3, self.random.random() < 0.6
        is_kill &= not is_template or self._can_load_again(queue)
        pid, depth = (parent(worker["pid"]), 1) if is_template else (worker["pid"], 2)
        if (pidfd := self.host.pin(pid, depth)) is None:
            return
        number = signal.SIGKILL if is_kill else signal.SIGSTOP
        if is_kill or QUEUES[queue].defers:
            self._excuse_deaths(queue, MOST_WORKERS if is_template else 1)
        send(pidfd, number)
        self.deeds[f"{number.name} to a {'template' if is_template else 'worker'}"] += 1

        def release():
            send(pidfd, signal.SIGCONT)
            os.close(pidfd)

        # The longer stops outlast run_timeout, and the scheduler's patience with an idle worker.
        delay = 0 if is_kill else self.random.choice((0.01, 0.05, 0.05, 0.4, 0.4, 1.5))
        self.timers.append(threading.Timer(delay, release))
        self.timers[-1].start()

    def _excuse_deaths(self, queue, workers):
        excuses = self.round.excuses
        excuses[queue, Status.WORKER_CRASH] += math.inf if QUEUES[queue].defers else workers
        if QUEUES[queue].is_process:
            excuses[queue, Status.STARTUP] = excuses[queue, Status.NO_WORKER] = math.inf
