"""Dask with each executor: a result, where it ran, an exception, a crash, and a result again."""


def test_the_local_scheduler_computes_and_outlives_a_crash(site):
    assert site.run("python", "with_dask.py").splitlines() == [
        "ThreadPoolExecutor 285 320000.0 True",
        "ZeroDivisionError",
        "49",
        "ProcessPoolExecutor 285 320000.0 False",
        "ZeroDivisionError",
        "WorkerCrashError",
        "49",
    ]


def test_a_distributed_worker_computes_and_outlives_a_crash(site):
    assert site.run("python", "with_distributed.py").splitlines() == [
        "ThreadPoolExecutor 285 True",
        "ZeroDivisionError",
        "49",
        "ProcessPoolExecutor 285 False",
        "ZeroDivisionError",
        "WorkerCrashError 11",
        "49",
    ]
