//! A request's life: its record, its payloads, and the ways to learn of its end.

mod budget;
mod call_options;
mod compact;
mod handle;
mod id;
mod mailbox;
mod payload;
mod pool;
mod quota;
mod record;
mod share;
mod sharing;
mod stamp;
mod state;
mod watch;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

pub use budget::{Allowance, Budget, Charge};
pub use call_options::{CallOptions, Relay, check_key};
pub use id::{Id, IdKey, Serial};
pub use mailbox::Mailbox;
pub use payload::{Foreign, JSON, Payload};
pub use quota::{Flow, Permit, Place, Quota};
pub use record::{Ending, Request, Ticket};
pub use share::{Dispatch, Share};
pub use sharing::{Companion, Standing};
pub use stamp::Stamp;
pub use watch::{Hold, Watch, Watcher, has_event_loop, start_event_loop, watched_by};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::os::Time;
use crate::services::Services;

/// How a request ended: with its output, or with a named error.
pub type Outcome = Result<Payload>;

/// What happens when a request ends. It runs on whichever thread ended the request, perhaps
/// inside a pump, so it must not block, run user code, or make or cancel a request itself.
pub type Sink = Box<dyn FnOnce(&Request) + Send>;

/// A part of a request, with the name of its queue.
pub type NamedPart = (Arc<str>, Request);

/// What sets a request apart from an ordinary one.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Ordinary,
    /// Nobody will read the outcome.
    Post,
    /// It cannot be cancelled.
    Agent,
    /// It waits for a notification, which it should not take once its holder has gone.
    WaitFor,
    /// A worker's request with an agent, whose failure is stalled once the holder has gone.
    WithRemoteAgent,
    /// It is one claim on work that others may share.
    Holder,
    /// It came from `fetch`, and only looks on at such work, for as long as its holder is there.
    Onlooker,
}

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

/// A request's way up to what holds it: a queue, a join, shared work, the notifications, or the
/// host of a worker process.
pub trait Home: Any + Send + Sync {
    fn services(&self) -> &Arc<Services>;

    fn id(&self, serial: Serial) -> Id;

    /// Ends the request with `reason` if `force` allows.
    fn stop(&self, request: &Request, reason: &Error, force: Force);

    /// The request's queue, if it has just one.
    fn queue(&self) -> Option<&Arc<str>> {
        None
    }

    /// The request's parts if it has several, each after those that it comes after.
    fn parts(&self) -> &[NamedPart] {
        &[]
    }

    /// Whether a job of a request that has been taken has really begun.
    fn has_started(&self, _request: &Request) -> bool {
        false
    }

    /// The time left until an unfinished request ends, if there is anything to go by.
    fn eta(&self, _request: &Request) -> Option<Duration> {
        None
    }

    fn standing(&self) -> Standing {
        Standing::default()
    }

    /// The request in this process whose outcome it is to share.
    fn behind(&self) -> Option<&Request> {
        None
    }

    /// That one's companion. A reader takes it once, so that its binding owns it from then on.
    fn take_companion(&self) -> Option<Arc<dyn Companion>> {
        None
    }

    /// How often to poll before a binding lets go of its interpreter, which a worker process does
    /// not need.
    fn eager_polls(&self) -> u32 {
        0
    }

    /// Brings in the replies that other processes have ready.
    fn collect(&self) {}

    /// Sleeps for a while where the other process can wake this thread directly, if it can.
    /// Returns true if there is no need to sleep anywhere else.
    fn sleep_nearby(&self, _request: &Request, _deadline: Time) -> bool {
        false
    }

    /// Nobody is left to hear of the end of a request whose role minds that.
    fn let_go(&self) {}

    /// Sees to it that the request ends promptly even though nobody collects.
    fn listen(&self, _request: &Request) {}
}
