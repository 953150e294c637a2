"""`tymeac stats`."""

import contextlib
import json
import signal
import sqlite3
import time

import kit
import pytest
from kit import until
from operator_kit import HOSTILE, NAPS


@pytest.fixture
def busy(scheduler, process_queue, thread_queue, gate):
    """Has something for every table."""
    work = process_queue(kit.apply, HOSTILE)
    thread_queue(kit.echo)(1), thread_queue(abs, "size")
    scheduler.add_function("both", ["work", "size"])(-1)
    work.post(kit.throw, ValueError(HOSTILE))
    until(scheduler.stalled)
    return gate.occupy(work), work.submit(int)


def select(path, query, *values):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute(query, values).fetchall()


def test_the_database_has_the_whole_picture(each_command, name, busy, tmp_path):
    path = tmp_path / "it's.db"
    for _ in range(2):
        assert each_command("stats", name, "--to", path) == ""
    assert select(path, "PRAGMA user_version") == [(1,)]
    assert select(path, "PRAGMA integrity_check") == [("ok",)]
    assert select(path, "SELECT id, scheduler, in_flight FROM snapshots") == [
        (1, name, 2),
        (2, name, 2),
    ]

    def latest(columns, table, condition="1"):
        return select(path, f"SELECT {columns} FROM {table} WHERE snapshot = 2 AND {condition}")

    assert (HOSTILE, "normal", 1, 3, 1) in latest(
        "queue, state, waiting, accepted, failed", "queues"
    )
    assert latest("queue, list", "wait_lists", "waiting") == [(HOSTILE, 2)]
    assert latest("queue, job", "workers", "state = 'busy'") == [(HOSTILE, busy[0].id)]
    assert latest("id, state", "requests") == [(busy[0].id, "running"), (busy[1].id, "waiting")]
    assert latest("accepted, unfinished", "functions", "function = 'both'") == [(1, 0)]
    assert latest("name, count", "counts", "owner = 'size' AND kind = 'outcomes'") == [("OK", 1)]
    assert latest("kind, count, p50 > 0", "timings", "owner = 'both'") == [("total_time", 1, 1)]
    [(stalled,)], [(failure,)] = (
        latest("error", "stalled"),
        select(path, "SELECT error FROM failures"),
    )
    assert HOSTILE in stalled and HOSTILE in failure
    for (table,) in select(path, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        for _, column, *_ in select(path, f"PRAGMA table_info({table})"):
            assert select(path, f"SELECT count({column}) FROM {table}") != [(0,)], (table, column)


def test_json_lines_are_added_at_an_interval_until_a_signal(command, name, busy, tmp_path):
    path = tmp_path / "stats.jsonl"
    path.write_text(command("stats", name))
    recorder = command.start("stats", name, "--to", path, "--every", "10ms")
    until(lambda: path.read_text().count("\n") > 3)
    recorder.send_signal(signal.SIGTERM)
    assert recorder.wait(kit.PATIENCE) == 0
    snapshots = [json.loads(line) for line in path.read_text().splitlines()]
    assert {(it["version"], it["stalled"][0]["name"]) for it in snapshots} == {(1, HOSTILE)}
    assert sorted(times := [it["time"] for it in snapshots]) == times


def test_a_signal_ends_the_recording_of_a_stopped_host(command, serve, name):
    host = serve(NAPS).process
    recorder = command.start("stats", name, "--every", "50ms")
    recorder.stdout.readline()
    kit.stop(host.pid)
    time.sleep(0.2)
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(kit.PATIENCE) == 0


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("CREATE TABLE customers (name)", "another program's"),
        ("PRAGMA application_id = 0x54796d63; PRAGMA user_version = 99", "version 99"),
        (None, "not a database"),
    ],
)
def test_a_file_that_is_something_else_is_left_as_it_is(
    command, scheduler, tmp_path, script, words
):
    scheduler.start()
    path = tmp_path / "precious"
    if script is None:
        path.write_text("notes\n" * 100)
    else:
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.executescript(script)
    before = path.read_bytes()
    assert words in command.fails(1, "stats", scheduler.name, "--to", path)
    assert path.read_bytes() == before
