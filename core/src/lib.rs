//! Tymeac's scheduler. It knows nothing of C or Python; `docs/architecture.md` is the map.
//!
//! The modules are floors, listed here from the top. Each uses only those below it, and reaches
//! upward through a trait such as `Home`, `Source` or `Handler`. `tests/test_floors.py` holds them
//! to that.

pub mod config;

mod scheduler;

mod function;

mod queue;

mod worker;

mod port;

mod request;

mod services;

mod remote;

pub mod options;

pub mod stats;

mod sync;

mod error;

mod os;

#[cfg(any(test, fuzzing))]
mod script;

pub use error::{Error, PostMortem, Result, Status, printable, steers};
pub use function::{Function, Readers};
pub use os::last_gasp::thread_has_exited;
pub use os::process::exit_if_forked_since;
pub use os::{Death, Time, file_of, fork_epoch, prefer_huge_pages};
pub use port::{Annex, Sought, StalledRequest, directory, log_to_host};
pub use remote::Remote;
pub use request::{
    CallOptions, Companion, Dispatch, Foreign, Hold, Id, JSON, Mailbox, NamedPart, Outcome,
    Payload, Relay, Request, Serial, Standing, Watch, has_event_loop,
};
pub use scheduler::{Scheduler, Shutdown};
pub use services::{Binding, Event, EventKind};
pub use sync::{Finalized, Patience, Uninterrupted};
#[cfg(fuzzing)]
pub use worker::fuzzing;
pub use worker::{
    Deferred, Handler, Interpreter, Isolation, Job, Launcher, Lookout, Recipe, Session,
    StuckThread, run_template,
};
