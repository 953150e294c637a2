//! `stats`: snapshots into a file, once or at an interval.

mod sqlite;

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;

use tymeac_core::stats::{Scope, Snapshot};
use tymeac_core::{Scheduler, Status, Time};

use crate::arguments::{Format, Recording};
use crate::failure::{Failure, Outcome};
use crate::interrupts::Interrupts;
use crate::show::json_text;

type Store<'a> = Box<dyn FnMut(&Snapshot) -> Outcome + 'a>;

pub fn record(scheduler: &Scheduler, recording: &Recording) -> Outcome {
    let mut store = match recording.to.as_deref().filter(|path| *path != "-") {
        Some(path) => open(path, recording.format)?,
        None => Box::new(|snapshot: &_| Ok(write_line(io::stdout(), snapshot)?)),
    };
    let (interrupts, mut due) = (Interrupts::catch()?, Time::now());
    loop {
        match scheduler.snapshot(Scope::up_to(recording.limit, None), &interrupts) {
            Err(it) if it.status() == Status::Cancelled && recording.every.is_some() => {
                return Ok(());
            }
            snapshot => store(&*snapshot?)?,
        }
        let Some(every) = recording.every else { return Ok(()) };
        due = (due + every).max(Time::now());
        if !interrupts.sleep(due, || false) {
            return Ok(());
        }
    }
}

fn open(path: &Path, format: Option<Format>) -> Outcome<Store<'_>> {
    let failed = move |cause: &dyn std::fmt::Display| {
        Failure::of(format_args!("cannot write {path:?}"), cause)
    };
    let is_json = |end: &std::ffi::OsStr| {
        ["json", "jsonl", "ndjson"].iter().any(|it| end.eq_ignore_ascii_case(it))
    };
    let by_name =
        if path.extension().is_some_and(is_json) { Format::Jsonl } else { Format::Sqlite };
    Ok(match format.unwrap_or(by_name) {
        Format::Jsonl => {
            let file = OpenOptions::new()
                .create(true)
                .append(true)
                .open(path)
                .map_err(|it| failed(&it))?;
            Box::new(move |snapshot| write_line(&file, snapshot).map_err(|it| failed(&it)))
        }
        Format::Sqlite => {
            let mut database = sqlite::open(path).map_err(|it| failed(&it))?;
            Box::new(move |snapshot| sqlite::add(&mut database, snapshot).map_err(|it| failed(&it)))
        }
    })
}

/// In one write, so that several recorders can share a file.
fn write_line(mut to: impl Write, snapshot: &Snapshot) -> io::Result<()> {
    to.write_all((json_text(&snapshot.to_json()) + "\n").as_bytes())
}
