"""A host seen from outside: its commands, its descendants, and what they all hold."""

import contextlib
import json
import os
import re
import select
import subprocess
import time
from pathlib import Path

# For anything that should take a moment. Past it, that has hung.
PATIENCE = 45


class SoakError(Exception):
    pass


def wait_until(condition, describe):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise SoakError(f"after {PATIENCE} s, {describe()}")
        time.sleep(0.005)


def status(pid):
    """The fields of /proc/PID/status, or none if it has gone."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return dict(re.findall(r"^(\w+):\s+(\S+)", Path(f"/proc/{pid}/status").read_text(), re.M))
    return {}


def parent(pid):
    return int(status(pid).get("PPid", 0))


def children(pid):
    found = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                found += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split())
    return found


def usage(pid):
    """None if it has gone."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError, KeyError):
        fields, offspring = status(pid), children(pid)
        return {
            "KiB": int(fields["RssAnon"]),
            "mappings": Path(f"/proc/{pid}/maps").read_bytes().count(b"\n"),
            "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
            "threads": int(fields["Threads"]),
            "children": len(offspring),
            "zombies": sum(status(child).get("State") == "Z" for child in offspring),
        }
    return None


class Host:
    def __init__(self, command, ledger, log):
        self.process = subprocess.Popen(
            command,
            # Otherwise glibc keeps megabytes at the top of each arena, which would hide a leak.
            env=os.environ | {"SOAK_LEDGER": str(ledger), "MALLOC_TRIM_THRESHOLD_": "131072"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        )
        self.pid = self.process.pid

    def send(self, *words):
        self.question = "\t".join(map(str, words))
        with contextlib.suppress(BrokenPipeError):
            print(self.question, file=self.process.stdin, flush=True)

    def answer(self):
        if not select.select([self.process.stdout], [], [], PATIENCE)[0]:
            raise SoakError(f"after {PATIENCE} s, the host has not answered {self.question!r}")
        if not (line := self.process.stdout.readline()):
            raise SoakError(f"the host ended with status {self.process.wait()}")
        return json.loads(line)

    def ask(self, *words):
        self.send(*words)
        return self.answer()

    def do(self, *words):
        if answer := self.ask(*words):
            raise SoakError(f"the host answered {answer} to {self.question!r}")

    def pin(self, pid, depth):
        """A pidfd, if `pid` is one of this host's templates (depth 1) or workers (depth 2).

        The descent is checked after the pidfd is open, so a reused pid gets no signal.
        """
        try:
            pidfd = os.pidfd_open(pid)
        except OSError:
            return None
        for _ in range(depth):
            pid = parent(pid)
        if pid == self.pid:
            return pidfd
        os.close(pidfd)
        return None

    def reap_orphans(self):
        """The workers of a killed template come to this process. Returns those that still live."""
        orphans = [pid for pid in children(os.getpid()) if pid != self.pid]
        return [pid for pid in orphans if os.waitpid(pid, os.WNOHANG)[0] == 0]
