"""The console's server: whom it answers, and its metrics."""

import json
import re
import socket
import subprocess
from urllib.parse import urlsplit

import kit
import pytest
from kit import queue_stats, until
from operator_kit import HOSTILE, at, fetch
from plugin_kit import PREFIX

PATHS = ["", "script.js", "style.css", "view", "metrics"]
PAUSE = {"action": "pause", "queue": "work"}


@pytest.fixture
def address(scheduler, thread_queue, console):
    thread_queue(kit.echo), scheduler.start()
    return console(scheduler.name)


def test_it_listens_on_loopback_alone_with_a_new_token_each_time(address, console, name):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[0-9a-f]{32}", address)
    assert urlsplit(console(name)).query != urlsplit(address).query
    with pytest.raises(ConnectionRefusedError), socket.socket() as elsewhere:
        elsewhere.connect(("127.0.0.2", urlsplit(address).port))


def test_every_path_needs_the_token_and_a_host_and_origin_of_its_own(address, scheduler):
    port, token = urlsplit(address).port, address.split("=")[1]
    for path, body in [(it, None) for it in PATHS] + [("act", PAUSE)]:
        right = at(address, path)
        bare = right.split("?")[0]
        refused = [fetch(it, body) for it in (bare, f"{bare}?token=", right[:-1], right + "0")]
        refused.append(fetch(bare, body, Authorization="Bearer wrong"))
        for host in (
            "example.test",
            f"localhost.example.test:{port}",
            "",
            "localhost@example.test",
        ):
            refused.append(fetch(right, body, Host=host))
        for origin in ("http://example.test", "null", f"http://127.0.0.1:{port + 1}"):
            refused.append(fetch(right, body, Origin=origin))
        assert {status for status, _ in refused} == {403}
        assert not any(token in text for _, text in refused)
        assert queue_stats(scheduler)["state"] == "normal"
        assert fetch(right, body, Origin=f"http://127.0.0.1:{port}")[0] == 200
        assert fetch(bare, body, Authorization=f"Bearer {token}", Host="localhost:9000")[0] == 200
    assert queue_stats(scheduler)["state"] == "paused"


def test_a_wrong_action_gets_its_reason(address):
    act = at(address, "act")
    assert fetch(act, PAUSE | {"queue": "wrok"})[0] == 404
    assert fetch(act, {"action": "reload", "queue": "work", "library": "other.so"})[0] == 422
    status, text = fetch(act, {"action": "set", "target": "work", "options": [["capacity", "x"]]})
    assert status == 400
    assert "capacity" in text


def test_it_outlives_a_restart_of_its_scheduler(address, scheduler):
    scheduler.shutdown()
    assert fetch(at(address, "view"))[0] == 503
    scheduler.start()
    assert json.loads(fetch(at(address, "view"))[1])["queues"][0]["name"] == "work"


def test_a_port_that_is_taken_is_named(address, command, name):
    port = urlsplit(address).port
    assert f"port {port}" in command.fails(1, "console", name, "--port", port)


def test_promtool_accepts_the_metrics_of_hostile_names(address, scheduler, process_queue):
    work = process_queue(kit.apply, HOSTILE)
    scheduler.add_function(HOSTILE + "!", [HOSTILE, "work"])(int)
    work.post(kit.crash, "abort")
    until(scheduler.stalled)
    _, metrics = fetch(at(address, "metrics"))
    promtool = [PREFIX.parent / "tools/bin/promtool", "check", "metrics"]
    checked = subprocess.run(promtool, input=metrics.encode(), capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")
    label = HOSTILE.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    labels = f'scheduler="{scheduler.name}",queue="{label}"'
    lines = metrics.split("\n")
    assert f'tymeac_queue_outcomes_total{{{labels},status="WORKER_CRASH"}} 1' in lines
    assert f"tymeac_queue_accepted_total{{{labels}}} 2" in lines
