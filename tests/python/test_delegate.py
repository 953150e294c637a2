"""`delegate`, `fetch` and `exists`."""

import asyncio
import os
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
    attempt,
    echo,
    outcome,
    outcomes,
    process_status,
    throw,
    until,
)

import tymeac

NEVER_WAIT = {"sync_min": 0, "sync_max": 0}
ALWAYS_WAIT = {"sync_slow": 10 * PATIENCE}


def function_stats(scheduler, function="work"):
    return scheduler.stats()["functions"][function]


def pending(scheduler, function, *args):
    """A request that was returned pending, and has ended since."""
    scheduler.pause(function.name)
    request = function.delegate(*args)
    scheduler.resume(function.name)
    assert request.wait(PATIENCE)
    return request


def test_under_light_load_it_returns_finished_and_keeps_nothing(scheduler, queue):
    work = queue(apply, sync_min=1, sync_max=1, **ALWAYS_WAIT)
    for n in range(500):
        request = work.delegate(echo, n)
        assert request.done()
        assert request.result() == n
    assert isinstance(work.delegate(throw, KeyError()).exception(0), KeyError)
    assert not work.exists(request.id)
    assert scheduler.stats()["kept"] == 0


def test_at_its_limit_it_returns_at_once(scheduler, queue, gate):
    work = queue(gate.hold, sync_min=2, sync_max=2, **ALWAYS_WAIT)
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(work.delegate, n) for n in range(2)]
        until(lambda: function_stats(scheduler)["kept"] == 2)
        third = work.delegate(2)
        assert not any(it.done() for it in (*waiting, third))
        gate.open()
    assert [it.result().result(0) for it in waiting] == [0, 1]
    assert outcome(work.fetch(third.id)) == 2


def test_it_waits_for_no_longer_than_sync_slow(queue, gate):
    began = time.monotonic()
    assert not queue(gate.hold, sync_slow=0.05).delegate().done()
    assert time.monotonic() - began >= 0.05


def test_it_does_not_wait_if_the_estimate_is_longer(queue, gate):
    work = queue(apply, **ALWAYS_WAIT)
    work(time.sleep, 0.1)
    gate.occupy(work)
    ahead = [work.submit(echo, 0) for _ in range(100 * ALWAYS_WAIT["sync_slow"])]
    assert work.delegate(echo, 1).eta() > ALWAYS_WAIT["sync_slow"]
    assert all(it.cancel() for it in ahead)


def test_the_limit_falls_under_slow_work_and_climbs_back_within_its_bounds(scheduler, queue):
    work = queue(time.sleep, max_workers=4, sync_min=15, sync_max=25, sync_slow="1ms")
    assert function_stats(scheduler)["sync_limit"] == 20
    for request in [work.delegate(0.002) for _ in range(100)]:
        request.result()
    assert function_stats(scheduler)["sync_limit"] == 15
    scheduler.set("work", sync_fast=PATIENCE, **ALWAYS_WAIT)
    for _ in range(150):
        work.delegate(0)
    assert function_stats(scheduler)["sync_limit"] == 25


def test_bounds_that_cross_are_refused(thread_queue):
    with pytest.raises(ValueError, match=r"sync_min \(3\) is above sync_max \(2\)"):
        thread_queue(echo, sync_max=2)


@pytest.mark.parametrize("by", ["id", "key"])
def test_fetch_forgets_a_request_once_it_has_returned_it_finished(queue, gate, by):
    work = queue(gate.hold, **NEVER_WAIT)
    request = work.options(key=7).delegate([1])
    sought = {"id": request.id} if by == "id" else {"key": 7}
    early = work.fetch(**sought)
    assert (early.done(), early.id) == (False, request.id)
    gate.open()
    assert outcome(early) == outcome(request) == [1]
    assert work.fetch(**sought, keep=True).result(0) == [1]
    assert work.exists(**sought)
    assert work.fetch(**sought).result(0) == [1]
    assert not work.exists(request.id)
    assert not work.exists(key="7")
    with pytest.raises(tymeac.NotFoundError, match="fetched finished"):
        work.fetch(**sought)


