"""Each function runs in one worker process alone."""

import coverage

import tymeac


def first():
    return 1


def second():
    return 2


def queued():
    return 3


if __name__ == "__main__":
    with tymeac.ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
        assert executor.submit(first).result() + executor.submit(second).result() == 3
    with tymeac.Scheduler() as scheduler:
        work = scheduler.add_queue(
            "work", queued, isolation="process", close=lambda _: coverage.Coverage.current().save()
        )
        assert work() == 3
