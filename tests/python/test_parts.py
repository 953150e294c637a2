"""Functions of several queues: admission, failure, clocks, cancel and `after`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor, as_completed, wait

import pytest
from kit import (
    MOMENT,
    PATIENCE,
    apply,
    arguments,
    crash,
    echo,
    job_attribute,
    outcome,
    outcomes,
    queue_stats,
    throw,
    until,
    worker_states,
)

import tymeac


def test_each_part_gets_the_arguments_and_the_result_is_by_queue(scheduler, mixed_queue):
    mixed_queue(arguments, "a")
    mixed_queue(lambda n, *, times: n * times, "b")
    both = scheduler.add_function("both", ["a", "b"])
    expected = {"a": ((2,), {"times": 3}), "b": 6}
    assert both(2, times=3) == scheduler["both"].call(2, times=3) == expected
    request = both.submit(2, times=3)
    assert isinstance(request.parts["a"], tymeac.Request)
    assert outcomes(request.parts) == request.result() == expected

    async def main():
        request = both.submit(2, times=3)
        return await request.parts["b"], await request

    assert asyncio.run(main()) == (6, expected)


def test_parts_run_side_by_side_and_each_is_readable_as_it_ends(
    scheduler, mixed_queue, gate, second_gate
):
    mixed_queue(gate.hold, "slow")
    mixed_queue(second_gate.hold, "quick")
    request = scheduler.add_function("both", ["slow", "quick"]).submit(1)
    gate.await_notes()
    second_gate.await_notes()
    assert scheduler.stats()["in_flight"] == 1
    ended = as_completed(request.parts.values(), PATIENCE)
    second_gate.open()
    assert next(ended).result(0) == request.parts["quick"].result(0) == 1
    assert request.running() and not request.done() and not request.parts["slow"].done()
    gate.open()
    assert outcome(request) == {"slow": 1, "quick": 1}
    assert scheduler.stats()["in_flight"] == 0


def test_the_parts_share_the_requests_id(scheduler, mixed_queue):
    for name in "ab":
        mixed_queue(job_attribute, name)
    request = scheduler.add_function("both", ["a", "b"]).submit("id")
    assert outcome(request) == {"a": request.id, "b": request.id}
    assert {part.id for part in request.parts.values()} == {request.id}


def test_a_request_to_one_queue_has_one_part(queue):
    assert outcomes(queue(echo).submit(1).parts) == {"work": 1}


def test_many_callers_each_get_their_own_parts(scheduler, mixed_queue):
    mixed_queue(echo, "a", max_workers=2)
    mixed_queue(lambda parts, n: -parts["a"].result(), "b", max_workers=2)
    both = scheduler.add_function("both", ["a", "b"], after={"b": ["a"]})
    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(both, range(300))) == [{"a": n, "b": -n} for n in range(300)]


# Failure


def test_a_failure_stops_no_other_part_and_is_raised_with_them_all(scheduler, mixed_queue, gate):
    mixed_queue(lambda key: {}[key], "bad")
    mixed_queue(gate.hold, "good")
    request = scheduler.add_function("both", ["bad", "good"]).submit("absent")
    assert outcome(request.parts["bad"]) is KeyError
    assert not request.wait(MOMENT)
    gate.open()
    with pytest.raises(tymeac.PartsError, match=r"both.*bad.*KeyError") as caught:
        request.result(PATIENCE)
    assert outcomes(caught.value.parts) == {"bad": KeyError, "good": "absent"}
    assert caught.value.__cause__.args == ("absent",)
    assert [queue_stats(scheduler, it)["failed"] for it in ("bad", "good")] == [1, 0]


def test_a_crash_fails_only_its_own_part(scheduler, process_queue, queue):
    process_queue(crash, "bad")
    queue(echo, "good")
    with pytest.raises(tymeac.PartsError) as caught:
        scheduler.add_function("both", ["bad", "good"])("_exit(3)")
    assert outcomes(caught.value.parts) == {"bad": tymeac.WorkerCrashError, "good": "_exit(3)"}
    assert caught.value.parts["bad"].exception().exit_code == 3


def test_a_queues_clocks_fail_only_its_own_part(scheduler, queue, thread_queue, gate):
    gate.occupy(queue(apply, "late"))
    scheduler.set("late", wait_timeout=0.02)
    queue(gate.hold, "long", run_timeout=0.02)
    thread_queue(echo, "good")
    request = scheduler.add_function("all", ["late", "long", "good"]).submit(1)
    assert outcome(request) is tymeac.PartsError
    assert outcomes(request.parts) == {
        "late": tymeac.RequestTimeoutError,
        "long": tymeac.RunTimeoutError,
        "good": 1,
    }


# Admission


@pytest.mark.parametrize(
    "shape",
    [
        {"queues": ["free", "full"]},
        {"queues": ["free", "full"], "after": {"full": ["free"]}},
        {"queues": ["free"], "agent": "full"},
    ],
    ids=["part", "later part", "agent"],
)
def test_a_refusal_names_the_queue_and_backs_the_others_out(scheduler, queue, gate, shape):
    free, full = queue(gate.note, "free", capacity=1), queue(apply, "full", capacity=1)
    both = scheduler.add_function("both", **shape)
    gate.occupy(full)
    full.submit(echo, 0)
    for verb in (both.submit, both.call, both.post):
        with pytest.raises(tymeac.WaitListFullError, match=r'"full".*capacity'):
            verb("refused")
    expected = {"backed_out": 3, "accepted": 0, "failed": 0, "waiting": [0, 0]}
    assert expected.items() <= queue_stats(scheduler, "free").items()
    assert queue_stats(scheduler, "full")["rejected"] == 3
    assert scheduler.stats()["in_flight"] == 2
    free("accepted")
    assert gate.notes() == ["held", "accepted"]


def test_a_later_part_has_its_room_from_the_start(scheduler, queue, gate):
    queue(gate.hold, "first")
    later = queue(outcomes, "later", capacity=1)
    both = scheduler.add_function("both", ["first", "later"], after={"later": ["first"]})
    request = both.submit(1)
    with pytest.raises(tymeac.WaitListFullError):
        later.submit({})
    gate.open()
    assert outcome(request) == {"first": 1, "later": {"first": 1}}
    assert later({}) == {}


def test_a_caller_that_waits_for_room_holds_none_meanwhile(scheduler, queue, gate):
    free, full = queue(apply, "free", capacity=1), queue(apply, "full", capacity=1)
    both = scheduler.add_function("both", ["free", "full"], when_full="wait")
    gate.occupy(full)
    full.submit(echo, 0)
    with ThreadPoolExecutor(1) as caller:
        try:
            calling = caller.submit(both, echo, 1)
            until(lambda: queue_stats(scheduler, "free")["backed_out"])
            assert not wait([calling], MOMENT).done
            assert free(echo, 2) == 2
        finally:
            gate.open()
    assert calling.result() == {"free": 1, "full": 1}


def test_a_priority_holds_in_every_queue(scheduler, queue, gate):
    for name, lists in [("a", 3), ("b", 2)]:
        gate.occupy(queue(apply, name, wait_lists=lists))
    both = scheduler.add_function("both", ["a", "b"], priority=3)
    both.submit(echo, 1)
    both.options(priority=1).submit(echo, 2)
    assert [queue_stats(scheduler, it)["waiting"] for it in "ab"] == [[1, 0, 1], [1, 1]]


# Time-out, cancel and shutdown


@pytest.fixture
def stages(scheduler, mixed_queue, gate):
    """A function of which one part ends, one runs until it is told to stop, and one waits."""

    def hold(*_):
        gate.note("running")
        until(lambda: gate.is_open() or tymeac.job().cancelled)
        gate.note("released" if gate.is_open() else "told")

    mixed_queue(lambda *_: "done", "ended")()
    mixed_queue(hold, "running", min_workers=1)
    gate.occupy(mixed_queue(apply, "waiting"))
    until(lambda: worker_states(scheduler, "running") == ["idle"])
    function = scheduler.add_function("stages", ["ended", "running", "waiting"])

    def submit(**options):
        request = function.options(**options).submit(gate.note, "the waiting part ran")
        assert outcome(request.parts["ended"]) == "done"
        gate.await_notes(2)
        return request

    return submit


def test_a_timeout_keeps_finished_parts_and_tells_running_ones(scheduler, stages, gate):
    request = stages(timeout=0.3)
    with pytest.raises(tymeac.RequestTimeoutError, match=r"stages.*timeout"):
        request.result(PATIENCE)
    late = tymeac.RequestTimeoutError
    assert outcomes(request.parts) == {"ended": "done", "running": late, "waiting": late}
    gate.await_notes(3)
    gate.open()
    scheduler.shutdown()
    assert gate.notes() == ["held", "running", "told"]


def test_a_cancel_withdraws_waiting_parts_and_lets_running_ones_finish(scheduler, stages, gate):
    request = stages()
    assert request.cancel()
    assert request.cancelled() and request.parts["waiting"].cancelled()
    assert not request.parts["running"].wait(MOMENT)
    gate.open()
    scheduler.shutdown()
    assert gate.notes() == ["held", "running", "released"]
    assert outcomes(request.parts)["ended"] == "done"


def test_a_forced_cancel_ends_running_parts_too(stages):
    request = stages()
    assert request.cancel(force=True)
    gone = tymeac.CancelledError
    assert outcome(request) is gone
    assert outcomes(request.parts) == {"ended": "done", "running": gone, "waiting": gone}


def test_a_cancel_fails_when_no_part_is_waiting(scheduler, queue, gate):
    for name in "ab":
        queue(gate.hold, name)
    request = scheduler.add_function("both", ["a", "b"]).submit(1)
    gate.await_notes(2)
    assert not request.cancel()
    gate.open()
    assert outcome(request) == {"a": 1, "b": 1}


def test_one_part_can_be_cancelled_alone(scheduler, queue, gate):
    gate.occupy(queue(apply, "a"))
    queue(apply, "b")
    request = scheduler.add_function("both", ["a", "b"]).submit(echo, 1)
    assert request.parts["a"].cancel()
    assert outcome(request) is tymeac.PartsError
    assert outcomes(request.parts) == {"a": tymeac.CancelledError, "b": 1}


def test_past_its_grace_shutdown_ends_the_parts_that_are_left(scheduler, stages):
    request = stages()
    scheduler.shutdown(0)
    gone = tymeac.ShutdownError
    assert type(request.exception(0)) is gone
    assert outcomes(request.parts) == {"ended": "done", "running": gone, "waiting": gone}


# After


def test_a_later_part_waits_for_those_that_it_names_and_gets_just_them(
    scheduler, mixed_queue, gate, second_gate
):
    mixed_queue(lambda parts, n, unit: (outcomes(parts), n, unit), "ship")
    mixed_queue(lambda n, unit: 10 * n, "price")
    mixed_queue(lambda n, unit: gate.hold("in stock"), "stock")
    mixed_queue(lambda n, unit: second_gate.hold(), "other")
    order = scheduler.add_function("order", list(scheduler), after={"ship": ["price", "stock"]})
    request = order.submit(2, unit="kg")
    assert outcome(request.parts["price"]) == 20
    assert not request.parts["ship"].wait(MOMENT)
    gate.open()
    assert outcome(request.parts["ship"]) == ({"price": 20, "stock": "in stock"}, 2, "kg")
    assert not request.done()


def test_a_failure_skips_all_that_comes_after_it(scheduler, mixed_queue, gate):
    mixed_queue(throw, "first")
    for name in ("second", "third"):
        mixed_queue(lambda *_: gate.note("ran"), name, capacity=1)
    after = {"second": ["first"], "third": ["second"]}
    chain = scheduler.add_function("chain", list(scheduler), after=after)
    for _ in range(2):  # The second finds that the first gave its room back.
        with pytest.raises(tymeac.PartsError) as caught:
            chain(KeyError())
    skipped = tymeac.SkippedError
    assert outcomes(caught.value.parts) == {"first": KeyError, "second": skipped, "third": skipped}
    assert "first" in str(caught.value.parts["second"].exception())
    assert gate.notes() == []


def test_shutdown_finishes_later_parts(scheduler, mixed_queue):
    mixed_queue(echo, "a")
    mixed_queue(outcomes, "b")
    both = scheduler.add_function("both", ["a", "b"], after={"b": ["a"]})
    with scheduler:
        requests = [both.submit(n) for n in range(50)]
    assert [it.result(0) for it in requests] == [{"a": n, "b": {"a": n}} for n in range(50)]


# Declarations


@pytest.mark.parametrize(
    ("queues", "options", "error", "words"),
    [
        (["price", "stok"], {}, tymeac.NotFoundError, r"stok.*stock"),
        (["price"], {"agent": "stok"}, tymeac.NotFoundError, r"stok.*stock"),
        (["price", "price"], {}, ValueError, r"price.*twice"),
        ([], {}, ValueError, "queues"),
        (["price", "stock"], {"agent": "stock"}, ValueError, "stock"),
        (["price", "stock"], {"after": {"stok": ["price"]}}, ValueError, r"stok.*stock"),
        (["price", "stock"], {"after": {"stock": ["ship"]}}, ValueError, "ship"),
        (["price", "stock"], {"after": {"stock": ["stock"]}}, ValueError, r"cycle.*stock"),
        (
            ["price", "stock"],
            {"after": {"price": ["stock"], "stock": ["price"]}},
            ValueError,
            r"cycle.*price.*stock",
        ),
        (["price", "stock"], {"after": {"stock": "price"}}, TypeError, r"\['price'\]"),
        (["price", "stock"], {"after": ["price"]}, TypeError, "mapping"),
        (["price", "stock"], {"max_workers": 2}, ValueError, "max_workers"),
    ],
)
def test_a_wrong_declaration_is_refused_by_name_and_adds_nothing(
    scheduler, thread_queue, queues, options, error, words
):
    for name in ("price", "stock", "ship"):
        thread_queue(echo, name)
    with pytest.raises(error, match=words):
        scheduler.add_function("order", queues, **options)
    assert "order" not in list(scheduler)
