"""Requests with the same key are the same work."""

import asyncio
import random
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from kit import (
    MOMENT,
    PATIENCE,
    apply,
    assert_collected,
    crash,
    echo,
    outcome,
    outcomes,
    queue_stats,
    throw,
    until,
)

import tymeac


def duplicates(scheduler, function="work"):
    return scheduler.stats()["functions"][function]["duplicates"]


@pytest.mark.parametrize("when_full", ["reject", "wait"])
def test_32_racing_threads_run_the_handler_once_and_all_get_its_result(
    scheduler, queue, gate, when_full
):
    scheduler.set(max_in_flight=1, max_kept=1)  # So that none can get in by itself.
    work = queue(gate.hold, max_workers=4, capacity=1, when_full=when_full).options(key="k")
    barrier = threading.Barrier(32)

    def ask(n):
        barrier.wait()
        return [work, lambda n: work.submit(n).result(), lambda n: work.delegate(n).result()][
            n % 3
        ](n)

    with ThreadPoolExecutor(32) as pool:
        results = pool.map(ask, range(32))
        until(lambda: duplicates(scheduler) == 31)
        gate.open()
        [first] = set(results)
    assert gate.notes() == [str(first)]


def test_a_duplicate_says_so_and_has_the_id_of_the_first(queue, gate):
    work = queue(apply)
    first = gate.occupy(work.options(key="a"))
    second, other, plain = (work.options(key=key).submit(echo, 2) for key in ("a", "b", None))
    assert [it.duplicate for it in (first, second, other, plain)] == [False, True, False, False]
    assert first.id == second.id != other.id
    assert second.running()
    assert not other.running()
    gate.open()
    assert [outcome(it) for it in (first, second, other, plain)] == ["held", "held", 2, 2]


def test_a_key_is_free_as_soon_as_its_request_has_ended(queue):
    work = queue(echo).options(key="k")
    assert [work(n) for n in range(2000)] == list(range(2000))


def test_each_function_has_its_own_keys(queue, gate):
    gate.occupy(queue(apply).options(key="k"))
    assert queue(echo, "other").options(key="k")(1) == 1


def test_a_number_is_the_same_key_as_its_digits_and_none_lifts_one(queue, gate):
    work = queue(apply).options(key=7)
    gate.occupy(work)
    assert work.options(key="7").submit(echo, 1).duplicate
    assert not work.options(key=None).submit(echo, 1).duplicate
    work.options(key="none").submit(echo, 1)
    assert work.options(key="none").submit(echo, 1).duplicate


@pytest.mark.parametrize(
    ("key", "error", "words"),
    [
        ("", ValueError, "empty"),
        ("x" * 4097, ValueError, "4096"),
        ("a\0b", ValueError, "NUL"),
        (b"k", TypeError, "str or an int, not a bytes"),
        (True, TypeError, "not a bool"),
        (1.0, TypeError, "not a float"),
    ],
)
def test_a_bad_key_is_refused_by_name(thread_queue, key, error, words):
    with pytest.raises(error, match=words):
        thread_queue(echo).options(key=key)


def test_all_share_a_failure(scheduler, queue):
    work = queue(throw).options(key="k")
    scheduler.pause("work")
    requests = [work.submit(KeyError(n)) for n in range(3)]
    scheduler.resume("work")
    assert [repr(it.exception(PATIENCE)) for it in requests] == ["KeyError(0)"] * 3


def test_all_share_a_crash(scheduler, process_queue):
    work = process_queue(crash).options(key="k")
    scheduler.pause("work")
    requests = [work.submit("abort") for _ in range(2)]
    scheduler.resume("work")
    assert [outcome(it) for it in requests] == [tymeac.WorkerCrashError] * 2


