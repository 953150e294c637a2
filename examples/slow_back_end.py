"""Orders go to three back ends under one `max_in_flight`, and one of them turns slow for a while.
Its orders soon take up all the room, and those for the other two are turned away. With
`slow_threshold` they are parked instead, and served in their order once it has recovered.
"""

import contextlib
import random
import time

import tymeac

BACK_ENDS = ("mobile", "broadband", "television")
ORDERS_PER_SECOND = 200  # for each
# For how many seconds an order takes the last back end how long.
PHASES = {"healthy": (1, 0.005), "slow": (3, 2.0), "recovered": (3, 0.005)}

latency = dict.fromkeys(BACK_ENDS, 0.005)


def activate(back_end: str) -> None:
    time.sleep(latency[back_end])


def take_orders(scheduler: tymeac.Scheduler, seconds: float) -> None:
    began = time.monotonic()
    for number in range(int(seconds * ORDERS_PER_SECOND)):
        time.sleep(max(0, began + number / ORDERS_PER_SECOND - time.monotonic()))
        for back_end in random.sample(BACK_ENDS, len(BACK_ENDS)):
            with contextlib.suppress(tymeac.OverloadedError):
                scheduler[back_end].post(back_end)


def run(slow_threshold: str | None) -> None:
    print(f"slow_threshold={slow_threshold}, orders completed per second:")
    with tymeac.Scheduler(max_in_flight=50) as scheduler:
        for back_end in BACK_ENDS:
            scheduler.add_queue(back_end, activate, isolation="thread", max_workers=4)
            scheduler.set(back_end, slow_threshold=slow_threshold, slow_workers=2)
        before = scheduler.stats()["queues"]
        for phase, (seconds, latency[BACK_ENDS[-1]]) in PHASES.items():
            take_orders(scheduler, seconds)
            after = scheduler.stats()["queues"]
            done = {it: after[it]["completed"] - before[it]["completed"] for it in BACK_ENDS}
            rates = ", ".join(f"{it} {count / seconds:.0f}" for it, count in done.items())
            print(f"{phase}: {rates}; {after[BACK_ENDS[-1]]['parked']} parked")
            before = after


run(slow_threshold=None)
run(slow_threshold="50ms")
