"""The stalled list: failures that had no caller to go to."""

import weakref

import pytest
from kit import (
    apply,
    assert_collected,
    crash,
    echo,
    outcome,
    outcomes,
    queue_stats,
    throw,
    until,
    worker_states,
)

import tymeac


@pytest.fixture
def flaky(gate):
    """A handler that notes its id, attempt and arguments, and fails until the gate is open."""

    def flaky(*args, **kwargs):
        gate.note((tymeac.job().id, tymeac.job().attempt, args, kwargs))
        if not gate.is_open():
            raise ConnectionError("down")

    return flaky


def stalls(scheduler, count=1):
    until(lambda: scheduler.stats()["stalled"] == count)
    stalled = scheduler.stalled()
    assert len(stalled) == count
    return stalled


def settled(scheduler):
    """The stalled list once all is over."""
    scheduler.shutdown()
    return scheduler.stalled()


# What lands on it


def test_failed_posts_are_listed_oldest_first_with_their_errors(scheduler, queue, caplog):
    work = queue(lambda n: throw(KeyError(n, tymeac.job().id)))
    for n in range(3):
        work.post(n)
    stalled = settled(scheduler)
    assert [it.error.args for it in stalled] == [(n, it.id) for n, it in enumerate(stalled)]
    assert [(type(it.error), it.name) for it in stalled] == [(KeyError, "work")] * 3
    assert scheduler.stats()["stalled"] == 3
    assert [(it.name, it.levelname) for it in caplog.records] == [("tymeac", "ERROR")] * 3


def test_successes_refusals_and_failures_with_a_caller_are_not_listed(scheduler, queue, gate):
    work = queue(apply, capacity=1)
    assert outcome(work.submit(throw, KeyError())) is KeyError
    gate.occupy(work)
    work.post(echo, 1)
    with pytest.raises(tymeac.WaitListFullError):
        work.post(echo, 2)
    gate.open()
    assert settled(scheduler) == []


def test_a_post_that_crashes_is_listed(scheduler, process_queue):
    process_queue(crash).post("_exit(3)")
    [stalled] = settled(scheduler)
    assert (type(stalled.error), stalled.error.exit_code) == (tymeac.WorkerCrashError, 3)


@pytest.mark.parametrize("is_async", [False, True], ids=["plain", "async"])
@pytest.mark.parametrize(
    ("clock", "error"),
    [("run_timeout", tymeac.RunTimeoutError), ("timeout", tymeac.RequestTimeoutError)],
)
def test_a_running_post_that_times_out_is_listed_once_and_can_be_retried(
    scheduler, queue, gate, is_async, clock, error
):
    work = queue(gate.hold_async if is_async else gate.hold, min_workers=1, **{clock: 0.25})
    scheduler.start()
    until(lambda: worker_states(scheduler) == ["idle"])
    work.post("argument")
    [stalled] = stalls(scheduler)
    assert type(stalled.error) is error
    gate.await_notes()
    scheduler.set("work", run_timeout=None)
    gate.open()
    stalled.retry()
    assert settled(scheduler) == []
    assert gate.notes().count("argument") == 2


@pytest.mark.parametrize("clock", ["timeout", "wait_timeout"])
def test_a_post_that_waits_too_long_is_listed_and_can_be_retried(scheduler, queue, gate, clock):
    work = queue(apply)
    gate.occupy(work)
    scheduler.set("work", **{clock: 0.02})
    work.post(gate.note, "ran")
    [stalled] = stalls(scheduler)
    assert type(stalled.error) is tymeac.RequestTimeoutError
    scheduler.set("work", wait_timeout=None)
    stalled.retry()
    assert not scheduler.wait_for("the timeout to pass").wait(0.05)
    gate.open()
    assert settled(scheduler) == []
    assert gate.notes() == ["held", "ran"]


def test_a_post_is_listed_while_its_thread_is_still_stuck(scheduler, thread_queue, gate):
    thread_queue(gate.hold, run_timeout=0.02).post()
    [stalled] = stalls(scheduler)
    until(lambda: worker_states(scheduler) == ["stuck"])
    gate.open()
    until(lambda: worker_states(scheduler) != ["stuck"])
    assert [it.id for it in settled(scheduler)] == [stalled.id]


