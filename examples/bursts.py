"""Logins come in bursts, and the database allows three connections of one query at a time each.
A threshold adds a worker only when a backlog forms, `max_workers` keeps to the three, and
`idle_timeout` gives the connections back when the burst is over.
"""

import sqlite3
import threading
import time

import tymeac

scheduler = tymeac.Scheduler()
caught_up = threading.Event()  # Until it is set, the database lags behind the burst.


@scheduler.queue(
    isolation="thread",
    open=lambda: sqlite3.connect(":memory:"),
    close=sqlite3.Connection.close,
    max_workers=3,
    overall_threshold=4,  # Up to four logins may wait without another worker being started.
    idle_timeout="200ms",
)
def log_in(terminal: int) -> str:
    caught_up.wait(timeout=30)
    (token,) = tymeac.job().state.execute("select ? || hex(randomblob(8))", (terminal,)).fetchone()
    return str(token)


def workers() -> int:
    return len(scheduler.stats()["queues"]["log_in"]["workers"])


with scheduler:
    print("workers before the burst:", workers())
    requests = []
    for terminal in range(1, 21):
        requests.append(log_in.submit(terminal))
        if terminal in (1, 5, 6, 20):
            print(f"workers at login {terminal}:", workers())
    caught_up.set()

    failures = [error for request in requests if (error := request.exception())]
    print(f"{len(requests) - len(failures)} logged in, {len(failures)} failed", *failures)

    while workers():  # Only to watch them go.
        time.sleep(0.05)
    print("workers after the burst:", workers())
