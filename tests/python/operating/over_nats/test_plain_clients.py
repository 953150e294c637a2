"""Any NATS client can call a served function."""

import json
import pickle
import re
import signal
import subprocess
import sys

import pytest
from kit import until
from nats_kit import operate, stats_of, status, table
from plugin_kit import PREFIX, build

import tymeac


def test_it_calls_a_plugin_and_a_python_handler(each_command, serve, broker, plain, tmp_path):
    build(tmp_path / "basics.so", "basics.c")
    plugin = '[queues.{0}]\nplugin = "../basics.so:{0}"\nisolation = "process"\n'
    text = plugin.format("echo") + plugin.format("refuse") + table("double", "double", "process")
    served = serve(text, "--nats", broker.url)
    binary = bytes(range(256)) * 4000
    assert plain.call("echo", binary).data == binary
    assert (plain.call("double", [1]).data, plain.call("double", 2).headers) == (b"[1, 1]", None)
    failure = plain.call("refuse")
    assert failure.headers == {
        "Tymeac-Status": "FAILED",
        "Nats-Service-Error": 'queue "refuse": not today',
        "Nats-Service-Error-Code": "500",
    }
    assert json.loads(failure.data)["code"] == 42
    assert served.end(signal.SIGTERM)[0] == 0


def test_the_headers_give_a_priority_a_timeout_and_a_key(server, plain, order, gate, name):
    served = server(table())
    held = plain.begin("work", order("held", holds=True), Key="k")
    gate.await_notes()
    later = [plain.begin("work", order(f"priority {n}"), Priority=n) for n in (2, 1)]
    duplicate = plain.begin("work", order("duplicate"), key="k")
    assert status(plain.call("work", order("late"), Timeout="20ms")) == "REQUEST_TIMEOUT"
    assert stats_of(name, served)["waiting"] == [1, 1]
    gate.open()
    assert plain.run(duplicate).data == plain.run(held).data
    assert [status(plain.run(it)) for it in later] == ["OK", "OK"]
    assert gate.notes() == ["held", "priority 1", "priority 2"]


def test_a_key_is_the_same_from_a_remote_queue(server, plain, remote, order, gate):
    server(table(max_workers=9))
    keys, work = ["100% é", "é" * 2000, "a", " a", '" a"', "a\nb", "a b"], remote()
    requests = [work.options(key=key).submit(order(holds=True)) for key in keys]
    gate.await_notes(len(keys))
    assert status(plain.call("work", order(), Key=keys[0], Timeout="20ms")) == "REQUEST_TIMEOUT"
    gate.open(), [it.result() for it in requests]


@pytest.mark.parametrize(
    "header",
    [
        {"Priority": "first"},
        {"Timeout": "soon"},
        {"Key": "k" * 5000},
        {"Parts": "{"},
        {"Parts": '{"input":99,"parts":[]}'},
        {"Parts": '{"input":1,"parts":[{"queue":"a","status":"OK","start":0,"end":1}]}'},
    ],
)
def test_a_wrong_header_is_refused_by_name(server, plain, header):
    server(table(handler="double"))
    reply = plain.call("work", 1, **header)
    assert (status(reply), reply.headers["Nats-Service-Error-Code"]) == ("INVALID", "400")
    assert next(iter(header)).lower() in reply.headers["Nats-Service-Error"].lower()
    assert plain.call("work", 1).data == b"2"


def test_a_pulse_that_nats_would_not_take_is_not_sent(server, plain):
    served = server(table(handler="nap"))
    assert plain.call("work", 1.1, Pulse="x" * 5000).data == b"1.1"
    assert served.end(signal.SIGTERM) == (0, "")


