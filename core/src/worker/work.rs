//! A worker's life: open, run jobs, close. The same loop drives threads and processes.

use std::sync::Arc;

use super::deferred::Deferrals;
use super::{Handler, Job, Session};
use crate::error::{Error, Result};
use crate::request::{Outcome, Payload, Watcher, watched_by};

pub enum Step {
    Ran,
    Empty,
    Retire,
}

pub struct Limits {
    pub recycle_after: u64,
    pub max_payload: u64,
    pub max_deferred: u64,
}

/// Where the loop gets its jobs: the queue itself for a thread, the channel for a process.
pub trait Feed: Send {
    fn deferrals(&self) -> &Arc<Deferrals>;

    fn watcher(&self) -> Arc<dyn Watcher>;

    /// Calls `open` and reports how that went.
    fn open<S>(&mut self, open: impl FnOnce(&Job<'_>) -> Result<S>) -> Option<S>;

    fn limits(&mut self) -> Limits;

    /// Calls `run` on the next job, if there is one, and reports the outcome.
    fn next(&mut self, run: impl FnOnce(&Job<'_>, &mut Outcome)) -> Step;

    /// Blocks until [`Self::next`] may have something other than `Empty` to say, or the deferrals
    /// have news.
    fn wait(&mut self);

    /// The worker will not ask for a job for a while, or ever again.
    fn step_aside(&mut self);

    /// Blocks until what the handler set going in this worker, and can still finish, has.
    fn settle(&mut self) {}

    fn close(&mut self, close: impl FnOnce());
}

pub fn work(handler: &dyn Handler, feed: &mut impl Feed) {
    handler.binding().enter(&mut || {
        watched_by(feed.watcher(), || {
            if let Some(mut session) = feed.open(|job| handler.open(job)) {
                run_jobs(&mut *session, feed);
                finish_deferred_jobs(&mut *session, feed);
                session.while_waiting(&mut || feed.settle());
                feed.close(|| session.close());
            }
        });
    });
}

fn run_jobs(session: &mut dyn Session, feed: &mut impl Feed) {
    let deferrals = feed.deferrals().clone();
    let mut jobs = 0;
    loop {
        let limits = feed.limits();
        if deferrals.count() > 0 || deferrals.has_news() {
            if deferrals.attend(session) {
                return;
            }
            let limit = limits.max_deferred as usize;
            if deferrals.count() >= limit {
                feed.step_aside();
                session.while_waiting(&mut || deferrals.wait_for_fewer_than(limit));
                continue;
            }
        }
        let run = |job: &Job<'_>, outcome: &mut Outcome| {
            jobs += 1;
            if jobs >= limits.recycle_after {
                job.retire();
            }
            session.run(job, outcome);
            check_size(outcome, limits.max_payload);
        };
        match feed.next(run) {
            Step::Ran => {}
            Step::Empty => session.while_waiting(&mut || feed.wait()),
            Step::Retire => return,
        }
    }
}

fn finish_deferred_jobs(session: &mut dyn Session, feed: &mut impl Feed) {
    let deferrals = feed.deferrals().clone();
    if deferrals.count() > 0 {
        deferrals.announce_retirement();
    }
    feed.step_aside();
    while deferrals.count() > 0 {
        session.while_waiting(&mut || deferrals.wait_for_fewer_than(1));
        deferrals.attend(session);
    }
}

#[inline]
pub fn check_size(outcome: &mut Outcome, max_payload: u64) {
    let size = outcome.as_ref().map_or(0, Payload::size);
    if size as u64 > max_payload {
        *outcome = Err(Error::too_large("output", size, max_payload));
    }
}

impl From<&super::Settings> for Limits {
    fn from(settings: &super::Settings) -> Self {
        let options = &settings.options;
        Self {
            recycle_after: options.recycle_after.map_or(u64::MAX, |jobs| jobs as u64),
            max_payload: settings.max_payload,
            max_deferred: options.max_deferred as u64,
        }
    }
}
