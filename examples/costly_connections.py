"""Connecting to a back end costs more than a query, but a connection must not live for ever.
`open` and `close` give each worker a connection that serves many jobs, and `recycle_after` renews
it. The common storage keeps counts that the host and every worker process share.
"""

import sqlite3

import tymeac

scheduler = tymeac.Scheduler()


def connect() -> sqlite3.Connection:
    database = sqlite3.connect(":memory:")
    database.execute("create table prices (item primary key, cents)")
    database.executemany("insert into prices values (?, ?)", [(n, 10 * n) for n in range(100)])
    scheduler.storage.add("connects", 1)
    return database


def disconnect(database: sqlite3.Connection) -> None:
    database.close()
    scheduler.storage.add("disconnects", 1)


@scheduler.queue(
    isolation="process", open=connect, close=disconnect, max_workers=1, recycle_after=40
)
def price(item: int) -> int:
    job = tymeac.job()
    try:
        row = job.state.execute("select cents from prices where item = ?", (item,)).fetchone()
    except sqlite3.OperationalError:
        job.retire()  # The connection may be broken: the next job gets a new worker.
        raise
    if row is None:
        raise LookupError(f"item {item} has no price")
    scheduler.storage.add("queries", 1)
    return int(row[0])


if __name__ == "__main__":
    with scheduler:
        try:
            print("total:", sum(price.map(range(100))))
        except (tymeac.StartupError, tymeac.NoWorkerError) as error:
            raise SystemExit(f"cannot connect: {error}") from error
    for counter in ("queries", "connects", "disconnects"):
        print(f"{counter}: {scheduler.storage[counter]}")
