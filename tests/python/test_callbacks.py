"""Whatever a done-callback does, other requests still finish."""

import threading
from queue import SimpleQueue

import pytest
from kit import PATIENCE, apply, crash, echo, throw

import tymeac


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, MemoryError])
def test_a_callback_may_raise_anything(scheduler, queue, gate, monkeypatch, error):
    monkeypatch.setattr("sys.unraisablehook", lambda _: None)
    work, seen = queue(apply), SimpleQueue()
    first, later = gate.occupy(work), work.submit(echo, 1)
    first.add_done_callback(lambda _: throw(error))
    later.add_done_callback(seen.put)
    gate.open()
    assert seen.get(timeout=PATIENCE) is later
    assert (first.result(), work(echo, 2)) == ("held", 2)
    scheduler.shutdown()


def test_callbacks_may_all_wait_for_each_other(queue, gate):
    work, barrier, seen = queue(apply), threading.Barrier(20), SimpleQueue()
    gate.occupy(work)
    for n in range(20):
        work.submit(echo, n).add_done_callback(lambda _: seen.put(barrier.wait(PATIENCE)))
    gate.open()
    assert sorted(seen.get(timeout=PATIENCE) for _ in range(20)) == list(range(20))


def test_a_callback_may_wait_for_a_request_that_is_behind_its_own(queue, gate):
    work, seen = queue(apply), SimpleQueue()
    first, later = gate.occupy(work), work.submit(echo, "later")
    first.add_done_callback(lambda _: seen.put(later.result(PATIENCE)))
    gate.open()
    assert seen.get(timeout=PATIENCE) == "later"


def test_a_callback_may_answer_a_crash_by_calling_again(process_queue, gate):
    work, seen = process_queue(apply), SimpleQueue()
    gate.occupy(work)
    dying = work.submit(crash, "segfault")
    dying.add_done_callback(lambda it: seen.put((type(it.exception()), work(echo, 1))))
    gate.open()
    assert seen.get(timeout=PATIENCE) == (tymeac.WorkerCrashError, 1)
