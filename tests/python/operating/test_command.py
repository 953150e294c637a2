"""Watching and steering a scheduler from a terminal."""

import importlib.metadata
import os
import re
import subprocess

import kit
import pytest
from kit import outcome, queue_stats, until
from operator_kit import HOSTILE

import tymeac

VIEWS = ["status", "lists", "workers", "requests", "failures", "stalled"]


def rows(table):
    titles, *lines = (re.split(r"  +", line) for line in table.splitlines())
    return [dict(zip(titles, line, strict=True)) for line in lines]


def test_status_lists_the_schedulers_and_gives_ones_statistics(
    each_command, scheduler, queue, name
):
    queue(kit.echo)(1)
    assert {"name": name, "pid": os.getpid()} in each_command.json("status")
    assert {"SCHEDULER": name, "PID": str(os.getpid())} in rows(each_command("status"))
    shown = each_command.json("status", f"{name}@{os.getpid()}")
    assert shown.keys() == scheduler.stats().keys()
    assert shown["queues"]["work"]["completed"] == 1


def test_an_operator_finds_a_hung_worker_sees_where_and_kills_it(command, scheduler, queue, gate):
    work, name = queue(kit.apply), scheduler.name
    hung, waiting = gate.occupy(work), work.options(priority=1).submit(int)
    [summary] = rows(command("status", name).split("\n\n")[1])
    assert (summary["QUEUE"], summary["WAITING"], summary["BUSY"]) == ("work", "1", "1/1")
    assert [it["WAITING"] for it in rows(command("lists", name, "work"))] == ["1", "0"]
    listed = [(it["ID"], it["STATE"], it["AT"]) for it in rows(command("requests", name))]
    assert listed == [(hung.id, "running", "worker 1"), (waiting.id, "waiting", "list 1")]
    [worker] = rows(command("workers", name))
    assert (worker["STATE"], worker["JOB"]) == ("busy", hung.id)
    assert "in hold" in command("stack", name, "work", worker["WORKER"])
    assert command("kill", name, "work", worker["WORKER"]) == ""
    assert (outcome(hung), outcome(waiting)) == (tymeac.WorkerCrashError, 0)
    assert f"{hung.id}  WORKER_CRASH" in command("failures", name)


def test_set_changes_a_queue_or_the_scheduler_all_or_nothing(command, scheduler, queue, name):
    work = queue(kit.echo, "a=b")
    scheduler.start()
    command("set", name, "a=b", "capacity=7", "max_workers=3")
    assert '"capacity"' in command.fails(2, "set", name, "a=b", "max_workers=5", "capacty=8")
    assert "max_workers" in command.fails(2, "set", name, "a=b", "capacity=9", "max_workers=many")
    assert "OPTION=VALUE" in command.fails(2, "set", name, "a=b", "capacity", "9")
    stats = queue_stats(scheduler, "a=b")
    assert (stats["capacity"], stats["max_workers"]) == (7, 3)
    command("set", name, "max_in_flight=1"), command("pause", name, "a=b")
    kept = work.submit(1)
    with pytest.raises(tymeac.OverloadedError):
        work.submit(2)
    command("resume", name, "a=b")
    assert outcome(kept) == 1


def test_cancel_takes_an_id(command, scheduler, queue, gate, name):
    work = queue(kit.apply)
    running, waiting = gate.occupy(work), work.submit(int)
    command("cancel", name, waiting.id)
    assert "--force" in command.fails(1, "cancel", name, running.id)
    command("cancel", name, running.id, "--force")
    assert [outcome(running), outcome(waiting)] == [tymeac.CancelledError] * 2
    assert waiting.id in command.fails(3, "cancel", name, waiting.id)
    assert "hexadecimal" in command.fails(2, "cancel", name, "nonsense")


