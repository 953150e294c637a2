//! A queue's counters, other than its workers' own tallies.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::error::Status;
use crate::stats::SchedulingFailures;

#[derive(Default)]
pub struct Counts {
    pub rejected: AtomicU64,
    /// Reservations that were given up.
    pub backed_out: AtomicU64,
    completed: AtomicU64,
    failed: AtomicU64,
    request_timeout: AtomicU64,
    wait_list_full: AtomicU64,
    no_worker: AtomicU64,
}

impl Counts {
    pub fn count(&self, succeeded: bool) {
        if succeeded { &self.completed } else { &self.failed }.fetch_add(1, SeqCst);
    }

    /// Completed and failed.
    pub fn tally(&self) -> (u64, u64) {
        (self.completed.load(SeqCst), self.failed.load(SeqCst))
    }

    /// Call it for each refusal and each failure.
    pub fn count_cause(&self, status: Status) {
        let counter = match status {
            Status::RequestTimeout => &self.request_timeout,
            Status::WaitListFull => &self.wait_list_full,
            Status::NoWorker | Status::Startup => &self.no_worker,
            _ => return,
        };
        counter.fetch_add(1, Relaxed);
    }

    pub fn scheduling_failures(&self) -> SchedulingFailures {
        SchedulingFailures {
            request_timeout: self.request_timeout.load(Relaxed),
            wait_list_full: self.wait_list_full.load(Relaxed),
            no_worker: self.no_worker.load(Relaxed),
        }
    }
}
