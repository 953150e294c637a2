//! The options table. C's strings, Python's keywords, live changes and the reference page all
//! come from it.

mod value;

use std::os::fd::RawFd;
use std::time::Duration;

use crate::error::{Error, Result, suggestion};
use value::{
    amount, codec, count, descriptors, duration, flag, memory, optional, or_inherited,
    positive_duration, size, text, when_full,
};

/// The most wait lists that a queue may have.
pub(crate) const MAX_WAIT_LISTS: usize = 64;
const MAX_WORKERS: usize = 10_000;
const MAX_RETRIES: usize = 1_000_000;

/// One row of the reference page.
pub struct Description {
    pub name: &'static str,
    pub default: &'static str,
    pub meaning: &'static str,
}

macro_rules! options {
    ($(#[$doc:meta])* $table:ident {
        $($name:ident: $type:ty = $default:literal, $parse:expr, $meaning:literal;)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $table {
            $(#[doc = $meaning] pub $name: $type,)*
        }

        impl Default for $table {
            fn default() -> Self {
                Self { $($name: $parse($default).expect("a default is valid"),)* }
            }
        }

        impl $table {
            pub(crate) const REFERENCE: &[Description] = &[
                $(Description { name: stringify!($name), default: $default, meaning: $meaning },)*
            ];

            /// Returns false if the option is not in this table.
            pub(crate) fn set(&mut self, option: &str, value: &str) -> Result<bool> {
                let wrong = |expected| wrong(option, value, expected);
                match option {
                    $(stringify!($name) => self.$name = $parse(value).map_err(wrong)?,)*
                    _ => return Ok(false),
                }
                Ok(true)
            }
        }
    };
}

options! {
    /// The options of a queue.
    QueueOptions {
        min_workers: usize = "0", count(0..=MAX_WORKERS),
            "Workers that start with the scheduler and do not retire when idle.";
        max_workers: usize = "1", count(1..=MAX_WORKERS),
            "The most workers open at once, up to 10,000. For a process queue the default is the usable CPUs.";
        idle_timeout: Option<Duration> = "60s", optional(duration),
            "How long a worker waits for a job before it retires.";
        recycle_after: Option<usize> = "none", optional(count(1..=usize::MAX)),
            "The number of jobs after which a worker retires.";
        stack_size: u64 = "8MiB", size(64 << 10..=16 << 30),
            "The stack of each worker that starts from now on.";
        wait_lists: usize = "2", count(1..=MAX_WAIT_LISTS),
            "The number of priorities. List 1 is served first.";
        capacity: usize = "1000000", count(1..=usize::MAX),
            "The most parts in each wait list. Memory is taken as a list fills.";
        overall_threshold: Option<usize> = "none", optional(count(0..=usize::MAX)),
            "Starts a worker when more parts than this wait in all lists together.";
        list_threshold: Option<usize> = "none", optional(count(0..=usize::MAX)),
            "Starts a worker when more parts than this wait in the new part's list.";
        weighted_threshold: Option<f64> = "none", optional(amount),
            "As `list_threshold`, with `weight` divided by the list's number added to its parts.";
        average_threshold: Option<f64> = "none", optional(amount),
            "As `weighted_threshold`, summed up to the new part's list and shared among busy workers.";
        weight: f64 = "1", amount,
            "How much sooner the first lists reach the last two thresholds.";
        slow_threshold: Option<Duration> = "none", optional(positive_duration),
            "The recent mean run time past which the queue turns slow, and parks what waits in it.";
        slow_workers: Option<usize> = "none", optional(count(1..=MAX_WORKERS)),
            "The most workers of a slow queue, if that is fewer than `max_workers`.";
        max_deferred: usize = "1024", count(1..=usize::MAX),
            "The most deferred or `async` jobs that one worker has open.";
        wait_timeout: Option<Duration> = "none", optional(positive_duration),
            "How long a part may wait to start.";
        run_timeout: Option<Duration> = "none", optional(positive_duration),
            "How long a job may run. Then a process is killed, and a thread is marked stuck.";
        open_timeout: Option<Duration> = "60s", optional(positive_duration),
            "How long loading the handler and `open` may take, and how long `close` may.";
        memory_limit: Option<u64> = "none", optional(size(1..=u64::MAX)),
            "How much a worker process's private memory may grow. Then it is killed.";
        retries: usize = "0", count(0..=MAX_RETRIES),
            "How many more times a job is run if its worker process dies.";
        codec: Codec = "pickle", codec,
            "How a Python handler reads plain bytes from C, the command or NATS: as `json` or as `bytes`. With `pickle` it takes only Python values. In a file the default is `json`. For a remote queue it is what Python callers give, by default `bytes`. Give it as the queue is added.";
        config: String = "", text,
            "Text that a C `open` hook gets as its input.";
        keep_fds: Vec<RawFd> = "none", descriptors,
            "Descriptors that process workers inherit beside 1 and 2. Set it before the queue starts.";
    }
}

options! {
    /// The options of a function. A queue is a function too.
    FunctionOptions {
        priority: usize = "2", count(1..=usize::MAX),
            "The wait list that a request tries first; the last one, if there are fewer.";
        timeout: Option<Duration> = "none", optional(duration),
            "The caller's patience, from the call to the outcome.";
        when_full: WhenFull = "reject", when_full,
            "With no room in a wait list or under a limit of the scheduler's, `reject` refuses the request and `wait` blocks its caller.";
        agent: Option<String> = "none", optional(text),
            "A queue that runs last, and sees how every other part ended.";
        durable: bool = "false", flag,
            "Whether its posts are kept by NATS JetStream until they have run. Set it before the start.";
        max_deliveries: usize = "5", count(1..=MAX_RETRIES),
            "How many times a server is given a durable post before that goes to the dead-letter stream.";
        sync_min: usize = "3", count(0..=usize::MAX),
            "The least that the moving limit of `delegate` falls to.";
        sync_max: usize = "50", count(0..=usize::MAX),
            "The most that the limit of `delegate` climbs to.";
        sync_fast: Duration = "500ms", duration,
            "The limit of `delegate` climbs while delegated requests take less than this on average.";
        sync_slow: Duration = "5s", duration,
            "The limit of `delegate` falls while delegated requests take more than this on average, which is also the longest that `delegate` waits.";
        keep_for: Option<Option<Duration>> = "inherit", or_inherited(optional(duration)),
            "How long a delegated outcome is kept for `fetch`. By default it is the scheduler's `keep_for`.";
    }
}

options! {
    /// The options of a scheduler.
    SchedulerOptions {
        max_in_flight: Option<usize> = "none", optional(count(1..=usize::MAX)),
            "The most unfinished requests, not counting the parked. Its handlers' own may exceed it.";
        max_payload: Option<u64> = "4GiB", optional(size(0..=u64::MAX)),
            "The largest input or output.";
        max_bytes: Option<u64> = "25%", optional(memory),
            "The most bytes of inputs, notifications and unfetched outcomes held at once: a size, or a share of the usable memory.";
        keep_for: Option<Duration> = "24h", optional(duration),
            "How long a notification is kept for its `wait_for`, and a delegated outcome for `fetch`.";
        max_kept: Option<usize> = "100000", optional(count(0..=usize::MAX)),
            "The most unclaimed notifications and unfetched requests together. Past it a new one is refused.";
        listen: bool = "true", flag,
            "Whether a scheduler that has a name has a socket, for operators and clients of the same user. Set it before the start.";
        max_stalled: Option<usize> = "10000", optional(count(0..=usize::MAX)),
            "The most stalled requests. Past it the oldest is dropped, logged and counted.";
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    Reject,
    Wait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Codec {
    Pickle,
    Json,
    Bytes,
}

impl QueueOptions {
    #[inline]
    pub(crate) fn has_threshold(&self) -> bool {
        self.overall_threshold.or(self.list_threshold).is_some()
            || self.weighted_threshold.or(self.average_threshold).is_some()
    }

    pub(crate) fn check_isolation(&self, is_isolated: bool) -> Result<()> {
        match self.memory_limit {
            Some(_) if !is_isolated => Err(Error::invalid(
                "memory_limit needs process isolation, since a thread has no memory of its own",
            )),
            _ => Ok(()),
        }
    }

    /// Whether the host must know when each job begins.
    #[inline]
    pub(crate) fn times_every_job(&self) -> bool {
        self.run_timeout.is_some() || self.slow_threshold.is_some()
    }

    /// Checks the options against each other.
    pub(crate) fn check(&self) -> Result<()> {
        let Self { min_workers, max_workers, .. } = self;
        if min_workers > max_workers {
            return Err(Error::invalid(format_args!(
                "min_workers ({min_workers}) is above max_workers ({max_workers})"
            )));
        }
        Ok(())
    }
}

impl FunctionOptions {
    /// The default.
    pub(crate) const USUAL_PRIORITY: usize = 2;

    /// Checks the options against each other.
    pub(crate) fn check(&self) -> Result<()> {
        let Self { sync_min, sync_max, .. } = self;
        if sync_min > sync_max {
            return Err(Error::invalid(format_args!(
                "sync_min ({sync_min}) is above sync_max ({sync_max})"
            )));
        }
        Ok(())
    }
}

/// Every table, with what it belongs to.
pub const TABLES: [(&str, &[Description]); 3] = [
    ("queue", QueueOptions::REFERENCE),
    ("function", FunctionOptions::REFERENCE),
    ("scheduler", SchedulerOptions::REFERENCE),
];

/// Reads a limit on time that is not an option, as the options are read.
pub fn limit(name: &str, value: &str) -> Result<Option<Duration>> {
    optional(duration)(value).map_err(|expected| wrong(name, value, expected))
}

fn wrong(option: &str, value: &str, expected: String) -> Error {
    Error::invalid(format_args!("{option} must be {expected}, not {value:?}"))
}

/// What an option belongs to.
pub fn owner(option: &str) -> Result<&'static str> {
    let found = TABLES.iter().find(|(_, table)| table.iter().any(|row| row.name == option));
    found.map(|(owner, _)| *owner).ok_or_else(|| {
        let names = TABLES.iter().flat_map(|(_, table)| table.iter().map(|row| row.name));
        Error::invalid(format_args!("there is no option {option:?}{}", suggestion(option, names)))
    })
}

/// The error for an option that a `kind` of target does not have.
pub(crate) fn unknown(option: &str, kind: &str) -> Error {
    let misplaced =
        |owner| Error::invalid(format_args!("{option} is an option of a {owner}, not of a {kind}"));
    owner(option).map_or_else(|unheard_of| unheard_of, misplaced)
}