def test_stalled_requests_are_listed_retried_and_purged(command, scheduler, queue, gate, name):
    work = queue(lambda n: gate.note(n) if gate.is_open() else 1 / 0)
    [work.post(n) for n in range(5)]
    until(lambda: len(scheduler.stalled()) == 5)
    ids = [it.id for it in scheduler.stalled()]
    assert [it["id"] for it in command.json("stalled", name)] == ids[::-1]
    assert command("stalled", name, "--limit", 2).count("ZeroDivisionError") == 2
    gate.open()
    command("retry", name, ids[3]), command("purge", name, ids[0], ids[1])
    command.fails(3, "purge", name, ids[0]), command.fails(2, "purge", name)
    command("retry", name, "--all")
    gate.await_notes(3)
    assert gate.notes() == ["3", "2", "4"]
    assert command("stalled", name) == "Nothing is stalled.\n"


def test_shutdown_waits_for_the_work_and_leaves_the_host_running(command, scheduler, queue, gate):
    work = queue(kit.apply)
    request = gate.occupy(work)
    operator = command.start("shutdown", scheduler.name)
    until(lambda: kit.attempt(work.post, int) is tymeac.ShutdownError)
    assert operator.poll() is None
    gate.open()
    assert (operator.wait(kit.PATIENCE), outcome(request)) == (0, "held")
    scheduler.start()
    assert work(int) == 0


def test_top_shows_rates_and_ends_with_its_scheduler(command, scheduler, thread_queue, name):
    work = thread_queue(kit.echo)
    thread_queue(kit.echo, "z paused"), scheduler.pause("z paused"), scheduler.start()
    top = command.start("top", name, "--every", "20ms")

    def has_seen_work():
        work(1)
        _, _, _, *table = (top.stdout.readline() for _ in range(6))
        troubled, busy = rows("".join(table))
        assert troubled["STATE"] == "paused"
        return busy["ENDED/S"] not in ("-", "0")

    until(has_seen_work)
    scheduler.shutdown()
    assert "connection" in top.communicate(timeout=kit.PATIENCE)[1]
    assert top.returncode == 4


def test_hostile_text_reaches_no_terminal(command, gate, name):
    with tymeac.Scheduler(name + HOSTILE) as scheduler:
        work = scheduler.add_queue(HOSTILE, kit.apply, isolation="process", max_workers=1)
        work.options(key=HOSTILE).post(kit.throw, ValueError(HOSTILE))
        gate.occupy(work), work.submit(int), until(scheduler.stalled)
        try:
            printed = [command(view, scheduler.name) for view in VIEWS] + [command("status")]
            printed.append(command.fails(3, "pause", scheduler.name, HOSTILE + "x"))
            as_json = [command(view, scheduler.name, "--json") for view in VIEWS]
            assert HOSTILE in command.json("stalled", scheduler.name)[0]["error"]
        finally:
            gate.open()
    for text in printed + as_json:
        assert "<img src=x onerror=alert(1)>" in text
        assert not re.search("[\0-\t\x0b-\x1f\x7f-\x9f\u202e]", text)


def test_mistakes_have_their_statuses(each_command, scheduler, thread_queue, name):
    thread_queue(kit.echo), scheduler.start()
    assert "Usage" in each_command.fails(2)
    assert "status" in each_command.fails(2, "staus")
    assert "no scheduler" in each_command.fails(3, "status", name + "x")
    assert '"work"' in each_command.fails(3, "workers", name, "wrok")
    assert "no worker 9" in each_command.fails(3, "kill", name, "work", 9)
    assert each_command("--version") == f"tymeac {importlib.metadata.version('tymeac')}\n"


def test_completions_complete(command):
    script = command("completions", "bash")
    script += "COMP_WORDS=(tymeac sta); COMP_CWORD=1; _tymeac tymeac sta; echo ${COMPREPLY[*]}"
    offered = subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout
    assert sorted(offered.split()) == ["stack", "stalled", "stats", "status"]


def test_a_million_requests_in_a_thousand_queues_make_a_small_picture(command, scheduler, name):
    for number in range(1000):
        work = scheduler.add_queue(f"q{number}", int, isolation="thread")
        scheduler.pause(work.name)
        for _ in range(1000):
            work.post()
    assert command.json("status", name)["in_flight"] == 1_000_000
    assert len(command.json("requests", name)["waiting"]) == 20
    for number in range(1000):
        scheduler.resume(f"q{number}")
        until(lambda: not scheduler.snapshot(f"q{number}", 1)["requests"]["waiting"])  # noqa: B023
