"""`tymeac.connect`: another process's use of a scheduler."""

import asyncio
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import kit
import numpy
import pytest
from kit import PATIENCE, outcome, queue_stats, until
from operator_kit import NAPS
from plugin_kit import build

import tymeac


def test_a_client_has_the_same_functions(client, queue):
    queue(kit.apply)
    work = client["work"]
    assert work(kit.arguments, 1, two=2) == ((1,), {"two": 2})
    assert list(work.map([abs] * 3, [-1, -2, -3])) == [1, 2, 3]
    assert work(numpy.negative, numpy.arange(1 << 20)).sum() == -numpy.arange(1 << 20).sum()
    with pytest.raises(KeyError, match="missing"):
        work(kit.throw, KeyError("missing"))
    with pytest.raises(tymeac.NotFoundError, match='"work"'):
        client["wrok"]

    async def awaited():
        return await work.submit(abs, -4)

    assert asyncio.run(awaited()) == 4


def test_a_client_gets_a_crash_with_its_post_mortem(client, process_queue):
    process_queue(kit.crash)
    error = client["work"].submit("abort").exception(PATIENCE)
    assert (type(error), error.signal) == (tymeac.WorkerCrashError, signal.SIGABRT)
    assert "in crash" in error.stack


def test_a_client_calls_a_plugin_and_a_function_of_parts(client, scheduler, queue, tmp_path):
    library = build(tmp_path / "basics.so", "basics.c")
    scheduler.add_plugin_queue("echo", library, "echo", isolation="process")
    queue(abs, "size"), queue(str, "text")
    scheduler.add_function("both", ["size", "text"])
    assert client["echo"](bytearray(b"plain")) == b"plain"
    request = client["both"].submit(-1)
    assert request.result(PATIENCE) == {"size": 1, "text": "-1"}
    assert request.parts["size"].result() == 1


def test_clients_share_keys_limits_and_delegated_results(client, scheduler, queue, gate):
    queue(gate.hold, sync_slow="10ms", sync_fast="1ms", capacity=1, wait_lists=1)
    other = tymeac.connect(scheduler.name)
    first = client["work"].options(key="k").delegate("once")
    assert other["work"].options(key="k").submit("twice").duplicate
    gate.await_notes()
    other["work"].post("waits")
    with pytest.raises(tymeac.WaitListFullError):
        client["work"].post("no room")
    client.shutdown(0)
    gate.open()
    assert until(lambda: (it := other["work"].fetch(first.id)).done() and it.result()) == "once"
    assert not other["work"].exists(first.id)
    other.shutdown()
    gate.await_notes(2)
    assert gate.notes() == ["once", "waits"]


def test_a_client_has_the_storage_and_notifications(client, scheduler):
    client.storage["list"] = [1]
    assert (scheduler.storage["list"], client.storage.add("n", 2)) == ([1], 2)
    waiting = client.wait_for("ready")
    scheduler.notify("ready", 7)
    assert waiting.result(PATIENCE) == 7


def test_a_client_cancels_and_times_out(client, queue, gate):
    queue(kit.apply)
    work = client["work"]
    running, waiting = gate.occupy(work), work.submit(gate.note, "ran")
    assert outcome(work.options(timeout=kit.MOMENT).submit(int)) is tymeac.RequestTimeoutError
    assert waiting.cancel() and not running.cancel()
    assert running.cancel(force=True)
    gate.open()
    assert work(int) == 0
    assert gate.notes() == ["held"]


def test_one_thread_that_waits_for_room_holds_up_no_other(client, thread_queue, gate):
    thread_queue(kit.apply, capacity=1, wait_lists=1, when_full="wait")
    thread_queue(abs, "free")
    work = client["work"]
    gate.occupy(work), work.post(int)
    with ThreadPoolExecutor() as threads:
        blocked = threads.submit(work, int)
        assert [client["free"](-n) for n in range(100)] == list(range(100))
        assert not blocked.done()
        gate.open()
        assert blocked.result(PATIENCE) == 0


INTERRUPTED = """
import signal, sys, tymeac
signal.signal(signal.SIGALRM, signal.default_int_handler)
client = tymeac.connect(sys.argv[1])
work = client["work"]
print("connected"), input()
try:
    signal.setitimer(signal.ITIMER_REAL, 0.2), eval(sys.argv[2])
except KeyboardInterrupt:
    print("interrupted"), input()
"""


def test_a_request_whose_wait_for_room_is_interrupted_never_runs(
    scheduler, thread_queue, gate, program
):
    work = thread_queue(kit.apply, capacity=1, wait_lists=1, when_full="wait")
    gate.occupy(work), work.post(int)
    caller = program(INTERRUPTED, scheduler.name, "work.submit(int)")
    print(file=caller.stdin, flush=True)
    assert [caller.stdout.readline() for _ in range(2)] == ["connected\n", "interrupted\n"]
    time.sleep(0.3)
    gate.open()
    time.sleep(0.3)
    assert queue_stats(scheduler)["accepted"] == 2


@pytest.mark.parametrize("call", ["client.stats()", "client.storage.get('x')", "client['other']"])
def test_a_wait_for_a_stopped_host_can_be_interrupted(serve, name, program, call):
    host = serve(NAPS.replace("queues.nap", "queues.work")).process
    caller = program(INTERRUPTED, name, call)
    caller.stdout.readline()
    kit.stop(host.pid)
    assert caller.communicate("\n\n", PATIENCE)[0] == "interrupted\n"


