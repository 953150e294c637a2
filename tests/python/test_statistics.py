"""What `stats` and `snapshot` show."""

import collections
import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import kit
import pytest
from kit import outcome, queue_stats, until

import tymeac


def behave(how):
    match how:
        case "fail":
            raise ValueError
        case "crash":
            kit.crash("_exit(3)")
        case "slow":
            time.sleep(0.004)


def make_requests(scheduler, seed):
    """Counts what each function accepted and refused."""
    chance, counts = random.Random(seed), collections.Counter()
    for _ in range(600):
        name = chance.choice(["thread", "process", "both"])
        how = chance.choice(["ok"] * 30 + ["fail", "slow"] * 3 + ["crash"] * (name == "process"))
        function = scheduler[name].options(
            priority=chance.choice([1, 2]),
            timeout=chance.choice([None, None, 0.001]),
            key=chance.choice([None] * 4 + ["a", "b"]),
        )
        verb = chance.choice([function.submit] * 3 + [function.post, function.delegate])
        try:
            request = verb(how)
        except tymeac.WaitListFullError:
            counts[name, "refused"] += 1
            time.sleep(0.001)
            continue
        counts[name, "accepted"] += 1
        if request is not None and chance.random() < 0.2:
            request.cancel(force=chance.random() < 0.1)
    return counts


def test_the_counters_add_up_after_a_mixed_run(scheduler):
    for name in ("thread", "process"):
        scheduler.add_queue(name, behave, isolation=name, max_workers=2, capacity=8)
    scheduler.add_function("both", ["thread", "process"])
    with ThreadPoolExecutor(4) as callers:
        made = sum(callers.map(make_requests, [scheduler] * 4, range(4)), collections.Counter())
    until(lambda: scheduler.stats()["in_flight"] == 0)
    scheduler.pause("thread"), scheduler.pause("process")
    for name in ("thread", "thread", "process", "both"):
        scheduler[name].post("ok")
        made[name, "accepted"] += 1

    stats = scheduler.stats()
    assert stats["in_flight"] == 4
    for name, unfinished in [("thread", 2), ("process", 1), ("both", 1)]:
        function = stats["functions"][name]
        assert function["accepted"] + function["duplicates"] == made[name, "accepted"]
        assert function["accepted"] == sum(function["outcomes"].values()) + unfinished
        assert function["unfinished"] == unfinished
        assert sum(function["refusals"].values()) == made[name, "refused"]
    for name, queue in stats["queues"].items():
        parts = stats["functions"][name]["accepted"] + stats["functions"]["both"]["accepted"]
        assert queue["accepted"] == parts == sum(it["accepted"] for it in queue["lists"])
        assert queue["accepted"] == sum(queue["outcomes"].values()) + sum(queue["waiting"])
        assert queue["outcomes"]["OK"] == queue["completed"]
        assert sum(queue["outcomes"].values()) == queue["completed"] + queue["failed"]
        assert sum(queue["refusals"].values()) == queue["rejected"]
        assert {"OK", "FAILED", "CANCELLED", "REQUEST_TIMEOUT"} <= queue["outcomes"].keys()


def test_wait_lists_count_their_high_water_overflows_and_back_outs(scheduler, queue):
    work = queue(kit.echo, capacity=2)
    queue(kit.echo, "another")
    both = scheduler.add_function("both", ["another", "work"])
    scheduler.pause("work")
    requests = [work.options(priority=1).submit(n) for n in range(4)]
    with pytest.raises(tymeac.WaitListFullError):
        both.post(0)
    scheduler.resume("work")
    assert [outcome(it) for it in requests] == [0, 1, 2, 3]
    lists = queue_stats(scheduler)["lists"]
    assert [(it["accepted"], it["high_water"], it["overflows"]) for it in lists] == [
        (2, 2, 2),
        (2, 2, 0),
    ]
    assert [it["backed_out"] for it in queue_stats(scheduler, "another")["lists"]] == [0, 1]


def test_percentiles_tell_waiting_from_running(scheduler, queue):
    work = queue(time.sleep, min_workers=1)
    for _ in range(18):
        work(0.001)
    scheduler.pause("work")
    began, late = time.monotonic(), work.submit(0.05)
    time.sleep(0.3)
    scheduler.resume("work"), late.result()
    took, stats = time.monotonic() - began, queue_stats(scheduler)
    run, wait = stats["run_time"], stats["wait_time"]
    assert run["count"] == wait["count"] == 19
    assert 0.00099 <= run["all"]["p50"] < 0.0495 <= run["all"]["max"] == run["recent"]["p99"]
    assert wait["all"]["p50"] < 0.297 <= wait["all"]["max"]
    assert stats["lists"][1]["wait_time"]["all"] == wait["all"]
    assert run["all"]["max"] < took - 0.29


def test_a_burst_is_sampled_and_still_counted_in_full(scheduler, queue):
    work = queue(int)
    for _ in range(50_000):
        work.post()
    work()
    stats = queue_stats(scheduler)
    assert stats["workers"][0]["completed"] == 50_001
    assert stats["wait_time"]["count"] == pytest.approx(50_000, rel=0.1)
    assert stats["run_time"]["count"] == pytest.approx(50_000, rel=0.1)


