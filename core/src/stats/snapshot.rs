//! The whole picture of a scheduler: its statistics, and the requests behind them. It has no payloads.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Stats;

/// How much a snapshot is to have.
#[derive(Default, Serialize, Deserialize)]
pub struct Scope {
    /// Only this queue, and the function of its name.
    pub queue: Option<String>,
    /// The most that are running, and the most that are waiting.
    pub requests: usize,
    /// The most failures, and the most stalled requests.
    pub failures: usize,
}

impl Scope {
    pub fn up_to(limit: usize, queue: Option<&str>) -> Self {
        Self { queue: queue.map(str::to_owned), requests: limit, failures: limit }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// Of this layout. It changes only if a field goes, or comes to mean something else.
    pub version: u32,
    pub name: Option<String>,
    pub pid: u32,
    /// Since 1970, here and below.
    pub time: f64,
    pub stats: Stats,
    pub requests: Traffic,
    /// Newest first, both.
    pub failures: Vec<Failure>,
    pub stalled: Vec<StalledEntry>,
}

impl Snapshot {
    pub const VERSION: u32 = 1;

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    pub running: Vec<Running>,
    /// In the order in which each queue will serve them.
    pub waiting: Vec<Waiting>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Running {
    pub id: String,
    pub queue: String,
    pub worker: u64,
    /// Unknown for one of many tiny jobs.
    pub time: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Waiting {
    pub id: String,
    pub queue: String,
    /// From 1.
    pub list: usize,
    /// In a burst, that of a neighbour.
    pub time: Option<f64>,
    pub is_parked: bool,
    pub is_post: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    /// Of all that the scheduler has had since its start, from 1.
    pub number: u64,
    pub time: f64,
    pub id: String,
    pub queue: String,
    pub status: String,
    /// With its post-mortem, if it has one.
    pub error: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StalledEntry {
    pub id: String,
    /// Its function or queue.
    pub name: String,
    pub status: String,
    pub error: String,
}

pub fn unix_time() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