def test_a_failure_is_fetched_like_a_result(scheduler, queue):
    work = queue(throw, **NEVER_WAIT)
    with pytest.raises(KeyError, match="lost"):
        work.fetch(pending(scheduler, work, KeyError("lost")).id).result()


@pytest.mark.parametrize("id", ["0" * 32, "", "nonsense", "\x1b[31m" * 100_000])
def test_an_unknown_id_gets_a_clear_error(thread_queue, id):
    work = thread_queue(echo)
    with pytest.raises(tymeac.NotFoundError, match=r'"work": no request is kept.*keep_for') as it:
        work.fetch(id)
    assert len(str(it.value)) < 1000
    assert "\x1b" not in str(it.value)
    assert not work.exists(id)


def test_fetch_takes_an_id_or_a_key(thread_queue):
    work = thread_queue(echo)
    for wrong in (work.fetch, work.exists, lambda: work.fetch("id", key="key")):
        with pytest.raises(TypeError, match="either"):
            wrong()


def test_however_often_a_key_is_delegated_it_runs_once_and_is_kept_once(scheduler, queue, gate):
    work = queue(gate.hold, **NEVER_WAIT)
    requests = [work.options(key="user").delegate(n) for n in range(5)]
    assert function_stats(scheduler)["kept"] == len({it.id for it in requests}) == 1
    gate.open()
    assert [outcome(it) for it in requests] == [0] * 5
    assert work.fetch(key="user").result(0) == 0
    assert (scheduler.stats()["kept"], gate.notes()) == (0, ["0"])


def test_a_key_finds_its_latest_request_and_an_id_its_own(scheduler, queue):
    work = queue(echo, **NEVER_WAIT).options(key="k")
    old, new = (pending(scheduler, work, n) for n in range(2))
    assert work.fetch(key="k").id == new.id
    assert not work.exists(key="k")
    assert work.fetch(old.id).result(0) == 0


def test_cancelling_what_was_fetched_cancels_all_that_was_delegated(scheduler, queue, gate):
    work = queue(gate.note, **NEVER_WAIT).options(key="k")
    scheduler.pause("work")
    requests = [work.delegate("ran") for _ in range(2)]
    assert work.fetch(key="k").cancel()
    assert all(it.cancelled() for it in (*requests, work.fetch(key="k")))
    scheduler.shutdown()
    assert gate.notes() == []


@pytest.mark.parametrize("key", [None, "k"])
def test_fetch_gives_the_timeout_of_the_delegated_request(queue, gate, key):
    work = queue(gate.hold, **NEVER_WAIT)
    request = work.options(key=key, timeout=0.3).delegate()
    assert outcome(work.fetch(request.id, keep=True)) == tymeac.RequestTimeoutError
    assert isinstance(work.fetch(request.id).exception(0), tymeac.RequestTimeoutError)
    assert not work.exists(request.id)


class Thing:
    pass


@pytest.mark.parametrize("target", ["work", None], ids=["function", "scheduler"])
def test_an_unfetched_result_expires_and_is_freed(scheduler, thread_queue, target):
    work = thread_queue(Thing, **NEVER_WAIT)
    scheduler.set(target, keep_for="20ms")
    request = pending(scheduler, work)
    id, result = request.id, weakref.ref(request.result())
    del request
    assert_collected(result)
    with pytest.raises(tymeac.NotFoundError, match=r"keep_for \(20ms\)"):
        work.fetch(id)
    assert (function_stats(scheduler)["expired"], scheduler.stats()["kept"]) == (1, 0)


def test_keep_for_counts_from_the_end(queue, gate):
    work = queue(gate.hold, keep_for="1ms", **NEVER_WAIT)
    request = work.delegate()
    time.sleep(MOMENT)
    assert work.exists(request.id)


def resident_mib():
    return int(process_status(os.getpid(), "VmRSS")) >> 10


