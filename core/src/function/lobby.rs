//! What a function has for one run of its scheduler, whatever becomes of its options.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::kept::Kept;
use super::keys::Keys;
use super::sync_limit::SyncLimit;
use crate::error::Status;
use crate::options::FunctionOptions;
use crate::services::Services;
use crate::stats::{Account, Counters, FunctionStats, QueueStats};
use crate::sync::Mutex;

pub struct Lobby {
    /// Of the requests that are not its queue's own.
    pub(super) account: Arc<Account>,
    pub(super) keys: Keys,
    pub(super) kept: Arc<Kept>,
    pub(super) sync_limit: Arc<Mutex<SyncLimit>>,
}

impl Lobby {
    pub fn new(services: &Services) -> Arc<Self> {
        let (account, keys, sync_limit) = Default::default();
        Arc::new(Self { account, keys, kept: Kept::new(&services.timers), sync_limit })
    }

    /// Call it when the run is forgotten.
    pub fn close(&self) {
        self.kept.clear();
    }

    /// `this` is `None` before the first run. A function that is a `queue` has that queue's parts,
    /// but for those in the account of others.
    pub fn stats(
        this: Option<&Self>,
        options: &FunctionOptions,
        queue: Option<(&QueueStats, &Account)>,
    ) -> FunctionStats {
        let Some(Self { account, keys, kept, sync_limit }) = this else {
            let sync_limit = SyncLimit::default().limit(options);
            return FunctionStats { sync_limit, ..FunctionStats::default() };
        };
        let outcomes = Counters::named(|status: Status| {
            let own = queue.map_or(0, |(all, others)| {
                let all = all.outcomes.get(&status.to_string());
                all.map_or(0, |all| all.saturating_sub(others.outcomes.get(status)))
            });
            own + account.outcomes.get(status)
        });
        let own =
            queue.map_or(0, |(all, it)| all.accepted.saturating_sub(it.accepted.load(SeqCst)));
        let ended: u64 = outcomes.values().sum();
        let accepted = ended.max(own + account.accepted.load(SeqCst));
        let ((kept, expired), rule) = (kept.counts(), sync_limit.lock());
        FunctionStats {
            accepted,
            unfinished: accepted - ended,
            outcomes,
            refusals: Counters::named(|status| account.refusals.get(status)),
            total_time: account.time(),
            sync_limit: rule.limit(options),
            delegated: rule.unfinished,
            kept,
            expired,
            duplicates: keys.duplicates.load(Relaxed),
        }
    }
}