def test_many_threads_share_a_client(client, queue):
    queue(kit.echo, max_workers=2)
    work = client["work"]
    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(work, range(3000))) == list(range(3000))


def test_a_client_declares_nothing(client):
    with pytest.raises(ValueError, match="only the host"):
        client.add_queue("mine", abs, isolation="thread")


def test_a_clients_shutdown_waits_for_its_requests_and_leaves_the_host(
    client, scheduler, queue, gate
):
    queue(kit.apply)
    request = gate.occupy(client["work"])
    opener = threading.Timer(kit.MOMENT, gate.open)
    opener.start()
    client.shutdown()
    assert request.result(0) == "held"
    assert scheduler["work"](int) == client["work"](int) == 0


LEAVES_WAITS = """
import sys, tymeac
client = tymeac.connect(sys.argv[1])
waiting, delegated = client.wait_for("never"), client["work"].delegate("later")
print(delegated.id)
"""


def test_a_client_exits_without_its_notifications_and_delegated_work(
    scheduler, queue, gate, program
):
    work = queue(gate.hold, sync_slow="10ms", sync_fast="1ms")
    scheduler.start()
    caller = program(LEAVES_WAITS, scheduler.name)
    assert caller.wait(PATIENCE) == 0
    gate.open()
    assert work.fetch(caller.stdout.read().strip()).result(PATIENCE) == "later"


def test_a_clients_grace_bounds_the_wait_for_a_callback(client, scheduler, queue, gate):
    queue(abs), scheduler.pause("work")
    client["work"].submit(1).add_done_callback(lambda _: gate.hold("called"))
    scheduler.resume("work")
    gate.await_notes()
    with ThreadPoolExecutor() as threads:
        try:
            threads.submit(client.shutdown, 0).result(PATIENCE)
        finally:
            gate.open()


USED_AGAIN = """
import sys, tymeac
client = tymeac.connect(sys.argv[1])
client.shutdown()
client["work"].submit(0.2).add_done_callback(lambda it: print(it.result()))
"""


def test_an_exit_waits_for_a_client_that_was_used_after_its_shutdown(scheduler, queue, program):
    queue(time.sleep), scheduler.start()
    assert program(USED_AGAIN, scheduler.name).stdout.read() == "None\n"


def test_a_client_can_be_pickled_and_used_in_a_worker(client, thread_queue, process_queue):
    thread_queue(abs, "size")
    copy = pickle.loads(pickle.dumps(client))
    assert copy["size"](-1) == 1
    copy.shutdown()
    assert process_queue(kit.apply)(client["size"], -2) == 2


def test_a_client_whose_host_dies_gets_a_named_error_and_connects_again(serve, name):
    first = serve(NAPS)
    client = tymeac.connect(name)
    nap = client["nap"]
    request = nap.submit(PATIENCE)
    until(lambda: client.storage.get("naps"))
    first.end(signal.SIGKILL)
    assert outcome(request) is tymeac.ConnectionLostError
    with pytest.raises(tymeac.ConnectionLostError):
        nap(0)
    with pytest.raises(tymeac.NotFoundError):
        tymeac.connect(name)
    serve(NAPS)
    assert nap(0) == 0
    client.shutdown()


def test_a_shutdown_gives_clients_their_outcomes_first(serve, name):
    served = serve(NAPS)
    with tymeac.connect(name) as client:
        requests = [client["nap"].submit(0.05) for _ in range(6)]
        assert served.end(signal.SIGTERM) == (0, "")
        assert [outcome(it) for it in requests] == [0.05] * 6


FORKS = """
import os, sys, tymeac
size = tymeac.connect(sys.argv[1])["work"]
assert size(-1) == 1
children = []
for number in range(4):
    children.append(os.fork())
    if not children[-1]:
        os._exit(any(size(-number - n) != number + n for n in range(200)))
print([os.waitpid(it, 0)[1] for it in children], size(-2))
"""


def test_each_forked_copy_of_a_client_connects_for_itself(scheduler, thread_queue, program):
    thread_queue(abs), scheduler.start()
    assert program(FORKS, scheduler.name).stdout.read() == "[0, 0, 0, 0] 2\n"


LEAVES_WORK = """
import sys, tymeac
work = tymeac.connect(sys.argv[1])["work"]
requests = [work.submit(n) for n in range(3)]
work.post("posted")
print("sent")
input()
"""


def test_what_a_dead_client_had_asked_for_still_runs(scheduler, queue, gate, program):
    queue(gate.hold), scheduler.start()
    caller = program(LEAVES_WORK, scheduler.name)
    caller.stdout.readline()
    caller.kill(), caller.wait()
    gate.open()
    until(lambda: queue_stats(scheduler)["completed"] == 4)
    assert gate.notes() == ["0", "1", "2", "posted"]


def test_a_name_that_is_wrong_or_shared_is_explained(scheduler, serve, name):
    scheduler.start()
    with pytest.raises(tymeac.NotFoundError, match="did you mean"):
        tymeac.connect(name + "x")
    other = serve(NAPS).process.pid
    with pytest.raises(ValueError, match=f"{name}@{other}"):
        tymeac.connect(name)
    for pid, queues in [(other, ["nap"]), (os.getpid(), [])]:
        with tymeac.connect(f"{name}@{pid}") as client:
            assert list(client.stats()["queues"]) == queues