def test_kept_outputs_count_against_max_bytes_and_give_their_memory_back(scheduler, process_queue):
    scheduler.set(max_bytes="100MiB")
    work = process_queue(apply, **NEVER_WAIT)
    work(echo, 0)
    before = resident_mib()
    scheduler.set("work", keep_for=PATIENCE)
    first = pending(scheduler, work, bytes, 64 << 20).id
    until(lambda: scheduler.stats()["held_bytes"] == 64 << 20)
    with pytest.raises(tymeac.OverloadedError, match="max_bytes"):
        work.submit(len, bytes(40 << 20))
    assert len(work.fetch(first).result()) == 64 << 20
    scheduler.set("work", keep_for="50ms")
    pending(scheduler, work, bytes, 64 << 20)
    until(lambda: scheduler.stats()["held_bytes"] == 0 and resident_mib() < before + 20)


def test_polling_a_pending_request_takes_no_memory(thread_queue, gate):
    work = thread_queue(gate.hold, **NEVER_WAIT)
    id, before = work.delegate().id, resident_mib()
    assert not any(work.fetch(id).done() for _ in range(100_000))
    assert resident_mib() < before + 10


def test_past_max_kept_what_is_new_is_refused_and_nothing_is_dropped(scheduler, queue):
    scheduler.set(max_kept=2)
    work = queue(echo, **NEVER_WAIT)
    request = pending(scheduler, work, 1)
    scheduler.notify("key")
    for new in (lambda: work.delegate(2), lambda: scheduler.notify("key")):
        with pytest.raises(tymeac.OverloadedError, match=r"max_kept \(2\)"):
            new()
    assert work(3) == 3
    scheduler.set("work", when_full="wait")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(work.delegate, 4)
        time.sleep(MOMENT)
        assert not waiting.done()
        assert work.fetch(request.id).result() == 1
    assert outcome(waiting.result()) == 4


def test_a_refusal_leaves_nothing_behind(scheduler, queue):
    work = queue(echo, capacity=1, **NEVER_WAIT)
    scheduler.pause("work")
    work.submit(0)
    with pytest.raises(tymeac.WaitListFullError):
        work.options(key="k").delegate(1)
    assert (function_stats(scheduler)["delegated"], scheduler.stats()["kept"]) == (0, 0)


def test_outcomes_outlast_a_shutdown_but_not_the_next_start(scheduler, thread_queue):
    work = thread_queue(Thing, **NEVER_WAIT)
    id = pending(scheduler, work).id
    scheduler.shutdown()
    result = weakref.ref(work.fetch(id, keep=True).result(0))
    scheduler.start()
    assert not work.exists(id)
    assert_collected(result)


def test_a_function_of_several_parts_is_fetched_with_them(scheduler, mixed_queue, gate):
    mixed_queue(gate.hold, "a")
    mixed_queue(lambda n: [n], "b")
    both = scheduler.add_function("both", ["a", "b"], **NEVER_WAIT)
    id = both.delegate(1).id
    assert outcome(both.fetch(id).parts["b"]) == [1]
    gate.open()
    assert outcome(both.fetch(id)) == {"a": 1, "b": [1]}


def test_the_awaitable_form_waits_without_blocking_the_loop(queue, gate):
    work = queue(gate.hold, **ALWAYS_WAIT)

    async def main():
        task = asyncio.ensure_future(work.delegate_async(value=1))
        await asyncio.sleep(MOMENT)
        assert not task.done()
        gate.open()
        return await task

    request = asyncio.run(main())
    assert (request.result(0), work.exists(request.id)) == (1, False)


def test_a_delegated_request_outlasts_the_tasks_that_wait_for_it(scheduler, queue):
    work = queue(echo, sync_slow=0.01).options(key="k")
    scheduler.pause("work")

    async def main():
        request = await work.delegate_async(1)
        scheduler.set("work", **ALWAYS_WAIT)
        for waited in (request, work.fetch(request.id), work.delegate_async(2)):
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(waited, 0.01)
        scheduler.resume("work")
        return await work.fetch(key="k")

    assert asyncio.run(main()) == 1


def delegate_to(name, *args):
    function = tymeac.job().scheduler[name]
    request = function.delegate(*args)
    return request.id, request.done(), function.exists(request.id)


def fetch_from(name, id):
    request = tymeac.job().scheduler[name].fetch(id)
    return request.done() and (outcome(request), outcomes(request.parts))


