//! Estimating when a part will end. It reads no clock.

use std::time::Duration;

/// A queue at one moment.
pub struct Outlook {
    /// The recent mean run time.
    pub run_time: Duration,
    /// How many jobs it can run at once.
    pub lanes: usize,
    /// The ages of those that it is running.
    pub running: Vec<Duration>,
}

impl Outlook {
    /// For a job of this age. One that is late has a tenth of its age to go.
    pub fn time_left(&self, age: Duration) -> Duration {
        self.run_time.checked_sub(age).unwrap_or(age / 10)
    }

    /// For a part with this many waiting `ahead` of it. They take the lanes in turn.
    pub fn time_to_end(&self, ahead: u64) -> Duration {
        let mut busy: Vec<_> = self.running.iter().map(|age| self.time_left(*age)).collect();
        busy.sort_unstable_by(|a, b| b.cmp(a));
        let (rounds, lane) = (ahead / self.lanes as u64, ahead as usize % self.lanes);
        // From the last to come free. A lane beyond those is free now.
        let first_start = busy.get(self.lanes - 1 - lane).copied().unwrap_or_default();
        let rounds = u32::try_from(rounds + 1).unwrap_or(u32::MAX);
        first_start.saturating_add(self.run_time.saturating_mul(rounds))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In seconds, for jobs of 10.
    fn ends(lanes: usize, running: &[u64]) -> [u64; 5] {
        let running = running.iter().copied().map(Duration::from_secs).collect();
        let outlook = Outlook { run_time: Duration::from_secs(10), lanes, running };
        [0, 1, 2, 3, 100].map(|ahead| outlook.time_to_end(ahead).as_secs())
    }

    #[test]
    fn parts_take_the_lanes_as_those_come_free() {
        assert_eq!(ends(1, &[]), [10, 20, 30, 40, 1010]);
        assert_eq!(ends(3, &[2, 9]), [10, 11, 18, 20, 341]);
        assert_eq!(ends(usize::MAX, &[2, 9]), [10; 5]);
    }

    #[test]
    fn a_queue_with_too_many_jobs_waits_for_the_surplus() {
        assert_eq!(ends(1, &[2, 9, 5]), [18, 28, 38, 48, 1018]);
    }
}
