//! The stalled list: failures that had no caller to go to, with what it takes to try them again.

use std::collections::{BTreeMap, HashMap};

use crate::error::{Error, Result, Status};
use crate::port::StalledRequest;
use crate::request::Id;
use crate::sync::Mutex;

pub struct Stall {
    pub request: StalledRequest,
    /// The one that failed.
    pub attempt: u32,
    pub priority: usize,
}

/// It outlasts each run of its scheduler. Entries are dropped outside the lock, since that may run
/// a finalizer of the binding's.
#[derive(Default)]
pub struct Stalled(Mutex<List>);

#[derive(Default)]
struct List {
    by_age: BTreeMap<u64, Stall>,
    ages: HashMap<Id, u64>,
    added: u64,
    dropped: u64,
    limit: Option<usize>,
}

impl Stalled {
    pub fn set_limit(&self, max_stalled: Option<usize>) {
        self.0.lock().limit = max_stalled;
    }

    /// Returns those that it has no room for any more.
    pub fn add(&self, stall: Stall) -> Vec<Stall> {
        let mut list = self.0.lock();
        list.added += 1;
        let age = list.added;
        list.insert(age, stall);
        let excess = list.by_age.len().saturating_sub(list.limit.unwrap_or(usize::MAX));
        list.dropped += excess as u64;
        let dropped: Vec<_> =
            (0..excess).filter_map(|_| Some(list.by_age.pop_first()?.1)).collect();
        dropped.iter().for_each(|stall| _ = list.ages.remove(&stall.request.id));
        dropped
    }

    /// Oldest first.
    pub fn list(&self) -> Vec<StalledRequest> {
        self.0.lock().by_age.values().map(|stall| stall.request.clone()).collect()
    }

    /// How many it has, and how many it has had to drop.
    pub fn counts(&self) -> (u64, u64) {
        let list = self.0.lock();
        (list.by_age.len() as u64, list.dropped)
    }

    /// Takes an entry off the list, and puts it back in its place if `action` fails.
    pub fn remove(&self, id: Id, action: impl FnOnce(&Stall) -> Result<()>) -> Result<()> {
        let mut list = self.0.lock();
        let found = list.ages.remove(&id).and_then(|age| list.by_age.remove_entry(&age));
        drop(list);
        let (age, stall) = found.ok_or_else(|| {
            let why = "it may have been retried, purged or dropped";
            Error::new(Status::NotFound, format_args!("no stalled request has the id {id}; {why}"))
        })?;
        action(&stall).inspect_err(|_| self.0.lock().insert(age, stall))
    }
}

impl List {
    fn insert(&mut self, age: u64, stall: Stall) {
        self.ages.insert(stall.request.id, age);
        self.by_age.insert(age, stall);
    }
}
