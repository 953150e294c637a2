//! Tables. Every cell passes through [`printable`], since names and errors are anyone's text.

use std::fmt::Display;
use std::time::{Duration, UNIX_EPOCH};

use comfy_table::{Table, presets};
use tymeac_core::stats::{Percentiles, Snapshot, Stats};
use tymeac_core::{Scheduler, printable};

use super::Summary;

/// The ends of a queue's parts in a second.
pub type Rate<'a> = &'a dyn Fn(&Summary<'_>) -> Option<f64>;

macro_rules! cells {
    ($($cell:expr),* $(,)?) => { [$($cell.to_string()),*] };
}

pub fn table<const N: usize>(
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    if_empty: &str,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(titles);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    if table.is_empty() { if_empty.to_owned() } else { table.trim_fmt() }
}

fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

fn span(seconds: Option<f64>) -> String {
    or_dash(seconds.map(|seconds| format!("{:.1?}", Duration::from_secs_f64(seconds))))
}

fn spread(times: Option<Percentiles>) -> String {
    or_dash(times.map(|it| format!("{}/{}", span(Some(it.p50)), span(Some(it.p99)))))
}

pub fn headline(scheduler: &Scheduler, stats: &Stats) -> String {
    let (name, pid) = (printable(scheduler.name().unwrap_or_default()), or_dash(scheduler.peer()));
    let Stats { in_flight, kept, stalled, .. } = stats;
    format!("{name}@{pid}: {in_flight} in flight, {kept} kept, {stalled} stalled")
}

pub fn queues(queues: &[Summary<'_>], rate: Option<Rate<'_>>) -> String {
    let titles = [
        "QUEUE",
        "STATE",
        "WAITING",
        "PARKED",
        "BUSY",
        "OLDEST JOB",
        "WAIT P50/P99",
        "RUN P50/P99",
        if rate.is_some() { "ENDED/S" } else { "COMPLETED" },
        "FAILED",
        "REJECTED",
    ];
    let row = |it: &Summary<'_>| {
        let stuck = if it.stuck > 0 { format!(", {} stuck", it.stuck) } else { String::new() };
        let hung = if it.looks_hung { " (hung?)" } else { "" };
        let rate = rate.map(|rate| or_dash(rate(it).map(f64::round)));
        cells![
            it.name,
            it.state,
            it.waiting,
            it.parked,
            format_args!("{}/{}{stuck}", it.busy, it.max_workers),
            span(it.oldest_job) + hung,
            spread(it.wait_time),
            spread(it.run_time),
            rate.unwrap_or_else(|| it.completed.to_string()),
            it.failed,
            it.rejected,
        ]
    };
    table(titles, queues.iter().map(row), "It has no queue.")
}

/// Those that are more than a queue, after a blank line.
pub fn functions(stats: &Stats) -> String {
    let functions = stats.functions.iter();
    let more =
        functions.filter(|(name, it)| it.total_time.is_some() || !stats.queues.contains_key(*name));
    let rows = more.map(|(name, it)| {
        let count = |status| it.outcomes.get(status).copied().unwrap_or(0);
        let completed = count("OK");
        let failed = it.accepted - it.unfinished - completed - count("HANDED_OVER");
        let rejected: u64 = it.refusals.values().sum();
        let times = it.total_time.and_then(|it| it.recent);
        cells![name, it.unfinished, spread(times), completed, failed, rejected]
    });
    let titles = ["FUNCTION", "UNFINISHED", "TIME P50/P99", "COMPLETED", "FAILED", "REJECTED"];
    let text = table(titles, rows, "");
    if text.is_empty() { text } else { format!("\n\n{text}") }
}

pub fn lists(stats: &Stats) -> String {
    let rows = stats.queues.iter().flat_map(|(name, queue)| {
        queue.lists.iter().zip(&queue.waiting).zip(1..).map(move |((list, waiting), number)| {
            let times = spread(list.wait_time.and_then(|it| it.recent));
            cells![
                name,
                number,
                waiting,
                queue.capacity,
                list.high_water,
                list.accepted,
                list.overflows,
                times
            ]
        })
    });
    let titles = [
        "QUEUE",
        "LIST",
        "WAITING",
        "CAPACITY",
        "HIGH WATER",
        "ACCEPTED",
        "OVERFLOWS",
        "WAIT P50/P99",
    ];
    table(titles, rows, "It has no queue.")
}

pub fn workers(stats: &Stats) -> String {
    let rows = stats.queues.iter().flat_map(|(name, queue)| {
        queue.workers.iter().map(move |it| {
            let uptime = humantime::format_duration(Duration::from_secs(it.uptime as u64));
            cells![
                name,
                it.id,
                it.state,
                or_dash(it.pid),
                uptime,
                it.completed,
                it.failed,
                it.deferred,
                or_dash(it.job.as_ref()),
                span(it.job_time),
            ]
        })
    });
    let titles =
        ["QUEUE", "WORKER", "STATE", "PID", "UP", "COMPLETED", "FAILED", "DEFERRED", "JOB", "FOR"];
    table(titles, rows, "It has no worker.")
}

pub fn requests(Snapshot { requests, .. }: &Snapshot) -> String {
    let running = requests.running.iter().map(|it| {
        cells![it.id, it.queue, "running", format_args!("worker {}", it.worker), span(it.time)]
    });
    let waiting = requests.waiting.iter().map(|it| {
        let state = if it.is_parked { "parked" } else { "waiting" };
        cells![it.id, it.queue, state, format_args!("list {}", it.list), span(it.time)]
    });
    table(
        ["ID", "QUEUE", "STATE", "AT", "FOR"],
        running.chain(waiting),
        "Nothing is running or waiting.",
    )
}

/// A heading for each, and its text indented.
fn entries<'a>(entries: impl Iterator<Item = (String, &'a String)>, if_empty: &str) -> String {
    let entry = |(heading, text): (String, &String)| {
        text.lines()
            .fold(printable(&heading), |entry, line| format!("{entry}\n    {}", printable(line)))
    };
    entries.map(entry).reduce(|all, next| all + "\n" + &next).unwrap_or_else(|| if_empty.to_owned())
}

pub fn failures(snapshot: &Snapshot) -> String {
    let failures = snapshot.failures.iter().map(|it| {
        let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs_f64(it.time));
        (format!("{time}  {}  {}", it.id, it.status), &it.error)
    });
    entries(failures, "Nothing has failed.")
}

pub fn stalled(snapshot: &Snapshot) -> String {
    let stalled =
        snapshot.stalled.iter().map(|it| (format!("{}  {}", it.id, it.status), &it.error));
    entries(stalled, "Nothing is stalled.")
}