def test_handlers_delegate_and_fetch_as_the_host_does(scheduler, mixed_queue):
    work, front = mixed_queue(echo, **ALWAYS_WAIT), mixed_queue(apply, "front")
    assert front(delegate_to, "work", 1)[1:] == (True, False)
    scheduler.set("work", **NEVER_WAIT)
    scheduler.pause("work")
    theirs, *state = front(delegate_to, "work", [2])
    assert (state, front(fetch_from, "work", theirs)) == ([False, True], False)
    ours = pending(scheduler, work, [3]).id
    assert front(fetch_from, "work", ours) == ([3], {"work": [3]})
    assert front(attempt, fetch_from, "work", ours) == tymeac.NotFoundError
    assert work.fetch(theirs).result(0) == [2]


def test_a_handler_that_delegates_to_its_own_queue_gets_a_ticket_and_no_deadlock(queue):
    work = queue(apply, sync_slow=1.1)
    id, is_done, _ = work(delegate_to, "work", echo, 1)
    assert (is_done, outcome(work.fetch(id))) == (False, 1)


def test_threads_that_fetch_together_get_the_result_or_a_clear_error(scheduler, thread_queue):
    work, barrier = thread_queue(lambda n: [n], **NEVER_WAIT), threading.Barrier(4)
    ids = [pending(scheduler, work, n).id for n in range(200)]

    def fetch_all(_):
        barrier.wait()
        return [attempt(lambda it: work.fetch(it).result(0), id) for id in ids]

    with ThreadPoolExecutor(4) as pool:
        for n, results in enumerate(zip(*pool.map(fetch_all, range(4)), strict=True)):
            assert [n] in results
            assert all(it in ([n], tymeac.NotFoundError) for it in results)


def test_kept_outputs_past_max_bytes_refuse_even_a_tiny_input(scheduler, process_queue):
    scheduler.set(max_bytes="256MiB")
    work = process_queue(bytes, **NEVER_WAIT)
    ids = [pending(scheduler, work, 129 << 20).id for _ in range(2)]
    until(lambda: scheduler.stats()["held_bytes"] > 256 << 20)
    with pytest.raises(tymeac.OverloadedError, match="max_bytes"):
        work.delegate()
    scheduler.set("work", when_full="wait")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(work.delegate)
        time.sleep(MOMENT)
        assert not waiting.done()
        work.fetch(ids[0])
    assert outcome(waiting.result()) == b""


def test_an_output_that_comes_after_the_timeout_counts_too(scheduler, process_queue, gate):
    work = process_queue(apply, **NEVER_WAIT).options(key="k")
    work.post(lambda: gate.hold() and bytes(1 << 20))
    gate.await_notes()

    def is_kept_after_its_timeout():
        """One that times out before `delegate` returns is returned finished, and is not kept."""
        assert outcome(work.options(timeout=0.001).delegate()) is tymeac.RequestTimeoutError
        return work.exists(key="k")

    until(is_kept_after_its_timeout)
    gate.open()
    until(lambda: scheduler.stats()["held_bytes"] == 1 << 20, patience=5)
    work.fetch(key="k")
    assert scheduler.stats()["held_bytes"] == 0


def test_a_duplicate_needs_room_under_max_kept_unless_its_work_is_kept(scheduler, queue):
    scheduler.set(max_kept=1)
    work = queue(echo, **NEVER_WAIT)
    scheduler.pause("work")
    for key in "ab":
        work.options(key=key).post(key)
    assert all(work.options(key="a").delegate().duplicate for _ in range(2))
    with pytest.raises(tymeac.OverloadedError, match="max_kept"):
        work.options(key="b").delegate()
    assert (scheduler.stats()["kept"], function_stats(scheduler)["delegated"]) == (1, 2)


def test_a_call_does_not_wait_behind_a_delegate_that_waits_for_max_kept(scheduler, queue):
    scheduler.set(max_kept=1)
    work = queue(echo, when_full="wait", **NEVER_WAIT)
    kept = pending(scheduler, work, 0)
    with ThreadPoolExecutor(1) as pool:
        try:
            waiting = pool.submit(work.options(key="k").delegate, 1)
            time.sleep(MOMENT)
            assert work.options(key="k", timeout=5)(2) == 2
        finally:
            work.fetch(kept.id)
    assert outcome(waiting.result()) == 1
