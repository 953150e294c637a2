//! What a caller can do with a scheduler, as messages, so that another process can do it too.
//!
//! Each worker process has a socket to its host. Its end is the [`Uplink`], and the host's is a
//! [`Line`]. News of deferred jobs takes the same way, since the channel's replies come in order. A
//! client has the same pair.

mod annex;
#[cfg(any(test, fuzzing))]
pub mod babbler;
mod client;
pub mod directory;
mod identity;
mod journal;
mod line;
mod remote;
mod uplink;
mod wire;

use std::ffi::OsString;
use std::time::Duration;

pub use annex::Annex;
pub use client::Client;
pub use identity::Identity;
pub use journal::log_to_host;
pub use line::{Line, Message};
use serde::{Deserialize, Serialize};
pub use uplink::Uplink;

use crate::error::{Error, Result};
use crate::options::Codec;
use crate::request::{
    CallOptions, Hold, Id, NamedPart, Outcome, Payload, Request, Role, Serial, Standing,
};
use crate::stats::{Scope, Snapshot, Stats};

/// Reaches the schedulers of the host, each by its address.
pub trait Port {
    fn ask(&self, address: &str, command: Command) -> Result<Answer>;

    fn begin(&self, address: &str, errand: Errand) -> Result<Request>;
}

/// What ends in a request.
#[derive(Serialize, Deserialize)]
pub enum Errand {
    Submit { function: String, input: Payload, options: CallOptions },
    Delegate { function: String, input: Payload, options: CallOptions },
    Fetch { function: String, sought: Sought, keep: bool },
    WaitFor { key: String, timeout: Option<Duration> },
}

/// How a delegated request is asked for. Text that is no id at all finds nothing, like any other.
#[derive(Clone, Serialize, Deserialize)]
pub enum Sought {
    Id(String),
    Key(String),
}

/// What is answered at once.
#[derive(Serialize, Deserialize)]
pub enum Command {
    Post {
        function: String,
        input: Payload,
        options: CallOptions,
    },
    /// `delegate` has returned this request finished.
    Unclaim {
        function: String,
        id: Id,
    },
    Exists {
        function: String,
        sought: Sought,
    },
    /// Gives a function's manner. Fails unless there is one of this name.
    Lookup(String),
    Names,
    Set {
        target: Option<String>,
        options: Vec<(String, String)>,
    },
    Pause {
        queue: String,
        is_paused: bool,
    },
    Kill {
        queue: String,
        worker: u64,
    },
    Stack {
        queue: String,
        worker: u64,
    },
    /// Says whether the request has been.
    Cancel {
        id: Id,
        force: bool,
    },
    /// These two are for clients alone. A shutdown is answered as it begins.
    Reload {
        queue: String,
        library: Option<OsString>,
    },
    Shutdown(Option<Duration>),
    Stats,
    Snapshot(Scope),
    Storage(StorageCommand),
    Notify {
        key: String,
        value: Payload,
        is_returned: bool,
    },
    Stalled,
    Retry(Id),
    Purge(Id),
}

#[derive(Serialize, Deserialize)]
pub enum StorageCommand {
    Keys,
    Get {
        key: String,
    },
    /// `None` is no value, here and below.
    Swap {
        key: String,
        new: Option<Payload>,
    },
    CompareAndSet {
        key: String,
        old: Option<Payload>,
        new: Option<Payload>,
    },
    Add {
        key: String,
        amount: i64,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Done,
    Flag(bool),
    Number(i64),
    Span(Option<Duration>),
    Value(Option<Payload>),
    Manner(Manner),
    Names(Vec<String>),
    Text(String),
    Stats(Stats),
    Snapshot(Box<Snapshot>),
    Stalled(Vec<StalledRequest>),
}

/// What a function's input must be, and that of its posts if they are durable.
#[derive(Serialize, Deserialize)]
pub struct Manner {
    pub sent_as: Codec,
    pub stored_as: Option<Codec>,
}

/// A failure that had no caller to go to.
#[derive(Clone, Serialize, Deserialize)]
pub struct StalledRequest {
    pub id: Id,
    /// The function if it has several parts, and otherwise the queue.
    pub name: String,
    pub error: Error,
    /// All of its parts, if it has several. This and the input stay in the host.
    #[serde(skip)]
    pub parts: Vec<NamedPart>,
    #[serde(skip)]
    pub input: Payload,
}

/// From the host to a worker with deferred jobs.
#[derive(Serialize, Deserialize)]
pub enum ToWorker {
    /// The job's request has ended without it.
    Told(Serial),
    /// Asks for a [`ToHost::Here`] from the worker's own thread.
    Probe,
}

/// From a worker with deferred jobs to the host.
#[derive(Serialize, Deserialize)]
pub enum ToHost {
    Finished(Serial, Outcome),
    /// It takes no more jobs.
    Retiring,
    Here,
}

/// A request that a worker has made: the number of the question, and which part if not the whole.
type Handle = (u64, Option<usize>);

/// From a worker.
#[derive(Serialize, Deserialize)]
enum Up {
    /// With a number, which its reply repeats.
    Question(u64, Question),
    Watch {
        number: u64,
        request: Handle,
        hold: Hold,
    },
    /// Needed only if the request has not ended.
    Unwatch {
        number: u64,
        request: Handle,
    },
    Deferred(ToHost),
    Log(Payload),
    /// Whoever asked this question has been interrupted, so it should wait no more.
    Withdraw(u64),
}

#[derive(Serialize, Deserialize)]
enum Question {
    Ask(String, Command),
    Begin(String, Errand),
    Cancel {
        request: Handle,
        force: bool,
    },
    IsRunning(Handle),
    Eta(Handle),
    Annex(u64),
    /// The worker has no more use for the outcome.
    LetGo(Handle),
    /// Its reply follows all that the host has sent so far.
    Ping,
}

/// To a worker. `O` lets the host send an outcome that it only borrows.
#[derive(Serialize, Deserialize)]
enum Down<O = Outcome> {
    Answer(u64, Result<Answer>),
    Accepted(u64, Accepted),
    Ended(Handle, O),
    Deferred(ToWorker),
    /// The host has handled this many more log records.
    Logged(u64),
}

#[derive(Serialize, Deserialize)]
struct Accepted {
    id: Id,
    role: Role,
    standing: Standing,
    queue: Option<String>,
    parts: Vec<(String, Role)>,
}
