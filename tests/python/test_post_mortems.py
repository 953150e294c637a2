"""What an error says about a worker that died or hung."""

import ctypes
import faulthandler
import os
import pickle
import re
import signal
import sys
import threading

import pytest
from kit import PATIENCE, apply, apply_async, attempt, crash, hang, queue_stats, until
from plugin_kit import build, build_version

import tymeac

TAIL = 4096


def say_and(text, function, *args):
    print(text, end="", file=sys.stderr, flush=True)
    return function(*args)


def frames(error):
    """The names of its Python frames."""
    return re.findall(r'^File ".*", line \d+ in (\S+)$', error.stack, re.M)


def check_post_mortem(error, kind, summary, *innermost):
    assert type(error) is kind
    assert frames(error)[: len(innermost)] == list(innermost), error.stack
    assert error.stderr == "last words\n"
    first, *rest = str(error).splitlines()
    assert re.match(f'queue "work": .*{summary}', first)
    assert rest[-1].strip() == "last words"
    assert all(line in str(error) for line in error.stack.splitlines())


@pytest.mark.parametrize(
    ("how", "summary", "innermost"),
    [
        ("segfault", "SIGSEGV at address 0x1", ["string_at", "crash"]),
        ("abort", "SIGABRT", ["crash", "say_and"]),
        ("bus error", "SIGBUS", ["crash", "say_and"]),
        ("stack overflow", "stack overflow", ["crash", "say_and"]),
        ("exit(0)", "status 0", ["crash", "say_and"]),
        ("_exit(3)", "status 3", []),
        ("kill", "SIGKILL", []),
    ],
)
def test_a_crash_has_a_summary_a_stack_and_the_last_words(process_queue, how, summary, innermost):
    error = process_queue(say_and).submit("last words\n", crash, how).exception()
    check_post_mortem(error, tymeac.WorkerCrashError, summary, *innermost)


def spin():
    while True:
        pass


def backtrack():
    re.compile("(a*)*b").match("a" * 100)


def wait_for_lock():
    lock = threading.Lock()
    with lock:
        lock.acquire()


@pytest.mark.parametrize("hung", [spin, backtrack, wait_for_lock])
def test_a_run_timeout_says_where_the_job_was(scheduler, process_queue, hung):
    work = process_queue(say_and)
    work("", id, hung)
    scheduler.set("work", run_timeout=0.3)
    error = work.submit("last words\n", hung).exception()
    check_post_mortem(error, tymeac.RunTimeoutError, "run_timeout", hung.__name__, "say_and")


def test_a_worker_that_is_deaf_to_signals_still_has_its_last_words(process_queue):
    error = process_queue(say_and, run_timeout=0.3).submit("last words\n", hang).exception()
    check_post_mortem(error, tymeac.RunTimeoutError, "run_timeout")


def test_an_operators_kill_says_where_the_job_was(scheduler, process_queue, gate):
    request = process_queue(say_and).submit("last words\n", gate.hold)
    gate.await_notes()
    scheduler.kill("work", queue_stats(scheduler)["workers"][0]["id"])
    check_post_mortem(request.exception(), tymeac.WorkerCrashError, "operator")
    assert "hold" in frames(request.exception())


def test_an_open_that_crashes_has_a_post_mortem(process_queue):
    work = process_queue(int, open=lambda: say_and("last words\n", crash, "abort"))
    error = work.submit().exception()
    check_post_mortem(error, tymeac.StartupError, "SIGABRT", "crash", "say_and")
    assert error.signal == signal.SIGABRT


def test_a_crash_on_another_thread_has_that_threads_frames_first(process_queue):
    def crash_elsewhere():
        thread = threading.Thread(target=crash, args=["abort"])
        thread.start()
        thread.join()

    assert frames(process_queue(crash_elsewhere).submit().exception())[:2] == ["crash", "run"]


def test_the_other_open_jobs_of_a_worker_share_its_post_mortem(process_queue, gate):
    async def fall():
        say_and("last words\n", crash, "abort")

    work = process_queue(apply_async)
    for request in [gate.occupy_async(work), work.submit(fall)]:
        check_post_mortem(request.exception(), tymeac.WorkerCrashError, "SIGABRT", "crash")


def test_the_last_words_are_the_end_of_this_jobs_alone(process_queue, capfd):
    work = process_queue(say_and)
    for own in ["", "its own\n"] * 3:
        work("an earlier job's\n", int)
        until(lambda: "earlier" in capfd.readouterr().err)
        assert work.submit(own, crash, "abort").exception().stderr == own
    text = "".join(f"{n}\n" for n in range(50_000))
    assert work.submit(text, crash, "abort").exception().stderr == text[-TAIL:]


