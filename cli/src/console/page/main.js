// Looks at the scheduler again and again, and keeps the charts' history.

const LISTED_QUEUES = 200;
const COUNTS = ["completed", "failed", "rejected"];
const TIMES = {
    run: it => it.run_time?.p50,
    slowRun: it => it.run_time?.p99,
    slowWait: it => it.wait_time?.p99
};

// The points of each queue, and under null those of all together.
const histories = new Map();
let view = null;
let chosen = null;
// What the rates are counted from.
let earlier = null;
let looks = 0;
let timer;

const sum = (items, field) => items.reduce((total, it) => total + it[field], 0);

function record() {
    if (earlier?.pid === view.pid && Math.abs(view.time - earlier.time) < 0.5) return;
    const before =
        new Map(earlier?.pid === view.pid ? earlier.queues.map(it => [it.name, it]) : []);
    const pointOf = queues => {
        const point = {
            time: view.time,
            waiting: sum(queues, "waiting"),
            parked: sum(queues, "parked")
        };
        for (const field of COUNTS) {
            const added =
                sum(queues, field) - sum(queues.flatMap(it => before.get(it.name) ?? []), field);
            point[field] =
                before.size && added >= 0 ? added / Math.abs(view.time - earlier.time) : null;
        }
        for (const [field, timeOf] of Object.entries(TIMES))
            point[field] =
                queues.map(timeOf).filter(Number.isFinite).sort((a, b) => b - a)[0] ?? null;
        return point;
    };
    const isRecent = it => it.time < view.time && it.time > view.time - WINDOW;
    for (const [name, queues] of [[null, view.queues], ...view.queues.map(it => [it.name, [it]])]) {
        const kept = histories.get(name)?.filter(isRecent) ?? [];
        histories.set(name, [...kept, pointOf(queues)]);
    }
    earlier = view;
}

function showCharts() {
    const points = histories.get(chosen) ?? [];
    const rates = [
        ["completed", "good", "completed"], ["failed", "bad", "failed"],
        ["rejected", "warning", "rejected"]
    ];
    const times = [
        ["run p50", "good", "run"], ["run p99", "calm", "slowRun"],
        ["wait p99", "warning", "slowWait"]
    ];
    drawChart(byId("rate"), rates, points, brief, 2);
    drawChart(byId("latency"), times, points, span, 2e-6);
    drawChart(
        byId("depth"), [["waiting", "calm", "waiting"], ["parked", "warning", "parked"]], points,
        brief, 2);
    setText("latency-note", chosen === null ? "the worst of any queue" : "");
}

function showOverview() {
    const {name, pid, queues, stalled_count: stalled} = view;
    const troubled = queues.filter(it => it.trouble > 1).length;
    document.title = plain(`${name} · Tymeac`);
    setText("name", name);
    setText("pid", `process ${pid}`);
    setText("in-flight", count(view.in_flight));
    setText("waiting", count(sum(queues, "waiting")));
    setText("busy", `${count(sum(queues, "busy"))} of ${count(sum(queues, "workers"))}`);
    for (const [id, number] of [["troubled", troubled], ["stalled-count", stalled]]) {
        setText(id, count(number));
        byId(id).className = number ? "bad" : "";
    }
    byId("retry-all").disabled = byId("purge-all").disabled = !stalled;

    // A short list keeps still, but for the queues in trouble.
    const weight = it => it.trouble > 1 || queues.length > LISTED_QUEUES ? it.trouble : 0;
    const matching =
        queues.filter(it => it.name.toLowerCase().includes(byId("filter").value.toLowerCase()));
    const listed = matching.sort((a, b) => weight(b) - weight(a)).slice(0, LISTED_QUEUES);
    showQueues(listed, queue => histories.get(queue)?.at(-1).completed ?? null, chosen);
    setText(
        "more-queues",
        listed.length < queues.length ? `${listed.length} of ${count(queues.length)}` : "");
}

function showChosen() {
    setText("scope", chosen ?? "All queues");
    byId("detail").hidden = byId("queue-controls").hidden = chosen === null;
    if (chosen === null) return;
    const isPaused = view.selected.state === "paused";
    setText("pause", isPaused ? "Resume" : "Pause");
    bind("pause", isPaused ? "resume" : "pause", chosen);
    bind("reload", "reload", chosen);
    bind("queue-options", "options", chosen);
    bind("capacity", "capacity", chosen, view.selected.capacity);
    showWorkers(chosen, view.selected);
    showLists(view.selected);
    showRequests(view.requests);
}

function showLink(problem) {
    setText("link", problem ? "not connected" : "live");
    byId("link").className = `badge ${problem ? "bad" : "good"}`;
    setText("lost", problem && `${problem}\nThe page shows what it last saw, and keeps trying.`);
    document.body.classList.toggle("is-lost", problem !== "");
}

function choose(queue) {
    chosen = queue;
    refresh();
}

// A hidden page costs the scheduler nothing. Of looks that overlap, the last one counts.
async function refresh() {
    const look = ++looks;
    clearTimeout(timer);
    if (document.hidden) return;
    const query = chosen === null ? "" : `?queue=${encodeURIComponent(chosen)}`;
    const seen = await request(`view${query}`, {signal: AbortSignal.timeout(10000)})
                     .then(it => it.json())
                     .catch(error => error);
    if (look !== looks) return;
    timer = setTimeout(refresh, 1000 * (seen.pause ?? 1));
    showLink(seen instanceof Error ? seen.message : "");
    if (seen instanceof Error) return;
    view = seen;
    chosen = view.selected ? chosen : null;
    record();
    showOverview();
    showChosen();
    showCharts();
    showFailures(view.failures);
    showStalled(view.stalled);
}

byId("filter").oninput = () => view && showOverview();
document.onvisibilitychange = refresh;
window.onresize = showCharts;
refresh();
