//! The moving limit on how many delegated requests may be unfinished for `delegate` to wait.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::options::FunctionOptions;
use crate::os::Time;
use crate::sync::Mutex;

const FIRST_LIMIT: usize = 20;
/// It goes by the mean time of this many requests, and moves a step for every `STRIDE`.
const WINDOW: usize = 100;
const STRIDE: u64 = 10;

/// The rule, which reads no clock.
pub struct SyncLimit {
    limit: usize,
    pub unfinished: usize,
    ended: u64,
    times: VecDeque<Duration>,
}

impl Default for SyncLimit {
    fn default() -> Self {
        Self { limit: FIRST_LIMIT, unfinished: 0, ended: 0, times: VecDeque::new() }
    }
}

impl SyncLimit {
    pub fn limit(&self, options: &FunctionOptions) -> usize {
        self.limit.max(options.sync_min).min(options.sync_max)
    }

    fn note(&mut self, took: Duration, options: &FunctionOptions) {
        if self.times.len() == WINDOW {
            self.times.pop_front();
        }
        self.times.push_back(took);
        self.ended += 1;
        if self.ended.is_multiple_of(STRIDE) {
            let mean = self.times.iter().sum::<Duration>() / self.times.len() as u32;
            self.limit = match self.limit(options) {
                limit if mean > options.sync_slow => limit.saturating_sub(1),
                limit if mean < options.sync_fast => limit.saturating_add(1),
                limit => limit,
            };
        }
    }
}

/// Counts one delegated request as unfinished, for as long as it lives.
pub struct Tab {
    limit: Arc<Mutex<SyncLimit>>,
    opened: Time,
    /// How long `delegate` may wait for the request.
    pub patience: Duration,
}

impl Tab {
    pub fn open(limit: &Arc<Mutex<SyncLimit>>, options: &FunctionOptions) -> Self {
        let mut rule = limit.lock();
        let is_light = rule.unfinished < rule.limit(options);
        rule.unfinished += 1;
        let patience = if is_light { options.sync_slow } else { Duration::ZERO };
        Self { limit: limit.clone(), opened: Time::now(), patience }
    }

    /// The request has ended. One that was refused is just dropped.
    pub fn close(self, options: &FunctionOptions) {
        self.limit.lock().note(Time::now().since(self.opened), options);
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        self.limit.lock().unfinished -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_the_mean_of_the_last_hundred_within_its_bounds() {
        let (mut rule, options) = (SyncLimit::default(), FunctionOptions::default());
        let mut after = |requests, milliseconds| {
            (0..requests).for_each(|_| rule.note(Duration::from_millis(milliseconds), &options));
            rule.limit(&options)
        };
        assert_eq!(after(500, 1000), 20);
        assert_eq!(after(10, 30_000), 20, "the mean is 3.9 s");
        assert_eq!(after(10, 30_000), 19);
        assert_eq!(after(1000, 6000), 3);
        assert_eq!(after(90, 1), 3, "the mean is 0.6 s");
        assert_eq!(after(10, 1), 4);
        assert_eq!(after(1000, 1), 50);
    }
}
