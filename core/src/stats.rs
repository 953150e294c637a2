//! What `stats()` reports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Stats {
    /// Requests that were accepted, have not ended, and have not been parked.
    pub in_flight: u64,
    /// What counts against `max_bytes`.
    pub held_bytes: u64,
    /// What counts against `max_kept`.
    pub kept: u64,
    /// The length of the stalled list, and how many it has had no room for.
    pub stalled: u64,
    pub stalled_dropped: u64,
    pub queues: BTreeMap<String, QueueStats>,
    pub functions: BTreeMap<String, FunctionStats>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FunctionStats {
    /// `delegate` waits while fewer than this many delegated requests are unfinished.
    pub sync_limit: usize,
    /// How many are.
    pub delegated: usize,
    /// Delegated requests that `fetch` would find, finished or not.
    pub kept: usize,
    /// Outcomes that nobody fetched within `keep_for`.
    pub expired: u64,
    /// Requests that shared the work of another with their key.
    pub duplicates: u64,
}

impl Stats {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct QueueStats {
    pub state: QueueState,
    /// The parts in each wait list.
    pub waiting: Vec<u64>,
    /// Those of them that do not count as in flight, since the queue is slow or has been.
    pub parked: u64,
    /// In seconds, of the latest jobs and those that are running.
    pub mean_run_time: Option<f64>,
    pub turned_slow: u64,
    pub turned_normal: u64,
    pub accepted: u64,
    pub completed: u64,
    /// Accepted parts that ended in any other way than success.
    pub failed: u64,
    /// Jobs that were run again after a crash.
    pub retried: u64,
    pub rejected: u64,
    /// Room that was reserved for a request and given up, since another of its queues had none.
    pub backed_out: u64,
    pub scheduling_failures: SchedulingFailures,
    pub workers: Vec<WorkerStats>,
}

/// How many of the rejected and the failed had each of these causes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SchedulingFailures {
    pub request_timeout: u64,
    pub wait_list_full: u64,
    pub no_worker: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum QueueState {
    #[default]
    Normal,
    Slow,
    Paused,
    Disabled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerStats {
    pub id: u64,
    pub state: WorkerState,
    /// The host's own for a thread; none for a process that has not been forked yet.
    pub pid: Option<u32>,
    /// The deferred jobs that it has open.
    pub deferred: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkerState {
    Starting,
    Idle,
    Busy,
    Stuck,
}
