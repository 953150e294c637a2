//! What a function has for one run of its scheduler, whatever becomes of its options.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::kept::Kept;
use super::keys::Keys;
use super::sync_limit::SyncLimit;
use crate::options::FunctionOptions;
use crate::services::Services;
use crate::stats::FunctionStats;
use crate::sync::Mutex;

pub struct Lobby {
    pub(super) keys: Keys,
    pub(super) kept: Arc<Kept>,
    pub(super) sync_limit: Arc<Mutex<SyncLimit>>,
}

impl Lobby {
    pub fn new(services: &Services) -> Arc<Self> {
        let (keys, sync_limit) = Default::default();
        Arc::new(Self { keys, kept: Kept::new(&services.timers), sync_limit })
    }

    /// Call it when the run is forgotten.
    pub fn close(&self) {
        self.kept.clear();
    }

    /// `this` is `None` before the first run.
    pub fn stats(this: Option<&Self>, options: &FunctionOptions) -> FunctionStats {
        let Some(Self { keys, kept, sync_limit }) = this else {
            let sync_limit = SyncLimit::default().limit(options);
            return FunctionStats { sync_limit, ..FunctionStats::default() };
        };
        let ((kept, expired), rule) = (kept.counts(), sync_limit.lock());
        FunctionStats {
            sync_limit: rule.limit(options),
            delegated: rule.unfinished,
            kept,
            expired,
            duplicates: keys.duplicates.load(Relaxed),
        }
    }
}