def test_parts_come_back_as_one_json_object(server, plain):
    server(table("a", "double") + table("b", "version") + '[functions.both]\nqueues = ["a", "b"]')
    reply = plain.call("both", "x")
    assert json.loads(reply.data) == {"a": "xx", "b": 1}
    places = json.loads(reply.headers["Tymeac-Parts"])["parts"]
    assert [reply.data[it["start"] : it["end"]] for it in places] == [b'"xx"', b"1"]
    assert status(plain.call("both", None)) == "FAILED"


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_nothing_from_the_network_is_unpickled(server, plain, remote, tmp_path):
    trap = pickle.dumps(Trap(str(tmp_path / "sprung")))
    server("".join(table(it, "double", codec=it) for it in ("pickle", "json", "bytes")))
    assert status(plain.call("pickle", trap)) == "INVALID"
    assert status(plain.call("json", trap)) == "FAILED"
    assert plain.call("bytes", trap).data == remote("bytes", codec="bytes")(trap) == 2 * trap
    assert not (tmp_path / "sprung").exists()


def test_a_message_with_no_reply_subject_is_a_post(server, plain, order, gate, name):
    served = server(table())
    plain.publish("work", order("fails", failures=1))
    [stalled] = until(lambda: operate(name, served, lambda it: it.snapshot()["stalled"]))
    assert (gate.notes(), stalled["status"]) == (["fails"], "FAILED")


def test_the_command_calls_and_posts(server, command, broker, name, order, gate):
    server(table("double", "double") + table(durable=True))
    over = "--nats", broker.url
    assert command("call", name, "double", *over, input=b"21") == "42"
    assert "JSONDecodeError" in command.fails(1, "call", name, "double", *over, input=b"{")
    assert "no server" in command.fails(1, "call", name, "triple", *over)
    assert "durable" in command.fails(1, "call", name, "double", "--post", *over)
    command("call", name, "work", "--post", *over, input=json.dumps(order("posted")).encode())
    gate.await_notes()


def test_what_cannot_be_served_is_said_at_the_start(command, start_broker, name, tmp_path):
    broker = start_broker("")

    def complaint(status, text, url=broker.url):
        (tmp_path / "file.toml").write_text(f'name = "{name}"\n{text}')
        return command.fails(status, "serve", "file.toml", *(["--nats", url] if url else []))

    durable = table(isolation="process", durable=True)
    assert "--nats" in complaint(2, durable, None)
    assert "JetStream" in complaint(1, durable)
    assert '"a b" cannot be a name' in complaint(2, table('"a b"', isolation="process"))
    assert "itself" in complaint(2, f'[queues.far]\nremote = "{name}.far"\nurl = "{broker.url}"')
    broker.kill()
    assert f"127.0.0.1:{broker.port}" in complaint(4, table(isolation="process"))
    with tymeac.Scheduler() as scheduler, pytest.raises(ValueError, match="--nats"):
        scheduler.add_queue("work", abs, isolation="thread", durable=True).post(1)


def test_the_manuals_quick_start_and_remote_queue_work(command, broker, name, tmp_path):
    page = (PREFIX.parents[1] / "docs/nats.md").read_text().replace("billing", name)
    page = page.replace("nats://localhost:4222", broker.url).replace(
        "tymeac ", f"{command.program} "
    )
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", page, re.M | re.S))
    (tmp_path / "taxes.py").write_text("tax = lambda it: 3 * it['zone']")
    (tmp_path / f"{name}.toml").write_text(
        '[queues.tax]\npython = "taxes:tax"\nisolation = "process"'
    )
    _, serve, call = blocks["sh"].splitlines()
    server = command.start(*serve.split()[1:5])
    until(lambda: "serving" in server.stderr.readline())
    assert subprocess.check_output(call, shell=True) == b"21"
    subprocess.run([sys.executable, "-c", blocks["python"]], check=True)
    (tmp_path / "caller.toml").write_text(blocks["toml"])
    with tymeac.Scheduler.from_file(tmp_path / "caller.toml") as scheduler:
        assert scheduler["tax"]({"zone": 1}) == 3
