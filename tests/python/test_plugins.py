"""What a plugin can do, alone and among Python handlers."""

import array
import functools
import signal

import pytest
from kit import PATIENCE, apply, ask, echo, queue_stats, until
from plugin_kit import SOURCES, build, build_version

import tymeac


@pytest.fixture
def plugin(scheduler, isolation, tmp_path):
    """Adds a queue with one worker for a symbol of basics.c, or of other sources."""

    def add(symbol, *arguments, name="work", isolation=isolation, **options):
        library = build(tmp_path / f"lib{name}.so", *arguments or ["basics.c"])
        options = {"max_workers": 1} | options
        return scheduler.add_plugin_queue(name, library, symbol, isolation=isolation, **options)

    return add


@pytest.fixture(params=["thread", "process"])
def python_queue(scheduler, request):
    """Its isolation varies apart from the plugin's."""
    return functools.partial(scheduler.add_queue, isolation=request.param, max_workers=1)


def strided():
    return memoryview(b"a-b-c")[::2]


def test_a_plugin_takes_what_is_bytes_like_and_returns_bytes(plugin):
    work = plugin("echo")
    large = bytes(range(256)) * 20_000
    for value in [b"", b"\0\x80", large, bytearray(b"abc"), array.array("i", [1, 2]), strided()]:
        result = work(value)
        assert type(result) is bytes
        assert result == bytes(value)


def test_a_buffer_is_captured_before_submit_returns(scheduler, plugin):
    work, buffer = plugin("echo"), bytearray(b"before")
    scheduler.pause("work")
    request = work.submit(buffer)
    buffer[:] = b"and after"
    scheduler.resume("work")
    assert request.result() == b"before"


def call_wrongly(work):
    for args, kwargs in [([], {}), (["text"], {}), ([7], {}), ([b"", b""], {}), ([], {"a": b""})]:
        with pytest.raises((TypeError, ValueError), match="bytes"):
            work(*args, **kwargs)


def test_any_other_arguments_are_refused(scheduler, plugin):
    call_wrongly(plugin("echo"))
    assert queue_stats(scheduler)["accepted"] == 0


def test_a_python_handler_calls_a_plugin_in_the_same_way(scheduler, plugin, python_queue):
    work, front = plugin("echo"), python_queue("front", apply)
    assert front(work, b"bytes") == b"bytes"
    assert front(ask, "work", bytearray(b"array")) == b"array"
    assert front(lambda: work(strided())) == b"abc"
    for args in [[], ["text"], [b"", b""]]:
        with pytest.raises((TypeError, ValueError), match="bytes"):
            front(work, *args)
    assert queue_stats(scheduler)["accepted"] == 3


def test_a_failure_is_a_handler_error(plugin):
    with pytest.raises(tymeac.HandlerError, match=r'queue "work".*not today') as caught:
        plugin("refuse")(b"")
    assert caught.value.code == 42


def test_a_failed_post_stalls_and_can_be_retried(scheduler, plugin):
    plugin("swap_values", "table.c").post(b"input")
    [stalled] = until(scheduler.stalled)
    assert type(stalled.error) is tymeac.HandlerError
    scheduler.storage["asked"] = b""
    stalled.retry()
    assert until(lambda: scheduler.storage.get("told")) == b"input"


def test_the_hooks_are_found_by_name_and_open_gets_the_config(scheduler, plugin):
    assert plugin("recite", config="naïve = 1")(b"").decode() == "naïve = 1"
    assert "closed" not in scheduler.storage
    scheduler.shutdown()
    assert scheduler.storage["closed"].decode() == "naïve = 1"


def test_a_failing_open_recovers_with_a_better_config(scheduler, plugin):
    work = plugin("recite")
    with pytest.raises(tymeac.StartupError, match="nothing to recite"):
        work(b"")
    scheduler.set("work", config="better")
    until(lambda: queue_stats(scheduler)["state"] == "normal")
    assert work(b"") == b"better"


def test_only_thread_queues_of_one_unchanged_library_share_its_globals(
    scheduler, isolation, tmp_path
):
    library = build(tmp_path / "libcount.so", "basics.c")
    add = functools.partial(scheduler.add_plugin_queue, isolation=isolation, max_workers=1)
    first, second = add("first", library, "count"), add("second", library, "count")
    changed = add("changed", build(library, "basics.c", "-O1"), "count")
    counts = [int(it(b"")) for it in (first, second, changed, first)]
    assert counts == ([1, 2, 1, 3] if isolation == "thread" else [1, 1, 1, 2])


@pytest.mark.parametrize("symbol", ["call_inner", "defer_to_callback", "defer_to_thread"])
def test_a_plugin_calls_a_python_handler(plugin, python_queue, symbol):
    python_queue("inner", lambda data: bytes.fromhex(data.decode()))
    work = plugin(symbol, "table.c")
    requests = [work.submit(b"%02x" % n) for n in range(20)]
    assert [it.result(PATIENCE) for it in requests] == [bytes([n]) for n in range(20)]
    with pytest.raises(tymeac.HandlerError, match=r"ValueError.*non-hexadecimal"):
        work(b"zz")


