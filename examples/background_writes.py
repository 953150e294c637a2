"""Writing an audit trail must not hold up the work that it records, nor cost a thread per entry.
`post` hands each entry to one background worker and returns. An entry that fails is logged and
kept on the stalled list, to be retried once the cause is mended.
"""

import logging
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import tymeac


def record(account: str, action: str) -> None:
    with tymeac.job().state as database:
        database.execute("insert into audit values (?, ?)", (account, action))


def connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path)
    database.executescript("""
        pragma foreign_keys = on;
        create table if not exists accounts (name primary key);
        create table if not exists audit (account references accounts, action);
    """)
    return database


with tempfile.TemporaryDirectory() as folder, closing(connect(Path(folder, "db"))) as database:
    logging.basicConfig(filename=Path(folder, "log"))  # It gets the traceback of a failed post.
    database.executescript("insert into accounts values ('sales')")

    scheduler = tymeac.Scheduler()
    audit = scheduler.add_queue(
        "audit",
        record,
        isolation="thread",
        open=lambda: connect(Path(folder, "db")),
        close=sqlite3.Connection.close,
    )

    with scheduler:  # Leaving it waits for what was posted.
        audit.post("sales", "log in")
        audit.post("support", "log in")  # This account is missing.
        audit.post("sales", "log out")
    print("written:", database.execute("select * from audit").fetchall())

    database.executescript("insert into accounts values ('support')")
    with scheduler:
        for entry in scheduler.stalled():
            print(f"retrying a request to {entry.name}, which failed with: {entry.error}")
            entry.retry()
    print("written:", database.execute("select * from audit").fetchall())
    print("still stalled:", len(scheduler.stalled()))
