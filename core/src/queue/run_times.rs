//! How long a queue's latest jobs took.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const REMEMBERED: u64 = 16;

/// A reader may miss a run that is being added, which is no matter to an estimate.
#[derive(Default)]
pub struct RunTimes {
    count: AtomicU64,
    nanoseconds: [AtomicU64; REMEMBERED as usize],
}

impl RunTimes {
    #[inline]
    pub fn add(&self, took: Duration) {
        let number = self.count.fetch_add(1, Relaxed);
        self.nanoseconds[(number % REMEMBERED) as usize].store(took.as_nanos() as u64, Relaxed);
    }

    /// How many there have been.
    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// Those that it remembers, but for the first `skipped` of all.
    pub fn since(&self, skipped: u64) -> Vec<Duration> {
        let count = self.count();
        (skipped.max(count.saturating_sub(REMEMBERED))..count)
            .map(|number| self.nanoseconds[(number % REMEMBERED) as usize].load(Relaxed))
            .filter(|nanoseconds| *nanoseconds > 0)
            .map(Duration::from_nanos)
            .collect()
    }
}

/// The mean of finished jobs and of those that have been `running` for a while. One of the latter
/// counts as the longer of its age and the usual time, so it can only raise the mean.
pub fn mean(finished: &[Duration], running: &[Duration]) -> Option<Duration> {
    let total: Duration = finished.iter().sum();
    let usual = total.checked_div(finished.len() as u32)?;
    let expected: Duration = running.iter().map(|age| usual.max(*age)).sum();
    Some((total + expected) / (finished.len() + running.len()) as u32)
}
