"""A page can wait only so long for a query, however long the database takes over it.
With a `timeout` the caller gets an error on time, even while the handler is blocked. The handler
is told, and here it stops its query so that the worker is free for the next.
"""

import sqlite3

import tymeac

SUM_UP_TO = """
    with recursive numbers(n) as (select 1 union all select n + 1 from numbers where n < ?)
    select sum(n) from numbers
"""

scheduler = tymeac.Scheduler()


@scheduler.queue(
    isolation="thread",
    open=lambda: sqlite3.connect(":memory:"),
    close=sqlite3.Connection.close,
    timeout="5s",  # For callers that give none. It includes the wait for a worker.
)
def total(rows: int) -> int:
    job = tymeac.job()
    # For code that cannot be told to stop, use process isolation and a run_timeout.
    job.state.set_progress_handler(lambda: job.cancelled, 10_000)
    return int(job.state.execute(SUM_UP_TO, (rows,)).fetchone()[0])


def show(query: tymeac.Function[[int], int], rows: int) -> None:
    try:
        print(f"{rows} rows: {query(rows)}")
    except tymeac.RequestTimeoutError as error:
        print(f"{rows} rows: try again later ({error})")


with scheduler:
    show(total, 100)
    show(total.options(timeout="300ms"), 4_000_000_000)
    show(total, 1000)  # The only worker is free again.
