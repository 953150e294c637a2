"""The TOML file."""

import sys
from textwrap import dedent

import pytest
from operator_kit import copy_handlers
from plugin_kit import build

import tymeac

WHOLE = """\
max_in_flight = 100

[queues.echo]
plugin = "./lib/basics.so:echo"   # ü
isolation = "process"
capacity = 12_000

[queues.double]
python = "served:double"
isolation = "thread"

[queues.again]
python = "served:double"
isolation = "process"
max_workers = 3

[queues.total]
python = "served:total"
isolation = "thread"

[queues.state]
python = "served:state"
open = "served:connect"
isolation = "process"

[functions.quadruple]
queues = ["double", "again"]
agent = "total"
"""

QUEUE = '[queues.rate]\npython = "served:double"\nisolation = "thread"\n'


@pytest.fixture
def file(tmp_path, monkeypatch):
    copy_handlers(tmp_path)
    (tmp_path / "lib").mkdir()
    build(tmp_path / "lib/basics.so", "basics.c")
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path / "file.toml"


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [
        ("utf-8", "\n"),
        ("utf-8", "\r\n"),
        ("utf-8-sig", "\r\n"),
        ("utf-16", "\r\n"),
        ("cp1252", "\n"),
    ],
)
def test_a_file_makes_a_scheduler_however_it_was_saved(file, encoding, newline):
    file.write_text(WHOLE, encoding, newline=newline)
    with tymeac.Scheduler.from_file(file) as scheduler:
        assert scheduler["echo"](b"plain") == b"plain"
        assert scheduler["quadruple"](3) == 12
        assert scheduler["state"](None) == "a connection"
        queues = scheduler.stats()["queues"]
        assert (queues["echo"]["capacity"], queues["again"]["max_workers"]) == (12_000, 3)


@pytest.mark.parametrize(
    "typed",
    ['"50ms"', '"50 ms"', '" 50MS "', '"0.05s"', '"0.05 seconds"', '"50 msec"', "0.05", '"0.05"'],
)
def test_durations_are_read_as_people_type_them(file, typed):
    file.write_text(QUEUE.replace("double", "nap") + f"timeout = {typed}\n")
    with tymeac.Scheduler.from_file(file) as scheduler:
        scheduler.pause("rate")
        with pytest.raises(tymeac.RequestTimeoutError, match="50ms"):
            scheduler["rate"](0)


FUNCTION = QUEUE + "[functions.quote]\n"

MISTAKES = [
    (QUEUE + 'run_timeot = "2s"', "4:1", '"run_timeout"'),
    (QUEUE + 'run_timeout = "2 parsecs"', "4:15", "run_timeout"),
    (QUEUE + "run_timeout = 2s", "4:1[56]", "quotes"),
    (QUEUE + "run_timeout = \u201c2s\u201d", "4:15", "straight quotes"),
    (QUEUE + "max_workers = -1", "4:15", "max_workers"),
    (QUEUE + "max_in_flight = 5", "4:1", "of a scheduler"),
    (QUEUE + "min_workers = 3", "1:9", "max_workers"),
    (QUEUE + 'memory_limit = "1GiB"', "1:9", "process"),
    (QUEUE + 'plugin = "lib/basics.so:echo"', "1:9", "one of plugin, python"),
    (QUEUE + QUEUE, "4:9", "duplicate"),
    (QUEUE.replace("queues", "queus"), "1:2", '"queues"'),
    (QUEUE.replace("thread", "proces"), "3:13", 'did you mean "process"'),
    (QUEUE.replace("isolation", "isolaton"), "3:1", '"isolation"'),
    (QUEUE.replace('isolation = "thread"', ""), "1:9", "isolation must be"),
    (QUEUE.replace(":double", ""), "2:10", "billing.rates:rate"),
    (QUEUE.replace("python", "plugin"), "2:10", "No such file"),
    (FUNCTION + 'queues = ["rate", "rat"]', "5:19", '"rate"'),
    (FUNCTION + 'queues = "rate"', "5:10", "a list"),
    (FUNCTION + 'queues = ["rate"]\nagent = "rate"', "6:9", "its agent"),
    (FUNCTION + 'queues = ["rate"]\nafter = {rate = ["rate"]}', "6:1", "rate"),
    (FUNCTION, "4:12", "quote"),
    ("# ü\n" + QUEUE + 'config = "ü" x', "5:14", "expected"),
    ('[queues.far]\nremote = "billing.rate"', "1:9", "both remote and url"),
    ('[queues.far]\nremote = "billing"\nurl = "localhost"', "2:10", "NAME.FUNCTION"),
    (QUEUE + 'remote = "billing.rate"', "2:10", "no code"),
    ("", "1:1", "no queue"),
]


@pytest.mark.parametrize(("text", "place", "words"), MISTAKES, ids=range(len(MISTAKES)))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_mistake_gets_its_line_its_column_and_the_right_word(file, encoding, text, place, words):
    file.write_text(text, encoding, newline="\r\n" if "sig" in encoding else "\n")
    with pytest.raises(ValueError, match=f"file.toml:{place}: ") as caught:
        tymeac.Scheduler.from_file(file)
    assert words in str(caught.value)


def test_what_is_no_configuration_is_refused(file):
    with pytest.raises(ValueError, match="No such file"):
        tymeac.Scheduler.from_file(file)
    with pytest.raises(ValueError, match="larger than"):
        tymeac.Scheduler.from_file("/dev/zero")
    file.write_bytes(QUEUE.encode() + b'config = "\xfc"')
    with pytest.raises(ValueError, match="4:10: this is not UTF-8"):
        tymeac.Scheduler.from_file(file)


def test_the_host_does_not_import_what_only_processes_run(file):
    (file.parent / "fragile.py").write_text("import os\nos.abort()\n")
    text = """
        [queues.work]
        python = "fragile:work"
        isolation = "process"
    """
    file.write_text(dedent(text))
    with tymeac.Scheduler.from_file(file) as scheduler, pytest.raises(tymeac.StartupError):
        scheduler["work"](1)


def test_check_says_whether_a_file_is_valid(file, command):
    file.write_text(WHOLE)
    assert "5 queue(s), 1 function(s)" in command("check", file)
    file.write_text(WHOLE.replace("capacity", "capacty"))
    assert command.fails(2, "check", "file.toml").startswith("tymeac: file.toml:6:1: ")
