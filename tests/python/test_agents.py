"""The agent runs last, exactly once, however the other parts ended."""

import pytest
from kit import (
    MOMENT,
    PATIENCE,
    apply,
    crash,
    echo,
    outcome,
    outcomes,
    queue_stats,
    throw,
    until,
)

import tymeac


@pytest.fixture
def audit(scheduler):
    """An agent that tells what it saw, and counts its runs in the storage."""

    def audit(parts, *_):
        scheduler.storage.add("audits", 1)
        return outcomes(parts)

    return audit


def audits(scheduler):
    """How many there have been when all is over."""
    scheduler.shutdown(PATIENCE)
    return scheduler.storage.get("audits", 0)


def test_the_agent_gets_the_parts_then_the_arguments_and_gives_the_result(
    scheduler, mixed_queue, gate
):
    mixed_queue(lambda n, unit: gate.hold(n), "a")
    mixed_queue(lambda n, unit: -n, "b")
    mixed_queue(lambda parts, n, unit: (outcomes(parts), n, unit), "agent")
    request = scheduler.add_function("all", ["a", "b"], agent="agent").submit(1, unit="kg")
    assert outcome(request.parts["b"]) == -1
    assert not request.parts["agent"].wait(MOMENT)
    gate.open()
    assert outcome(request) == outcome(request.parts["agent"]) == ({"a": 1, "b": -1}, 1, "kg")


def test_the_parts_that_an_agent_gets_are_finished_requests(scheduler, mixed_queue):
    def inspect(parts, _):
        part = parts["work"]
        seen = []
        part.add_done_callback(lambda it: seen.append(it.exception().args))
        same_id = part.id == tymeac.job().id
        return isinstance(part, tymeac.Request), part.done(), part.cancel(), same_id, seen

    mixed_queue(inspect, "agent")
    work = mixed_queue(throw, agent="agent")
    assert work(KeyError("absent")) == (True, True, False, True, [("absent",)])


def test_an_agent_sees_failed_and_skipped_parts_and_its_success_is_the_requests(
    scheduler, mixed_queue, audit
):
    mixed_queue(throw, "first")
    mixed_queue(echo, "second")
    mixed_queue(audit, "agent")
    chain = scheduler.add_function(
        "chain", ["first", "second"], after={"second": ["first"]}, agent="agent"
    )
    assert chain(KeyError()) == {"first": KeyError, "second": tymeac.SkippedError}
    assert audits(scheduler) == 1
    assert scheduler.stalled() == []


def test_an_agent_sees_how_a_worker_died(scheduler, process_queue, queue):
    queue(lambda parts, _: parts["work"].exception().exit_code, "agent")
    assert process_queue(crash, agent="agent")("_exit(3)") == 3


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"run_timeout": 0.02}, tymeac.RunTimeoutError),
        ({"open": lambda: 1 / 0}, tymeac.StartupError),
    ],
    ids=["run_timeout", "startup"],
)
def test_an_agent_sees_a_part_that_its_queue_failed(scheduler, queue, gate, audit, options, error):
    queue(audit, "agent")
    assert queue(gate.hold, agent="agent", **options)() == {"work": error}
    assert audits(scheduler) == 1


def test_an_agent_runs_after_a_timeout(scheduler, mixed_queue, gate, audit):
    mixed_queue(audit, "agent")
    request = mixed_queue(gate.hold, agent="agent", timeout=0.05).submit()
    assert outcome(request) is tymeac.RequestTimeoutError
    assert outcome(request.parts["agent"]) == {"work": tymeac.RequestTimeoutError}
    gate.open()
    assert audits(scheduler) == 1
    assert outcome(request) is tymeac.RequestTimeoutError


@pytest.mark.parametrize("force", [False, True])
def test_an_agent_runs_after_a_cancel(scheduler, mixed_queue, gate, audit, force):
    mixed_queue(audit, "agent")
    work = mixed_queue(apply)
    audited = scheduler.add_function("audited", ["work"], agent="agent")
    if force:
        request = gate.occupy(audited)
    else:
        gate.occupy(work)
        request = audited.submit(gate.hold)
    assert request.cancel(force=force)
    assert outcome(request) is tymeac.CancelledError
    assert outcome(request.parts["agent"]) == {"work": tymeac.CancelledError}
    gate.open()
    assert audits(scheduler) == 1


def test_after_a_plain_cancel_the_agent_waits_for_the_parts_that_run(scheduler, queue, gate, audit):
    gate.occupy(queue(apply, "waiting"))
    queue(gate.hold, "running")
    queue(audit, "agent")
    request = scheduler.add_function("all", ["waiting", "running"], agent="agent").submit(1)
    gate.await_notes(2)
    assert request.cancel()
    assert not request.parts["agent"].wait(MOMENT)
    gate.open()
    assert outcome(request.parts["agent"]) == {"waiting": tymeac.CancelledError, "running": 1}


