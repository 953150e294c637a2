-- The database of `tymeac stats`. The columns are the fields of a snapshot. Times are in seconds,
-- counts are since the scheduler's start, and each run of the command adds to what is there.
PRAGMA application_id = 0x54796d63;
PRAGMA user_version = 1;

CREATE TABLE snapshots (
    id INTEGER PRIMARY KEY,
    scheduler TEXT NOT NULL,
    pid INTEGER NOT NULL,
    time REAL NOT NULL, -- since 1970
    in_flight INTEGER, held_bytes INTEGER, kept INTEGER, stalled INTEGER, stalled_dropped INTEGER
);

CREATE TABLE queues (
    snapshot INTEGER NOT NULL REFERENCES snapshots,
    queue TEXT NOT NULL,
    state TEXT, is_isolated INTEGER, max_workers INTEGER, capacity INTEGER,
    waiting INTEGER, parked INTEGER, accepted INTEGER, completed INTEGER, failed INTEGER,
    rejected INTEGER, retried INTEGER, backed_out INTEGER, turned_slow INTEGER,
    turned_normal INTEGER, workers_high_water INTEGER, mean_run_time REAL,
    PRIMARY KEY (snapshot, queue)
);

CREATE TABLE wait_lists (
    snapshot INTEGER NOT NULL REFERENCES snapshots,
    queue TEXT NOT NULL,
    list INTEGER NOT NULL, -- from 1
    waiting INTEGER, accepted INTEGER, high_water INTEGER, overflows INTEGER, backed_out INTEGER,
    PRIMARY KEY (snapshot, queue, list)
);

CREATE TABLE workers (
    snapshot INTEGER NOT NULL REFERENCES snapshots,
    queue TEXT NOT NULL,
    worker INTEGER NOT NULL,
    state TEXT, pid INTEGER, uptime REAL, completed INTEGER, failed INTEGER, deferred INTEGER,
    job TEXT, job_time REAL,
    PRIMARY KEY (snapshot, queue, worker)
);

CREATE TABLE functions (
    snapshot INTEGER NOT NULL REFERENCES snapshots,
    function TEXT NOT NULL,
    accepted INTEGER, unfinished INTEGER, duplicates INTEGER, sync_limit INTEGER,
    delegated INTEGER, kept INTEGER, expired INTEGER,
    PRIMARY KEY (snapshot, function)
);

CREATE TABLE counts (
    snapshot INTEGER NOT NULL REFERENCES snapshots,
    owner_kind TEXT NOT NULL, -- queue or function
    owner TEXT NOT NULL,
    kind TEXT NOT NULL, -- outcomes, refusals or worker_starts
    name TEXT NOT NULL, -- the status, or the cause
    count INTEGER NOT NULL,
    PRIMARY KEY (snapshot, owner_kind, owner, kind, name)
);

CREATE TABLE timings (
    snapshot INTEGER NOT NULL REFERENCES snapshots,
    owner TEXT NOT NULL,
    kind TEXT NOT NULL, -- a queue's wait_time or run_time, or a function's total_time
    list INTEGER NOT NULL, -- 0 for all together
    count INTEGER, mean REAL, p50 REAL, p90 REAL, p99 REAL, max REAL,
    recent_p50 REAL, recent_p90 REAL, recent_p99 REAL, recent_max REAL,
    PRIMARY KEY (snapshot, owner, kind, list)
);

-- These two have as many as --limit allows.
CREATE TABLE requests (
    snapshot INTEGER NOT NULL REFERENCES snapshots,
    id TEXT NOT NULL,
    queue TEXT NOT NULL,
    state TEXT NOT NULL, -- running, waiting or parked
    worker INTEGER, list INTEGER, time REAL
);

CREATE TABLE stalled (
    snapshot INTEGER NOT NULL REFERENCES snapshots,
    id TEXT NOT NULL,
    name TEXT NOT NULL, status TEXT NOT NULL, error TEXT NOT NULL
);

-- Each is here once, with the first snapshot that had it.
CREATE TABLE failures (
    snapshot INTEGER NOT NULL REFERENCES snapshots,
    id TEXT NOT NULL,
    number INTEGER NOT NULL,
    time REAL NOT NULL, -- since 1970
    queue TEXT NOT NULL, status TEXT NOT NULL, error TEXT NOT NULL,
    UNIQUE (id, number)
);
