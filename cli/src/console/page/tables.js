// The page's tables.

const TONES = {
    normal: "good",
    idle: "good",
    busy: "calm",
    running: "calm",
    paused: "warning",
    parked: "warning",
    slow: "bad",
    disabled: "bad",
    stuck: "bad",
};

const badge = state => element("span", `badge ${TONES[state] ?? ""}`, state);
const alarm = (text, isOn) => element("span", isOn ? "bad" : "", text);
const shortId = id => Object.assign(element("code", "", `${id.slice(0, 8)}…`), {title: id});

// A click calls `commands[command](...values)`.
function button(label, className, command, ...values) {
    const made = element("button", className, label);
    made.dataset.command = JSON.stringify([command, ...values]);
    return made;
}

// `columns` are [title, class, cell]. Only the cells that have changed are replaced, so that a
// refresh takes away neither the focus nor the button that is about to be clicked.
function fill(id, items, keyOf, ifEmpty, columns) {
    const table = byId(id);
    if (!table.tHead) {
        table.createTHead().insertRow().append(
            ...columns.map(([title, kind]) => element("th", kind, title)));
        table.createTBody();
        table.createTFoot().insertRow().append(
            Object.assign(element("td", "empty", ifEmpty), {colSpan: columns.length}));
    }
    table.tHead.hidden = !items.length;
    table.tFoot.hidden = items.length > 0;
    const body = table.tBodies[0];
    const keys = new Set(items.map(keyOf));
    [...body.rows].filter(row => !keys.has(row.key)).forEach(row => row.remove());
    const old = new Map([...body.rows].map(row => [row.key, row]));
    const rows = items.map((item, place) => {
        const row = old.get(keyOf(item)) ?? Object.assign(element("tr", ""), {key: keyOf(item)});
        old.delete(row.key);
        columns.forEach(([, kind, cell], column) => {
            const made = element("td", kind, ...[cell(item)].flat());
            if (!made.isEqualNode(row.cells[column]))
                row.cells[column] ? row.cells[column].replaceWith(made) : row.append(made);
        });
        if (body.rows[place] !== row) body.insertBefore(row, body.rows[place] ?? null);
        return row;
    });
    [...body.rows].slice(rows.length).forEach(row => row.remove());
    return rows;
}

function showQueues(queues, rateOf, chosen) {
    const rows = fill("queues", queues, it => it.name, "There is no such queue.", [
        ["Queue", "", it => button(it.name, "link", "choose", it.name)],
        [
            "State", "",
            it => [badge(it.state), " ", it.looks_hung ? element("span", "badge bad", "hung?") : ""]
        ],
        [
            "Waiting", "number",
            it => count(it.waiting) + (it.parked ? ` (${count(it.parked)} parked)` : "")
        ],
        [
            "Busy", "number",
            it =>
                [`${it.busy} of ${it.max_workers}`,
                 alarm(it.stuck ? `, ${it.stuck} stuck` : "", true)]
        ],
        ["Oldest job", "number", it => alarm(span(it.oldest_job), it.looks_hung)],
        ["Wait p50 / p99", "number", it => spread(it.wait_time)],
        ["Run p50 / p99", "number", it => spread(it.run_time)],
        ["Per second", "number", it => rateOf(it.name) === null ? "–" : brief(rateOf(it.name))],
        ["Completed", "number", it => count(it.completed)],
        ["Failed", "number", it => alarm(count(it.failed), it.failed)],
        ["Rejected", "number", it => alarm(count(it.rejected), it.rejected)],
    ]);
    rows.forEach(row => row.classList.toggle("chosen", row.key === chosen));
}

function showWorkers(queue, {workers}) {
    fill("workers", workers, it => it.id, "It has no worker now.", [
        ["Worker", "", it => it.id],
        ["State", "", it => badge(it.state)],
        ["Request", "", it => it.job ? shortId(it.job) : "–"],
        ["For", "number", it => span(it.job_time)],
        ["Process", "number", it => it.pid ?? "–"],
        ["Up", "number", it => span(it.uptime)],
        ["Completed", "number", it => count(it.completed)],
        ["Failed", "number", it => count(it.failed)],
        ["Deferred", "number", it => count(it.deferred)],
        [
            "", "number",
            it =>
                [button("Stack", "", "stack", queue, it.id),
                 button("Kill", "danger", "kill", queue, it.id)]
        ],
    ]);
}

function showLists({lists, waiting, capacity}) {
    const numbered =
        lists.map((it, place) => ({...it, number: place + 1, waiting: waiting[place]}));
    fill("lists", numbered, it => it.number, "", [
        ["List", "", it => it.number],
        [
            "Waiting", "number",
            it => alarm(`${count(it.waiting)} of ${count(capacity)}`, it.waiting >= capacity)
        ],
        ["High water", "number", it => count(it.high_water)],
        ["Overflows", "number", it => count(it.overflows)],
        ["Backed out", "number", it => count(it.backed_out)],
        ["Wait p50 / p99", "number", it => spread(it.wait_time?.recent)],
    ]);
}

function showRequests({running, waiting}) {
    const isRunning = it => "worker" in it;
    const stateOf = it => isRunning(it) ? "running" : it.is_parked ? "parked" : "waiting";
    fill("requests", [...running, ...waiting], it => it.id, "Nothing is running or waiting.", [
        ["Request", "", it => shortId(it.id)],
        ["State", "", it => badge(stateOf(it))],
        ["At", "", it => isRunning(it) ? `worker ${it.worker}` : `list ${it.list}`],
        ["For", "number", it => span(it.time)],
        ["", "number", it => button("Cancel", "danger", "cancel", it.id, isRunning(it))],
    ]);
}

const ERROR_COLUMNS = [
    [
        "Status", "",
        it => element("span", "badge bad", it.status.toLowerCase().replaceAll("_", " "))
    ],
    [
        "Error", "words",
        it => button(
            it.error.split("\n")[0].slice(0, 300), "link", "read", `Request ${it.id}`, it.error)
    ],
];

function showFailures(failures) {
    fill("failures", failures, it => it.number, "Nothing has failed.", [
        ["Time", "", it => new Date(it.time * 1000).toLocaleTimeString("en-GB")],
        ...ERROR_COLUMNS,
    ]);
}

function showStalled(stalled) {
    fill("stalled", stalled, it => it.id, "Nothing is stalled.", [
        ...ERROR_COLUMNS,
        [
            "", "number",
            it =>
                [button("Retry", "", "retry", [it.id]), button("Purge", "danger", "purge", [it.id])]
        ],
    ]);
}
