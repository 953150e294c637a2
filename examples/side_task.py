"""A job needs a result from a side task, and has work of its own to do in the meantime.
It posts the task with a key, goes on, and then waits for that key. Whichever queue ends up with
the result calls `notify`; if that comes before the wait, it is kept.
"""

import statistics

import tymeac

scheduler = tymeac.Scheduler()


@scheduler.queue(isolation="process")
def clean(key: str, readings: list[float]) -> None:
    # The task moves on to another queue, so the outcome of this request would not be the result.
    summarise.post(key, [it for it in readings if -50 < it < 60])


@scheduler.queue(isolation="process")
def summarise(key: str, readings: list[float]) -> None:
    scheduler.notify(key, statistics.mean(readings) if readings else None)


@scheduler.queue(isolation="thread")
def report(station: str, readings: list[float]) -> str:
    key = f"mean/{tymeac.job().id}"  # No other request has this id.
    clean.post(key, readings)

    heading = f"{station}, {len(readings)} readings"  # Its own work, while the task runs.

    try:
        # A task that crashes notifies nobody, so always give a timeout.
        mean = scheduler.wait_for(key, timeout="30s").result()
    except tymeac.RequestTimeoutError:
        return f"{heading}: the mean is not available"
    return f"{heading}: none is plausible" if mean is None else f"{heading}: mean {mean:.1f}"


if __name__ == "__main__":
    with scheduler:
        print(report("harbour", [11.5, 12.5, 999.0, 13.5]))
        print(report("summit", [-273.0, 999.0]))
