//! `check` and `serve`.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use tymeac_core::config::Config;
use tymeac_core::{Shutdown, Time, Uninterrupted, printable};

use crate::Start;
use crate::failure::{Failure, Outcome};
use crate::interrupts::Interrupts;

pub fn check(file: &Path) -> Outcome {
    let Config { queues, functions, .. } = Config::read(file)?;
    let (file, queues, functions) =
        (printable(&file.to_string_lossy()), queues.len(), functions.len());
    Ok(writeln!(io::stdout(), "{file} is valid: {queues} queue(s), {functions} function(s)")?)
}

pub fn serve(file: &Path, grace: Option<Duration>, start: Start<'_>) -> Outcome {
    let mut config = Config::read(file)?;
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let name = config.name.get_or_insert_with(|| stem.into()).clone();
    let (interrupts, scheduler) = (Interrupts::catch()?, start(config)?);
    // Whoever started it may have stopped listening.
    let _ = writeln!(io::stderr(), "tymeac: serving {name:?} as process {}", std::process::id());
    interrupts.sleep(Time::NEVER, || scheduler.has_shut_down());
    let failed = || {
        scheduler.stats().map(|stats| {
            stats.queues.values().filter_map(|queue| queue.outcomes.get("SHUTDOWN")).sum::<u64>()
        })
    };
    // A second signal takes the rest of the grace period away.
    let extent = (scheduler.shutdown(grace, &interrupts))
        .or_else(|_| scheduler.shutdown(Some(Duration::ZERO), &Uninterrupted))?;
    match (failed()?, extent) {
        (0, Shutdown::Complete) => Ok(()),
        (0, _) => Err(Failure::of("it has shut down", "a thread is still in its handler")),
        (lost, _) => {
            Err(Failure::of("the grace period ended", format_args!("{lost} part(s) had not")))
        }
    }
}
