"""What the parts of a request share, what they copy, and when it is let go."""

import contextvars
import gc
import threading
import traceback
import weakref

import pytest
from kit import assert_collected, echo, outcome, outcomes, queue_stats, throw

import tymeac


class Thing:
    pass


class ThingError(Exception):
    pass


def test_thread_parts_get_the_objects_themselves(scheduler, thread_queue):
    thread_queue(echo, "a")
    thread_queue(lambda parts, lock: (parts["a"].result(), lock), "b")
    thread_queue(lambda parts, lock: (*parts["b"].result(), lock), "agent")
    function = scheduler.add_function("all", ["a", "b"], after={"b": ["a"]}, agent="agent")
    lock = threading.Lock()
    assert function(lock) == (lock, lock, lock)


def test_a_thread_agent_gets_a_thread_parts_exception_itself(thread_queue):
    thread_queue(lambda parts, _: parts["work"].exception(), "agent")
    error = KeyError(threading.Lock())
    assert thread_queue(throw, agent="agent")(error) is error


@pytest.mark.parametrize("queues", [["thread", "process"], ["process", "thread"]], ids="-".join)
def test_beside_a_process_part_a_thread_part_still_gets_the_object_itself(
    scheduler, thread_queue, process_queue, queues
):
    thread_queue(echo, "thread")
    process_queue(echo, "process")
    basket = ["apple"]
    results = scheduler.add_function("both", queues)(basket)
    assert results["thread"] is basket
    assert results["process"] == basket and results["process"] is not basket


def test_a_later_process_part_gets_the_arguments_as_they_were_at_submit(
    scheduler, thread_queue, process_queue, gate
):
    thread_queue(lambda basket: basket.append(gate.hold("pear")), "first")
    process_queue(lambda parts, basket: basket, "later")
    both = scheduler.add_function("both", ["first", "later"], after={"later": ["first"]})
    basket = ["apple"]
    request = both.submit(basket)
    basket.append("plum")
    gate.open()
    assert outcome(request)["later"] == ["apple"]


def test_context_variables_follow_a_request_to_each_thread_part_and_no_further(
    scheduler, thread_queue, process_queue
):
    user = contextvars.ContextVar("user", default="nobody")

    def swap(*_):
        seen = user.get()
        user.set("changed")
        return seen

    for name in ("a", "b", "later", "agent"):
        thread_queue(swap, name)
    process_queue(lambda: None, "process")
    function = scheduler.add_function(
        "all", ["process", "a", "b", "later"], after={"later": ["a", "process"]}, agent="agent"
    )
    user.set("ada")
    seen = outcomes(function.submit().parts)
    assert seen == dict.fromkeys(["a", "b", "later", "agent"], "ada") | {"process": None}
    assert user.get() == "ada"


def test_large_values_reach_every_part_and_the_agent(scheduler, mixed_queue):
    mixed_queue(lambda data: data[::-1], "a")
    mixed_queue(echo, "b")
    mixed_queue(lambda parts, data: [parts["a"].result(), parts["b"].result(), data], "agent")
    data = bytes(range(256)) * 10_000
    function = scheduler.add_function("all", ["a", "b"], agent="agent")
    is_intact = function(data) == [data[::-1], data, data]
    assert is_intact


def test_an_error_that_an_agent_passes_on_keeps_its_traceback(mixed_queue):
    mixed_queue(lambda parts, _: parts["work"].result(), "agent")
    with pytest.raises(KeyError, match="absent") as caught:
        mixed_queue(throw, agent="agent")(KeyError("absent"))
    assert "in throw" in "".join(traceback.format_exception(caught.value))


def test_an_agent_may_return_its_parts(mixed_queue):
    mixed_queue(lambda parts, _: parts, "agent")
    work = mixed_queue(lambda n: 1 / n, agent="agent")
    assert [outcomes(work(n)) for n in (1, 0)] == [{"work": 1}, {"work": ZeroDivisionError}]


# What cannot be pickled


def test_an_argument_that_cannot_reach_a_process_part_is_refused_with_nothing_run(
    scheduler, thread_queue, process_queue, gate
):
    thread_queue(gate.note, "thread")
    process_queue(gate.note, "process")
    with scheduler, pytest.raises(TypeError, match="pickle"):
        scheduler.add_function("both", ["thread", "process"]).submit(threading.Lock())
    assert queue_stats(scheduler, "thread")["accepted"] == 0
    assert gate.notes() == []


