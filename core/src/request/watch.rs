//! Making a handler's waits known to its scheduler, which looks for deadlocks among them.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Request, Serial};

/// What a wait holds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hold {
    /// The worker's thread, and so the job that it is running.
    Worker,
    /// The same, of a worker that also runs its deferred jobs.
    EventLoop,
    /// A deferred job.
    Job(Serial),
    /// Perhaps a job: this is a callback that it set, or a task that it started. `None` is the one
    /// that the worker is running, or if it runs none, any.
    Maybe(Option<Serial>),
}

impl Hold {
    /// What a wait of this thread holds up.
    pub(super) fn of_this_thread() -> Self {
        if has_event_loop() { Self::EventLoop } else { Self::Worker }
    }

    pub(crate) fn blocks_worker(self) -> bool {
        matches!(self, Self::Worker | Self::EventLoop)
    }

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
    static HAS_EVENT_LOOP: Cell<bool> = const { Cell::new(false) };
}

/// Says that this worker's thread runs its deferred jobs.
pub fn start_event_loop() {
    HAS_EVENT_LOOP.set(true);
}

pub fn has_event_loop() -> bool {
    HAS_EVENT_LOOP.get()
}

/// Runs a worker's life on this thread.
pub fn watched_by(watcher: Arc<dyn Watcher>, life: impl FnOnce()) {
    WATCHER.set(Some(watcher));
    life();
    // A child from `vfork` that called `exit` has destroyed it.
    let _ = WATCHER.try_with(RefCell::take);
}

impl Request {
    /// Says that this thread, if it is a worker's, waits for the request.
    pub fn watch(&self, hold: Hold) -> Option<Watch> {
        WATCHER.try_with(|watcher| watcher.borrow().clone()).ok()??.watch(self, hold)
    }
}