def test_each_holder_has_its_own_cancel_and_the_last_withdraws_the_work(scheduler, queue, gate):
    work = queue(apply)
    gate.occupy(work)
    a, b, c, d = (work.options(key=key).submit(gate.note, key) for key in "xxyy")
    assert a.cancel()
    assert c.cancel()
    assert queue_stats(scheduler)["waiting"] == [0, 2]
    assert d.cancel()
    assert queue_stats(scheduler)["waiting"] == [0, 1]
    again = work.options(key="y").submit(echo, 5)
    gate.open()
    cancelled = tymeac.CancelledError
    assert [outcome(it) for it in (a, b, c, d, again)] == [cancelled, None, cancelled, cancelled, 5]
    assert gate.notes() == ["held", "x"]


def test_a_forced_cancel_reaches_the_job_only_from_its_last_holder(queue, gate, isolation):
    work = queue(apply).options(key="k")
    first, second = (work.submit(gate.hold_until_cancelled) for _ in range(2))
    gate.await_notes()
    assert first.cancel(force=True)
    assert first.cancel(force=True)
    assert not second.wait(MOMENT)
    assert not second.cancel()
    assert second.cancel(force=True)
    assert work(echo, 1) == 1
    assert gate.notes() == (["held", "told"] if isolation == "thread" else ["held"])


def test_each_holder_has_its_own_clock(scheduler, queue, gate):
    work = queue(apply)
    gate.occupy(work)
    hasty = work.options(key="a", timeout=0.01).submit(echo, 1)
    patient = work.options(key="a").submit(echo, 2)
    alone = work.options(key="b", timeout=0.01).submit(gate.note, "ran")
    assert outcome(hasty) == outcome(alone) == tymeac.RequestTimeoutError
    assert 'queue "work"' in str(hasty.exception())
    gate.open()
    assert outcome(patient) == 1
    scheduler.shutdown()
    assert gate.notes() == ["held"]


def test_a_retry_after_a_timeout_picks_up_the_job_that_is_still_running(queue, gate):
    work = queue(apply, max_workers=2).options(key="k")
    work(echo, 0)
    first = gate.occupy(work.options(timeout=0.5))
    assert outcome(first) == tymeac.RequestTimeoutError
    retry = work.submit(gate.note, "twice")
    gate.open()
    assert (outcome(retry), retry.duplicate, gate.notes()) == ("held", True, ["held"])


@pytest.mark.parametrize("post_is_first", [True, False])
def test_a_post_never_leaves_and_its_failure_is_stalled_once(scheduler, queue, post_is_first):
    work = queue(throw).options(key="k")
    scheduler.pause("work")
    if post_is_first:
        work.options(timeout=0.001).post(KeyError())
    request = work.submit(KeyError())
    work.post(KeyError())
    assert request.cancel()
    time.sleep(MOMENT)
    scheduler.resume("work")
    scheduler.shutdown()
    [stalled] = scheduler.stalled()
    assert (stalled.id, type(stalled.error)) == (request.id, KeyError)
    assert queue_stats(scheduler)["accepted"] == 1


def test_a_function_of_several_parts_holds_its_key_until_all_have_ended(
    scheduler, mixed_queue, gate
):
    mixed_queue(gate.hold, "a")
    mixed_queue(lambda _, n: n, "b")
    both = scheduler.add_function("both", ["a", "b"], after={"b": ["a"]}).options(key="k")
    first = both.submit(1)
    gate.await_notes()
    assert first.cancel()
    late = both.submit(2)
    assert (late.duplicate, outcome(late)) == (True, tymeac.CancelledError)
    gate.open()
    assert outcome(first.parts["a"]) == 1
    assert both(3) == {"a": 3, "b": 3}


@pytest.mark.parametrize("force", [False, True])
def test_one_holder_cannot_cancel_a_part_for_the_others(scheduler, queue, force):
    queue(abs), queue(str, "text"), scheduler.pause("work")
    both = scheduler.add_function("both", ["work", "text"]).options(key="k")
    first, second = both.submit(-1), both.submit(-1)
    assert not second.parts["work"].cancel(force=force)
    scheduler.resume("work")
    assert outcome(first) == outcome(second) == {"work": 1, "text": "-1"}


