"""`notify` and `wait_for`."""

import asyncio
import os
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta

import pytest
from kit import MOMENT, PATIENCE, apply, attempt, echo, outcome, until

import tymeac


def test_a_notification_wakes_one_waiter_of_its_key_the_oldest_first(scheduler):
    other, *waiters = (scheduler.wait_for(key) for key in ("other", "key", "key", "key"))
    assert isinstance(other, tymeac.Request)
    for n, waiter in enumerate(waiters):
        assert not waiter.done()
        scheduler.notify("key", {"n": n})
        assert outcome(waiter) == {"n": n}
    assert not other.done()


def test_notifications_that_come_first_are_kept_in_order_and_given_out_once(scheduler):
    for n in range(3):
        scheduler.notify("key", n)
    assert [outcome(scheduler.wait_for("key", 0)) for _ in range(4)] == [
        *range(3),
        tymeac.RequestTimeoutError,
    ]


@pytest.mark.parametrize("timeout", [0.02, "20ms", timedelta(milliseconds=20)], ids=repr)
def test_a_wait_that_timed_out_takes_no_notification(scheduler, timeout):
    with pytest.raises(tymeac.RequestTimeoutError, match="licence"):
        scheduler.wait_for("licence", timeout).result(PATIENCE)
    scheduler.notify("licence", 1)
    assert outcome(scheduler.wait_for("licence")) == 1


def test_a_cancelled_wait_takes_no_notification(scheduler):
    first, second = scheduler.wait_for("key"), scheduler.wait_for("key")
    assert first.cancel()
    scheduler.notify("key", 1)
    assert [outcome(first), outcome(second)] == [tymeac.CancelledError, 1]


def test_a_dropped_wait_takes_no_notification_unless_it_has_a_callback(scheduler):
    seen = []
    scheduler.wait_for("key")
    scheduler.wait_for("key").add_done_callback(lambda it: seen.append(it.result()))
    scheduler.notify("key", 1)
    assert until(lambda: seen) == [1]


def test_a_wait_can_be_awaited_and_goes_with_its_task(scheduler):
    async def main():
        given_up = scheduler.wait_for("key")
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(given_up, MOMENT)
        asyncio.get_running_loop().call_soon(scheduler.notify, "key", 1)
        return await scheduler.wait_for("key", PATIENCE)

    assert asyncio.run(main()) == 1


def test_no_notification_is_lost_or_doubled_while_waits_time_out(scheduler):
    def take(_):
        while (value := outcome(scheduler.wait_for("key", 0.0001))) is tymeac.RequestTimeoutError:
            pass
        return value

    with ThreadPoolExecutor(4) as takers:
        taken = takers.map(take, range(300), timeout=PATIENCE)
        try:
            for n in range(300):
                scheduler.notify("key", n)
                scheduler.wait_for("pause").wait(0.0001)
            assert sorted(taken) == list(range(300))
        finally:
            scheduler.shutdown(0)


def test_the_value_is_a_copy_and_wrong_arguments_are_refused(scheduler):
    scheduler.notify("key", basket := ["apple"])
    basket.append("pear")
    assert outcome(scheduler.wait_for("key")) == ["apple"]
    waiter = scheduler.wait_for("key")
    assert attempt(scheduler.notify, "key", threading.Lock()) is TypeError
    assert attempt(scheduler.notify, 1, 1) is attempt(scheduler.wait_for, 1) is TypeError
    assert attempt(scheduler.wait_for, "key", "soon") is ValueError
    assert not waiter.done()


# Limits


def test_past_max_kept_a_new_notification_is_refused_and_none_is_dropped(scheduler):
    scheduler.set(max_kept=2)
    scheduler.notify("a", 1)
    scheduler.notify("b", 2)
    with pytest.raises(tymeac.OverloadedError, match="max_kept"):
        scheduler.notify("a", "refused")
    waiter = scheduler.wait_for("c")
    scheduler.notify("c", "needs no keeping")
    assert outcome(waiter) == "needs no keeping"
    assert outcome(scheduler.wait_for("a")) == 1
    scheduler.notify("a", 3)
    assert [outcome(scheduler.wait_for(key)) for key in "ba"] == [2, 3]


def test_a_notification_is_dropped_after_keep_for_and_frees_its_place(scheduler):
    scheduler.set(keep_for=0.02, max_kept=1)
    scheduler.notify("old", 1)
    until(lambda: attempt(scheduler.notify, "new", 2) is None)
    assert outcome(scheduler.wait_for("old", 0)) is tymeac.RequestTimeoutError


# Handlers


def test_handlers_wake_each_other_and_the_host(scheduler, mixed_queue):
    def relay(source, target):
        for _ in range(20):
            scheduler.notify(target, scheduler.wait_for(source).result() + 1)

    mixed_queue(relay, "a").post("a", "b")
    mixed_queue(relay, "b").post("b", "host")
    for n in range(20):
        scheduler.notify("a", n)
        assert outcome(scheduler.wait_for("host")) == n + 2


