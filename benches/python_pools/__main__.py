"""Takes one measurement of one contender. runner/measure.py describes the dialogue."""

import sys
from contextlib import ExitStack, closing
from importlib import import_module

from .pool import Pool, Settings
from .trial import Trial, check_worker_answers
from .workloads import WORKLOADS


def pause_for_runner() -> None:
    print("paused", flush=True)
    sys.stdin.readline()


def start_pool(contender: str, settings: Settings) -> Pool:
    """Imports only this contender: the others would make its forks and collections slower."""
    module, class_name = contender.split(".")
    pool: Pool = getattr(import_module(f".{module}", __package__), class_name).start(settings)
    return pool


def main() -> None:
    contender, workload_name, workers, amount, warm_up_seconds, seconds = sys.argv[1:]
    workload = WORKLOADS[workload_name]
    settings = Settings(
        workload.handler, workload.shape, int(workers), workload.run_timeout, int(amount)
    )
    with closing(start_pool(contender, settings)) as pool, ExitStack() as afterwards:
        check_worker_answers(pool)
        if float(warm_up_seconds) > 0:
            workload.run(Trial(pool, settings.amount, float(warm_up_seconds), afterwards))
        pause_for_runner()
        value, requests = workload.run(Trial(pool, settings.amount, float(seconds), afterwards))
        pause_for_runner()
    print(value, requests)


if __name__ == "__main__":
    main()
