//! The stalled list: failures that had no caller to go to, with what it takes to try them again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crate::error::{Error, Result, Status};
use crate::port::StalledRequest;
use crate::request::{Budget, Id};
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
    budget: Arc<Budget>,
}

impl Stalled {
    /// The scheduler's, against which the inputs on the list still count.
    pub fn budget(&self) -> Arc<Budget> {
        self.0.lock().budget.clone()
    }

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
        let oldest: Vec<_> = list.by_age.values().take(excess).map(|it| it.request.id).collect();
        oldest.into_iter().filter_map(|id| Some(list.remove(id)?.1)).collect()
    }

    /// Oldest first.
    pub fn list(&self) -> Vec<StalledRequest> {
        self.0.lock().by_age.values().map(|stall| stall.request.clone()).collect()
    }

    /// Of those whose names pass `test`.
    pub fn newest(&self, limit: usize, test: impl Fn(&str) -> bool) -> Vec<StalledRequest> {
        let list = self.0.lock();
        let all = list.by_age.values().rev().map(|stall| &stall.request);
        all.filter(|request| test(&request.name)).take(limit).cloned().collect()
    }

    /// How many it has, and how many it has had to drop.
    pub fn counts(&self) -> (u64, u64) {
        let list = self.0.lock();
        (list.by_age.len() as u64, list.dropped)
    }

    /// Takes an entry off the list, and puts it back in its place if `action` fails.
    pub fn remove(&self, id: Id, action: impl FnOnce(&Stall) -> Result<()>) -> Result<()> {
        let found = self.0.lock().remove(id);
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
        self.budget.stalled.fetch_add(stall.request.input.size() as u64, SeqCst);
        self.budget.changed.notify();
        self.by_age.insert(age, stall);
    }

    fn remove(&mut self, id: Id) -> Option<(u64, Stall)> {
        let (age, stall) = self.by_age.remove_entry(&self.ages.remove(&id)?)?;
        self.budget.stalled.fetch_sub(stall.request.input.size() as u64, SeqCst);
        Some((age, stall))
    }
}
