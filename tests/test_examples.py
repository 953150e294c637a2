"""Each program in examples/, run outside the checkout against the install, shows its point."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "examples"
PROGRAMS = {path.name for path in EXAMPLES.iterdir() if path.suffix in (".c", ".py")}
IN_THE_README = {"first.c", "first.py"}  # test_docs.py runs them.

# What each program prints, line by line. "..." stands for any text.
OUTPUTS = {
    "all_or_nothing.c": [
        "order 1 accepted",
        "order 2 accepted",
        'order 3 refused: ...queue "payment": no wait list...',
        "stock taken 2 times, cards charged 2 times",
    ],
    "background_writes.py": [
        "written: [('sales', 'log in'), ('sales', 'log out')]",
        "retrying a request to audit, which failed with: FOREIGN KEY...",
        "written: [('sales', 'log in'), ('sales', 'log out'), ('support', 'log in')]",
        "still stalled: 0",
    ],
    "bursts.py": [
        "workers before the burst: 0",
        "workers at login 1: 1",
        "workers at login 5: 1",
        "workers at login 6: 2",
        "workers at login 20: 3",
        "20 logged in, 0 failed",
        "workers after the burst: 0",
    ],
    "costly_connections.py": ["total: 49500", "queries: 100", "connects: 3", "disconnects: 3"],
    "crashing_library.c": [
        "savings: 1250",
        "unknown: FAILED: ...no such account",
        "corrupt: WORKER_CRASH: ...SIGSEGV...",
        "closed: WORKER_CRASH: ...status 3...",
        "locked: RUN_TIMEOUT: ...",
        "savings: 1250",
    ],
    "deadline.py": [
        "100 rows: 5050",
        "4000000000 rows: try again later (...300ms...)",
        "1000 rows: 500500",
    ],
    "follow_up_work.py": [
        "filed lease.pdf as a2f1bea9",
        "filed march.pdf as b7a96109",
        "to legal: lease.pdf is new in contracts",
        "to sales: lease.pdf is new in contracts",
        "to accounts: march.pdf is new in invoices",
    ],
    "many_sources.py": [
        "advice: offer free delivery",
        "orders: ['kettle', 'toaster']",
        "plan: premium",
        "credit: unavailable (RequestTimeoutError)",
    ],
    "one_part_fails.py": [
        "cover: done by web, archive, press, proof",
        "blank, web: done",
        "blank, archive: done",
        "blank, press: ...SIGABRT...",
        'blank, proof: ...comes after "press"...',
    ],
    "receipts.py": [
        "forward: ship order 1 with invoice-1 and label-1",
        "forward: void invoice-2",
        "back: order 2 failed (carrier: 90 kg is too heavy)",
    ],
    "side_task.py": ["harbour, 4 readings: mean 12.5", "summit, 2 readings: none is plausible"],
    "slow_replies.c": [
        "6 questions are open, with one worker for each service",
        "lamp: 40 EUR, in stock",
        "chair: 40 EUR, in stock",
        "shelf: 40 EUR, in stock",
    ],
    "urgent_first.c": [
        "queued invoice",
        "queued minutes",
        "queued summons (urgent)",
        "queued memo",
        "archived summons",
        "archived invoice",
        "archived minutes",
        "archived memo",
    ],
}
POST_MORTEM = re.compile(r"stack, most recent call first:$|standard error:$|  ")
# How many of the first lines come in no fixed order. They are listed sorted above.
UNORDERED = {"many_sources.py": 3}


def run(command, folder, **environment):
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def command_for(source, folder):
    if source.suffix == ".py":
        return [sys.executable, "-W", "error", source]
    packages = str(ROOT / "build" / "prefix" / "lib" / "pkgconfig")
    flags = run(["pkg-config", "--cflags", "--libs", "tymeac"], folder, PKG_CONFIG_PATH=packages)
    run(["cc", "-Wall", "-Wextra", "-Werror", source, *shlex.split(flags)], folder)
    return [folder / "a.out"]


@pytest.mark.parametrize("program", OUTPUTS)
def test_the_program_shows_its_feature_and_leaves_no_file(program, tmp_path):
    command = command_for(EXAMPLES / program, tmp_path)
    folder = tmp_path / "run"
    folder.mkdir()
    without_core_files = ["sh", "-c", 'ulimit -c 0 && exec "$@"', "sh"]
    printed = run([*without_core_files, *command], folder, TMPDIR=str(folder)).splitlines()

    printed = [line for line in printed if not POST_MORTEM.match(line)]
    unordered = UNORDERED.get(program, 0)
    printed[:unordered] = sorted(printed[:unordered])
    assert len(printed) == len(OUTPUTS[program]), printed
    for line, expected in zip(printed, OUTPUTS[program], strict=True):
        assert re.fullmatch(".*".join(map(re.escape, expected.split("..."))), line), printed
    assert list(folder.iterdir()) == []


def test_every_program_is_tested():
    assert OUTPUTS.keys() | IN_THE_README == PROGRAMS


def test_the_index_lists_every_program_and_no_other():
    index = (ROOT / "docs" / "examples.md").read_text()
    assert set(re.findall(r"\[([^]]+)\]\(\.\./examples/\1\)", index)) == PROGRAMS
