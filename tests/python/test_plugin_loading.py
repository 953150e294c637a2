"""Finding a plugin's file and loading it, and what happens when that goes wrong."""

import os
import signal
import subprocess

import pytest
from kit import PATIENCE, is_alive, process_status, queue_stats, recovered, until
from plugin_kit import FLAGS, PREFIX, SOURCES, UNLOADABLE, build, build_version, image, spoil

import tymeac


@pytest.fixture
def library(tmp_path):
    return tmp_path / "libwork.so"


@pytest.fixture
def plugin(scheduler, isolation, library):
    def add(symbol="serve", library=library, **options):
        options = {"isolation": isolation, "max_workers": 1} | options
        return scheduler.add_plugin_queue("work", library, symbol, **options)

    return add


only_processes = pytest.mark.parametrize("isolation", ["process"])


@pytest.mark.parametrize("how", UNLOADABLE)
def test_a_file_that_cannot_be_loaded_is_explained_and_can_be_put_right(
    scheduler, plugin, library, how
):
    words = spoil(library, how)
    work = plugin()
    with pytest.raises(tymeac.StartupError, match=words) as caught:
        work(b"")
    assert str(library) in str(caught.value)
    assert "/proc/" not in str(caught.value)
    with pytest.raises(tymeac.NoWorkerError, match=words):
        work(b"")
    build_version(library, 1)
    recovered(scheduler)
    assert work(b"") == b"1"


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_what_is_not_a_file_is_not_waited_for(plugin, library, make):
    make(library)
    with pytest.raises(tymeac.StartupError, match="not a file"):
        plugin()(b"")


def test_a_file_that_is_still_being_written_never_hurts_the_host(scheduler, plugin, library):
    work, whole = plugin(library=build_version(library, 1)), image("versioned.c", "-DVERSION=2")
    assert work(b"") == b"1"
    version = b"1"
    for length in [4, 63, 64, 200, *range(1000, len(whole), 2000), len(whole)]:
        library.write_bytes(whole[:length])
        try:
            scheduler.reload("work")
            version = b"2"  # What is missing may be only what the loader does not read.
        except tymeac.StartupError:
            pass
        assert work(b"") == version
    assert version == b"2"


@pytest.mark.parametrize("how", ["missing", "truncated", "no handler"])
def test_a_change_to_the_file_changes_nothing(scheduler, plugin, library, how):
    work = plugin(library=build_version(library, 1), recycle_after=1)
    spoil(library, how)
    assert [work(b""), work(b"")] == [b"1", b"1"]
    scheduler.shutdown()
    scheduler.start()
    assert work(b"") == b"1"


def test_a_relative_path_is_settled_when_the_queue_is_added(
    scheduler, plugin, library, monkeypatch
):
    monkeypatch.chdir(build_version(library, 1).parent)
    work = plugin(library=library.name)
    monkeypatch.chdir("/")
    assert work(b"") == b"1"
    build_version(library, 2)
    scheduler.reload("work")
    assert work(b"") == b"2"


def test_a_path_need_not_be_text(plugin, tmp_path):
    library = build_version(tmp_path / os.fsdecode(b"caf\xe9 \n" + b"x" * 240), 1)
    assert plugin(library=library)(b"") == b"1"


@pytest.mark.parametrize(
    ("origin", "tags"), [("$ORIGIN", "--enable-new-dtags"), ("${ORIGIN}", "--disable-new-dtags")]
)
def test_a_plugin_finds_a_library_beside_it(scheduler, plugin, tmp_path, origin, tags):
    # A process keeps one library of each name, so each test has a name of its own.
    name, folder = f"vendor{tmp_path.name}", tmp_path / "with space" / "lib"
    folder.mkdir(parents=True)
    vendor = build(folder / f"lib{name}.so", "vendor.c")
    linking = [f"-L{folder}", f"-l{name}", f"-Wl,{tags},-rpath,/nowhere:{origin}/lib"]
    library = build(folder.parent / "libwork.so", "vendors_customer.c", *linking)
    vendor.rename(tmp_path / "mislaid")
    work = plugin("ask_vendor", library)
    with pytest.raises(tymeac.StartupError, match=vendor.name):
        work(b"")
    (tmp_path / "mislaid").rename(vendor)
    recovered(scheduler)
    assert work(b"") == b"vendor"


@only_processes
@pytest.mark.parametrize(
    ("mishap", "words"), [("crash", "SIGABRT"), ("leave", "status 0"), ("hang", "open_timeout")]
)
def test_a_constructor_that_goes_wrong_is_a_startup_error_until_it_is_put_right(
    scheduler, plugin, library, mishap, words
):
    build_version(library, 2, f"-DON_LOAD={mishap}")
    work = plugin(open_timeout=0.2 if mishap == "hang" else None)
    with pytest.raises(tymeac.StartupError, match=words):
        work(b"")
    build_version(library, 1)
    scheduler.set("work", open_timeout=None)
    until(lambda: scheduler.reload("work") is None)
    assert work(b"") == b"1"


