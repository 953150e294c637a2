//! What `stats()` reports.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Stats {
    /// Requests that were accepted and have not ended.
    pub in_flight: u64,
    pub queues: BTreeMap<String, QueueStats>,
}

impl Stats {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct QueueStats {
    pub state: QueueState,
    /// The parts in each wait list.
    pub waiting: Vec<u64>,
    /// Waiting parts that do not count as in flight. Every one counts, so there are none.
    pub parked: u64,
    pub accepted: u64,
    pub completed: u64,
    /// Accepted parts that ended in any other way than success.
    pub failed: u64,
    pub rejected: u64,
    pub workers: Vec<WorkerStats>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum QueueState {
    #[default]
    Normal,
    Disabled,
}

#[derive(Clone, Debug, Serialize)]
pub struct WorkerStats {
    pub id: u64,
    pub state: WorkerState,
    /// The host's own for a thread; none for a process that has not been forked yet.
    pub pid: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkerState {
    Starting,
    Idle,
    Busy,
    Stuck,
}