def test_a_thread_parts_result_need_not_pickle_unless_a_process_reads_it(
    scheduler, thread_queue, process_queue
):
    lock = threading.Lock()
    thread_queue(lambda n: lock, "thread")
    process_queue(echo, "process")
    thread_queue(outcomes, "agent")
    function = scheduler.add_function("all", ["thread", "process"], agent="agent")
    assert function(1) == {"thread": lock, "process": 1}


def test_a_process_agent_learns_that_a_result_could_not_be_pickled(thread_queue, process_queue):
    process_queue(lambda parts: repr(parts["work"].exception()), "agent")
    assert "pickle" in thread_queue(threading.Lock, agent="agent")()


def test_a_process_agent_learns_of_an_exception_that_cannot_be_pickled(thread_queue, process_queue):
    process_queue(lambda parts: repr(parts["work"].exception()), "agent")
    work = thread_queue(lambda: throw(KeyError("absent", threading.Lock())), agent="agent")
    seen = work()
    assert "KeyError" in seen and "absent" in seen


def test_a_process_parts_result_that_cannot_be_pickled_fails_only_that_part(
    scheduler, thread_queue, process_queue
):
    thread_queue(echo, "thread")
    process_queue(lambda n: threading.Lock(), "process")
    with pytest.raises(tymeac.PartsError) as caught:
        scheduler.add_function("both", ["thread", "process"])(1)
    assert outcomes(caught.value.parts) == {"thread": 1, "process": TypeError}


# Letting go


@pytest.fixture
def pair(scheduler, thread_queue, queue):
    """Makes a function of one handler in a thread, beside a part under each isolation."""

    def add(handler, **options):
        thread_queue(handler)
        queue(lambda *_: None, "other")
        return scheduler.add_function("pair", ["work", "other"], **options)

    return add


def test_a_finished_request_keeps_no_argument(pair):
    thing = {1}
    request, argument = pair(len).submit(thing), weakref.ref(thing)
    del thing
    assert_collected(argument)
    assert outcome(request) == {"work": 1, "other": None}


@pytest.mark.parametrize("link", ["request", "part", "parts"])
@pytest.mark.parametrize("is_read", [True, False], ids=["read", "unread"])
def test_a_parts_result_that_refers_to_its_request_is_collected(pair, link, is_read):
    things = [Thing()]
    thing, request = things[0], pair(things.pop).submit()
    thing.link = {"request": request, "part": request.parts["work"], "parts": request.parts}[link]
    assert request.result() if is_read else request.wait()
    references = weakref.ref(thing), weakref.ref(request)
    del thing, request
    assert_collected(*references)


def test_a_parts_error_that_its_caller_caught_is_collected(pair):
    function = pair(lambda: throw(ThingError()))

    def fail():
        request = function.submit()
        try:
            request.result()
        except tymeac.PartsError as error:
            error.__cause__.request = request
            return [weakref.ref(it) for it in (request, error, error.__cause__)]

    assert_collected(*fail())


@pytest.mark.parametrize("verb", ["call", "submit"])
def test_an_error_that_an_agent_raises_again_is_collected(pair, thread_queue, verb):
    references = []

    def fail():
        error = ThingError()
        references.append(weakref.ref(error))
        raise error

    thread_queue(lambda parts: parts["work"].result(), "agent")
    function = pair(fail, agent="agent")

    def use():
        try:
            request = getattr(function, verb)()
            request.result()
        except ThingError:
            return True

    assert use()
    assert_collected(*references)


@pytest.mark.parametrize("verb", ["call", "submit", "post"])
def test_a_result_that_an_agent_ties_to_its_parts_is_collected(scheduler, pair, thread_queue, verb):
    references = []

    def tie(parts):
        thing = parts["work"].result()
        thing.parts = parts
        references.append(weakref.ref(thing))
        return thing

    thread_queue(tie, "agent")
    with scheduler:
        getattr(pair(Thing, agent="agent"), verb)()
    [reference] = references
    assert_collected(reference)


def test_a_part_that_is_kept_outlives_its_request(pair):
    part = pair(Thing).submit().parts["work"]
    part.result().part = part
    gc.collect()
    assert part.result().part is part