def test_duplicates_share_parts_and_an_agent(scheduler, mixed_queue, gate):
    mixed_queue(gate.hold, "a")
    mixed_queue(lambda n: [n], "b")
    mixed_queue(outcomes, "agent")
    work = scheduler.add_function("f", ["a", "b"], agent="agent").options(key="k")
    first, second = work.submit(1), work.submit(2)
    assert outcome(second.parts["b"]) == outcome(first.parts["b"]) == [1]
    gate.open()
    assert outcome(first) == outcome(second) == {"a": 1, "b": [1]}


@pytest.mark.parametrize("is_heard", [True, False])
def test_an_agents_failure_is_stalled_only_if_no_holder_is_left(scheduler, queue, gate, is_heard):
    queue(gate.hold)
    queue(lambda *_: 1 / 0, "agent")
    work = scheduler.add_function("f", ["work"], agent="agent").options(key="k")
    requests = [work.submit(), work.submit()][: int(is_heard)]
    gate.open()
    scheduler.shutdown()
    assert [outcome(it) for it in requests] == [ZeroDivisionError] * is_heard
    assert len(scheduler.stalled()) == (not is_heard)


def join_from_handler(function, *args):
    request = tymeac.job().scheduler[function].options(key="k").submit(*args)
    return request.duplicate, outcome(request), outcomes(request.parts)


@pytest.mark.parametrize(
    ("handler", "expected"),
    [(lambda n: {"n": n}, {"n": 1}), (lambda n: {}[n], KeyError)],
    ids=["result", "exception"],
)
@pytest.mark.parametrize("function", ["work", "with agent"])
def test_a_worker_process_shares_what_a_thread_made_for_the_host(
    scheduler, thread_queue, process_queue, handler, expected, function
):
    thread_queue(handler)
    thread_queue(lambda parts, _: parts["work"].result(), "agent")
    scheduler.add_function("with agent", ["work"], agent="agent")
    scheduler.pause("work")
    first = scheduler[function].options(key="k").submit(1)
    second = process_queue(join_from_handler, "front").submit(function, 2)
    until(lambda: duplicates(scheduler, function))
    scheduler.resume("work")
    assert outcome(first) == expected
    assert outcome(second) == (True, expected, dict.fromkeys(first.parts, expected))


def test_a_result_that_cannot_be_pickled_fails_only_the_holder_in_a_process(
    scheduler, thread_queue, process_queue
):
    lock = threading.Lock()
    work = thread_queue(lambda: lock)
    scheduler.pause("work")
    first = work.options(key="k").submit()
    second = process_queue(join_from_handler, "front").submit("work")
    until(lambda: duplicates(scheduler))
    scheduler.resume("work")
    assert (outcome(first), outcome(second)[1]) == (lock, TypeError)


def call_own_key():
    return tymeac.job().scheduler["work"].options(key="k")()


def test_a_handler_that_waits_for_its_own_key_is_a_deadlock(queue):
    work = queue(call_own_key, max_workers=2).options(key="k")
    assert outcome(work.submit()) == tymeac.DeadlockError


def test_a_cancelled_task_leaves_the_work_to_the_others(queue, gate):
    work = queue(gate.hold).options(key="k")

    async def main():
        tasks = [asyncio.ensure_future(work.submit(n)) for n in range(2)]
        await asyncio.to_thread(gate.await_notes)
        tasks[0].cancel()
        await asyncio.wait(tasks[:1])
        gate.open()
        return await tasks[1]

    assert asyncio.run(main()) == 0


def test_a_shutdown_refuses_duplicates_and_ends_every_holder(scheduler, process_queue, gate):
    work = process_queue(gate.hold).options(key="k")
    requests = [work.submit(), work.submit()]
    scheduler.shutdown(0)
    assert [it.done() and outcome(it) for it in requests] == [tymeac.ShutdownError] * 2
    with pytest.raises(tymeac.ShutdownError):
        work.submit()


class Thing:
    pass


def test_a_shared_exception_that_refers_to_its_request_is_collected(scheduler, thread_queue):
    work = thread_queue(lambda: 1 / 0).options(key="k")

    def fail():
        thing = Thing()
        scheduler.pause("work")
        requests = [work.submit(), work.submit()]
        scheduler.resume("work")
        for request in requests:
            with pytest.raises(ZeroDivisionError):
                request.result()
        return weakref.ref(thing)

    assert_collected(fail())


