//! When a queue turns slow, and when it has recovered. It reads no clock.

use std::time::Duration;

use super::run_times::{RunTimes, mean};
use crate::os::Time;

/// A back end is silent when no job has ended, and one has been running, for this many thresholds.
/// What it did before then says nothing any more.
const SILENCE: u32 = 2;
/// It has recovered once the mean is below this share of the threshold.
const MARGIN: f64 = 0.75;

#[derive(Default)]
pub struct Slowness {
    pub is_slow: bool,
    /// How often it has turned slow, and how often normal.
    pub turns: (u64, u64),
    /// How many runs there had been at the last silence.
    forgotten: u64,
    /// How many at the last look, and since when that has been so.
    seen: (u64, Time),
}

impl Slowness {
    /// Returns the mean run time if the queue has turned. `running` are the ages of its jobs.
    pub fn judge(
        &mut self,
        threshold: Duration,
        runs: &RunTimes,
        running: &[Duration],
        now: Time,
    ) -> Option<Duration> {
        if self.seen.0 != runs.count() {
            self.seen = (runs.count(), now);
        }
        let oldest = running.iter().copied().max().unwrap_or_default();
        if oldest.min(now.since(self.seen.1)) > threshold.saturating_mul(SILENCE) {
            self.forgotten = self.seen.0;
        }
        let recent = mean(&runs.since(self.forgotten), running);
        let is_slow = match (recent, self.is_slow) {
            (Some(mean), false) => mean > threshold,
            (Some(mean), true) => mean >= threshold.mul_f64(MARGIN),
            (None, was_slow) => was_slow || oldest > threshold,
        };
        self.turn(is_slow).then(|| recent.unwrap_or(oldest))
    }

    /// Says whether that is a change.
    pub fn turn(&mut self, is_slow: bool) -> bool {
        let is_change = std::mem::replace(&mut self.is_slow, is_slow) != is_slow;
        *if is_slow { &mut self.turns.0 } else { &mut self.turns.1 } += u64::from(is_change);
        is_change
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A queue with a threshold of 100. Times are in milliseconds.
    #[derive(Default)]
    struct Watched(Slowness, RunTimes, Time);

    impl Watched {
        fn look_after(&mut self, pause: u64, running: &[u64]) -> bool {
            self.2 = self.2 + Duration::from_millis(pause);
            let running: Vec<_> = running.iter().copied().map(Duration::from_millis).collect();
            self.0.judge(Duration::from_millis(100), &self.1, &running, self.2);
            self.0.is_slow
        }

        fn run(&mut self, jobs: usize, took: u64) -> bool {
            for _ in 0..jobs {
                self.1.add(Duration::from_millis(took));
                self.look_after(took, &[]);
            }
            self.0.is_slow
        }
    }

    #[test]
    fn a_mean_near_the_threshold_does_not_flap() {
        let mut queue = Watched::default();
        assert!(!queue.run(50, 100));
        for _ in 0..10 {
            assert!(queue.run(20, 105) && queue.run(20, 80));
        }
        assert!(!queue.run(16, 70));
        assert_eq!(queue.0.turns, (1, 1));
    }

    #[test]
    fn one_long_job_among_quick_ones_is_no_slowness() {
        let mut queue = Watched::default();
        queue.run(16, 5);
        assert!(!queue.look_after(190, &[190]) && !queue.run(1, 195));
        queue.run(16, 5);
        assert!(!queue.look_after(5, &[1000, 5, 5]));
    }

    #[test]
    fn silence_outweighs_any_history() {
        let mut queue = Watched::default();
        queue.run(1000, 1);
        assert!(queue.look_after(210, &[210, 3]));
        assert!(queue.look_after(10, &[]), "nothing has shown that it is quick again");
        assert!(!queue.run(1, 1));
    }

    #[test]
    fn a_pause_between_requests_is_no_silence() {
        let mut queue = Watched::default();
        queue.run(3, 5);
        assert!(!queue.look_after(60_000, &[4]));
    }

    #[test]
    fn jobs_that_have_just_begun_are_no_recovery() {
        let mut queue = Watched::default();
        assert!(queue.run(1, 150));
        assert!(queue.look_after(1, &[0; 100]));
    }
}
