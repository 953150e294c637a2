"""What a host and all its descendants have used, as the kernel counts it."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

PROC = Path("/proc")
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
# Fields of /proc/PID/stat, counted from the one after the command's name.
PARENT, REAPED_USER_TICKS, REAPED_SYSTEM_TICKS = 1, 13, 14


def stat_fields(pid: int) -> list[bytes]:
    return (PROC / f"{pid}/stat").read_bytes().rpartition(b")")[2].split()


def process_tree(host: int) -> list[int]:
    """Goes by each process's parent, since not every kernel lists a process's children."""
    children = defaultdict(list)
    for pid in map(int, filter(str.isdigit, os.listdir(PROC))):
        with suppress(OSError):
            children[int(stat_fields(pid)[PARENT])].append(pid)
    tree = [host]
    # The list grows as it is walked.
    for pid in tree:
        tree += children[pid]
    return tree


def cpu_clock(pid: int) -> int:
    """What clock_getcpuclockid returns. This clock, unlike schedstat, keeps ended threads' time."""
    return ~pid << 3 | 2


def processor_seconds(host: int) -> float:
    """Exact for live processes; those already reaped are known only to the tick."""
    seconds = 0.0
    for pid in process_tree(host):
        with suppress(OSError):
            fields = stat_fields(pid)
            reaped_ticks = int(fields[REAPED_USER_TICKS]) + int(fields[REAPED_SYSTEM_TICKS])
            seconds += time.clock_gettime(cpu_clock(pid)) + reaped_ticks / TICKS_PER_SECOND
    return seconds


def memory_bytes(host: int) -> int:
    """Resident pages other than those of files, the shared ones counted in proportion."""
    kibibytes = 0
    for pid in process_tree(host):
        with suppress(OSError):
            lines = (PROC / f"{pid}/smaps_rollup").read_text().splitlines()
            kinds = "Pss_Anon:", "Pss_Shmem:"
            kibibytes += sum(int(line.split()[1]) for line in lines if line.startswith(kinds))
    return kibibytes << 10


def context_switches(host: int) -> dict[str, int]:
    """The count of each thread, by its id."""
    switches = {}
    for pid in process_tree(host):
        with suppress(OSError):
            for thread in (PROC / f"{pid}/task").iterdir():
                lines = (thread / "status").read_text().splitlines()
                counts = (line.split()[1] for line in lines if "ctxt_switches:" in line)
                switches[thread.name] = sum(map(int, counts))
    return switches


def switches_between(before: dict[str, int], after: dict[str, int]) -> int:
    # A thread that is gone woke at least once, to end.
    ended = len(before.keys() - after.keys())
    return ended + sum(count - before.get(thread, 0) for thread, count in after.items())
