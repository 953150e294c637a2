//! Counting by status.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use super::{Counts, Recorder, Timing};
use crate::error::Status;
use crate::os::Time;
use crate::sync::Mutex;

#[derive(Default)]
pub struct Counters([AtomicU64; Status::ALL.len()]);

impl Counters {
    pub fn count(&self, status: Status) {
        self.0[status as usize].fetch_add(1, SeqCst);
    }

    pub fn get(&self, status: Status) -> u64 {
        self.0[status as usize].load(SeqCst)
    }

    pub fn sum(&self) -> u64 {
        Status::ALL.iter().map(|status| self.get(*status)).sum()
    }

    /// By the names of the statuses.
    pub fn named(count: impl Fn(Status) -> u64) -> Counts {
        let counts = Status::ALL.iter().map(|status| (status, count(*status)));
        let counts = counts.filter(|(_, count)| *count > 0);
        counts.map(|(status, count)| (status.to_string(), count)).collect()
    }
}

/// Requests or parts that are counted one by one, which a queue's plain ones are not.
#[derive(Default)]
pub struct Account {
    pub accepted: AtomicU64,
    pub outcomes: Counters,
    pub refusals: Counters,
    time: Mutex<Recorder>,
}

impl Account {
    pub fn note_time(&self, took: Duration, now: Time) {
        self.time.lock().record(took, 1, now);
    }

    pub fn time(&self) -> Option<Timing> {
        Recorder::timing([&mut *self.time.lock()], Time::now())
    }
}
