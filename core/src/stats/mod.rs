//! What a scheduler shows of itself. Times are in seconds.

mod counters;
mod snapshot;
mod timing;

use std::collections::BTreeMap;
use std::fmt;

pub(crate) use counters::{Account, Counters};
use serde::{Deserialize, Serialize};
pub(crate) use snapshot::unix_time;
pub use snapshot::{Failure, Running, Scope, Snapshot, StalledEntry, Traffic, Waiting};
pub(crate) use timing::Recorder;
pub use timing::{Percentiles, Timing};

/// Counts by a name, such as that of a status. Those that are 0 are left out.
pub type Counts = BTreeMap<String, u64>;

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
    pub accepted: u64,
    pub unfinished: u64,
    /// How the others ended, and why requests were refused.
    pub outcomes: Counts,
    pub refusals: Counts,
    /// From admission to the end. A queue's own function has the queue's times instead.
    pub total_time: Option<Timing>,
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
    pub is_isolated: bool,
    pub max_workers: usize,
    /// Of each wait list.
    pub capacity: usize,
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
    /// Accepted parts that ended in any other way than success, and were not handed over.
    pub failed: u64,
    /// Jobs that were run again after a crash.
    pub retried: u64,
    pub rejected: u64,
    /// Room that was reserved for a request and given up, since another of its queues had none.
    pub backed_out: u64,
    pub scheduling_failures: SchedulingFailures,
    /// The completed and the failed, and the rejected, by status.
    pub outcomes: Counts,
    pub refusals: Counts,
    pub wait_time: Option<Timing>,
    pub run_time: Option<Timing>,
    pub lists: Vec<ListStats>,
    /// By cause.
    pub worker_starts: Counts,
    pub workers_high_water: usize,
    pub workers: Vec<WorkerStats>,
}

impl QueueStats {
    pub fn ended(&self) -> u64 {
        self.outcomes.values().sum()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ListStats {
    pub accepted: u64,
    /// The most parts that it has had.
    pub high_water: u64,
    /// Parts of its priority that went to a later list, since it was full.
    pub overflows: u64,
    pub backed_out: u64,
    pub wait_time: Option<Timing>,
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
    /// Of the jobs that it did not defer.
    pub completed: u64,
    pub failed: u64,
    pub uptime: f64,
    /// The id of the request that it is running, and for how long it has if that is known.
    pub job: Option<String>,
    pub job_time: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkerState {
    Starting,
    Idle,
    Busy,
    Stuck,
}

macro_rules! display_as_in_json {
    ($($state:ty),*) => {$(
        impl fmt::Display for $state {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(out)
            }
        }
    )*};
}

display_as_in_json!(QueueState, WorkerState);
