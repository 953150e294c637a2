//! Making a handler's waits known to its scheduler, which looks for deadlocks among them.

use std::cell::RefCell;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Request, Serial};

/// What a wait holds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hold {
    /// The worker's thread, and so each of its jobs.
    Worker,
    /// A deferred job.
    Job(Serial),
    /// Perhaps a job: this is a callback that it set, or a task that it started. `None` is the one
    /// that the worker is running, or if it runs none, any.
    Maybe(Option<Serial>),
}

impl Hold {
    pub(crate) fn or_running(self, job: Option<Serial>) -> Self {
        if self == Self::Maybe(None) { Self::Maybe(job) } else { self }
    }
}

/// The wait lasts until this is dropped.
pub type Watch = Box<dyn Send + Sync>;

/// Hears of one worker's waits.
pub trait Watcher: Send + Sync {
    /// `None` if its scheduler cannot be told.
    fn watch(&self, request: &Request, hold: Hold) -> Option<Watch>;
}

thread_local! {
    static WATCHER: RefCell<Option<Arc<dyn Watcher>>> = const { RefCell::new(None) };
}

/// Runs a worker's life on this thread.
pub fn watched_by(watcher: Arc<dyn Watcher>, life: impl FnOnce()) {
    WATCHER.set(Some(watcher));
    life();
    WATCHER.take();
}

impl Request {
    /// Says that this thread, if it is a worker's, waits for the request.
    pub fn watch(&self, hold: Hold) -> Option<Watch> {
        WATCHER.try_with(|watcher| watcher.borrow().clone()).ok()??.watch(self, hold)
    }
}
