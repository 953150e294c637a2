//! Choosing which jobs to time. Reading the clock twice would double the cost of a tiny one.

use std::time::Duration;

use crate::os::Time;

/// A job shorter than this is tiny.
pub const TINY_JOB: Duration = Duration::from_micros(2);

/// After a job that was short, it lets `SKIPPED` go by. Which are timed depends only on earlier
/// jobs, so the mean of those that are has no bias.
#[derive(Default)]
pub struct Sampler<const SKIPPED: u32> {
    to_skip: u32,
}

impl<const SKIPPED: u32> Sampler<SKIPPED> {
    /// The time, if the job that begins now is to be timed.
    #[inline]
    pub fn begin(&mut self, must_time: bool) -> Option<Time> {
        let is_due = self.to_skip == 0 || must_time;
        self.to_skip = self.to_skip.saturating_sub(1);
        is_due.then(Time::now)
    }

    /// Returns how long a job took. It is never zero.
    #[inline]
    pub fn end(&mut self, began: Time, short: Duration) -> Duration {
        let took = Time::now().since(began).max(Duration::from_nanos(1));
        self.to_skip = if took < short { SKIPPED } else { 0 };
        took
    }

    /// After a pause, the work may be of another kind.
    pub fn reset(&mut self) {
        self.to_skip = 0;
    }
}
