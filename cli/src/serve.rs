//! `check` and `serve`: the commands that take a configuration file.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tymeac_core::config::{Code, Config, QueueConfig};
use tymeac_core::{Error, Remote, Result, Scheduler, Shutdown, Time, Uninterrupted, printable};
use tymeac_nats::Server;

use crate::failure::{Failure, Outcome};
use crate::interrupts::Interrupts;

/// How the program that has the command starts a scheduler for `serve`.
pub type Start<'a> = &'a dyn Fn(Config) -> Result<Arc<Scheduler>>;

pub fn check(file: &Path) -> Outcome {
    let Config { queues, functions, .. } = Config::read(file)?;
    let file = printable(&file.to_string_lossy());
    let (queues, functions) = (queues.len(), functions.len());
    Ok(writeln!(io::stdout(), "{file} is valid: {queues} queue(s), {functions} function(s)")?)
}

pub fn serve(
    file: &Path,
    nats: Option<&str>,
    grace: Option<Duration>,
    start: Start<'_>,
) -> Outcome {
    let mut config = Config::read(file)?;
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let name = config.name.get_or_insert_with(|| stem.into()).clone();
    let functions = config.callables().map(|(function, _)| function.clone()).collect();
    prepare_for_nats(&mut config, &name, nats)?;
    let interrupts = Interrupts::catch()?;
    let scheduler = start(config)?;
    let server = nats.map(|url| Server::start(scheduler.clone(), functions, url)).transpose();
    let server = server.inspect_err(|_| _ = scheduler.shutdown(grace, &Uninterrupted))?;
    // Whoever started it may have stopped listening.
    let _ = writeln!(io::stderr(), "tymeac: serving {name:?} as process {}", std::process::id());
    let was_ordered_down = interrupts.sleep(Time::NEVER, || !scheduler.is_running());
    server.iter().for_each(Server::withdraw);
    if was_ordered_down {
        interrupts.sleep(Time::NEVER, || scheduler.has_shut_down());
    }
    shut_down(&scheduler, grace, &interrupts)
}

/// Requests that are held for lack of room get their turn first, out of the same grace period.
fn shut_down(scheduler: &Scheduler, grace: Option<Duration>, interrupts: &Interrupts) -> Outcome {
    let deadline = Time::after(grace);
    let is_patient = !Server::is_holding() || interrupts.sleep(deadline, || !Server::is_holding());
    let grace =
        if is_patient { grace.map(|_| deadline.since(Time::now())) } else { Some(Duration::ZERO) };
    // A second signal takes the rest of the grace period away.
    let extent = scheduler
        .shutdown(grace, interrupts)
        .or_else(|_| scheduler.shutdown(Some(Duration::ZERO), &Uninterrupted))?;
    let stats = scheduler.stats()?;
    let lost: u64 = stats.queues.values().filter_map(|queue| queue.outcomes.get("SHUTDOWN")).sum();
    match (lost, extent) {
        (0, Shutdown::Complete) => Ok(()),
        (0, _) => Err(Failure::of("it has shut down", "a thread is still in its handler")),
        (lost, _) => {
            Err(Failure::of("the grace period ended", format_args!("{lost} part(s) had not")))
        }
    }
}

fn prepare_for_nats(config: &mut Config, name: &str, nats: Option<&str>) -> Result<()> {
    for function in config.durable() {
        let in_memory =
            || Error::invalid("it is durable, which needs --nats").in_function(&function);
        let remote = Remote::new(
            nats.ok_or_else(in_memory)?,
            &Remote::target(name, &function)?,
            Path::new(""),
        )?;
        config.add_depot(&function, remote);
    }
    let calls_itself = |it: &&QueueConfig| match &it.code {
        Code::Remote(remote) => {
            Some(&*remote.url) == nats && remote.target == format!("{name}.{}", it.name)
        }
        _ => false,
    };
    let looping = config.queues.iter().find(calls_itself);
    looping.map_or(Ok(()), |it| Err(Error::invalid("its target is itself").in_queue(&it.name)))
}
