-- Adds a snapshot, whose JSON is ?1.

INSERT INTO snapshots SELECT NULL, ?1 ->> 'name', ?1 ->> 'pid', ?1 ->> 'time',
    stats ->> 'in_flight', stats ->> 'held_bytes', stats ->> 'kept', stats ->> 'stalled',
    stats ->> 'stalled_dropped'
FROM (SELECT ?1 -> 'stats' AS stats);

INSERT INTO queues SELECT (SELECT max(id) FROM snapshots), key, value ->> 'state',
    value ->> 'is_isolated', value ->> 'max_workers', value ->> 'capacity', (SELECT sum(value) FROM
    json_each(q.value, '$.waiting')), value ->> 'parked', value ->> 'accepted',
    value ->> 'completed', value ->> 'failed', value ->> 'rejected', value ->> 'retried',
    value ->> 'backed_out', value ->> 'turned_slow', value ->> 'turned_normal',
    value ->> 'workers_high_water', value ->> 'mean_run_time'
FROM json_each(?1, '$.stats.queues') AS q;

INSERT INTO wait_lists SELECT (SELECT max(id) FROM snapshots), q.key, l.key + 1,
    q.value -> 'waiting' ->> l.key, l.value ->> 'accepted', l.value ->> 'high_water',
    l.value ->> 'overflows', l.value ->> 'backed_out'
FROM json_each(?1, '$.stats.queues') AS q, json_each(q.value, '$.lists') AS l;

INSERT INTO workers SELECT (SELECT max(id) FROM snapshots), q.key, w.value ->> 'id',
    w.value ->> 'state', w.value ->> 'pid', w.value ->> 'uptime', w.value ->> 'completed',
    w.value ->> 'failed', w.value ->> 'deferred', w.value ->> 'job', w.value ->> 'job_time'
FROM json_each(?1, '$.stats.queues') AS q, json_each(q.value, '$.workers') AS w;

INSERT INTO functions SELECT (SELECT max(id) FROM snapshots), key, value ->> 'accepted',
    value ->> 'unfinished', value ->> 'duplicates', value ->> 'sync_limit', value ->> 'delegated',
    value ->> 'kept', value ->> 'expired'
FROM json_each(?1, '$.stats.functions') AS f;

WITH owners AS (SELECT 'queue' AS kind, key, value FROM json_each(?1, '$.stats.queues') AS q
UNION ALL SELECT 'function', key, value FROM json_each(?1, '$.stats.functions') AS f)
INSERT INTO counts SELECT (SELECT max(id) FROM snapshots), owners.kind, owners.key, kinds.value,
    counted.key, counted.value
FROM owners, json_each(json_array('outcomes', 'refusals', 'worker_starts')) AS kinds,
    json_each(owners.value -> kinds.value) AS counted;

WITH found (owner, kind, list, it) AS (SELECT q.key, kinds.value, 0, q.value -> kinds.value
FROM json_each(?1, '$.stats.queues') AS q, json_each(json_array('wait_time', 'run_time')) AS kinds
UNION ALL SELECT q.key, 'wait_time', l.key + 1, l.value -> 'wait_time'
FROM json_each(?1, '$.stats.queues') AS q, json_each(q.value, '$.lists') AS l
UNION ALL SELECT key, 'total_time', 0, value -> 'total_time' FROM json_each(?1, '$.stats.functions')
    AS f)
INSERT INTO timings SELECT (SELECT max(id) FROM snapshots), owner, kind, list, it ->> 'count',
    it ->> 'mean', it ->> '$.all.p50', it ->> '$.all.p90', it ->> '$.all.p99', it ->> '$.all.max',
    it ->> '$.recent.p50', it ->> '$.recent.p90', it ->> '$.recent.p99', it ->> '$.recent.max'
FROM found WHERE it != 'null';

INSERT INTO requests SELECT (SELECT max(id) FROM snapshots), value ->> 'id', value ->> 'queue',
    'running', value ->> 'worker', NULL, value ->> 'time'
FROM json_each(?1, '$.requests.running');

INSERT INTO requests SELECT (SELECT max(id) FROM snapshots), value ->> 'id', value ->> 'queue',
    iif(value ->> 'is_parked', 'parked', 'waiting'), NULL, value ->> 'list', value ->> 'time'
FROM json_each(?1, '$.requests.waiting');

INSERT INTO stalled SELECT (SELECT max(id) FROM snapshots), value ->> 'id', value ->> 'name',
    value ->> 'status', value ->> 'error'
FROM json_each(?1, '$.stalled');

INSERT OR IGNORE INTO failures SELECT (SELECT max(id) FROM snapshots), value ->> 'id',
    value ->> 'number', value ->> 'time', value ->> 'queue', value ->> 'status', value ->> 'error'
FROM json_each(?1, '$.failures');
