"""Admission, priority and cancelling."""

import os
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from kit import PATIENCE, apply, echo, is_alive, queue_stats, until

import tymeac


def test_a_hot_request_overtakes_a_backlog_and_a_cancelled_one_never_runs(queue, gate):
    work = queue(apply)
    gate.occupy(work)
    backlog = [work.submit(gate.note, n) for n in range(10_000)]
    work.options(priority=1).post(gate.note, "hot")
    withdrawn = (0, 1, 5_000, 9_998)
    assert all(backlog[n].cancel() for n in withdrawn)
    gate.open()
    backlog[-1].result()
    assert gate.notes() == ["held", "hot", *(str(n) for n in range(10_000) if n not in withdrawn)]


def test_priority_is_strict_and_a_number_too_large_means_the_last_list(queue, gate):
    work = queue(apply, wait_lists=3)
    gate.occupy(work)
    order = [(99, "e"), (2, "c"), (1, "a"), (3, "f"), (1, "b"), (2, "d")]
    requests = [work.options(priority=p).submit(gate.note, name) for p, name in order]
    gate.open()
    assert all(request.wait() for request in requests)
    assert gate.notes() == ["held", *"abcdef"]


def test_no_request_is_left_behind_a_busy_worker_while_another_is_idle(queue, gate):
    work = queue(apply, max_workers=2)
    assert list(work.map([echo] * 200, range(200))) == list(range(200))
    held = work.submit(gate.hold)
    assert list(work.map([echo] * 200, range(200))) == list(range(200))
    assert not held.done()


def test_many_threads_each_get_their_own_results(queue):
    work = queue(echo, max_workers=2)
    with ThreadPoolExecutor(8) as callers:
        assert list(callers.map(work, range(2_000))) == list(range(2_000))


# Full lists


def test_a_full_list_overflows_downwards_and_then_refuses(scheduler, queue, gate):
    work = queue(apply, capacity=2)
    gate.occupy(work)
    hot = work.options(priority=1)
    accepted = [hot.submit(echo, n) for n in range(4)]
    assert queue_stats(scheduler)["waiting"] == [2, 2]
    for verb in (hot.submit, hot.call, hot.post):
        with pytest.raises(tymeac.WaitListFullError, match=r"work.*capacity"):
            verb(gate.note, "refused")
    assert queue_stats(scheduler)["rejected"] == 3
    gate.open()
    assert [request.result() for request in accepted] == [0, 1, 2, 3]
    assert gate.notes() == ["held"]


def test_a_request_never_overflows_to_a_hotter_list(queue, gate):
    work = queue(apply, capacity=1)
    gate.occupy(work)
    work.submit(echo, 1)
    with pytest.raises(tymeac.WaitListFullError):
        work.submit(echo, 2)


def test_a_cancel_makes_room(queue, gate):
    work = queue(apply, capacity=1)
    gate.occupy(work)
    for n in range(100):
        assert work.submit(echo, n).cancel()


def test_when_full_wait_holds_the_caller_until_there_is_room(queue, gate):
    work = queue(apply, capacity=1, when_full="wait")
    gate.occupy(work)
    work.submit(echo, 0)
    with ThreadPoolExecutor(1) as caller:
        submitting = caller.submit(lambda: [work.submit(echo, n) for n in range(100)])
        was_held = not wait([submitting], 0.05).done
        gate.open()
    assert was_held
    assert [request.result() for request in submitting.result()] == list(range(100))


def test_waiting_for_room_counts_against_timeout(queue, gate):
    work = queue(apply, capacity=1, when_full="wait")
    gate.occupy(work)
    work.submit(echo, 0)
    with pytest.raises(tymeac.RequestTimeoutError):
        work.options(timeout=0.05)(echo, 1)


def test_a_handler_is_refused_rather_than_made_to_wait_for_room(thread_queue, gate):
    full = thread_queue(apply, "full", capacity=1, when_full="wait")
    gate.occupy(full)
    full.submit(echo, 0)
    request = thread_queue(apply).submit(full.submit, echo, 1)
    assert type(request.exception(PATIENCE)) is tymeac.WaitListFullError


def test_max_payload_bounds_arguments_and_results(scheduler, process_queue):
    scheduler.set(max_payload="1KiB")
    work = process_queue(bytes)
    with pytest.raises(tymeac.TooLargeError, match="max_payload"):
        work.submit(bytes(2_000))
    with pytest.raises(tymeac.TooLargeError, match="max_payload"):
        work(2_000)
    assert work(900) == bytes(900)
    scheduler.set(max_payload=None)
    assert work(2_000) == bytes(2_000)


# Cancelling


def test_a_plain_cancel_leaves_a_running_job_alone(queue, gate):
    request = gate.occupy(queue(apply))
    assert not request.cancel()
    gate.open()
    assert request.result() == "held"
    assert not request.cancel(force=True)


def test_a_forced_cancel_tells_a_thread(thread_queue, gate):
    work = thread_queue(apply)
    request = work.submit(gate.hold_until_cancelled)
    gate.await_notes()
    assert request.cancel(force=True)
    assert request.cancelled()
    assert work(echo, 1) == 1
    assert gate.notes() == ["held", "told"]


def test_a_forced_cancel_kills_a_process(process_queue, gate):
    work = process_queue(apply)
    pid = work(os.getpid)
    request, behind = gate.occupy(work), work.submit(os.getpid)
    assert request.cancel(force=True)
    with pytest.raises(tymeac.CancelledError):
        request.result()
    assert behind.result() != pid
    until(lambda: not is_alive(pid))


def test_a_forced_cancel_never_hits_the_next_job(queue):
    work = queue(sum)
    for n in range(100):
        target, bystander = work.submit(range(n * 100)), work.submit(range(10_000))
        target.wait(n * 1e-6)
        assert target.cancel(force=True) or target.result() == sum(range(n * 100))
        assert bystander.result() == sum(range(10_000))


def test_a_racing_cancel_succeeds_exactly_when_the_job_never_runs(queue, gate):
    work = queue(gate.note)
    work("start")
    ran = ["start"]
    for batch in range(0, 1_000, 10):
        requests = {n: work.submit(n) for n in range(batch, batch + 10)}
        requests[batch].wait()
        ran += [str(n) for n, request in requests.items() if not request.cancel()]
    work("end")
    assert gate.notes() == [*ran, "end"]