def test_a_post_for_which_no_worker_opens_is_listed(scheduler, queue):
    queue(echo, open=lambda: 1 / 0).post(1)
    assert type(stalls(scheduler)[0].error) is tymeac.StartupError


def test_posts_that_a_shutdown_cuts_off_can_be_retried_after_a_restart(
    scheduler, process_queue, gate
):
    work = process_queue(gate.hold)
    work.post("running")
    work.post("waiting")
    gate.await_notes()
    scheduler.shutdown(0)
    stalled = scheduler.stalled()
    assert [type(it.error) for it in stalled] == [tymeac.ShutdownError] * 2
    with pytest.raises(tymeac.ShutdownError):
        stalled[0].retry()
    gate.open()
    scheduler.start()
    for it in stalled:
        it.retry()
    assert settled(scheduler) == []
    assert sorted(gate.notes()) == ["running", "running", "waiting"]


# Agents


@pytest.mark.parametrize("how", ["posted", "dropped", "timed out", "cancelled"])
def test_an_agent_that_fails_unheard_is_listed(scheduler, queue, gate, caplog, how):
    queue(lambda *_: throw(KeyError(gate.hold())), "agent")
    work = queue(echo, agent="agent", timeout=0.02 if how == "timed out" else None)
    request = work.post(1) if how == "posted" else work.submit(1)
    gate.await_notes()
    if how == "dropped":
        del request
    elif how == "timed out":
        assert outcome(request) is tymeac.RequestTimeoutError
    elif how == "cancelled":
        assert request.cancel(force=True)
    gate.open()
    [stalled] = settled(scheduler)
    assert type(stalled.error) is KeyError
    [record] = caplog.records
    assert "agent" in record.getMessage()


def test_an_agent_that_cannot_run_is_listed_though_its_caller_hears(scheduler, queue):
    queue(outcomes, "agent", open=lambda: 1 / 0)
    request = queue(echo, agent="agent").submit(1)
    assert outcome(request) is tymeac.StartupError
    [stalled] = scheduler.stalled()
    assert (stalled.id, type(stalled.error)) == (request.id, tymeac.StartupError)
    assert outcomes(stalled.parts) == {"work": 1, "agent": tymeac.StartupError}


def test_a_post_whose_agent_succeeds_is_not_listed_whatever_its_parts_did(scheduler, queue):
    queue(outcomes, "agent")
    queue(throw, agent="agent").post(KeyError())
    assert settled(scheduler) == []


# Retry and purge


def test_a_retry_has_the_same_id_and_arguments_and_the_next_attempt(scheduler, queue, gate, flaky):
    queue(flaky).post(1, unit="kg")
    [first] = stalls(scheduler)
    first.retry()
    [second] = stalls(scheduler)
    gate.open()
    second.retry()
    assert settled(scheduler) == []
    assert second.id == first.id
    assert gate.notes() == [str((first.id, n, (1,), {"unit": "kg"})) for n in (1, 2, 3)]


def test_a_retry_keeps_its_priority_and_a_large_argument(scheduler, queue, gate):
    def check(data):
        if data is None:
            return gate.hold()
        gate.note(data == bytes(range(256)) * 10_000)
        return 1 / (tymeac.job().attempt - 1)

    work = queue(check)
    work.options(priority=1).post(bytes(range(256)) * 10_000)
    [stalled] = stalls(scheduler)
    work.post(None)
    gate.await_notes(2)
    stalled.retry()
    assert queue_stats(scheduler)["waiting"] == [1, 0]
    gate.open()
    assert settled(scheduler) == []
    assert gate.notes() == ["True", "held", "True"]


