"""An operator's `pause`, `resume` and `kill`."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from kit import (
    MOMENT,
    PATIENCE,
    apply,
    apply_async,
    attempt,
    echo,
    is_alive,
    outcome,
    queue_stats,
    until,
    worker,
    worker_states,
)

import tymeac


def worker_ids(scheduler):
    return [it["id"] for it in queue_stats(scheduler)["workers"]]


def test_a_paused_queue_keeps_its_work_in_order_and_starts_no_worker(scheduler, queue, gate):
    work = queue(gate.note)
    scheduler.pause("work")
    scheduler.pause("work")
    requests = [work.submit(1), work.submit(2), work.options(priority=1).submit(0)]
    assert not requests[-1].wait(MOMENT)
    stats = queue_stats(scheduler)
    assert (stats["state"], stats["waiting"], stats["workers"]) == ("paused", [1, 2], [])
    scheduler.resume("work")
    requests[1].result(PATIENCE)
    assert (gate.notes(), queue_stats(scheduler)["state"]) == (["0", "1", "2"], "normal")


def test_a_pause_spares_the_running_job_and_holds_back_those_sent_ahead(scheduler, queue, gate):
    work = queue(apply)
    list(work.map([int] * 500))
    running, followers = work.submit(gate.hold), [work.submit(abs, n) for n in range(50)]
    gate.await_notes()
    scheduler.pause("work")
    gate.open()
    assert running.result(PATIENCE) == "held"
    assert not followers[0].wait(MOMENT)
    assert queue_stats(scheduler)["waiting"] == [0, 50]
    scheduler.resume("work")
    assert [it.result(PATIENCE) for it in followers] == list(range(50))


def test_a_pause_holds_back_a_worker_that_has_open_jobs(scheduler, queue, gate):
    work = queue(apply_async)
    running = gate.occupy_async(work)
    scheduler.pause("work")
    waiting = work.submit(gate.hold_async)
    gate.open()
    assert running.result(PATIENCE) == "held"
    assert not waiting.wait(MOMENT)
    scheduler.resume("work")
    assert waiting.result(PATIENCE) == "held"


def test_the_clocks_and_limits_of_a_paused_queue_go_on(scheduler, queue):
    work = queue(echo, capacity=1, wait_lists=1)
    scheduler.pause("work")
    assert attempt(work.options(timeout=0.01), 0) is tymeac.RequestTimeoutError
    kept = work.submit(1)
    assert attempt(work, 2) is tymeac.WaitListFullError
    assert kept.cancel()
    scheduler.set("work", wait_timeout=0.01)
    assert attempt(work, 3) is tymeac.RequestTimeoutError


def test_a_resume_starts_the_workers_that_thresholds_call_for(scheduler, queue, gate):
    work = queue(gate.hold, max_workers=3, overall_threshold=2)
    scheduler.pause("work")
    for n in range(20):
        work.post(n)
    scheduler.resume("work")
    gate.await_notes(3)
    assert worker_states(scheduler) == ["busy"] * 3


def test_a_paused_queue_keeps_its_work_though_open_fails(scheduler, queue, gate):
    def open():
        assert gate.is_open()

    work = queue(echo, open=open)
    assert attempt(work, 0) is tymeac.StartupError
    scheduler.pause("work")
    kept = work.submit(1)
    gate.open()
    until(lambda: worker_states(scheduler) == ["idle"])
    scheduler.resume("work")
    assert kept.result(PATIENCE) == 1


def test_a_shutdown_resumes_and_a_handler_cannot_pause_it_again(scheduler, queue, gate):
    work = queue(apply)
    scheduler.pause("work")
    requests = [work.submit(attempt, scheduler.pause, "work"), work.submit(echo, "finished")]
    scheduler.shutdown(PATIENCE)
    assert requests[1].result(0) == "finished"
    scheduler.start()
    assert queue_stats(scheduler)["state"] == "normal"


def test_leaving_python_resumes_a_queue(host, isolation, gate):
    source = """
        work = queue(gate.note)
        scheduler.pause("work")
        work.post("done")
        """
    assert (host(source, isolation).finish(), gate.notes()) == ((0, "", ""), ["done"])


def test_a_handler_pauses_and_resumes_and_its_wait_is_no_deadlock(scheduler, mixed_queue):
    work, front = mixed_queue(echo), mixed_queue(apply, "front")
    front(scheduler.pause, "work")
    nested = front.submit(work, "nested")
    until(lambda: queue_stats(scheduler)["waiting"] == [0, 1])
    assert not nested.wait(MOMENT)
    mixed_queue(scheduler.resume, "other")("work")
    assert nested.result(PATIENCE) == "nested"


def test_pauses_at_any_moment_lose_no_request(scheduler, queue):
    work = queue(echo, max_workers=2)
    with ThreadPoolExecutor(2) as pool:
        calls = pool.submit(lambda: [work(n) for n in range(1000)])
        batch = pool.submit(lambda: list(work.map(range(1000))))
        while not (calls.done() and batch.done()):
            scheduler.pause("work")
            scheduler.resume("work")
            attempt(calls.result, 0.001)
    assert calls.result() == batch.result() == list(range(1000))


def test_a_kill_ends_the_job_and_frees_the_place(scheduler, queue, gate):
    work = queue(apply)
    running, waiting = gate.occupy(work), work.submit(echo, "next")
    scheduler.kill("work", *worker_ids(scheduler))
    with pytest.raises(tymeac.WorkerCrashError, match="operator"):
        running.result(PATIENCE)
    assert waiting.result(PATIENCE) == "next"
    assert worker_ids(scheduler) == [2]


def test_a_kill_ends_a_process_by_sigkill(scheduler, process_queue, gate):
    running = gate.occupy(process_queue(apply))
    pid = queue_stats(scheduler)["workers"][0]["pid"]
    scheduler.kill("work", 1)
    assert running.exception().signal == signal.SIGKILL
    until(lambda: not is_alive(pid))


def test_a_thread_that_was_given_up_on_closes_when_it_returns(scheduler, thread_queue, gate):
    work = thread_queue(apply, open=worker, close=gate.note)
    first = work(worker)
    gate.occupy(work)
    scheduler.kill("work", 1)
    second = work(worker)
    gate.open()
    gate.await_notes(2)
    assert (gate.notes(), work(worker)) == (["held", str(first)], second)
    stats = queue_stats(scheduler)
    assert (stats["completed"], stats["failed"]) == (3, 1)


def test_a_kill_revives_a_queue_whose_threads_are_all_stuck(scheduler, thread_queue, gate):
    work = thread_queue(apply, run_timeout=0.02)
    assert attempt(work, gate.hold) is tymeac.RunTimeoutError
    assert attempt(work, int) is tymeac.NoWorkerError
    scheduler.set("work", run_timeout=None)
    scheduler.kill("work", 1)
    assert work(echo, "revived") == "revived"


def test_a_kill_ends_the_wait_of_a_shutdown(scheduler, queue, gate):
    work = queue(apply)
    gate.occupy(work)
    waiting = work.submit(echo, "next")
    with ThreadPoolExecutor(1) as pool:
        shutdown = pool.submit(scheduler.shutdown, PATIENCE)
        until(lambda: attempt(work.post, int) is tymeac.ShutdownError)
        scheduler.kill("work", 1)
        shutdown.result()
    assert waiting.result(0) == "next"


def test_a_kill_ends_each_open_job(scheduler, queue, gate):
    work = queue(apply_async)
    requests = [gate.occupy_async(work) for _ in range(3)]
    scheduler.kill("work", 1)
    assert [outcome(it) for it in requests] == [tymeac.WorkerCrashError] * 3
    gate.occupy_async(work)


def test_killing_a_worker_that_is_opening_costs_no_request(scheduler, queue, gate):
    request = queue(echo, open=lambda: gate.notes() or gate.hold()).submit("served")
    gate.await_notes()
    scheduler.kill("work", 1)
    assert request.result(PATIENCE) == "served"


def test_killing_a_worker_that_is_closing_frees_its_place(scheduler, queue, gate):
    work = queue(echo, close=lambda _: gate.hold(), recycle_after=1, open_timeout=None)
    work(1)
    gate.await_notes()
    scheduler.kill("work", 1)
    assert work.submit(2).result(PATIENCE) == 2


def test_killing_idle_workers_never_disables_the_queue(scheduler, queue):
    work = queue(echo, min_workers=1)
    scheduler.start()
    for id in range(1, 13):
        until(lambda id=id: (worker_ids(scheduler), worker_states(scheduler)) == ([id], ["idle"]))
        scheduler.kill("work", id)
        assert queue_stats(scheduler)["state"] == "normal"
    assert work(1) == 1


def test_killing_workers_as_they_open_never_disables_the_queue(scheduler, queue, gate):
    request = queue(echo, open=gate.hold).submit("served")
    for id in range(1, 5):
        until(lambda id=id: len(gate.notes()) == id or request.done())
        attempt(scheduler.kill, "work", id)
    gate.open()
    assert request.result(PATIENCE) == "served"


@pytest.mark.parametrize("victim", ["worker", "template"])
def test_a_kill_while_the_template_imports_costs_no_request(host, victim):
    source = f"""
        if __name__ != "__main__" and not gate.notes():
            gate.hold(os.getpid())
        def echo(value):
            return value
        work = scheduler.add_queue("work", echo, isolation=ISOLATION, max_workers=3)
        if __name__ == "__main__":
            requests = [work.submit(n) for n in range(10)]
            kit.until(lambda: gate.notes() and len(kit.worker_states(scheduler)) == 3)
            if {victim == "worker"}:
                scheduler.kill("work", 1)
            else:
                os.kill(int(gate.notes()[0]), signal.SIGKILL)
            gate.open()
            print(sum(it.result() for it in requests))
        """
    assert host(source, "process").finish() == (0, "45\n", "")


def test_a_handler_kills_another_worker_or_its_own(scheduler, mixed_queue, gate):
    running, front = gate.occupy(mixed_queue(apply)), mixed_queue(apply, "front")
    front(scheduler.kill, "work", 1)
    assert outcome(running) is tymeac.WorkerCrashError
    assert attempt(front, lambda: (scheduler.kill("front", 1), gate.hold())) is (
        tymeac.WorkerCrashError
    )
    assert front(echo, 1) == 1


def test_kills_at_any_moment_end_each_request_once(scheduler, queue):
    work = queue(echo, max_workers=2)
    for _ in range(20):
        requests = [work.submit(n) for n in range(100)]
        requests[0].wait(PATIENCE)
        for id in worker_ids(scheduler):
            assert attempt(scheduler.kill, "work", id) in (None, tymeac.NotFoundError)
        ends = [outcome(it) for it in requests]
        assert all(end in (n, tymeac.WorkerCrashError) for n, end in enumerate(ends))
        assert ends.count(tymeac.WorkerCrashError) <= 2
    stats = queue_stats(scheduler)
    assert stats["completed"] + stats["failed"] == 2000


def test_wrong_names_and_ids_are_explained(scheduler, queue):
    queue(echo)(1)
    for operate in (scheduler.pause, scheduler.resume, lambda name: scheduler.kill(name, 1)):
        with pytest.raises(tymeac.NotFoundError, match='"work"'):
            operate("wrok")
        assert attempt(operate, 7) is TypeError
    with pytest.raises(tymeac.NotFoundError, match=r"no worker 2 among \[1\]"):
        scheduler.kill("work", 2)
    assert attempt(scheduler.kill, "work", -1) is ValueError
    assert attempt(scheduler.kill, "work", "1") is TypeError
