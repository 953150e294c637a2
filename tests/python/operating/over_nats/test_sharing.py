"""A full or slow server neither refuses nor hoards what another could run."""

import time

import pytest
from kit import outcome, until
from nats_kit import operate, stats_of, status, table

import tymeac

PARTS = table() + table("other", "version") + '[functions.both]\nqueues = ["work", "other"]\n'


def pause(name, server):
    operate(name, server, lambda it: it.pause("work"))


@pytest.mark.parametrize("isolation", ["thread", "process"])
def test_what_waits_behind_a_long_job_goes_to_an_idle_server(
    server, remote, order, gate, name, isolation
):
    text = table(isolation=isolation, max_workers=1)
    slow, work = server(text), remote()
    held = work.submit(order("held", holds=True))
    gate.await_notes()
    early = [work.options(key=n if n % 2 else None).submit(order(n)) for n in range(20)]
    until(lambda: stats_of(name, slow)["waiting"] == [0, 20])
    server(text)
    late = [work.submit(order(n)) for n in range(20, 100)]
    assert [outcome(it)["value"] for it in early + late] == list(range(100))
    assert sorted(gate.notes()) == sorted(["held", *map(str, range(100))])
    stats = stats_of(name, slow)
    assert (stats["failed"], stats["outcomes"].keys(), held.done()) == (0, {"HANDED_OVER"}, False)


@pytest.mark.parametrize("when_full", ["reject", "wait"])
def test_a_full_server_passes_on_what_it_would_refuse(server, remote, order, gate, name, when_full):
    full = server(table(capacity=1, wait_lists=1, when_full=when_full))
    other, work = server(table()), remote()
    pause(name, full)
    requests = [work.submit(order(n, sleep=0.002)) for n in range(100)]
    assert {outcome(it)["pid"] for it in requests} == {other.pid}
    assert len(gate.notes()) == 100


def test_when_all_are_full_it_is_refused(server, remote, order, name):
    for _ in range(2):
        pause(name, server(table(capacity=1, wait_lists=1)))
    work = remote()
    requests = [work.submit(order()) for _ in range(20)]
    until(lambda: sum(it.done() for it in requests) == 18)
    assert {outcome(it) for it in requests if it.done()} == {tymeac.WaitListFullError}


def test_a_server_whose_queue_cannot_start_passes_everything_on(server, remote, order, name):
    broken = server(table(handler="missing", isolation="process", min_workers=1))
    until(lambda: stats_of(name, broken)["state"] == "disabled")
    other, work = server(table()), remote()
    assert {outcome(it)["pid"] for it in [work.submit(order()) for _ in range(20)]} == {other.pid}


def test_a_server_that_finds_it_cannot_start_passes_on_what_it_took(server, remote, order):
    server(table(handler="missing", isolation="process", max_workers=4))
    other, work = server(table()), remote()
    assert {it.result()["pid"] for it in [work.submit(order()) for _ in range(20)]} == {other.pid}


def test_a_request_of_several_parts_waits_for_whichever_has_room(server, plain, order, gate, name):
    paused, other = server(PARTS), server(PARTS)
    pause(name, paused)
    assert {status(plain.run(it)) for it in [plain.begin("both", order(n)) for n in range(40)]} == {
        "OK"
    }
    assert (len(gate.notes()), stats_of(name, paused, "other")["accepted"]) == (40, 0)
    pause(name, other)
    assert status(plain.call("both", order(), Timeout="50ms")) == "REQUEST_TIMEOUT"


def test_a_lone_server_that_waits_when_full_keeps_the_order(server, remote, order, gate, name):
    served, work = server(table(capacity=2, wait_lists=1, when_full="wait")), remote()
    requests = [work.submit(order(n, holds=n == 0)) for n in range(200)]
    gate.await_notes(), gate.open()
    assert [outcome(it)["value"] for it in requests] == list(range(200))
    assert (gate.notes(), stats_of(name, served)["rejected"]) == ([str(n) for n in range(200)], 0)


def test_posts_are_handed_over_and_run_as_fast_as_calls(server, plain, order, gate, name):
    paused, _ = server(table()), server(table())
    pause(name, paused)
    [plain.publish("work", order(n, sleep=0.0005)) for n in range(600)]
    until(lambda: len(gate.notes()) >= 600, patience=5)
    assert sorted(gate.notes()) == sorted(map(str, range(600)))
    assert stats_of(name, paused)["outcomes"].keys() == {"HANDED_OVER"}
    assert operate(name, paused, lambda it: it.stalled()) == []


def test_requests_of_several_parts_keep_their_order_outside_the_lists(server, remote, order, gate):
    server(PARTS), server(PARTS).end(15)
    both = remote("both")
    requests = [time.sleep(0.0001) or both.submit(order(n, sleep=0.0003)) for n in range(600)]
    [it.result() for it in requests]
    assert gate.notes() == [str(n) for n in range(600)]


def test_a_duplicate_does_not_wait_for_room(server, plain, order, gate):
    server(table(capacity=1, wait_lists=1, when_full="wait"))
    first = plain.begin("work", order("keyed", holds=True), Key="k")
    gate.await_notes()
    later = [plain.begin("work", order(n), Key=key) for n, key in enumerate("abckb")]
    assert status(plain.call("work", order(), Timeout="20ms")) == "REQUEST_TIMEOUT"
    gate.open(), [plain.run(it) for it in [first, *later]]
    assert gate.notes() == ["keyed", "0", "1", "2"]


def test_the_functions_own_timeout_runs_outside_the_lists_too(server, remote, order, name):
    pause(name, server(table(capacity=1, wait_lists=1, when_full="wait", timeout="50ms")))
    work = remote()
    requests = [work.submit(order()) for _ in range(4)]
    assert {outcome(it) for it in requests} == {tymeac.RequestTimeoutError}


@pytest.mark.parametrize(("limit", "most"), [("max_in_flight = 1", 0), ("max_bytes = 100000", 16)])
def test_servers_at_a_limit_do_not_pass_a_request_to_and_fro(
    server, plain, order, gate, name, limit, most
):
    large = order(holds=True, padding="x" * 70000)
    for _ in range(2):
        served = server(f"{limit}\n" + table(max_workers=2, when_full="wait"))
        operate(name, served, lambda it: it["work"].post(large))
    traffic = plain.run(plain.connection.subscribe("_INBOX.>"))
    assert status(plain.call("work", large, Timeout="300ms")) == "REQUEST_TIMEOUT"
    assert traffic.pending_bytes // 70000 <= most


def test_one_that_has_crashed_does_not_move_and_get_its_retries_again(server, remote, name):
    text = table(handler="crash", isolation="process", max_workers=1, retries=3)
    first, work = server(text + "open = 'served:connect_slowly'"), remote()
    requests = [work.submit(None), work.options(key="k").submit(None)]
    until(lambda: stats_of(name, first)["retried"])
    second = server(text)
    assert {outcome(it) for it in requests} == {tymeac.WorkerCrashError}
    assert sum(stats_of(name, it)["retried"] for it in (first, second)) == 6


def test_a_cancel_that_passes_its_request_still_ends_it(server, plain, name):
    pause(name, server(table()))
    replies = plain.run(plain.connection.subscribe(reply := plain.connection.new_inbox()))
    publish, subject = plain.connection.publish, plain.prefix + "work"
    plain.run(publish(subject + ".cancel", reply.encode())), plain.run(plain.connection.flush())
    plain.run(publish(subject, b"null", reply, {"Tymeac-Pulse": "nowhere"}))
    assert status(plain.run(replies.next_msg(5))) == "CANCELLED"