def test_a_retry_runs_only_the_parts_that_did_not_succeed(scheduler, mixed_queue, gate):
    mixed_queue(lambda n: gate.note("good") or n, "good")
    mixed_queue(lambda n: 1 / (tymeac.job().attempt - 1), "bad")
    mixed_queue(lambda parts, n: gate.note((outcomes(parts), n, tymeac.job().id)), "later")
    scheduler.add_function("all", list(scheduler), after={"later": ["good", "bad"]}).post(7)
    [stalled] = stalls(scheduler)
    assert (stalled.name, type(stalled.error)) == ("all", tymeac.PartsError)
    expected = {"good": 7, "bad": ZeroDivisionError, "later": tymeac.SkippedError}
    assert outcomes(stalled.parts) == outcomes(stalled.error.parts) == expected
    stalled.retry()
    assert settled(scheduler) == []
    assert gate.notes() == ["good", str(({"good": 7, "bad": 1.0}, 7, stalled.id))]


def test_with_an_agent_a_retry_runs_only_the_agent(scheduler, mixed_queue, gate):
    def agent(parts, _):
        gate.note((outcomes(parts), tymeac.job().attempt))
        return 1 / (tymeac.job().attempt - 1)

    mixed_queue(agent, "agent")
    mixed_queue(throw, agent="agent").post(KeyError())
    stalls(scheduler)[0].retry()
    assert settled(scheduler) == []
    assert gate.notes() == [str(({"work": KeyError}, n)) for n in (1, 2)]
    assert queue_stats(scheduler)["accepted"] == 1


def test_a_refused_retry_leaves_the_request_in_its_place(scheduler, queue, gate):
    work = queue(apply, capacity=1)
    for count in (1, 2):
        work.post(throw, KeyError())
        stalled = stalls(scheduler, count)
    gate.occupy(work)
    work.submit(echo, 0)
    with pytest.raises(tymeac.WaitListFullError):
        stalled[0].retry()
    assert [it.id for it in scheduler.stalled()] == [it.id for it in stalled]


@pytest.mark.parametrize("verb", ["retry", "purge"])
def test_a_request_leaves_the_list_once(scheduler, queue, gate, flaky, verb):
    work = queue(flaky)
    work.post()
    work.post()
    taken, left = stalls(scheduler, 2)
    gate.open()
    getattr(taken, verb)()
    for again in (taken.retry, taken.purge):
        with pytest.raises(tymeac.NotFoundError, match=taken.id):
            again()
    assert [it.id for it in settled(scheduler)] == [left.id]
    assert len(gate.notes()) == (3 if verb == "retry" else 2)


def test_a_purge_lets_go_of_the_arguments(scheduler, thread_queue, caplog):
    caplog.set_level("CRITICAL", "tymeac")  # A log record would hold the traceback.
    argument = {1}
    reference = weakref.ref(argument)
    thread_queue(lambda _: 1 / 0).post(argument)
    del argument
    stalls(scheduler)[0].purge()
    assert_collected(reference)


def test_a_handler_can_read_retry_and_purge_the_list(
    scheduler, queue, thread_queue, gate, flaky, isolation
):
    def operate():
        retried, purged = tymeac.job().scheduler.stalled()
        retried.retry()
        purged.purge()
        return retried.id, type(retried.error), "down" in str(retried.error)

    work = thread_queue(flaky)
    work.post()
    work.post()
    first, _ = stalls(scheduler, 2)
    gate.open()
    error = ConnectionError if isolation == "thread" else tymeac.HandlerError
    assert queue(operate, "operator")() == (first.id, error, True)
    assert settled(scheduler) == []
    assert gate.notes()[2:] == [str((first.id, 2, (), {}))]


def test_past_max_stalled_the_oldest_is_dropped_logged_and_counted(scheduler, queue, caplog):
    scheduler.set(max_stalled=2)
    work = queue(throw)
    work.post(KeyError(0))
    [oldest] = stalls(scheduler)
    for n in range(1, 5):
        work.post(KeyError(n))
    assert [it.error.args for it in settled(scheduler)] == [(3,), (4,)]
    assert {"stalled": 2, "stalled_dropped": 3}.items() <= scheduler.stats().items()
    dropped = [it for it in caplog.messages if "max_stalled" in it]
    assert len(dropped) == 3
    assert oldest.id in dropped[0]
