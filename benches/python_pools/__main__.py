"""Takes one measurement of one contender. runner/measure.py describes the dialogue."""

import sys
from contextlib import closing
from importlib import import_module

from .pool import Pool, Settings
from .workloads import WORKLOADS, check_worker_answers


def pause_for_runner() -> None:
    print("paused", flush=True)
    sys.stdin.readline()


def start_pool(contender: str, settings: Settings) -> Pool:
    """Imports only this contender: the others would make its forks and collections slower."""
    module, class_name = contender.split(".")
    pool: Pool = getattr(import_module(f".{module}", __package__), class_name)(settings)
    return pool


def main() -> None:
    contender, workload_name, workers, warm_up_seconds, seconds = sys.argv[1:]
    workload = WORKLOADS[workload_name]
    settings = Settings(workload.handler, workload.shape, int(workers), workload.run_timeout)
    with closing(start_pool(contender, settings)) as pool:
        check_worker_answers(pool)
        if workload.warms_up and float(warm_up_seconds) > 0:
            workload.run(pool, float(warm_up_seconds))
        pause_for_runner()
        value, requests = workload.run(pool, float(seconds))
        pause_for_runner()
    print(value, requests)


if __name__ == "__main__":
    main()