def test_a_plugin_fetches_what_python_delegated_to_a_thread_of_another_scheduler(plugin):
    with tymeac.Scheduler("reports") as other:
        inner = other.add_queue("inner", bytes.upper, isolation="thread", sync_min=0, sync_max=0)
        other.pause("inner")
        request = inner.options(key="k").delegate(b"abc")
        other.resume("inner")
        assert request.result(PATIENCE) == plugin("fetch_inner", "table.c")(b"reports") == b"ABC"


def test_a_python_result_that_is_not_bytes_does_not_reach_a_plugin(plugin, python_queue):
    python_queue("inner", len)
    with pytest.raises(tymeac.HandlerError, match="bytes"):
        plugin("call_inner", "table.c")(b"abc")


def test_a_plugin_that_calls_its_own_only_worker_is_told_of_the_deadlock(plugin):
    with pytest.raises(tymeac.HandlerError, match="max_workers"):
        plugin("call_inner", "table.c", name="inner")(b"")


def test_a_plugin_shares_the_storage_as_long_as_the_values_are_bytes(scheduler, plugin):
    work = plugin("swap_values", "table.c")
    scheduler.storage["asked"] = b"\x80from Python"
    assert work(b"\x80from C") == b"\x80from Python"
    assert scheduler.storage["told"] == b"\x80from C"
    del scheduler.storage["asked"]
    scheduler.storage.add("asked", 12)
    assert work(b"") == b"12"
    scheduler.storage["asked"] = {"an": "object"}
    with pytest.raises(tymeac.HandlerError, match="INVALID"):
        work(b"")


def test_a_plugin_shares_notifications_as_long_as_the_values_are_bytes(scheduler, plugin):
    work = plugin("converse", "table.c")
    request = work.submit(b"\x80who?")
    assert scheduler.wait_for("question").result(PATIENCE) == b"\x80who?"
    scheduler.notify("answer", b"me")
    assert request.result(PATIENCE) == b"me"
    scheduler.notify("answer", ["an object"])
    with pytest.raises(tymeac.HandlerError, match="bytes"):
        work(b"")


def test_a_plugin_is_the_agent_of_python_parts(scheduler, plugin, python_queue):
    python_queue("first", bytes.upper)
    python_queue("second", int)
    plugin("audit", "table.c", name="audit")
    order = scheduler.add_function("order", ["first", "second"], agent="audit")
    assert order(b"abc") == b"first:OK:ABC second:FAILED: abc"
    assert order(b"123") == b"first:OK:123 second:INVALID: 123"


def test_a_python_handler_is_the_agent_of_plugins(scheduler, plugin, python_queue):
    plugin("echo", name="first")
    plugin("refuse", name="second")

    def audit(parts, data):
        return parts["first"].result(), type(parts["second"].exception()), data

    python_queue("audit", audit)
    order = scheduler.add_function("order", ["first", "second"], agent="audit")
    assert order(b"abc") == (b"abc", tymeac.HandlerError, b"abc")
    with pytest.raises((TypeError, ValueError), match="bytes"):
        order("abc")


def test_parts_of_both_kinds_get_the_same_bytes(scheduler, plugin, python_queue):
    plugin("echo", name="first")
    python_queue("second", echo)
    both = scheduler.add_function("inner", ["first", "second"])
    assert both(bytearray(b"abc")) == {"first": b"abc", "second": b"abc"}
    assert plugin("list_inner_parts", "table.c")(b"x") == b"first:OK:x second:OK:x "


def test_a_plugin_reads_anothers_post_mortem(plugin):
    plugin("serve", "versioned.c", name="inner", isolation="process")
    assert plugin("read_post_mortem", "table.c")(b"crash") == b""


def test_a_plugin_operates_the_scheduler(scheduler, plugin):
    plugin("refuse", name="inner")
    assert plugin("operate", "table.c")(b"") == b""
    assert queue_stats(scheduler, "inner")["failed"] == 3
    assert scheduler.stalled() == []


@pytest.mark.parametrize(
    "options",
    [[], ["-O2", "-flto", "-s"], [f"-Wl,--version-script={SOURCES / 'split.map'}"]],
    ids=["plain", "optimised", "version script"],
)
def test_the_files_of_a_plugin_share_the_table(plugin, options):
    work = plugin("number", "split_handler.c", "split_helper.c", *options)
    assert [work(b""), work(b"")] == [b"1", b"2"]


def test_a_plugin_may_be_in_cpp(plugin):
    work = plugin("greet", "greeter.cpp")
    assert work(b"you") == b"hello, you"
    with pytest.raises(tymeac.HandlerError, match="nobody is there"):
        work(b"")
    with pytest.raises(tymeac.StartupError, match='extern "C"'):
        plugin("mangled", "greeter.cpp", name="mangled")(b"you")


def test_a_crash_names_the_plugins_frames_though_its_file_has_changed(scheduler, tmp_path):
    library = build_version(tmp_path / "libwork.so", 1)
    work = scheduler.add_plugin_queue("work", library, "serve", isolation="process")
    build(library, "basics.c", "-g")
    error = work.submit(b"crash").exception()
    assert (error.signal, error.stderr) == (signal.SIGABRT, "the last words\n")
    line = (SOURCES / "versioned.c").read_text().splitlines().index("    abort();") + 1
    assert f"versioned.c:{line}" in error.stack
    assert error.stack.index("crash") < error.stack.index("serve")
    assert work(b"") == b"1"