def test_control_characters_are_escaped_in_the_message_alone(process_queue):
    def scribble():
        os.write(2, b"\x1b[2J\r\x07caf\xc3\xa9 \xff\0end\xc2\x9b\n")
        crash("abort")

    error = process_queue(scribble).submit().exception()
    assert error.stderr.startswith("\x1b[2J\r\x07café ")
    assert "end" in error.stderr
    assert all(line.isprintable() for line in str(error).split("\n"))
    assert "café" in str(error)


def test_a_deep_recursion_is_shown_briefly(process_queue):
    def descend(depth):
        return descend(depth - 1) if depth else crash("abort")

    error = process_queue(descend).submit(500).exception()
    assert frames(error) == ["crash", "descend"]
    assert "more times" in error.stack


def test_a_post_mortem_reaches_a_handler_the_stalled_list_and_a_pickle(
    scheduler, process_queue, queue
):
    work = process_queue(say_and)
    arguments = "last words\n", crash, "abort"
    nested = queue(apply, "front")(lambda: work.submit(*arguments).exception())
    work.post(*arguments)
    [stalled] = until(scheduler.stalled)
    for error in [nested, stalled.error, pickle.loads(pickle.dumps(nested))]:
        check_post_mortem(error, tymeac.WorkerCrashError, "SIGABRT", "crash")
        assert error.signal == signal.SIGABRT


@pytest.mark.parametrize("is_in_place", [True, False])
def test_a_library_that_has_been_rebuilt_is_read_again(process_queue, gate, tmp_path, is_in_place):
    library, work = build_version(tmp_path / "libvendor.so", 1), process_queue(apply, max_workers=2)
    bystander = gate.occupy(work)
    error = work.submit(lambda: ctypes.CDLL(library).crash(None)).exception()
    assert "versioned.c:" in error.stack
    if not is_in_place:
        library.unlink()
    build(library, "vendor.c", "-g")
    error = work.submit(lambda: ctypes.CDLL(library).vendor_falls()).exception()
    assert re.match("vendor_falls at .*vendor.c:", error.stack)
    gate.open()
    assert bystander.result(PATIENCE) == "held"


@pytest.mark.parametrize(
    "meddle",
    [faulthandler.enable, lambda: os.close(2), lambda: os.dup2(os.open(os.devnull, os.O_RDWR), 2)],
    ids=["faulthandler", "closed stderr", "silenced stderr"],
)
def test_a_worker_that_makes_its_own_arrangements_still_has_a_stack(process_queue, meddle):
    work = process_queue(apply, open=meddle)
    assert work(abs, -1) == 1
    error = work.submit(crash, "segfault").exception()
    assert (error.signal, frames(error)[:2]) == (signal.SIGSEGV, ["string_at", "crash"])


def test_a_thread_that_is_still_stuck_shows_where(thread_queue, gate):
    error = thread_queue(gate.hold, run_timeout=0.2).submit().exception()
    assert type(error) is tymeac.RunTimeoutError
    assert "hold" in frames(error)
    assert error.stack.splitlines()[-1] in str(error)


def test_a_thread_that_has_moved_on_does_not_show_its_next_job(
    scheduler, thread_queue, gate, second_gate
):
    work = thread_queue(apply, run_timeout=0.05)
    late = work.submit(gate.hold)
    until(lambda: queue_stats(scheduler)["failed"])
    scheduler.set("work", run_timeout=None)
    gate.open()
    second_gate.occupy(work)
    assert attempt(late.result, PATIENCE) is tymeac.RunTimeoutError
    assert late.exception().stack == ""


def test_an_uncaught_cpp_exception_has_its_type_its_words_and_its_place(scheduler, tmp_path):
    library = build(tmp_path / "rate.so", "throwing.cpp", "-g")
    rate = scheduler.add_plugin_queue("rate", library, "rate", isolation="process")
    error = rate.submit(b"").exception()
    assert "std::out_of_range" in error.stderr and "no such tariff" in error.stderr
    assert re.search(r"vendor_lookup.* at .*throwing.cpp:7", error.stack)


def test_a_crash_in_close_is_logged_with_its_stack(scheduler, process_queue, caplog):
    def release(_):
        crash("abort")

    process_queue(int, close=release)()
    scheduler.shutdown()
    (message,) = caplog.messages
    assert "outside any job" in message and "SIGABRT" in message and " in release" in message
