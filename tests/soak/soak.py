"""Minutes of mixed load and faults, from a C host and from a Python host: `make soak`.

This process writes requests into a ledger (plan.py), has a host make them (host.c, host.py),
disturbs it meanwhile (chaos.py), and checks what the ledger says in the end (audit.py). The seed
fixes the requests. Which disturbance meets which of them depends on timing too.
"""

import argparse
import ctypes
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

import audit
import plan
from chaos import Chaos
from ledger import CRASHES_IN_OPEN, FAILS_TO_OPEN, GARBAGE, GOOD_BUILDS, NOISE, Ledger, Status, Verb
from processes import Host, SoakError, children, usage, wait_until

HERE = Path(__file__).resolve().parent
PREFIX = HERE.parents[1] / "build" / "prefix"
REQUESTS_PER_DEATH = 100
SAMPLES = 24
PR_SET_CHILD_SUBREAPER = 36


def build(folder):
    def pkg_config(option):
        environment = os.environ | {"PKG_CONFIG_PATH": str(PREFIX / "lib" / "pkgconfig")}
        command = ["pkg-config", option, "tymeac"]
        return shlex.split(subprocess.check_output(command, env=environment, text=True))

    cc = ["cc", "-g", "-pthread", "-Wall", "-Wextra", "-Werror", *pkg_config("--cflags")]
    cc += [HERE / "ledger.c", HERE / "handlers.c"]
    subprocess.run([*cc, HERE / "host.c", *pkg_config("--libs"), "-o", folder / "host"], check=True)
    for number in *GOOD_BUILDS, FAILS_TO_OPEN, CRASHES_IN_OPEN:
        plugin = ["-shared", "-fPIC", "-Wl,-Bsymbolic", "-include", "tymeac_plugin.h"]
        output = folder / f"plugin{number}.so"
        subprocess.run([*cc, *plugin, f"-DBUILD={number}", "-o", output], check=True)
    (folder / f"plugin{GARBAGE}.so").write_text("not a library")


