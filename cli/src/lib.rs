//! The `tymeac` command. All that it does to a scheduler, it does as a client of the core's.

mod action;
mod arguments;
mod call;
mod console;
mod failure;
mod interrupts;
mod limit;
mod record;
mod serve;
mod show;

use std::ffi::OsString;
use std::io::{self, Write};
use std::iter;
use std::time::Duration;

use action::{Action, connect};
use arguments::{Arguments, Command, Look};
use clap::{CommandFactory, Parser};
use failure::Outcome;
pub use serve::Start;
use tymeac_core::printable;

/// Returns the exit status. `arguments` do not have the program's name.
pub fn run(arguments: impl IntoIterator<Item = OsString>, start: Start<'_>) -> u8 {
    match Arguments::try_parse_from(iter::once("tymeac".into()).chain(arguments)) {
        Ok(Arguments { command }) => {
            let outcome = obey(command, start).and_then(|()| Ok(io::stdout().flush()?));
            outcome.map_or_else(|failure| failure.report(), |()| 0)
        }
        Err(usage) => {
            let _ = usage.print();
            usage.exit_code() as u8
        }
    }
}

fn obey(command: Command, start: Start<'_>) -> Outcome {
    let act = |name: String, action: Action| -> Outcome {
        let said = action.perform(&connect(&name)?)?;
        Ok(said.lines().try_for_each(|line| writeln!(io::stdout(), "{}", printable(line)))?)
    };
    let look = |look: Look, view| show::look(&connect(&look.name)?, &look, view);
    match command {
        Command::Check { file } => serve::check(&file),
        Command::Serve { file, nats, grace } => {
            serve::serve(&file, nats.as_deref(), grace.0, start)
        }
        Command::Call(call) => call::call(&call),
        Command::Status { name: None, json } => show::schedulers(json),
        Command::Status { name: Some(name), json } => show::status(&connect(&name)?, json),
        Command::Top { name, every } => show::top(&connect(&name)?, every),
        Command::Lists(it) => look(it, show::View::Lists),
        Command::Workers(it) => look(it, show::View::Workers),
        Command::Requests(it) => look(it, show::View::Requests),
        Command::Failures(it) => look(it, show::View::Failures),
        Command::Stalled(it) => look(it, show::View::Stalled),
        Command::Stack { name, queue, worker } => act(name, Action::Stack { queue, worker }),
        Command::Kill { name, queue, worker } => act(name, Action::Kill { queue, worker }),
        Command::Set { name, words } => act(name, arguments::change(words)?),
        Command::Cancel { name, id, force } => act(name, Action::Cancel { id, force }),
        Command::Pause { name, queue } => act(name, Action::Pause { queue }),
        Command::Resume { name, queue } => act(name, Action::Resume { queue }),
        Command::Reload { name, queue, library } => act(name, Action::Reload { queue, library }),
        Command::Retry(it) => act(it.name, Action::Retry { ids: (!it.all).then_some(it.ids) }),
        Command::Purge(it) => act(it.name, Action::Purge { ids: (!it.all).then_some(it.ids) }),
        Command::Shutdown { name, grace } => {
            let scheduler = connect(&name)?;
            Action::Shutdown { grace }.perform(&scheduler)?;
            while scheduler.peer().is_some() {
                std::thread::sleep(Duration::from_millis(10));
            }
            Ok(())
        }
        Command::Stats(recording) => record::record(&connect(&recording.name)?, &recording),
        Command::Console { name, port } => console::serve(connect(&name)?, port),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "tymeac", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}
