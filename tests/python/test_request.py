"""A request is a real `Future`, and can be awaited."""

import asyncio
import concurrent.futures as futures
import threading
from queue import SimpleQueue

import pytest
from kit import PATIENCE, apply, echo, throw

import tymeac


def states(request):
    return request.running(), request.done(), request.cancelled()


def test_a_request_goes_through_the_states_of_a_future(queue, gate):
    work = queue(apply)
    first, second = gate.occupy(work), work.submit(echo, 1)
    assert isinstance(first, futures.Future)
    assert states(first) == (True, False, False)
    assert states(second) == (False, False, False)
    assert second.cancel() and second.cancel()
    assert states(second) == (False, True, True)
    for read in (second.result, second.exception):
        with pytest.raises(futures.CancelledError):
            read()
    gate.open()
    assert (first.result(), first.exception()) == ("held", None)
    assert states(first) == (False, True, False)
    assert first.id in repr(first)


def test_a_wait_that_times_out_leaves_the_request_alone(queue, gate):
    request = gate.occupy(queue(apply))
    for timeout in (-1, 0, 0.01):
        assert not request.wait(timeout)
        for read in (request.result, request.exception):
            with pytest.raises(futures.TimeoutError):
                read(timeout=timeout)
    gate.open()
    assert request.result(float("inf")) == "held"


def test_result_raises_the_very_exception_that_exception_returns(queue):
    request = queue(throw).submit(KeyError("absent"))
    for _ in range(2):
        with pytest.raises(KeyError) as caught:
            request.result()
        assert caught.value is request.exception()


def test_only_the_scheduler_can_set_an_outcome(thread_queue):
    with pytest.raises(futures.InvalidStateError):
        thread_queue(echo).submit(1).set_result(2)


def test_wait_takes_requests_among_other_futures(queue, gate):
    work, other = queue(apply), futures.Future()
    held, cancelled = gate.occupy(work), work.submit(echo, 1)
    everything = {held, cancelled, other}
    assert futures.wait(everything, timeout=0.01).not_done == everything
    cancelled.cancel()
    assert futures.wait(everything, return_when=futures.FIRST_COMPLETED).done == {cancelled}
    other.set_result(None)
    gate.open()
    assert futures.wait(everything).done == everything


def test_wait_returns_at_the_first_exception(queue, gate):
    work = queue(apply)
    fine, failing = work.submit(echo, 1), work.submit(throw, KeyError())
    held = work.submit(gate.hold)
    done, pending = futures.wait([fine, failing, held], PATIENCE, futures.FIRST_EXCEPTION)
    assert failing in done
    assert held in pending


def test_as_completed_yields_each_request_once(queue):
    work = queue(echo, max_workers=2)
    for _ in range(20):
        requests = [work.submit(n) for n in range(100)]
        results = [it.result(0) for it in futures.as_completed(requests, PATIENCE)]
        assert sorted(results) == list(range(100))


def test_as_completed_does_not_wait_for_an_earlier_request(queue, gate):
    work = queue(apply, max_workers=2)
    slow, quick = gate.occupy(work), work.submit(echo, 1)
    completed = futures.as_completed([slow, quick], PATIENCE)
    assert next(completed) is quick
    gate.open()
    assert list(completed) == [slow]


@pytest.mark.parametrize("fails", [False, True])
def test_many_threads_read_the_same_outcome(queue, fails):
    work, together = queue(throw if fails else echo), threading.Barrier(8)

    def read(request):
        together.wait(PATIENCE)
        return request.exception() or request.result()

    with futures.ThreadPoolExecutor(8) as readers:
        for n in range(50):
            first, *others = readers.map(read, [work.submit(KeyError(n))] * 8)
            assert first.args == (n,)
            assert all(other is first for other in others)


# Callbacks


def test_callbacks_run_once_each_and_in_order(scheduler, queue, gate):
    seen = []
    with scheduler:
        request = gate.occupy(queue(apply))
        for n in range(5):
            request.add_done_callback(lambda it, n=n: seen.append((n, it, it.result(0))))
        gate.open()
    assert seen == [(n, request, "held") for n in range(5)]


def test_a_callback_added_after_the_end_runs_at_once(queue):
    request, seen = queue(echo).submit(1), []
    request.wait()
    request.add_done_callback(lambda _: seen.append(threading.current_thread()))
    assert seen == [threading.current_thread()]


