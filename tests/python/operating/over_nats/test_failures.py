"""Servers and brokers that die or leave under load."""

import itertools
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import kit
import pytest
from kit import outcome, until
from nats_kit import table

import tymeac

WORK = table(max_workers=2, durable=True)
LOST = {tymeac.ConnectionLostError, tymeac.NoWorkerError}


@pytest.fixture
def under_load(remote, order, gate):
    """Calls and posts while `mishap` happens. Returns the calls' outcomes and the stored posts."""

    def run(mishap):
        work, is_over, calls, posts = remote(durable=True), threading.Event(), [], []

        def call():
            while not is_over.wait(0.002):
                calls.append(work.submit(order(f"call {len(calls)}", sleep=0.004)))

        def post():
            for number in iter(lambda: is_over.wait(0.005) or time.monotonic_ns(), True):
                if kit.attempt(work.post, order(f"post {number}", sleep=0.004)) is None:
                    posts.append(f"post {number}")

        with ThreadPoolExecutor() as threads:
            loads = threads.submit(call), threads.submit(post)
            try:
                gate.await_notes(100), mishap(), gate.await_notes(len(gate.notes()) + 100)
            finally:
                is_over.set()
        [load.result() for load in loads]
        outcomes = [outcome(it) for it in calls]
        until(lambda: set(posts) <= set(gate.notes()))
        ran = [note for note in gate.notes() if note.startswith("call")]
        assert len(ran) == len(set(ran))
        assert all(
            it["value"] == f"call {n}" for n, it in enumerate(outcomes) if isinstance(it, dict)
        )
        return {it for it in outcomes if isinstance(it, type)}, posts

    return run


def test_one_of_three_servers_is_killed(server, under_load):
    victim, _, _ = (server(WORK) for _ in range(3))

    def kill():
        kit.stop(victim.pid), time.sleep(0.1)  # So that it has some in hand.
        victim.end(signal.SIGKILL)

    errors, posts = under_load(kill)
    assert errors == {tymeac.ConnectionLostError}
    assert len(posts) > 10


def test_the_broker_is_killed_and_started_again(server, broker, under_load):
    servers = [server(WORK) for _ in range(3)]
    errors, _ = under_load(lambda: (broker.kill(), time.sleep(0.3), broker.start()))
    assert errors <= LOST
    for status, log in (it.end(signal.SIGTERM) for it in servers):
        assert status == 0
        assert all(this != last for last, this in itertools.pairwise(log.splitlines()))


def test_servers_that_are_told_to_end_lose_nothing(server, under_load, gate):
    *leaving, _ = (server(WORK) for _ in range(3))

    def end():
        assert [it.end(signal.SIGTERM)[0] for it in leaving] == [0, 0]

    errors, posts = under_load(end)
    assert errors == set()
    assert set(posts) == {note for note in gate.notes() if note.startswith("post")}


def test_a_server_that_leaves_in_a_flood_loses_nothing(server, remote):
    *leaving, _ = (server(table(handler="double")) for _ in range(3))
    work, count = remote(), 0
    for one in leaving:
        one.process.terminate()
        while one.process.poll() is None:
            assert list(work.map(range(2000))) == list(range(0, 4000, 2))
            count += 1
    assert count >= 2


def test_the_last_server_finishes_what_waits_outside_its_lists(server, remote, order, gate):
    served, work = server(table(capacity=1, when_full="wait")), remote()
    requests = [work.submit(order(n, holds=True)) for n in range(20)]
    gate.await_notes(), time.sleep(0.1), served.process.terminate()
    until(lambda: outcome(work.options(timeout=0.05).submit(order())) is tymeac.NoWorkerError)
    gate.open()
    assert [outcome(it)["value"] for it in requests] == list(range(20))
    assert served.end()[0] == 0


def test_a_long_job_is_waited_for_until_its_server_dies(server, remote, order, gate):
    served = server(table())
    request = remote().submit(order(holds=True))
    assert not request.wait(5)
    served.end(signal.SIGKILL)
    assert request.wait(5)
    assert outcome(request) is tymeac.ConnectionLostError
