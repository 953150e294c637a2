//! Showing schedulers in a terminal, or as JSON.

mod summary;
mod tables;

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use serde_json::{Map, Value, json};
pub use summary::{Summary, summaries};
use tymeac_core::stats::{QueueStats, Scope, Stats};
use tymeac_core::{Scheduler, Time, Uninterrupted, directory, steers};

use crate::arguments::Look;
use crate::failure::Outcome;

/// A list of schedulers does not wait long for one that is stopped.
const TIME_TO_ANSWER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum View {
    Lists,
    Workers,
    Requests,
    Failures,
    Stalled,
}

fn print(text: impl std::fmt::Display) -> Outcome {
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// JSON leaves some control characters as they are, which a terminal may obey.
pub fn json_text(json: &str) -> String {
    let escape = |c: char| if steers(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    if json.contains(steers) { json.chars().map(escape).collect() } else { json.into() }
}

pub fn schedulers(as_json: bool) -> Outcome {
    let mut found = Vec::new();
    for listed in directory::list()? {
        let name = listed.name(Time::now() + TIME_TO_ANSWER, &Uninterrupted);
        found.extend(name.map(|name| (name, listed.pid)));
    }
    if as_json {
        let entries = found.iter().map(|(name, pid)| match name {
            Ok(name) => json!({"name": name, "pid": pid}),
            Err(error) => json!({"name": null, "pid": pid, "error": error.to_string()}),
        });
        return print(json_text(&Value::from_iter(entries).to_string()));
    }
    let rows = found
        .into_iter()
        .map(|(name, pid)| [name.unwrap_or_else(|it| format!("({it})")), pid.to_string()]);
    print(tables::table(["SCHEDULER", "PID"], rows, "You have no scheduler running."))
}

pub fn status(scheduler: &Scheduler, as_json: bool) -> Outcome {
    let stats = scheduler.stats()?;
    if as_json {
        return print(json_text(&stats.to_json()));
    }
    let queues = tables::queues(&summaries(&stats), None);
    print(format_args!(
        "{}\n\n{queues}{}",
        tables::headline(scheduler, &stats),
        tables::functions(&stats)
    ))
}

pub fn top(scheduler: &Scheduler, every: Duration) -> Outcome {
    let mut before: Option<(Stats, Time)> = None;
    loop {
        let (stats, now) = (scheduler.stats()?, Time::now());
        let mut queues = summaries(&stats);
        let since = before.as_ref().map(|(before, then)| (before, now.since(*then)));
        let rate = |it: &Summary<'_>| {
            let (before, span) = since?;
            let count =
                stats.queues[it.name].ended().checked_sub(before.queues.get(it.name)?.ended())?;
            Some(count as f64 / span.as_secs_f64())
        };
        // The busiest first, of those that are as troubled.
        queues.sort_by_key(|it| std::cmp::Reverse((it.trouble, rate(it).unwrap_or(0.0) as u64)));
        queues.truncate(room_for_queues());
        let clear = if io::stdout().is_terminal() { "\x1b[H\x1b[J" } else { "\n" };
        let table = tables::queues(&queues, Some(&rate));
        print(format_args!("{clear}{}\n\n{table}", tables::headline(scheduler, &stats)))?;
        before = Some((stats, now));
        std::thread::sleep(every);
    }
}

/// As many as fit the terminal, if there is one.
fn room_for_queues() -> usize {
    // The headline, a blank line, the titles and the cursor.
    const OTHER_ROWS: usize = 4;
    let height = rustix::termios::tcgetwinsize(io::stdout()).map_or(0, |it| usize::from(it.ws_row));
    if height > OTHER_ROWS { height - OTHER_ROWS } else { usize::MAX }
}

pub fn look(scheduler: &Scheduler, look: &Look, view: View) -> Outcome {
    let mut scope = Scope::up_to(look.limit, look.queue.as_deref());
    if !matches!(view, View::Requests) {
        scope.requests = 0;
    }
    let snapshot = scheduler.snapshot(scope, &Uninterrupted)?;
    if !look.json {
        return print(match view {
            View::Lists => tables::lists(&snapshot.stats),
            View::Workers => tables::workers(&snapshot.stats),
            View::Requests => tables::requests(&snapshot),
            View::Failures => tables::failures(&snapshot),
            View::Stalled => tables::stalled(&snapshot),
        });
    }
    let by_queue = |part: fn(&QueueStats) -> Value| {
        let parts = snapshot.stats.queues.iter().map(|(name, queue)| (name.clone(), part(queue)));
        Value::from(Map::from_iter(parts))
    };
    let json = match view {
        View::Lists => by_queue(
            |it| json!({"capacity": it.capacity, "waiting": it.waiting, "lists": it.lists}),
        ),
        View::Workers => by_queue(|it| json!(it.workers)),
        View::Requests => json!(snapshot.requests),
        View::Failures => json!(snapshot.failures),
        View::Stalled => json!(snapshot.stalled),
    };
    print(json_text(&json.to_string()))
}
