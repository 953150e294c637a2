//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tymeac_core::{Error, Result, options};

use crate::action::Action;
use crate::limit::Limit;

const NOTES: &str = "\
NAME is that of a scheduler which you run on this machine, or NAME@PID if several have it.

Exit status: 0 for success, 1 if the request or the action failed, 2 for a mistake in the arguments
or a file, 3 if nothing has that name or id, and 4 if the scheduler does not answer or went away.";

/// Run, watch and steer Tymeac's schedulers.
#[derive(Parser)]
#[command(name = "tymeac", version, after_help = NOTES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check a configuration file
    Check { file: PathBuf },
    /// Run the scheduler of a configuration file, until SIGTERM or SIGINT
    Serve {
        file: PathBuf,
        /// Answer for its functions over NATS too
        #[arg(long, value_name = "URL")]
        nats: Option<String>,
        /// How long it then has to finish what it has accepted, or none
        #[arg(long, default_value = "30s")]
        grace: Limit,
    },
    /// Give standard input to a function, and its output to standard output
    Call(Call),
    /// List the running schedulers, or show one's queues
    Status {
        name: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Watch a scheduler's queues, the most troubled first
    Top {
        name: String,
        #[arg(long, default_value = "1s", value_parser = interval)]
        every: Duration,
    },
    /// Show the wait lists
    Lists(Look),
    /// Show the workers and their jobs
    Workers(Look),
    /// Show the requests that are running, waiting or parked
    Requests(Look),
    /// Show recent failures, with their post-mortems
    Failures(Look),
    /// Show the failures that had no caller to go to
    Stalled(Look),
    /// Show where a worker is right now
    Stack { name: String, queue: String, worker: u64 },
    /// Kill a worker process, or give up on a thread, and free its place
    Kill { name: String, queue: String, worker: u64 },
    /// Change options of a queue or a function or, with no TARGET, of the scheduler
    #[command(override_usage = "tymeac set <NAME> [TARGET] <OPTION=VALUE>...")]
    Set {
        name: String,
        #[arg(required = true, value_name = "OPTION=VALUE")]
        words: Vec<String>,
    },
    /// Cancel a request that is waiting
    Cancel {
        name: String,
        id: String,
        /// Even if it is running: its process is killed, or its thread is told
        #[arg(long)]
        force: bool,
    },
    /// Have a queue start no more jobs
    Pause { name: String, queue: String },
    /// Undo a pause
    Resume { name: String, queue: String },
    /// Give a queue new code, with no request lost
    Reload {
        name: String,
        queue: String,
        /// Another library for a plugin
        library: Option<PathBuf>,
    },
    /// Post stalled requests again
    Retry(Chosen),
    /// Take requests off the stalled list for good
    Purge(Chosen),
    /// Shut a scheduler down in order, and wait until it has. A host program itself goes on
    Shutdown {
        name: String,
        /// How long it has to finish what it has accepted, or none
        #[arg(long, default_value = "30s")]
        grace: Limit,
    },
    /// Record the whole picture in an SQLite database, or as JSON lines
    Stats(Recording),
    /// Serve a live web page and Prometheus metrics on loopback
    Console {
        name: String,
        /// By default, any that is free
        #[arg(long, default_value = "0", hide_default_value = true)]
        port: u16,
    },
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Call {
    pub name: String,
    pub function: String,
    #[arg(long)]
    pub priority: Option<String>,
    #[arg(long)]
    pub timeout: Option<String>,
    /// Share the work of an unfinished request with this key
    #[arg(long)]
    pub key: Option<String>,
    /// Print the output of this queue's part, of a function of several
    #[arg(long, value_name = "QUEUE")]
    pub part: Option<String>,
    /// Call whichever server has it there
    #[arg(long, value_name = "URL", conflicts_with = "part")]
    pub nats: Option<String>,
    /// Do not wait for it. Over NATS the function must be durable
    #[arg(long, conflicts_with = "part")]
    pub post: bool,
}

#[derive(Args)]
pub struct Look {
    pub name: String,
    /// Only this one
    pub queue: Option<String>,
    /// The most requests of each kind
    #[arg(long, default_value = "20")]
    pub limit: usize,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Chosen {
    pub name: String,
    #[arg(required_unless_present = "all")]
    pub ids: Vec<String>,
    #[arg(long, conflicts_with = "ids")]
    pub all: bool,
}

#[derive(Args)]
pub struct Recording {
    pub name: String,
    /// It is added to. By default, JSON lines go to standard output
    #[arg(long, value_name = "FILE")]
    pub to: Option<PathBuf>,
    /// By default, JSON lines if the file ends in .json, .jsonl or .ndjson
    #[arg(long, requires = "to")]
    pub format: Option<Format>,
    /// Go on at this interval, until SIGTERM or SIGINT
    #[arg(long, alias = "interval", value_parser = interval)]
    pub every: Option<Duration>,
    /// The most requests of each kind
    #[arg(long, default_value = "100")]
    pub limit: usize,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Sqlite,
    Jsonl,
}

fn interval(text: &str) -> Result<Duration> {
    let interval = text.parse::<Limit>()?.0.filter(|it| !it.is_zero());
    interval.ok_or_else(|| Error::invalid("it must be above zero"))
}

/// The words of `set`. A target's name may have an `=` too, unless an option's name is before that.
pub fn change(mut words: Vec<String>) -> Result<Action> {
    let is_option =
        |word: &str| word.split_once('=').is_some_and(|it| options::owner(it.0).is_ok());
    let has_target = !words[0].contains('=') || (words.len() > 1 && !is_option(&words[0]));
    let target = has_target.then(|| words.remove(0));
    let pair = |word: &String| word.split_once('=').map(|(it, value)| (it.into(), value.into()));
    let options = words.iter().map(pair).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty());
    let options = options.ok_or_else(|| Error::invalid("give each change as OPTION=VALUE"))?;
    Ok(Action::Set { target, options })
}
