"""`tymeac serve` and `tymeac call`, as `make install` and pip install them."""

import signal

import kit
import pytest
from kit import until
from plugin_kit import build, build_version

import tymeac


def queues(**handlers):
    table = '[queues.{}]\npython = "served:{}"\nisolation = "process"\n'
    return "".join(table.format(*it) for it in handlers.items())


def test_it_serves_plugins_and_python(each_command, serve, name, tmp_path):
    build(tmp_path / "basics.so", "basics.c")
    plugin = '[queues.{0}]\nplugin = "../basics.so:{1}"\nisolation = "{0}"\n'
    served = serve(
        plugin.format("thread", "refuse")
        + plugin.format("process", "echo")
        + queues(one="double", two="double_later", total="total", crash="crash", shout="shout")
        + 'codec = "bytes"\n'
        + '[functions.sum]\nqueues = ["one", "two"]\nagent = "total"\n'
        + '[functions.both]\nqueues = ["one", "process"]\n'
    )
    binary = bytes(range(256)) * 5000
    assert each_command.run("call", name, "process", input=binary).stdout == binary
    assert each_command("call", name, "one", input=b'["\xc3\xbc"]\n') == '["\\u00fc", "\\u00fc"]'
    assert each_command("call", name, "sum", input=b"3") == "12"
    assert each_command("call", name, "both", "--part", "one", input=b"3") == "6"
    assert each_command("call", name, "shout", input=b"quiet") == "QUIET"
    assert "not today" in each_command.fails(1, "call", name, "thread")
    assert "JSONDecodeError" in each_command.fails(1, "call", name, "one", input=b"{")
    assert "in crash" in each_command.fails(1, "call", name, "crash")
    assert '"shout"' in each_command.fails(3, "call", name, "shuot")
    with tymeac.connect(name) as client:
        assert client["sum"](2) == 8
    assert served.end(signal.SIGTERM)[0] == 0


def test_it_reloads_plugins_and_python(each_command, serve, name, tmp_path):
    build_version(tmp_path / "versioned.so", 1)
    plugin = '[queues.plugin]\nplugin = "../versioned.so:serve"\nisolation = "process"\n'
    serve(plugin + queues(python="version"))

    def versions():
        return [each_command("call", name, it) for it in ("plugin", "python")]

    assert versions() == ["1", "1"]
    source = tmp_path / "etc/served.py"
    source.write_text(source.read_text().replace("VERSION = 1", "VERSION = 2"))
    build_version(tmp_path / "next.so", 2)
    each_command("reload", name, "plugin", "next.so"), each_command("reload", name, "python")
    assert versions() == ["2", "2"]
    source.write_text("this is not Python")
    assert "NameError" in each_command.fails(1, "reload", name, "python")
    assert versions() == ["2", "2"]


def test_only_pips_command_runs_python_on_threads(each_command, serve, name, tmp_path):
    text = queues(work="double").replace("process", "thread")
    if each_command.program.parents[1].name == "prefix":
        (tmp_path / "file.toml").write_text(text)
        assert "pip" in each_command.fails(2, "serve", "file.toml")
    else:
        serve(text)
        assert each_command("call", name, "work", input=b"2") == "4"


def nap(command, name, seconds):
    command("call", name, "nap", "--post", input=str(seconds).encode())
    until(lambda: command.json("requests", name)["running"])


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, "shutdown"])
def test_it_finishes_what_it_has_accepted_and_ends(each_command, serve, name, how):
    served = serve(queues(nap="nap"))
    with tymeac.connect(name) as client:
        request = client["nap"].submit(0.2)
        how == "shutdown" and each_command("shutdown", name)
        assert served.end(None if how == "shutdown" else how) == (0, "")
        assert request.result(kit.PATIENCE) == 0.2


def test_work_that_outlasts_the_grace_period_makes_it_fail(each_command, serve, name):
    served = serve(queues(nap="nap"), "--grace", "10ms")
    nap(each_command, name, 60)
    status, errors = served.end(signal.SIGTERM)
    assert status == 1
    assert "the grace period ended" in errors


def test_a_second_signal_ends_the_grace_period(command, serve, name):
    served = serve(queues(nap="nap"), "--grace", "none")
    nap(command, name, 60)
    served.process.terminate()
    until(lambda: b"shut" in command.run("call", name, "nap", "--post", input=b"0").stderr)
    assert served.end(signal.SIGTERM)[0] == 1


def test_a_call_that_is_interrupted_cancels_its_request(each_command, serve, name):
    serve(queues(nap="nap"))
    caller = each_command.start("call", name, "nap")
    caller.stdin.write("60"), caller.stdin.close()
    until(lambda: each_command.json("requests", name)["running"])
    caller.send_signal(signal.SIGINT)
    assert caller.wait(kit.PATIENCE) == 1
    until(
        lambda: each_command.json("status", name)["queues"]["nap"]["outcomes"] == {"CANCELLED": 1}
    )


def test_a_call_takes_a_timeout_and_is_refused_by_a_queue_of_pickles(command, scheduler, queue):
    queue(kit.echo), queue(kit.echo, "plain", codec="bytes"), scheduler.start()
    assert "codec" in command.fails(2, "call", scheduler.name, "work", input=b"cos\nabort\n)R.")
    assert "codec" in command.fails(2, "call", scheduler.name, "work", "--post")
    assert (
        command("call", scheduler.name, "plain", "--key", "k", "--priority", 1, input=b"x") == "x"
    )
    scheduler.pause("plain")
    assert "10ms" in command.fails(1, "call", scheduler.name, "plain", "--timeout", "10ms")
    with pytest.raises(ValueError, match="codec"):
        scheduler.set("work", codec="json")