class Soak:
    """One host's run."""

    def __init__(self, language, folder, seed, requests):
        self.language, self.folder, self.requests = language, folder, requests
        self.random = Random(seed)
        path, room = folder / f"{language}.ledger", 3 * requests + 10 * plan.ROUND
        self.ledger = Ledger.create(path, plan.NAMES, self.random.randbytes(NOISE), room)
        command = [folder / "host"] if language == "c" else [sys.executable, HERE / "host.py"]
        with open(folder / f"{language}.log", "wb") as log:
            self.host = Host(command, path, log)
        self.chaos = Chaos(self.host, language, self.ledger, folder, Random(self.random.random()))
        self.victims = plan.deal_victims(self.random)
        self.rounds, self.samples, self.faults = [], [], []
        self.accepted = self.deaths = 0

    def run(self):
        began = time.monotonic()
        try:
            self.drive()
        except SoakError as error:
            self.faults.append(str(error))
        finally:
            self.host.process.kill()
            self.host.process.wait()
            self.chaos.calm_down()
        self.seconds = time.monotonic() - began
        self.judge()

    def drive(self):
        host = self.host
        host.do("trim")
        at_first = usage(host.pid)
        plan.declare(host, self.folder / f"plugin{GOOD_BUILDS[0]}.so")
        host.do("start")
        self.first_stats = host.ask("stats")
        while self.accepted < self.requests or self.deaths < self.requests / REQUESTS_PER_DEATH:
            self.play_round()
            if len(self.rounds) % max(1, self.requests // plan.ROUND // SAMPLES) == 0:
                self.sample_at_rest()
        host.do("shutdown")

        def leftovers():
            now = usage(host.pid) or at_first
            kinds = "descriptors", "threads", "children"
            left = {kind: now[kind] - at_first[kind] for kind in kinds}
            return +Counter(left, orphans=len(host.reap_orphans()))

        wait_until(lambda: not leftovers(), lambda: f"the shutdown has left {leftovers()}")
        host.process.stdin.close()
        wait_until(lambda: host.process.poll() is not None, lambda: "the host has not exited")
        if host.process.returncode:
            raise SoakError(f"the host ended with status {host.process.returncode}")

    def play_round(self):
        host, first = self.host, len(self.rounds) * plan.ROUND
        if first + plan.ROUND > len(self.ledger.entries):
            raise SoakError("too few requests are accepted, or too few workers die")
        round = plan.Round(range(first, first + plan.ROUND), next(self.victims))
        plan.write_orders(self.ledger, self.random, round)
        entries = self.ledger.entries[first : first + plan.ROUND]

        def unended():
            # A handler's request goes unrecorded if its worker is killed.
            awaited = (it for it in entries if it.verb not in (Verb.POST, Verb.NESTED))
            return [it for it in awaited if not it.ends and it.admission <= Status.PENDING]

        def is_quiet():
            stats = host.ask("stats")
            queues = stats["queues"].values()
            states = {it["state"] for queue in queues for it in [queue, *queue["workers"]]}
            return not stats["in_flight"] and states <= {"normal", "idle"} and not unended()

        def describe():
            return f"{round.numbers} has not ended: {unended()[:3]}, {host.ask('stats')}"

        host.do("run", first, first + plan.ROUND)
        wait_until(lambda: self.chaos.disturb(round) or not host.ask("busy"), describe)
        self.chaos.calm_down()
        wait_until(is_quiet, describe)
        round.ended_at = time.monotonic_ns()
        round.stalled, round.stats = host.ask("purge"), host.ask("stats")
        self.rounds.append(round)
        self.accepted += sum(entry.admission == Status.OK for entry in entries)
        self.deaths += sum(map(audit.count_deaths, entries))
        host.reap_orphans()

    def sample_at_rest(self):
        """With no workers, whose number would blur the figures."""
        host = self.host

        def workers():
            return [it for queue in host.ask("stats")["queues"].values() for it in queue["workers"]]

        for queue in plan.QUEUES:
            host.do("set", queue.name, "min_workers", 0)
            host.do("set", queue.name, "idle_timeout", "1ms")
        wait_until(lambda: not workers(), lambda: f"idle workers have not retired: {workers()}")
        host.do("trim")
        templates = [it for it in map(usage, children(host.pid)) if it]
        largest = {measure: max(it[measure] for it in templates) for measure in audit.SLACK}
        self.samples.append({"host": usage(host.pid), "largest template": largest})
        for queue in plan.QUEUES:
            host.do("set", queue.name, "idle_timeout", "60s")

    def judge(self):
        """After the host has gone, so that a run or an end counts however late it came."""
        self.outcomes = Counter()
        for earlier, round in zip([None, *self.rounds], self.rounds, strict=False):
            verdict = audit.Audit(
                self.ledger, round, (earlier and earlier.stats) or self.first_stats
            )
            self.faults += verdict.faults
            self.outcomes += verdict.outcomes
        self.faults += audit.find_growth(self.samples) if self.samples else ()
        with open(self.folder / f"{self.language}.log", errors="replace") as log:
            self.faults += (line for line in log if "panicked" in line)

    def report(self):
        print(
            f"{self.language} host: {self.accepted:,} requests accepted and {self.deaths:,} workers"
            f" ended by their jobs, in {self.seconds:.0f} s"
        )
        for title, counts in ("outcomes", self.outcomes), ("disturbances", self.chaos.deeds):
            print(f"  {title}:", *(f"{n:12,} {it}" for it, n in counts.most_common()), sep="\n")
        if self.samples:
            warm, last = self.samples[(len(self.samples) - 1) // 3], self.samples[-1]
            for who in last:
                changes = (f"{warm[who][it]} -> {value} {it}" for it, value in last[who].items())
                print(f"  {who}, warm -> last:", ", ".join(changes))
        print(f"  {len(self.faults)} faults", *self.faults[:20], sep="\n    ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=Random().randrange(1_000_000))
    parser.add_argument("--requests", type=int, default=1_000_000, help="from each host, at least")
    parser.add_argument("--hosts", nargs="+", choices=["c", "python"], default=["c", "python"])
    options = parser.parse_args()
    print(f"seed {options.seed}", flush=True)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # So that a process which outlives its parent is seen here.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    folder = Path(tempfile.mkdtemp(prefix="tymeac-soak-"))
    build(folder)
    has_failed = False
    for language in options.hosts:
        soak = Soak(language, folder, options.seed, options.requests)
        soak.run()
        soak.report()
        has_failed |= bool(soak.faults)
    if has_failed:
        sys.exit(f"The ledgers and the hosts' logs are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
