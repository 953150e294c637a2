"""Posts that JetStream keeps."""

import json
import time

import kit
import pytest
from kit import until
from nats_kit import operate, stats_of, table

import tymeac


def test_a_post_is_stored_when_it_returns_and_waits_for_a_server(
    server, remote, plain, order, gate
):
    work = remote(durable=True)
    with pytest.raises(tymeac.NoWorkerError, match="durable"):
        work.post(order())
    server(table(durable=True)).end(15)
    work.post(order("remote queue"))
    assert plain.count("work.post") == 1
    plain.run(
        plain.streams.publish(plain.prefix + "work.post", json.dumps(order("plain")).encode())
    )
    server(table(durable=True))
    plain.publish("work", order("with no reply"))
    assert work(order("call"))["value"] == "call"
    gate.await_notes(4), until(lambda: plain.count("work.post") == 0)
    assert sorted(gate.notes()) == ["call", "plain", "remote queue", "with no reply"]


def test_local_callers_posts_are_stored_too(each_command, serve, broker, plain, order, gate, name):
    text = table(isolation="process", durable=True) + table("front", isolation="process")
    served = serve(text, "--nats", broker.url)
    operate(name, served, lambda it: (it.pause("work"), it["work"].post(order("client"))))
    each_command("call", name, "work", "--post", input=json.dumps(order("command")).encode())
    plain.call("front", order("front", post="work"))
    assert plain.count("work.post") == 3
    each_command("resume", name, "work"), gate.await_notes(4)
    assert sorted(gate.notes()) == ["client", "command", "front", "posted"]


def test_only_as_many_are_pulled_as_can_run_and_a_long_one_is_kept_alive(
    server, remote, plain, order, gate, name
):
    first, work = server(table(durable=True, max_workers=2)), remote(durable=True)
    [work.post(order(n, holds=n < 2)) for n in range(10)]
    gate.await_notes(2), time.sleep(0.1)
    assert stats_of(name, first)["accepted"] == 2
    server(table(durable=True))
    gate.await_notes(10), time.sleep(6)  # Longer than JetStream waits for a sign of life.
    gate.open(), until(lambda: plain.count("work.post") == 0)
    assert sorted(gate.notes()) == [str(n) for n in range(10)]


def test_one_that_keeps_failing_goes_to_the_dead_letters(server, remote, plain, order, gate):
    server(table(durable=True, max_deliveries=2))
    work, hopeless = remote(durable=True), order("hopeless", failures=9)
    work.options(key="k").post(hopeless), work.post(order("shaky", failures=1))
    until(lambda: plain.count("work.post") == 0)
    assert (sorted(gate.notes()), plain.count("work.dead")) == (["hopeless"] * 2 + ["shaky"] * 2, 1)
    letter = plain.run(plain.streams.get_msg(plain.stream("work.dead"), 1))
    assert json.loads(letter.data) == hopeless
    assert (letter.headers["Tymeac-Status"], letter.headers["Tymeac-Key"]) == ("FAILED", "k")
    assert "attempt 2" in letter.headers["Nats-Service-Error"]


def test_one_that_kills_its_server_is_not_given_to_every_other(server, remote, plain):
    text = table(handler="crash", durable=True, max_deliveries=1)
    first = server(text)
    remote(durable=True).post(None)
    assert first.process.wait(kit.PATIENCE) < 0
    second = server(text)
    until(lambda: plain.count("work.dead") == 1)
    assert second.process.poll() is None


def test_a_server_that_leaves_uses_up_no_delivery(server, remote, plain):
    served = server(table(handler="double", durable=True, max_deliveries=1))
    work = remote(durable=True)
    work.post(1), served.process.terminate()
    while served.process.poll() is None:
        work.post(1)
    consumer = plain.stream("work.post"), "tymeac"
    until(lambda: plain.run(plain.streams.consumer_info(*consumer)).num_ack_pending == 0)


def test_an_operators_shutdown_does_not_wait_for_posts_that_it_refuses(
    server, remote, command, order, name
):
    served, work = server(table(durable=True)), remote(durable=True)
    [work.post(order(sleep=0.003)) for _ in range(200)]
    command("shutdown", name)
    assert served.process.wait(10) == 0