@pytest.mark.parametrize("force", [False, True])
def test_an_agent_cannot_be_cancelled_waiting_or_running(scheduler, queue, gate, force):
    queue(lambda parts, n: (gate.hold(n), tymeac.job().cancelled), "agent")
    work = queue(echo, agent="agent")
    requests = [work.submit(n) for n in range(2)]
    gate.await_notes()
    assert outcome(requests[1].parts["work"]) == 1
    for request in requests:
        assert not request.parts["agent"].cancel(force=force)
        request.cancel(force=force)
    gate.open()
    assert [outcome(it.parts["agent"]) for it in requests] == [(0, False), (1, False)]


def test_a_timeout_frees_the_caller_and_leaves_the_agent_to_finish(scheduler, queue, gate):
    queue(lambda parts, n: (gate.hold(n), tymeac.job().cancelled), "agent")
    request = queue(echo, agent="agent", timeout=0.05).submit(1)
    assert outcome(request) is tymeac.RequestTimeoutError
    gate.await_notes()
    gate.open()
    assert outcome(request.parts["agent"]) == (1, False)


def test_the_agents_own_exception_goes_to_the_caller(scheduler, mixed_queue):
    mixed_queue(lambda parts, key: {}[key], "agent")
    with pytest.raises(KeyError, match="absent"):
        mixed_queue(echo, agent="agent")("absent")
    assert scheduler.stalled() == []


def test_an_agent_runs_once_for_each_request_while_ends_race(scheduler, mixed_queue, gate):
    mixed_queue(lambda n: 1 / (n % 3), "a", max_workers=2)
    mixed_queue(echo, "b")
    mixed_queue(lambda parts, n: gate.note((n, all(it.done() for it in parts.values()))), "agent")
    function = scheduler.add_function("all", ["a", "b"], agent="agent")
    function(-1)
    with scheduler:
        for n in range(300):
            match n % 4:
                case 0:
                    function.post(n)
                case 1:
                    function.submit(n).cancel(force=n % 100 == 1)
                case 2:
                    function.options(timeout=n * 1e-6).submit(n)
                case 3:
                    function.submit(n).wait()
    assert sorted(gate.notes()) == sorted(str((n, True)) for n in range(-1, 300))
    assert queue_stats(scheduler, "agent")["completed"] == 301
    assert scheduler.stats()["in_flight"] == 0


def test_an_agent_set_while_running_serves_the_requests_from_then_on(scheduler, queue, gate, audit):
    work = queue(gate.hold)
    queue(audit, "agent")
    before = work.submit(1)
    scheduler.set("work", agent="agent")
    during = work.submit(2)
    scheduler.set("work", agent=None)
    after = work.submit(3)
    gate.open()
    assert [outcome(it) for it in (before, during, after)] == [1, {"work": 2}, 3]
    assert audits(scheduler) == 1


def test_a_queues_agent_does_not_follow_it_into_other_functions(scheduler, queue, audit):
    queue(audit, "agent")
    queue(echo, agent="agent")
    assert scheduler.add_function("plain", ["work"])(1) == 1
    assert audits(scheduler) == 0


def test_a_wrong_agent_is_refused_by_name_and_changes_nothing(scheduler, thread_queue):
    thread_queue(outcomes, "audit")
    work = thread_queue(echo, agent="audit")
    scheduler.start()
    with pytest.raises(tymeac.NotFoundError, match=r"audti.*audit"):
        scheduler.set("work", agent="audti")
    with pytest.raises(ValueError, match="work"):
        scheduler.set("work", agent="work")
    assert work(1) == {"work": 1}


def test_a_dropped_request_still_gets_its_agent(scheduler, queue, gate, audit):
    queue(audit, "agent")
    queue(gate.hold, agent="agent").submit()
    gate.open()
    until(lambda: "audits" in scheduler.storage)


def test_an_agents_failure_is_stalled_if_a_handler_has_dropped_the_request(scheduler, queue, gate):
    queue(gate.hold, "part")
    queue(lambda parts: 1 / 0, "agent")
    function = scheduler.add_function("whole", ["part"], agent="agent")
    queue(lambda: function.submit() and None)()
    gate.open()
    assert type(until(scheduler.stalled)[0].error) is ZeroDivisionError


def test_an_agent_that_takes_no_parts_is_told_of_them(scheduler, queue):
    queue(abs, "part")
    queue(lambda number: number, "agent")
    with pytest.raises(TypeError, match="parts as its first argument"):
        scheduler.add_function("whole", ["part"], agent="agent")(1)
