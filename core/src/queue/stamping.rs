//! Choosing which arrivals of a wait list to stamp with the time: all of them, unless they come so
//! fast that reading the clock would show. Racing submitters can only make it stamp a few more.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::os::Time;
use crate::request::Stamp;

/// It aims at one stamp in this long.
const SPACING: Duration = Duration::from_micros(20);

#[derive(Default)]
pub struct Stamping {
    /// The next arrival to stamp.
    due: AtomicU64,
    /// The arrival after the last that was, and when that was.
    next: AtomicU64,
    last_time: AtomicU64,
}

impl Stamping {
    #[inline(always)]
    pub fn is_due(&self, arrival: u64) -> bool {
        arrival >= self.due.load(Relaxed)
    }

    pub fn stamp(&self, arrival: u64) -> Stamp {
        let now = Time::now();
        let weight = (arrival + 1).saturating_sub(self.next.load(Relaxed)).max(1);
        let since = now.since(Time(self.last_time.load(Relaxed))).as_nanos() as u64;
        let stride = (SPACING.as_nanos() as u64 * weight / since.max(1)).min(2 * weight);
        self.due.store(arrival + stride.min(Stamp::MAX_WEIGHT), Relaxed);
        self.next.store(arrival + 1, Relaxed);
        self.last_time.store(now.0, Relaxed);
        Stamp::new(now, weight)
    }

    /// Has the next arrival stamped, since the burst may be over.
    #[inline]
    pub fn reset(&self) {
        if self.due.load(Relaxed) > self.next.load(Relaxed) {
            self.due.store(0, Relaxed);
        }
    }
}