def test_a_handlers_wait_takes_nothing_once_timed_out_cancelled_or_dropped(scheduler, queue):
    def give_up():
        timed_out = outcome(scheduler.wait_for("key", 0.01))
        (cancelled := scheduler.wait_for("key")).cancel()
        scheduler.wait_for("key")
        return timed_out, outcome(cancelled)

    assert queue(give_up)() == (tymeac.RequestTimeoutError, tymeac.CancelledError)
    scheduler.notify("key", 1)
    assert outcome(scheduler.wait_for("key", 5)) == 1


def test_the_wait_of_a_worker_that_died_takes_no_notification(scheduler, process_queue, gate):
    def wait_in_vain():
        waiter = scheduler.wait_for("key")
        gate.note(os.getpid())
        waiter.result()

    request = process_queue(wait_in_vain).submit()
    gate.await_notes()
    os.kill(int(gate.notes()[0]), signal.SIGKILL)
    assert outcome(request) is tymeac.WorkerCrashError
    scheduler.notify("key", 1)
    assert outcome(scheduler.wait_for("key", 5)) == 1


# Shutdown


def test_shutdown_ends_the_hosts_waits_and_forgets_what_was_kept(scheduler):
    with scheduler:
        waiter = scheduler.wait_for("key")
        scheduler.notify("kept", 1)
    assert type(waiter.exception(0)) is tymeac.ShutdownError
    assert attempt(scheduler.wait_for, "key") is tymeac.ShutdownError
    assert attempt(scheduler.notify, "key", 1) is tymeac.ShutdownError
    with scheduler:
        assert outcome(scheduler.wait_for("kept", 0)) is tymeac.RequestTimeoutError


def test_shutdown_ends_a_handlers_vain_waits_and_finishes_what_is_behind_them(scheduler, queue):
    work = queue(apply)
    vain = [work.submit(attempt, lambda: scheduler.wait_for("never").result()) for _ in range(2)]
    behind = work.submit(echo, 1)
    scheduler.shutdown(PATIENCE)
    assert [it.result(0) for it in vain] == [tymeac.ShutdownError] * 2
    assert behind.result(0) == 1


def test_shutdown_ends_an_async_handlers_vain_wait(scheduler, queue):
    async def wait_in_vain():
        try:
            await scheduler.wait_for("never")
        except tymeac.ShutdownError:
            return "told"

    request = queue(wait_in_vain).submit()
    scheduler.shutdown(PATIENCE)
    assert request.result(0) == "told"


def test_shutdown_leaves_a_wait_that_accepted_work_will_notify(scheduler, mixed_queue, gate):
    waiter = mixed_queue(lambda: (gate.note("waiting"), scheduler.wait_for("key").result())[1])
    notifier = mixed_queue(apply, "notifier")
    waiters = [waiter.submit(), scheduler.wait_for("key")]
    gate.await_notes()
    gate.occupy(notifier)
    for _ in waiters:
        notifier.post(scheduler.notify, "key", 1)
    with ThreadPoolExecutor(1) as other:
        other.submit(scheduler.shutdown, PATIENCE)
        until(lambda: attempt(notifier.post, echo, 0) is tymeac.ShutdownError)
        ended = wait(waiters, 0.1).done
        gate.open()
    assert not ended
    assert [it.result(0) for it in waiters] == [1, 1]


def test_shutdown_ends_a_wait_that_a_handler_only_polls(scheduler, queue, gate):
    def poll():
        wait = tymeac.job().scheduler.wait_for("never")
        gate.note("polling")
        until(wait.done)
        return type(wait.exception())

    request = queue(poll).submit()
    gate.await_notes()
    scheduler.shutdown()
    assert request.result() is tymeac.ShutdownError


def test_a_notification_that_comes_as_its_task_is_cancelled_goes_to_the_next_wait(scheduler):
    async def main():
        wait = scheduler.wait_for("key")
        task = asyncio.ensure_future(wait)
        await asyncio.sleep(0)
        scheduler.notify("key", "first")
        scheduler.notify("key", "second")
        task.cancel()
        await asyncio.wait([task])
        assert outcome(wait) is tymeac.CancelledError
        return [await scheduler.wait_for("key", PATIENCE) for _ in range(2)]

    assert asyncio.run(main()) == ["first", "second"]


def test_shutdown_ends_a_wait_that_a_coroutine_only_polls(scheduler, queue, gate):
    async def poll():
        wait = tymeac.job().scheduler.wait_for("never")
        gate.note("polling")
        for _ in iter(wait.done, True):
            await asyncio.sleep(0.01)
        return type(wait.exception())

    request = queue(poll).submit()
    gate.await_notes()
    scheduler.shutdown()
    assert request.result() is tymeac.ShutdownError


def test_waits_that_a_worker_process_drops_do_not_pile_up(process_queue):
    def resident_after_dropping(count):
        for _ in range(count):
            tymeac.job().scheduler.wait_for("never")
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    work = process_queue(resident_after_dropping)
    before = work(1000)
    assert work(10_000) - before < 2000  # KiB
