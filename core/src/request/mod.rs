//! A request's life: its record, its payloads, and the ways to learn of its end.

mod handle;
mod id;
mod mailbox;
mod payload;
mod pool;
mod record;
mod state;

use std::sync::Arc;

pub use id::{Id, IdKey, Serial};
pub use mailbox::Mailbox;
pub use payload::{Foreign, Payload};
pub use record::{Ending, Request, Ticket};

use crate::error::{Error, Result};
use crate::os::Time;
use crate::services::Services;

/// How a request ended: with its output, or with a named error.
pub type Outcome = Result<Payload>;

/// What happens when a request ends. It runs on whichever thread ended the request, perhaps
/// inside a pump, so it must not block, run user code, or make or cancel a request itself.
pub type Sink = Box<dyn FnOnce(&Request) + Send>;

/// How far an attempt to stop a request goes if its job has started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Force {
    /// The job is left alone, and so is the request.
    None,
    /// The request ends, and the job can see that it has.
    Tell,
    /// As `Tell`, and a process is killed.
    Kill,
}

/// A request's way up to the queue that holds it.
pub trait Home: Send + Sync {
    fn services(&self) -> &Arc<Services>;

    fn id_key(&self) -> IdKey;

    /// Ends the request with `reason` if `force` allows.
    fn stop(&self, request: &Request, reason: &Error, force: Force);

    /// Whether the job of a request that has been taken has really begun.
    fn has_started(&self, request: &Request) -> bool;

    /// Brings in the replies that worker processes have ready.
    fn collect(&self);

    /// Sleeps for a while where the request's worker can wake this thread directly, if it can.
    fn sleep_nearby(&self, request: &Request, deadline: Time);

    /// Sees to it that the request ends promptly even though nobody collects.
    fn listen(&self, request: &Request);
}