@pytest.mark.parametrize("kind", [tymeac.ThreadPoolExecutor, tymeac.ProcessPoolExecutor])
def test_an_executor_takes_keys(kind, gate):
    with kind(2) as executor:
        futures = [executor.options(key="k").submit(gate.hold, [n]) for n in range(2)]
        gate.open()
    assert [it.result() for it in futures] == [[0], [0]]


def test_racing_holders_never_get_a_cancel_or_a_timeout_that_is_not_their_own(scheduler, queue):
    work = queue(echo, max_workers=2)

    def churn(seed):
        chance = random.Random(seed)
        for _ in range(1500):
            key, fate = chance.randrange(3), chance.choice([None, None, "cancel", "timeout"])
            request = work.options(key=key, timeout=1e-4 if fate == "timeout" else None).submit(key)
            was_cancelled = fate == "cancel" and request.cancel()
            allowed = {key, tymeac.RequestTimeoutError} if fate == "timeout" else {key}
            assert outcome(request) in ({tymeac.CancelledError} if was_cancelled else allowed)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(churn, range(6)))
    scheduler.shutdown()
    stats = queue_stats(scheduler)
    assert stats["completed"] + stats["failed"] == stats["accepted"] == 9000 - duplicates(scheduler)


def test_of_several_posts_the_first_is_stalled(scheduler, queue):
    work = queue(throw).options(key="k")
    scheduler.pause("work")
    work.post(KeyError())
    work.post(IndexError())
    scheduler.resume("work")
    until(scheduler.stalled)[0].retry()
    assert type(until(scheduler.stalled)[0].error) is KeyError


@pytest.mark.parametrize("post_is_first", [True, False])
def test_a_stalled_post_counts_against_max_bytes(scheduler, process_queue, post_is_first):
    work = process_queue(int).options(key="k")
    scheduler.pause("work")
    if not post_is_first:
        work.submit(b"x")
    work.post(b"x" * (1 << 20))
    scheduler.resume("work")
    [stalled] = until(scheduler.stalled)
    assert scheduler.stats()["held_bytes"] >> 20 == 1
    stalled.purge()
    del stalled
    until(lambda: scheduler.stats()["held_bytes"] == 0)


def test_the_failure_of_a_post_that_comes_at_the_last_moment_is_stalled(
    scheduler, thread_queue, process_queue
):
    process_queue(int, "a")
    thread_queue(str, "b")
    both = scheduler.add_function("both", ["a", "b"]).options(key="k")
    for _ in range(3000):
        request = both.submit("x")
        while not all(part.done() for part in request.parts.values()):
            time.sleep(0)
        both.post("x")
        until(lambda: scheduler.stats()["in_flight"] == 0)
        until(scheduler.stalled, patience=5)[0].purge()


def test_once_when_full_is_reject_nobody_waits_behind_an_earlier_caller(scheduler, queue):
    work = queue(echo, capacity=1, when_full="wait")
    scheduler.pause("work")
    work.submit(0)
    with ThreadPoolExecutor(2) as pool:
        try:
            earlier = pool.submit(work.options(key="k"), 1)
            time.sleep(MOMENT)
            scheduler.set("work", when_full="reject")
            later = pool.submit(work.options(key="k").submit, 2)
            assert type(later.exception(5)) is tymeac.WaitListFullError
        finally:
            scheduler.resume("work")
    assert earlier.result() == 1


def test_a_forced_cancel_in_a_forked_copy_leaves_the_work_alone(host, gate):
    source = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        work = queue(gate.hold).options(key="k")
        first = work.submit()
        gate.await_notes()
        late = work.options(timeout=0.2).submit()
        assert first.cancel() and late.wait()
        if (child := os.fork()) == 0:
            late.cancel(force=True)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        retry = work.submit()
        time.sleep(kit.MOMENT)
        gate.open()
        print(retry.duplicate, retry.result())
    """
    assert host(source, "process").finish() == (0, "True held\n", "")
