//! A worker's life: open, run jobs, close. The same loop drives threads and processes.

use super::{Handler, Job};
use crate::error::{Error, Result};
use crate::request::{Outcome, Payload};

pub enum Step {
    Ran,
    Empty,
    Retire,
}

pub struct Limits {
    pub recycle_after: u64,
    pub max_payload: u64,
}

/// Where the loop gets its jobs: the queue itself for a thread, the channel for a process.
pub trait Feed: Send {
    /// Calls `open` and reports how that went.
    fn open<S>(&mut self, open: impl FnOnce(&Job<'_>) -> Result<S>) -> Option<S>;

    fn limits(&mut self) -> Limits;

    /// Calls `run` on the next job, if there is one, and reports the outcome.
    fn next(&mut self, run: impl FnOnce(&Job<'_>, &mut Outcome)) -> Step;

    /// Blocks until [`Self::next`] may have something other than `Empty` to say.
    fn wait(&mut self);

    fn close(&mut self, close: impl FnOnce());
}

pub fn work(handler: &dyn Handler, feed: &mut impl Feed) {
    handler.enter(&mut || {
        let Some(mut session) = feed.open(|job| handler.open(job)) else { return };
        let mut jobs = 0;
        loop {
            let limits = feed.limits();
            let run = |job: &Job<'_>, outcome: &mut Outcome| {
                jobs += 1;
                if jobs >= limits.recycle_after {
                    job.retire();
                }
                session.run(job, outcome);
                let size = outcome.as_ref().map_or(0, Payload::size);
                if size as u64 > limits.max_payload {
                    *outcome = Err(Error::too_large("output", size, limits.max_payload));
                }
            };
            match feed.next(run) {
                Step::Ran => {}
                Step::Empty => session.while_waiting(&mut || feed.wait()),
                Step::Retire => break,
            }
        }
        feed.close(|| session.close());
    });
}

impl From<&super::Settings> for Limits {
    fn from(settings: &super::Settings) -> Self {
        let recycle_after = settings.options.recycle_after.map_or(u64::MAX, |jobs| jobs as u64);
        Self { recycle_after, max_payload: settings.max_payload }
    }
}
