"""`eta`. The handlers sleep, so that their pace is steady on a busy machine."""

import asyncio
import time

import pytest
from kit import apply, echo, until, worker_states

STEP = 0.02


def warm_up(scheduler, work, workers):
    list(work.map([STEP] * 4 * workers))
    until(lambda: "starting" not in worker_states(scheduler, work.name))


def assert_true_to_life(request):
    began, eta = time.monotonic(), request.eta()
    request.result()
    assert eta == pytest.approx(time.monotonic() - began, rel=0.2)
    assert request.eta() == 0


def test_with_no_history_it_does_not_know(scheduler, queue, gate):
    work = queue(apply)
    running, waiting = gate.occupy(work), work.submit(echo, 1)
    assert running.eta() is waiting.eta() is None
    gate.open()
    waiting.result()
    scheduler.pause("work")
    assert work.submit(echo, 1).eta() is None


@pytest.mark.parametrize("workers", [1, 4])
def test_it_is_within_a_fifth_for_a_request_100_deep(scheduler, queue, workers):
    work = queue(time.sleep, max_workers=workers)
    warm_up(scheduler, work, workers)
    requests = [work.submit(STEP) for _ in range(130)]
    assert_true_to_life(requests[100])


def test_it_counts_earlier_priorities_and_not_later_ones(scheduler, queue):
    work = queue(time.sleep, max_workers=4, wait_lists=3)
    warm_up(scheduler, work, 4)
    low = [work.options(priority=3).submit(STEP) for _ in range(200)]
    middle = [work.submit(STEP) for _ in range(50)]
    for _ in range(50):
        work.options(priority=1).post(STEP)
    assert_true_to_life(middle[-1])
    scheduler.pause("work")
    assert sum(it.cancel() for it in low) > 100


@pytest.mark.parametrize("withdrawn", [slice(0, 1000), slice(1101, None)], ids=["ahead", "behind"])
def test_withdrawn_requests_do_not_count(scheduler, thread_queue, gate, withdrawn):
    work = thread_queue(apply)
    for _ in range(16):
        work(time.sleep, STEP)
    gate.occupy(work)
    requests = [work.submit(echo, 0) for _ in range(3000)]
    assert all(it.cancel() for it in requests[withdrawn])
    mean = scheduler.stats()["queues"]["work"]["mean_run_time"]
    ahead = sum(not it.done() for it in requests[:1100])
    assert requests[1100].eta() == pytest.approx(ahead * mean, rel=0.2)


def test_it_counts_down_while_the_job_runs(scheduler, queue):
    work = queue(time.sleep)
    work(0.6)
    request = work.submit(0.6)
    time.sleep(0.3)
    assert 0 < request.eta() < 0.4


def test_deferred_jobs_run_side_by_side(scheduler, queue):
    work = queue(asyncio.sleep, max_deferred=20)
    list(work.map([5 * STEP] * 20))
    requests = [work.submit(5 * STEP) for _ in range(120)]
    until(requests[0].running)
    assert_true_to_life(requests[110])


def test_several_parts_take_as_long_as_their_longest_path(scheduler, mixed_queue):
    for name, steps in {"a": 15, "b": 5, "c": 10}.items():
        mixed_queue(lambda *_, steps=steps: time.sleep(steps * STEP), name)
    work = scheduler.add_function("f", ["a", "b", "c"], after={"c": ["a", "b"]})
    work()
    assert_true_to_life(work.options(key="k").submit())


def test_a_handler_can_ask(scheduler, mixed_queue):
    work, front = mixed_queue(time.sleep), mixed_queue(apply, "front")
    work(0.2)
    assert 0 < front(lambda: work.submit(0.2).eta()) < 1


def pipeline(scheduler, queue, first_takes):
    queue(lambda *_: time.sleep(first_takes), "first")
    work = queue(lambda *_: time.sleep(STEP), max_workers=2)
    both = scheduler.add_function("both", ["first", "work"], after={"work": ["first"]})
    both()
    warm_up(scheduler, work, 2)
    return work, both


def test_a_later_part_counts_those_that_are_held_ahead_of_it(scheduler, queue):
    _, both = pipeline(scheduler, queue, STEP / 10)
    assert_true_to_life([both.submit() for _ in range(100)][-1])


@pytest.mark.parametrize("is_held", [True, False])
def test_a_later_part_counts_those_that_passed_it_while_it_was_held(scheduler, queue, is_held):
    work, both = pipeline(scheduler, queue, 10 * STEP)
    request = both.submit()
    for _ in range(100):
        work.post()
    if not is_held:
        request.parts["first"].result()
        time.sleep(STEP)
        for _ in range(50):
            work.post()
    assert_true_to_life(request)


def test_an_idle_queue_remembers_that_its_jobs_run_side_by_side(scheduler, queue):
    work = queue(asyncio.sleep)
    work(10 * STEP)
    assert_true_to_life([work.submit(10 * STEP) for _ in range(10)][-1])