@only_processes
def test_a_constructor_that_hangs_does_not_hold_up_a_shutdown(scheduler, plugin, library):
    request = plugin(library=build_version(library, 2, "-DON_LOAD=hang")).submit(b"")
    until(lambda: queue_stats(scheduler)["workers"])
    scheduler.shutdown(0.1)
    assert type(request.exception(0)) is tymeac.ShutdownError


@only_processes
def test_each_worker_has_the_thread_that_a_constructor_starts(plugin, library):
    work = plugin("ask_thread", build(library, "threaded.c", "-g"))
    library.unlink()
    assert work(b"") == b"answered"
    assert "threaded.c:" in work.submit(b"crash").exception().stack
    assert work(b"") == b"answered"


@only_processes
def test_a_constructor_that_blocks_signals_hides_no_death(scheduler, plugin, library):
    work = plugin(library=build_version(library, 1, "-DON_LOAD=block_signals"))
    for _ in range(40):
        assert work.submit(b"crash").exception(PATIENCE).signal == signal.SIGABRT
    assert work(b"") == b"1"
    template = process_status(queue_stats(scheduler)["workers"][0]["pid"], "PPid")
    assert not int(process_status(template, "SigBlk"), 16) & 1 << signal.SIGCHLD - 1


def test_a_killed_host_leaves_no_template_that_is_loading(host, library):
    source = f"""
        scheduler.add_plugin_queue("work", {str(library)!r}, "serve", isolation=ISOLATION).post(b"")
        [template] = kit.until(lambda: [it for it in kit.processes() if it.parent == os.getpid()])
        kit.until(lambda: "libwork" in kit.Path(f"/proc/{{template.pid}}/maps").read_text())
        os.kill(os.getpid(), signal.SIGKILL)
        """
    build_version(library, 2, "-DON_LOAD=hang")
    assert host(source, "process").finish() == (-signal.SIGKILL, "", "")


def test_what_a_plugin_prints_is_not_lost_in_its_crash(host, library):
    source = f"""
        work = scheduler.add_plugin_queue("work", {str(library)!r}, "serve", isolation=ISOLATION)
        work.submit(b"crash").exception()
        """
    build_version(library, 1)
    assert host(source, "process").finish() == (0, "on standard output\n", "the last words\n")


@only_processes
def test_a_killed_template_comes_back_with_the_same_code(scheduler, plugin, library):
    work = plugin(library=build_version(library, 1))
    running, waiting = work.submit(b"hold"), work.submit(b"")
    until(lambda: "held" in scheduler.storage)
    build_version(library, 2)
    [worker] = queue_stats(scheduler)["workers"]
    os.kill(int(process_status(worker["pid"], "PPid")), signal.SIGKILL)
    assert type(running.exception()) is tymeac.WorkerCrashError
    assert waiting.result() == b"1"
    until(lambda: not is_alive(worker["pid"]))


def test_wrong_arguments_declare_nothing(scheduler, isolation, library):
    for wrong in [(7, "serve"), (None, "serve"), ("", "serve"), (library, ""), (library, "a\0b")]:
        with pytest.raises((TypeError, ValueError)):
            scheduler.add_plugin_queue("work", *wrong, isolation=isolation)
    with pytest.raises(ValueError, match="isolation"):
        scheduler.add_plugin_queue("work", library, "serve", isolation="fibre")
    with pytest.raises((TypeError, ValueError), match="max_workers"):
        scheduler.add_plugin_queue("work", library, "serve", isolation=isolation, max_worker=1)
    assert list(scheduler) == []


def test_a_plugin_needs_no_symbol_of_tymeacs_and_exports_none(library):
    build(library, "table.c")
    assert b"tymeac" not in subprocess.check_output(["nm", "--dynamic", library])


@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++17")])
@pytest.mark.parametrize("before", ["", "#include <tymeac.h>\n"], ids=["alone", "second"])
def test_the_header_compiles(language, standard, before):
    source = before + "#include <tymeac_plugin.h>\n" * 2
    strict = [f"-std={standard}", "-pedantic", "-Wshadow", "-Wconversion", *FLAGS]
    command = ["cc", "-x", language, *strict, "-fsyntax-only", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def test_a_host_with_the_static_library_loads_a_plugin(library, tmp_path):
    program, lib = tmp_path / "host", PREFIX / "lib"
    linking = [lib / "libtymeac.a", f"-Wl,-rpath,{lib}", "-lpthread", "-ldl", "-lm"]
    subprocess.run(["cc", *FLAGS, SOURCES / "static_host.c", *linking, "-o", program], check=True)
    output = subprocess.check_output([program, build(library, "basics.c")], env={}, text=True)
    assert output == "thread echoed\nprocess echoed\n"