def test_a_callback_hears_of_a_cancel(queue, gate):
    work, seen = queue(apply), SimpleQueue()
    gate.occupy(work)
    request = work.submit(echo, 1)
    request.add_done_callback(seen.put)
    request.cancel()
    assert seen.get(timeout=PATIENCE).cancelled()


def test_a_callback_that_raises_is_logged_and_the_next_runs(queue, gate, caplog):
    request, seen = gate.occupy(queue(apply)), SimpleQueue()
    request.add_done_callback(lambda _: 1 / 0)
    request.add_done_callback(seen.put)
    gate.open()
    assert seen.get(timeout=PATIENCE) is request
    assert "ZeroDivisionError" in caplog.text


def test_callbacks_that_block_hold_up_no_other_request(queue, gate):
    work, release, seen = queue(apply), threading.Event(), SimpleQueue()
    gate.occupy(work)
    for n in range(8):
        work.submit(echo, n).add_done_callback(lambda _: release.wait())
    later = work.submit(echo, "later")
    later.add_done_callback(seen.put)
    gate.open()
    try:
        assert seen.get(timeout=PATIENCE) is later
        assert work(echo, 1) == 1
    finally:
        release.set()


def test_a_callback_that_blocks_does_not_hide_its_request_from_wait(thread_queue, gate):
    request, release = gate.occupy(thread_queue(apply)), threading.Event()
    request.add_done_callback(lambda _: release.wait())
    opener = threading.Timer(0.05, gate.open)  # So that `wait` has most likely begun.
    opener.start()
    try:
        assert futures.wait([request], 5).done == {request}
    finally:
        release.set()
        opener.join()


def test_a_callback_can_submit_and_wait(queue, gate):
    work, seen = queue(apply), SimpleQueue()
    gate.occupy(work).add_done_callback(lambda it: seen.put(work(len, it.result())))
    gate.open()
    assert seen.get(timeout=PATIENCE) == len("held")


# asyncio


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


async def awaited(request):
    return await request


def test_await_gives_the_result_or_raises(queue):
    work = queue(int)

    async def main():
        request = work.submit("1")
        assert await request == await request == await asyncio.wrap_future(work.submit("1")) == 1
        with pytest.raises(ValueError, match="'x'"):
            await work.submit("x")
        with pytest.raises(ValueError, match="'x'"):
            await asyncio.wrap_future(work.submit("x"))
        assert await asyncio.gather(*map(work.submit, range(1_000))) == list(range(1_000))

    run(main())


def test_tasks_can_share_a_request_without_blocking_their_loop(queue, gate):
    request = queue(gate.hold).submit()

    async def main():
        tasks = [asyncio.create_task(awaited(request)) for _ in range(3)]
        await asyncio.sleep(0)
        gate.open()
        return await asyncio.gather(*tasks)

    assert run(main()) == ["held"] * 3


def test_wait_for_withdraws_a_waiting_request(queue, gate):
    work = queue(apply)
    gate.occupy(work)
    request = work.submit(echo, 1)

    async def main():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(request, 0.05)

    run(main())
    assert request.cancelled()


@pytest.mark.parametrize("adapt", [awaited, asyncio.wrap_future])
@pytest.mark.parametrize("side", ["task", "request"])
def test_a_cancel_passes_both_ways(queue, gate, adapt, side):
    work = queue(apply)
    gate.occupy(work)
    request = work.submit(echo, 1)

    async def main():
        task = asyncio.ensure_future(adapt(request))
        await asyncio.sleep(0)
        (task if side == "task" else request).cancel()
        await asyncio.wait([task])
        assert task.cancelled()

    run(main())
    assert request.cancelled()


def test_loops_on_several_threads_await_at_once(queue):
    work = queue(echo)

    async def main(loop):
        return [await work.submit((loop, n)) for n in range(100)]

    with futures.ThreadPoolExecutor(4) as threads:
        results = list(threads.map(run, map(main, range(12))))
    assert results == [[(loop, n) for n in range(100)] for loop in range(12)]


def test_a_request_outlives_the_loop_that_awaited_it(queue, gate):
    request = gate.occupy(queue(apply))
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(request, 0.01))
    gate.open()
    assert run(awaited(request)) == "held"


def test_an_awaited_request_hears_of_its_clock(queue, gate):
    with pytest.raises(tymeac.RequestTimeoutError):
        run(awaited(queue(gate.hold, timeout=0.05).submit()))
