//! Tymeac's scheduler. It knows nothing of C or Python; `docs/architecture.md` is the map.
//!
//! The modules are floors, listed here from the top. Each uses only those below it, and reaches
//! upward through a trait: `Home`, `Sink`, `Source` or `Handler`.

mod scheduler;

mod function;

mod queue;

mod worker;

mod request;

mod services;

mod error;
pub mod options;
mod os;
pub mod stats;
mod sync;

pub use error::{Death, Error, Result, Status};
pub use function::{CallOptions, Function};
pub use os::{Time, fork_epoch};
pub use request::{Foreign, Id, Mailbox, Outcome, Payload, Request};
pub use scheduler::{Scheduler, Shutdown};
pub use services::Binding;
pub use sync::{Patience, Uninterrupted};
pub use worker::{Handler, Isolation, Job, Launcher, Session, run_template};