def test_worker_starts_are_counted_by_cause(scheduler, process_queue, gate):
    work = process_queue(kit.apply, min_workers=1)
    work(kit.retire), outcome(work.submit(kit.crash, "abort")), work(int)
    scheduler.reload("work")
    scheduler.set("work", max_workers=2)
    gate.occupy(work), gate.occupy(work)
    stats = queue_stats(scheduler)
    causes = ["min_workers", "recycling", "death", "reload", "demand"]
    assert (stats["worker_starts"], stats["workers_high_water"]) == (dict.fromkeys(causes, 1), 2)


def test_a_snapshot_has_the_requests_in_order_and_no_payload(scheduler, queue, gate):
    work = queue(kit.apply)
    work.post(int, object, "secret")
    until(scheduler.stalled)
    running = gate.occupy(work)
    later, sooner = (
        work.options(priority=it, key=f"secret {it}").submit(str, "secret") for it in (2, 1)
    )
    work.post(str, "secret")
    snapshot = scheduler.snapshot()
    assert "secret" not in json.dumps(snapshot)
    assert [it["id"] for it in snapshot["requests"]["running"]] == [running.id]
    waiting = snapshot["requests"]["waiting"]
    assert [it["id"] for it in waiting[:2]] == [sooner.id, later.id]
    assert [(it["list"], it["is_post"]) for it in waiting] == [(1, False), (2, False), (2, True)]
    assert [it["id"] for it in snapshot["stalled"]] == [it["id"] for it in snapshot["failures"]]
    assert len(scheduler.snapshot("work", limit=1)["requests"]["waiting"]) == 1
    assert scheduler.cancel(waiting[2]["id"])
    gate.open()
    assert (outcome(later), outcome(sooner)) == ("secret", "secret")
    assert queue_stats(scheduler)["outcomes"] == {"OK": 3, "FAILED": 1, "CANCELLED": 1}


def test_a_snapshot_shows_what_is_parked(scheduler, queue, gate):
    work = queue(kit.apply, slow_threshold="10ms")
    gate.occupy(work), work.post(int)
    until(lambda: queue_stats(scheduler)["parked"])
    assert [it["is_parked"] for it in scheduler.snapshot()["requests"]["waiting"]] == [True]


def test_a_flood_of_failures_hides_no_post_mortem(scheduler, process_queue):
    work = process_queue(kit.apply)
    crash = work.submit(kit.crash, "abort")
    assert {outcome(work.submit(int, "x")) for _ in range(200)} == {ValueError}
    *others, last = scheduler.snapshot(limit=1000)["failures"]
    assert (last["id"], last["status"], others[0]["number"]) == (crash.id, "WORKER_CRASH", 201)
    assert "in crash" in last["error"]
    assert len(others) == 50


def sleep_in_c(gate):
    import ctypes

    gate.note("asleep")
    return ctypes.CDLL(None).usleep(1_000_000)


def test_a_look_at_a_workers_stack_does_not_interrupt_it(scheduler, queue, gate):
    request = queue(kit.apply).submit(sleep_in_c, gate)
    gate.await_notes()
    time.sleep(kit.MOMENT)
    stack = scheduler.stack("work", 1)
    assert outcome(request) == 0
    assert "in sleep_in_c" in stack
    with pytest.raises(tymeac.NotFoundError):
        scheduler.stack("work", 2)


def churn_threads(gate):
    def descend(depth):
        return sum(descend(it) for it in range(depth))

    gate.note("begun")
    with ThreadPoolExecutor(1) as keeper:
        while not gate.is_open():
            with ThreadPoolExecutor(2) as threads:
                list(threads.map(descend, [6, 6]))
            keeper.submit(descend, 6), descend(6)
    with pytest.raises(ChildProcessError):
        os.wait()


def test_a_worker_whose_stacks_keep_changing_survives_every_look(scheduler, process_queue, gate):
    request = process_queue(churn_threads).submit(gate)
    gate.await_notes()
    assert all(scheduler.stack("work", 1) for _ in range(500))
    until(lambda: "in descend" in scheduler.stack("work", 1))
    gate.open()
    assert request.result(kit.PATIENCE) is None


def test_events_go_to_logging(scheduler, process_queue, gate, caplog):
    def connect():
        assert gate.is_open()

    def await_event(event, queue):
        def found():
            return [it for it in caplog.records if (it.event, it.queue) == (event, queue)]

        return until(found)[0].getMessage()

    process_queue(kit.crash, "crashes").post("abort")
    assert "in crash" in await_event("crash", "crashes")
    assert "SIGABRT" in await_event("stalled", "crashes")
    slow = process_queue(time.sleep, "slow", slow_threshold="20ms")
    slow(0.1), await_event("slow", "slow")
    until(lambda: slow(0) or queue_stats(scheduler, "slow")["state"] == "normal")
    await_event("normal", "slow")
    process_queue(int, "closed", open=connect, min_workers=1)
    assert "AssertionError" in await_event("disabled", "closed")
    gate.open(), await_event("enabled", "closed")
