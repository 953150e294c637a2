//! The statistics of a queue's workers.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{Member, Roster};
use crate::options::QueueOptions;
use crate::os::Time;
use crate::request::IdKey;
use crate::stats::{Counts, QueueStats, WorkerState, WorkerStats};

#[derive(Default)]
pub(super) struct Census {
    starts: Counts,
    high_water: usize,
    /// Why workers have left unasked, for as many as have not been replaced.
    vacancies: Vec<&'static str>,
}

impl Roster {
    /// Call it just before a worker is recruited.
    pub(super) fn count_start(&mut self, options: &QueueOptions) {
        let cause = if self.rollout.wants_trial() || self.rollout.owes_successor {
            "reload"
        } else if self.failures > 0 {
            "failed_open"
        } else if let Some(cause) = self.census.vacancies.pop() {
            cause
        } else if self.staying() < options.min_workers {
            "min_workers"
        } else if self.wanted > 0 {
            "threshold"
        } else {
            "demand"
        };
        *self.census.starts.entry(cause.to_owned()).or_default() += 1;
        self.census.high_water = self.census.high_water.max(self.members.len() + 1);
    }

    pub(super) fn count_vacancy(&mut self, has_died: bool) {
        self.census.vacancies.push(if has_died { "death" } else { "recycling" });
    }

    pub fn describe(&self, stats: &mut QueueStats, id_key: IdKey, now: Time) {
        let describe = |Member { worker, is_open, stuck, since, .. }: &Member| {
            let ((completed, failed), job) = (worker.tally.read(), worker.job());
            WorkerStats {
                id: worker.id,
                state: match (stuck, is_open, worker.is_busy()) {
                    (Some(_), ..) => WorkerState::Stuck,
                    (_, false, _) => WorkerState::Starting,
                    (.., true) => WorkerState::Busy,
                    (.., false) => WorkerState::Idle,
                },
                pid: Some(worker.pid.load(Relaxed)).filter(|pid| *pid != 0),
                deferred: worker.deferred.load(SeqCst),
                completed,
                failed,
                uptime: now.since(*since).as_secs_f64(),
                job: job.map(|serial| worker.id_of(serial, id_key).to_string()),
                job_time: job.and(worker.began()).map(|began| now.since(began).as_secs_f64()),
            }
        };
        stats.workers = self.members.iter().map(describe).collect();
        stats.worker_starts = self.census.starts.clone();
        stats.workers_high_water = self.census.high_water;
    }
}
