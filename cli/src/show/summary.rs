//! A queue in one line.

use serde::Serialize;
use tymeac_core::stats::{Percentiles, QueueState, QueueStats, Stats, WorkerState};

/// A job that has run for this many seconds, and ten times as long as most, looks hung.
const SUSPECT: f64 = 2.0;

#[derive(Serialize)]
pub struct Summary<'a> {
    pub name: &'a str,
    pub state: QueueState,
    /// The more, the sooner an operator should look at it.
    pub trouble: u8,
    pub waiting: u64,
    pub parked: u64,
    pub busy: usize,
    pub stuck: usize,
    pub workers: usize,
    pub max_workers: usize,
    pub completed: u64,
    pub failed: u64,
    pub rejected: u64,
    /// Recent ones.
    pub wait_time: Option<Percentiles>,
    pub run_time: Option<Percentiles>,
    pub oldest_job: Option<f64>,
    pub looks_hung: bool,
}

pub fn summaries(stats: &Stats) -> Vec<Summary<'_>> {
    stats.queues.iter().map(|(name, queue)| summary(name, queue)).collect()
}

fn summary<'a>(name: &'a str, queue: &QueueStats) -> Summary<'a> {
    let count = |state| queue.workers.iter().filter(|worker| worker.state == state).count();
    let (waiting, stuck) = (queue.waiting.iter().sum(), count(WorkerState::Stuck));
    let oldest_job = queue.workers.iter().filter_map(|worker| worker.job_time).reduce(f64::max);
    let usual = queue.run_time.map_or(0.0, |timing| timing.all.p90);
    let looks_hung = stuck > 0 || oldest_job.is_some_and(|age| age > SUSPECT.max(10.0 * usual));
    let trouble = match queue.state {
        _ if looks_hung => 3,
        QueueState::Disabled | QueueState::Slow => 3,
        QueueState::Paused => 2,
        QueueState::Normal => u8::from(waiting > 0),
    };
    Summary {
        name,
        state: queue.state,
        trouble,
        waiting,
        parked: queue.parked,
        busy: count(WorkerState::Busy),
        stuck,
        workers: queue.workers.len(),
        max_workers: queue.max_workers,
        completed: queue.completed,
        failed: queue.failed,
        rejected: queue.rejected,
        wait_time: queue.wait_time.and_then(|timing| timing.recent),
        run_time: queue.run_time.and_then(|timing| timing.recent),
        oldest_job,
        looks_hung,
    }
}
