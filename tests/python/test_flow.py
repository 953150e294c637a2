"""`max_in_flight`, and queues that turn slow."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kit import (
    MOMENT,
    PATIENCE,
    apply,
    apply_async,
    ask,
    attempt,
    crash,
    echo,
    outcome,
    queue_stats,
    throw,
    until,
    worker_states,
)

import tymeac


def in_flight(scheduler):
    return scheduler.stats()["in_flight"]


def turns(scheduler, state, queue="work"):
    until(lambda: queue_stats(scheduler, queue)["state"] == state)


def test_past_max_in_flight_every_verb_and_queue_is_refused(scheduler, queue, gate):
    scheduler.set(max_in_flight=3)
    work, other = queue(apply), queue(echo, "other")
    gate.occupy(work)
    work.post(echo, 1)
    last = work.submit(echo, 2)
    for verb in (other.call, other.submit, other.post, other.delegate):
        with pytest.raises(tymeac.OverloadedError, match=r'"other": max_in_flight \(3\)'):
            verb(1)
    assert (in_flight(scheduler), queue_stats(scheduler, "other")["rejected"]) == (3, 4)
    assert last.cancel()
    assert other(1) == 1


def test_there_is_room_as_soon_as_a_request_has_ended_in_any_way(scheduler, queue, isolation):
    scheduler.set(max_in_flight=1)
    work = queue(apply)
    queue(echo, "other")
    both = scheduler.add_function("both", ["work", "other"])
    for n in range(300):
        assert work(echo, n) == work.options(key="k")(echo, n) == n
        assert attempt(work, throw, KeyError()) is KeyError
        assert both(int) == {"work": 0, "other": int}
    assert attempt(work.options(timeout=0.001), time.sleep, MOMENT) is tymeac.RequestTimeoutError
    if isolation == "process":
        assert attempt(work, crash, "abort") is tymeac.WorkerCrashError
    assert work(echo, 1) == 1


def test_a_request_that_a_full_list_refuses_takes_no_room(scheduler, queue):
    scheduler.set(max_in_flight=2)
    work = queue(echo, capacity=1)
    scheduler.pause("work")
    work.submit(1)
    assert attempt(work.submit, 2) is tymeac.WaitListFullError
    assert queue(echo, "other")(3) == 3


@pytest.mark.parametrize("end", ["room", "higher limit", "no limit", "timeout", "shutdown"])
def test_with_when_full_a_caller_waits(scheduler, queue, gate, end):
    scheduler.set(max_in_flight=1)
    work, other = queue(apply), queue(echo, "other", when_full="wait")
    gate.occupy(work)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(attempt, other.options(timeout=0.3 if end == "timeout" else None), 1)
        time.sleep(MOMENT)
        assert end == "timeout" or not waiting.done()
        match end:
            case "room":
                gate.open()
            case "higher limit" | "no limit":
                scheduler.set(max_in_flight=2 if end == "higher limit" else None)
            case "shutdown":
                pool.submit(scheduler.shutdown)
        errors = {"timeout": tymeac.RequestTimeoutError, "shutdown": tymeac.ShutdownError}
        assert waiting.result(PATIENCE) == errors.get(end, 1)
        gate.open()


def test_many_callers_never_pass_the_limit(scheduler, thread_queue):
    scheduler.set(max_in_flight=3)
    running = []

    def count():
        running.append(None)
        time.sleep(0)
        seen = len(running)
        running.pop()
        return seen

    work = thread_queue(count, max_workers=16, when_full="wait")
    with ThreadPoolExecutor(16) as pool:
        assert max(pool.map(lambda _: work(), range(5000))) <= 3
    assert in_flight(scheduler) == 0


def test_a_handlers_requests_bypass_it(scheduler, mixed_queue):
    scheduler.set(max_in_flight=1)
    mixed_queue(echo, "inner")
    assert mixed_queue(ask)("inner", 1) == 1


def test_a_limit_that_is_set_under_load_counts_what_is_there(scheduler, queue, gate):
    work = queue(apply)
    gate.occupy(work)
    work.post(echo, 0)
    last = work.submit(echo, 1)
    scheduler.set(max_in_flight=3)
    assert attempt(work.submit, echo, 2) is tymeac.OverloadedError
    gate.open()
    last.result()
    scheduler.pause("work")
    assert [attempt(work.post, echo, 3) for _ in range(4)] == [None] * 3 + [tymeac.OverloadedError]


def test_a_back_end_that_stops_answering_is_noticed_and_its_work_is_parked(
    scheduler, queue, gate, caplog
):
    work = queue(apply, slow_threshold=0.15)
    other = queue(echo, "other")
    assert list(work.map([echo] * 100, range(100))) == list(range(100))
    scheduler.set(max_in_flight=4)
    gate.occupy(work)
    requests = [work.submit(gate.note, n) for n in range(3)]
    turns(scheduler, "slow")
    until(lambda: in_flight(scheduler) == 1)
    for n in range(3, 50):
        requests.append(work.submit(gate.note, n)) if n % 2 else work.post(gate.note, n)
    assert (queue_stats(scheduler)["parked"], in_flight(scheduler), other(1)) == (50, 1, 1)

    gate.open()
    assert all(outcome(it) is None for it in requests)
    assert gate.notes() == ["held", *map(str, range(50))]
    turns(scheduler, "normal")
    scheduler.shutdown()
    stats = queue_stats(scheduler)
    assert (stats["turned_slow"], stats["turned_normal"], stats["parked"]) == (1, 1, 0)
    slow, normal = (it.getMessage() for it in caplog.records if it.levelno == logging.WARNING)
    assert slow.startswith('queue "work" has turned slow: its jobs take')
    assert normal.startswith('queue "work" is normal again')


def test_a_queue_with_no_threshold_is_never_slow(scheduler, queue, gate):
    work = queue(apply)
    work(echo, 1)
    gate.occupy(work)
    time.sleep(MOMENT)
    assert queue_stats(scheduler)["state"] == "normal"


def test_parked_requests_stay_out_of_flight_after_a_recovery(scheduler, queue, gate):
    scheduler.set(max_in_flight=2)
    work = queue(apply, slow_threshold=0.01)
    gate.occupy(work)
    turns(scheduler, "slow")
    parked = [work.submit(echo, n) for n in range(5)]
    scheduler.set("work", slow_threshold=None)
    turns(scheduler, "normal")
    work.submit(echo, 5)
    assert attempt(work.submit, echo, 6) is tymeac.OverloadedError
    assert parked[2].cancel()
    stats = queue_stats(scheduler)
    assert (stats["waiting"], stats["parked"], in_flight(scheduler)) == ([0, 5], 4, 2)


def test_what_waits_behind_a_backlog_is_parked_too(scheduler, queue, gate):
    scheduler.set(max_in_flight=2)
    work = queue(apply, slow_threshold=0.01)
    gate.occupy(work)
    turns(scheduler, "slow")
    for _ in range(50):
        work.post(int)
    scheduler.pause("work")
    gate.open()
    until(lambda: in_flight(scheduler) == 0)
    scheduler.set("work", slow_threshold=PATIENCE)
    until(lambda: queue_stats(scheduler)["turned_normal"])
    time.sleep(MOMENT)
    behind = [work.submit(echo, n) for n in range(20)]
    assert (queue_stats(scheduler)["parked"], in_flight(scheduler)) == (70, 0)
    scheduler.resume("work")
    assert [outcome(it) for it in behind] == list(range(20))
    scheduler.pause("work")
    assert [attempt(work.post, int) for _ in range(3)] == [None, None, tymeac.OverloadedError]


def test_both_options_can_be_set_when_the_trouble_has_begun(scheduler, queue, gate):
    work, other = queue(apply), queue(echo, "other", when_full="wait")
    list(work.map([int] * 1000))
    gate.occupy(work)
    for n in range(20):
        work.post(gate.note, n) if n % 2 else work.submit(gate.note, n)
    scheduler.set(max_in_flight=5)
    scheduler.set("work", slow_threshold=0.02)
    assert other.options(timeout=PATIENCE)(1) == 1
    assert (queue_stats(scheduler)["parked"], in_flight(scheduler)) == (20, 1)


def test_a_caller_that_waits_for_room_is_parked_when_its_queue_turns_slow(scheduler, queue, gate):
    scheduler.set(max_in_flight=1)
    work = queue(apply, slow_threshold=0.1, when_full="wait", timeout=PATIENCE)
    gate.occupy(work)
    assert not work.submit(echo, 1).done()
    assert queue_stats(scheduler)["state"] == "slow"


def overlap(seconds):
    storage = tymeac.job().scheduler.storage
    running = storage.add("running")
    time.sleep(seconds)
    storage.add("running", -1)
    return running


def test_a_slow_queue_uses_slow_workers_and_all_of_them_once_it_has_recovered(scheduler, queue):
    work = queue(overlap, min_workers=4, max_workers=4, slow_workers=2, slow_threshold=0.03)
    list(work.map([0.1] * 4))
    turns(scheduler, "slow")
    until(lambda: len(worker_states(scheduler)) == 2)
    assert max(work.map([0.05] * 8)) == 2
    assert max(work.map([0.005] * 200)) == 4
    assert queue_stats(scheduler)["state"] == "normal"


def test_jobs_that_end_by_run_timeout_make_it_slow_and_stuck_threads_let_it_recover(
    scheduler, queue, gate
):
    work = queue(apply, max_workers=2, slow_workers=1, slow_threshold=0.2, run_timeout=0.3)
    assert outcome(work.submit(gate.hold)) == tymeac.RunTimeoutError
    turns(scheduler, "slow")
    until(lambda: work(echo, 1) and queue_stats(scheduler)["state"] == "normal")


def test_deferred_jobs_count_as_running(scheduler, queue, gate):
    work = queue(apply_async, slow_threshold=0.02, max_deferred=1)
    gate.occupy_async(work)
    turns(scheduler, "slow")
    work.submit(gate.hold_async)
    assert (queue_stats(scheduler)["parked"], in_flight(scheduler)) == (1, 1)


def test_a_request_is_parked_when_it_comes_to_its_slow_part(
    scheduler, mixed_queue, gate, second_gate
):
    scheduler.set(max_in_flight=2)
    mixed_queue(second_gate.hold, "first")
    work = mixed_queue(lambda *_: gate.hold(), slow_threshold=0.01)
    order = scheduler.add_function("order", ["first", "work"], after={"work": ["first"]})
    work.submit()
    turns(scheduler, "slow")
    request = order.submit()
    assert attempt(order.submit) is tymeac.OverloadedError
    second_gate.open()
    until(lambda: in_flight(scheduler) == 1)
    later = order.submit()
    gate.open()
    assert outcome(request) == outcome(later) == {"first": "held", "work": "held"}
    assert in_flight(scheduler) == 0


def test_a_shutdown_finishes_what_is_parked(scheduler, queue):
    work = queue(time.sleep, slow_threshold=0.001, slow_workers=1, max_workers=3)
    work(0.01)
    turns(scheduler, "slow")
    requests = [work.submit(0.005) for _ in range(20)]
    scheduler.shutdown()
    assert [it.result(0) for it in requests] == [None] * 20


@pytest.mark.parametrize("is_held", [False, True])
def test_requests_of_several_parts_that_are_older_than_the_options_are_parked(
    scheduler, mixed_queue, gate, is_held
):
    first, work = mixed_queue(int, "first"), mixed_queue(lambda *_: gate.hold())
    order = scheduler.add_function("order", ["first", "work"], after={"work": ["first"]})
    work.submit()
    gate.await_notes()
    scheduler.pause("first")
    requests = [order.submit() for _ in range(20)]
    if not is_held:
        scheduler.resume("first")
        requests[-1].parts["first"].result()
    scheduler.set(max_in_flight=5)
    scheduler.set("work", slow_threshold=0.02)
    turns(scheduler, "slow")
    scheduler.resume("first")
    until(lambda: in_flight(scheduler) == 1, patience=5)
    assert first() == 0


def test_a_slow_part_that_is_skipped_parks_nothing(scheduler, mixed_queue, gate):
    mixed_queue(throw, "first")
    mixed_queue(lambda _: gate.hold(), "other")
    work = mixed_queue(lambda *_: gate.hold(), slow_threshold=0.01)
    order = scheduler.add_function("order", ["first", "other", "work"], after={"work": ["first"]})
    work.submit()
    turns(scheduler, "slow")
    order.submit(KeyError()).parts["work"].wait()
    time.sleep(MOMENT)
    assert in_flight(scheduler) == 2
