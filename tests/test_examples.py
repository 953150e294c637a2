"""Each program in examples/, run outside the checkout against the install, shows its point."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import ANY
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "examples"
PROGRAMS = {path.name for path in EXAMPLES.iterdir() if path.suffix in (".c", ".cpp", ".py")}
IN_THE_README = {"first.c", "first.py"}  # test_docs.py runs them.
TESTED_APART = {"report_site.py", "slow_back_end.py"}
PLUGINS = {"time_zones.py": "time_zones_plugin.c"}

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
        "during the repair: PENDING",
        "after it: OK",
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
    "lapack_stops.cpp": [
        "regular: x = 1.000000, 2.000000",
        "singular: ...dgesv found no solution",
        "bad stride: ...exited with status 0...",
        "regular: x = 1.000000, 2.000000",
    ],
    "licence_server.c": [
        "40 clients: 32 answered, 4 crashed, 4 hung",
        "licences granted: ...",
        "asked for a fifth: 0 times",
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
    "time_zones.py": [
        "Europe/Berlin: 03-31 03:00 CEST, 10-27 02:00 CET",
        "America/New_York: 03-10 03:00 EDT, 11-03 01:00 EST",
        "Australia/Lord_Howe: 04-07 01:30 +1030, 10-06 02:30 +11",
        "Asia/Tokyo: no change",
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
# What each writes to standard error, if anything.
COMPLAINT = " ** On entry to DGESV parameter number  4 had an illegal value"
ERRORS = {"lapack_stops.cpp": COMPLAINT + "\n"}


def run(command, folder, errors="", **environment):
    without_core_files = ["sh", "-c", 'ulimit -c 0 && exec "$@"', "sh"]
    done = subprocess.run(
        [*without_core_files, *command],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, errors)
    return done.stdout


def command_for(source, folder):
    packages = str(ROOT / "build" / "prefix" / "lib" / "pkgconfig")

    def build(compiler, source, wanted, *options):
        flags = run(["pkg-config", *wanted, "tymeac"], folder, PKG_CONFIG_PATH=packages)
        run(
            [compiler, "-Wall", "-Wextra", "-Werror", source, *shlex.split(flags), *options], folder
        )
        return folder / "a.out"

    if source.name in PLUGINS:
        plugin = build("cc", EXAMPLES / PLUGINS[source.name], ["--cflags"], "-shared", "-fPIC")
        return [sys.executable, "-W", "error", source, plugin]
    if source.suffix == ".py":
        return [sys.executable, "-W", "error", source]
    if source.name == "lapack_stops.cpp":
        lapack = f"/usr/lib/{run(['cc', '-print-multiarch'], folder).strip()}/lapack"
        reference = [f"-L{lapack}", f"-Wl,-rpath,{lapack}", "-llapack"]
        return [build("c++", source, ["--cflags", "--libs"], "-std=c++17", *reference)]
    return [build("cc", source, ["--cflags", "--libs"])]


@pytest.mark.parametrize("program", OUTPUTS)
def test_the_program_shows_its_feature_and_leaves_no_file(program, tmp_path):
    command = command_for(EXAMPLES / program, tmp_path)
    folder = tmp_path / "run"
    folder.mkdir()
    printed = run(command, folder, ERRORS.get(program, ""), TMPDIR=str(folder)).splitlines()

    printed = [line for line in printed if not POST_MORTEM.match(line)]
    unordered = UNORDERED.get(program, 0)
    printed[:unordered] = sorted(printed[:unordered])
    assert len(printed) == len(OUTPUTS[program]), printed
    for line, expected in zip(printed, OUTPUTS[program], strict=True):
        assert re.fullmatch(".*".join(map(re.escape, expected.split("..."))), line), printed
    assert list(folder.iterdir()) == []


def test_lapack_ends_a_program_with_status_0_and_through_a_queue_the_error_says_why(tmp_path):
    command = command_for(EXAMPLES / "lapack_stops.cpp", tmp_path)
    assert re.search(r"liblapack\.so\.3 => \S+/lapack/", run(["ldd", *command], tmp_path))
    assert run([*command, "directly"], tmp_path).splitlines()[2:] == [COMPLAINT]
    error = run(command, tmp_path, ERRORS["lapack_stops.cpp"]).partition("bad stride")[2]
    assert "dgesv_" in error
    assert COMPLAINT.strip() in error


def test_the_back_end_refuses_a_fifth_worker_its_licence(tmp_path):
    source = (EXAMPLES / "licence_server.c").read_text()
    (tmp_path / "five.c").write_text(source.replace('WORKERS "4"', 'WORKERS "5"'))
    printed = run(command_for(tmp_path / "five.c", tmp_path), tmp_path, errors=ANY)
    assert re.search(r"asked for a fifth: [1-9]", printed)


def test_time_zones_go_wrong_on_threads(tmp_path):
    command = [*command_for(EXAMPLES / "time_zones.py", tmp_path), "thread"]
    # With TZ already set the threads only overwrite it, and cannot crash by moving the environment.
    runs = (run(command, tmp_path, TZ="UTC").splitlines() for _ in range(20))
    assert any(printed != OUTPUTS["time_zones.py"] for printed in runs)


def test_the_site_makes_one_report_for_each_user_however_often_they_click(tmp_path):
    def visit(address):
        browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())

        def load(form=None):
            with browser.open(address, form) as page:
                return page.read().decode()

        assert "<p>" not in load()
        with ThreadPoolExecutor(4) as clicks:
            first, *_ = clicks.map(load, [b""] * 4)
        while "refresh" in (last := load(b"")):
            time.sleep(0.1)
        assert "<p>" not in load()
        return first, last

    for file in EXAMPLES.glob("report_site.*"):
        shutil.copy(file, tmp_path)
    with contextlib.ExitStack() as stack:

        def start(program, *words, **keywords):
            command = [Path(sys.executable).with_name(program), *words]
            started = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, **keywords))
            stack.callback(started.send_signal, signal.SIGTERM)
            return started

        scheduler = start("tymeac", "serve", "report_site.toml", stderr=subprocess.PIPE)
        assert b"serving" in scheduler.stderr.readline()
        door = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        options = f"--bind=fd://{door.fileno()}", "--workers=4", "--access-logfile=log"
        options += "--access-logformat=%(p)s", "report_site:application"
        start(
            "gunicorn", *options, pass_fds=[door.fileno()], env=os.environ | {"HOME": str(tmp_path)}
        )
        address = f"http://127.0.0.1:{door.getsockname()[1]}/"
        (unknown, first), (estimate, second) = visit(address), visit(address)
    assert len(set((tmp_path / "log").read_text().split())) > 1
    assert "Working on it" in unknown
    assert re.search("About [1-4] s left", estimate)
    assert "Report 1:" in first
    assert "Report 2:" in second


def test_healthy_back_ends_keep_their_orders_only_with_a_slow_threshold(tmp_path):
    printed = run(command_for(EXAMPLES / "slow_back_end.py", tmp_path), tmp_path, errors=ANY)
    phases = re.findall(r"mobile (\d+), broadband (\d+), television \d+; (\d+) parked", printed)
    _, collapsed, _, healthy, slow, recovered = ([int(it) for it in row] for row in phases)
    # Orders come at a fixed rate, so these are shares of the orders and not speeds.
    assert max(collapsed[:2]) < 0.5 * min(healthy[:2])
    assert min(slow[:2] + recovered[:2]) >= 0.9 * max(healthy[:2])
    assert slow[2] > 400


def test_every_program_is_tested():
    assert OUTPUTS.keys() | IN_THE_README | TESTED_APART | set(PLUGINS.values()) == PROGRAMS


def test_the_index_lists_every_program_and_no_other():
    index = (ROOT / "docs" / "examples.md").read_text()
    assert set(re.findall(r"\[([^]]+)\]\(\.\./examples/\1\)", index)) == PROGRAMS
