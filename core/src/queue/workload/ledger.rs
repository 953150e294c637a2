//! The ends of a queue's parts, and its statistics.

use std::mem;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::Workload;
use crate::error::{Error, Status};
use crate::port::StalledRequest;
use crate::queue::Stall;
use crate::queue::wait_list::WaitList;
use crate::request::{Ending, Outcome, Payload, Request, Serial, Share};
use crate::stats::{QueueState, QueueStats, SchedulingFailures};
use crate::worker::{Part, Source, Worker};

/// What no worker's tally has.
#[derive(Default)]
pub struct Counts {
    rejected: AtomicU64,
    /// Reservations that were given up.
    pub backed_out: AtomicU64,
    retried: AtomicU64,
    completed: AtomicU64,
    failed: AtomicU64,
    request_timeout: AtomicU64,
    wait_list_full: AtomicU64,
    no_worker: AtomicU64,
}

impl Counts {
    /// Call it for each refusal and each failure.
    fn count_cause(&self, status: Status) {
        let counter = match status {
            Status::RequestTimeout => &self.request_timeout,
            Status::WaitListFull => &self.wait_list_full,
            Status::NoWorker | Status::Startup => &self.no_worker,
            _ => return,
        };
        counter.fetch_add(1, Relaxed);
    }
}

impl Workload {
    pub fn count_refusal(&self, status: Status) {
        self.counts.count_cause(status);
        self.counts.rejected.fetch_add(1, Relaxed);
    }

    #[inline]
    pub(super) fn conclude(&self, worker: Option<&Worker>, ending: Ending, outcome: &mut Outcome) {
        self.count(worker, outcome);
        ending.publish(mem::replace(outcome, Ok(Payload::default())));
    }

    /// Every part's end passes here, before it is published, so that a caller finds it counted.
    #[inline]
    pub(super) fn count(&self, worker: Option<&Worker>, outcome: &mut Outcome) {
        if let Err(error) = outcome {
            *error = error.in_queue(&self.name);
            self.counts.count_cause(error.status());
        }
        match worker {
            Some(worker) => worker.tally.count(outcome.is_ok()),
            None if outcome.is_ok() => _ = self.counts.completed.fetch_add(1, SeqCst),
            None => _ = self.counts.failed.fetch_add(1, SeqCst),
        }
    }

    /// Puts a part whose worker has crashed back at the head of its list, if `retries` allows.
    #[cold]
    pub(super) fn try_again(&self, part: &mut Part, error: &Error) -> bool {
        let crashes = part.input.downcast::<Share>().map_or(0, |share| share.crashes);
        let is_due = error.is_accident()
            && (crashes as usize) < self.settings().options.retries
            && part.request().is_none_or(Request::is_taken);
        if is_due {
            let serial = part.serial;
            let input = Share::after_crash(mem::take(&mut part.input), || self.id_key.id(serial));
            self.counts.retried.fetch_add(1, Relaxed);
            self.give_back(
                Part { serial, input: Payload::foreign(input), ticket: part.ticket.take() },
                false,
            );
        }
        is_due
    }

    /// Puts a post of one part on the stalled list.
    #[cold]
    pub fn stall(&self, serial: Serial, input: Payload, error: Error) {
        let (id, attempt, input) = match input.downcast::<Share>() {
            Some(retry) => (retry.id, retry.attempt, retry.input.clone()),
            None => (self.id_key.id(serial), 1, input.into_shared()),
        };
        let request =
            StalledRequest { id, name: self.name.to_string(), error, parts: Vec::new(), input };
        self.commons
            .stall("a post failed", Stall { request, attempt, priority: serial.list() + 1 });
    }

    pub fn accepted(&self) -> u64 {
        let backed_out = self.counts.backed_out.load(SeqCst);
        self.lists.iter().map(WaitList::arrivals).sum::<u64>() - backed_out
    }

    /// Completed and failed.
    pub fn tally(&self) -> (u64, u64) {
        let (completed, failed) = self.roster.lock().tally();
        (completed + self.counts.completed.load(SeqCst), failed + self.counts.failed.load(SeqCst))
    }

    /// Whether most of the jobs that have succeeded were deferred, which no worker's tally shows.
    pub(super) fn mostly_defers(&self) -> bool {
        self.counts.completed.load(Relaxed) > self.roster.lock().tally().0
    }

    pub fn unfinished_parts(&self) -> u64 {
        let (completed, failed) = self.tally();
        self.accepted() - completed - failed
    }

    /// Parts that have left their wait lists and not ended.
    pub fn started_parts(&self) -> u64 {
        let unfinished = self.unfinished_parts();
        unfinished.saturating_sub(self.lists.iter().map(WaitList::depth).sum())
    }

    pub fn stats(&self) -> QueueStats {
        let (completed, failed) = self.tally();
        let waiting = self.lists.depths(self.settings().options.wait_lists);
        let state = match (self.is_paused(), self.gate.is_unstaffed()) {
            (true, _) => QueueState::Paused,
            (_, true) => QueueState::Disabled,
            _ if self.monitor.is_slow() => QueueState::Slow,
            _ => QueueState::Normal,
        };
        let (turned_slow, turned_normal) = self.monitor.turns();
        let workers = self.roster.lock().workers();
        QueueStats {
            state,
            waiting,
            parked: self.parked(),
            mean_run_time: self.mean_run_time().map(|mean| mean.as_secs_f64()),
            turned_slow,
            turned_normal,
            accepted: self.accepted(),
            completed,
            failed,
            retried: self.counts.retried.load(Relaxed),
            rejected: self.counts.rejected.load(Relaxed),
            backed_out: self.counts.backed_out.load(Relaxed),
            scheduling_failures: SchedulingFailures {
                request_timeout: self.counts.request_timeout.load(Relaxed),
                wait_list_full: self.counts.wait_list_full.load(Relaxed),
                no_worker: self.counts.no_worker.load(Relaxed),
            },
            workers,
        }
    }
}
