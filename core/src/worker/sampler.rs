//! Choosing which jobs to time. Reading the clock twice would double the cost of a tiny one.

use std::time::Duration;

use crate::os::Time;

/// A job shorter than this is tiny.
pub const TINY_JOB: Duration = Duration::from_micros(2);

/// Which are timed depends only on earlier jobs, so the mean of those that are has no bias.
#[derive(Default)]
pub struct Sampler {
    to_skip: u32,
    /// The jobs since the last that was timed.
    weight: u64,
}

impl Sampler {
    /// Counts a job, and says whether it is to be timed.
    #[inline]
    pub fn is_due(&mut self) -> bool {
        let is_due = self.to_skip == 0;
        (self.to_skip, self.weight) = (self.to_skip.saturating_sub(1), self.weight + 1);
        is_due
    }

    /// Has as many jobs like this one skipped as take `spacing`, up to `most`. Returns how many this
    /// one stands for.
    #[inline]
    pub fn note(&mut self, took: Duration, spacing: Duration, most: u32) -> u64 {
        let fitting = spacing.as_nanos() as u64 / (took.as_nanos() as u64).max(1);
        self.to_skip = fitting.min(most.into()) as u32;
        std::mem::take(&mut self.weight).max(1)
    }

    /// After a pause, the work may be of another kind.
    pub fn reset(&mut self) {
        *self = Self::default();
    }
}

/// It is never zero.
#[inline]
pub fn time_since(began: Time) -> Duration {
    Time::now().since(began).max(Duration::from_nanos(1))
}
