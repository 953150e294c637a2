"""The scheduler lets go of what it no longer needs."""

import asyncio
import concurrent.futures as futures
import gc
import weakref

import pytest
from kit import apply, assert_collected, echo, throw, until

import tymeac


class Thing:
    def __call__(self, *args):
        pass


class ThingError(Exception):
    pass


@pytest.mark.parametrize("verb", ["call", "submit", "post"])
def test_an_idle_worker_keeps_no_argument_or_result(thread_queue, verb):
    thing = Thing()
    reference = weakref.ref(thing)
    getattr(thread_queue(echo), verb)(thing)
    del thing
    assert_collected(reference)


def test_the_results_of_a_handler_in_c_are_freed_without_a_collection(thread_queue):
    work = thread_queue(set)
    gc.disable()
    try:
        first = weakref.ref(work())
        until(lambda: work() == set() and first() is None, patience=5)
    finally:
        gc.enable()


def test_a_finished_request_keeps_its_result_but_not_its_arguments(queue):
    thing = Thing()
    request, argument = queue(isinstance).submit(thing, Thing), weakref.ref(thing)
    del thing
    assert_collected(argument)
    assert request.result() is True


def test_a_cancelled_request_keeps_no_argument(thread_queue, gate):
    work, thing = thread_queue(apply), Thing()
    gate.occupy(work)
    request, argument = work.submit(thing), weakref.ref(thing)
    del thing
    request.cancel()
    gate.open()
    assert_collected(argument)


def test_a_result_that_refers_to_its_request_is_collected(queue):
    request = queue(Thing).submit()
    request.result().request = request
    references = weakref.ref(request), weakref.ref(request.result())
    del request
    assert_collected(*references)


def test_an_unread_result_that_refers_to_its_request_is_collected(thread_queue):
    thing = Thing()
    thing.request = thread_queue(echo).submit(thing)
    thing.request.wait()
    reference = weakref.ref(thing)
    del thing
    assert_collected(reference)


def test_an_exception_whose_traceback_refers_to_its_request_is_collected(queue):
    work = queue(throw)

    def fail():
        request = work.submit(ThingError())
        try:
            request.result()
        except ThingError as error:
            return weakref.ref(request), weakref.ref(error)

    assert_collected(*fail())


def test_a_callback_is_let_go_once_it_has_run(queue, gate):
    request, callback = gate.occupy(queue(apply)), Thing()
    callback.request = request
    request.add_done_callback(callback)
    references = weakref.ref(callback), weakref.ref(request)
    del callback, request
    gate.open()
    assert_collected(*references)


def test_requests_that_were_waited_for_and_their_loop_are_collected(queue):
    work = queue(echo)

    async def main():
        awaited = work.submit(1)
        await awaited
        waited = work.submit(2)
        futures.wait([waited])
        return [weakref.ref(it) for it in (awaited, waited, asyncio.get_running_loop())]

    assert_collected(*asyncio.run(main()))


def test_a_workers_state_goes_with_it(thread_queue):
    work = thread_queue(lambda: weakref.ref(tymeac.job().state), open=Thing, recycle_after=1)
    assert_collected(work())


def test_a_scheduler_that_is_shut_down_is_collected_though_a_request_is_kept(isolation):
    def use():
        with tymeac.Scheduler() as scheduler:
            handler = Thing()
            handler.scheduler = scheduler
            request = scheduler.add_queue("work", handler, isolation=isolation).submit()
        return request, weakref.ref(scheduler), weakref.ref(handler)

    request, *references = use()
    assert_collected(*references)
    assert request.result() is None


def test_a_dropped_scheduler_finishes_its_work_and_stops(isolation, gate):
    scheduler = tymeac.Scheduler()
    work = scheduler.add_queue("work", gate.hold, isolation=isolation, max_workers=1)
    requests, reference = [work.submit(n) for n in range(3)], weakref.ref(scheduler)
    del scheduler, work
    assert_collected(reference)
    gate.open()
    assert [request.result() for request in requests] == [0, 1, 2]
