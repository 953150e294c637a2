//! Delegated requests, kept until they have been fetched finished or have expired.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::keys::Shared;
use super::work::Work;
use crate::os::Time;
use crate::port::Sought;
use crate::request::{Charge, Id, Place, Request};
use crate::services::{Alarm, Timers, weakly};
use crate::sync::Mutex;

pub struct Kept {
    shelf: Mutex<Shelf>,
    alarm: Alarm,
}

/// Entries are dropped outside the lock, since that may run a finalizer of the binding's.
#[derive(Default)]
struct Shelf {
    entries: BTreeMap<Id, Entry>,
    /// The latest of each key.
    by_key: BTreeMap<Arc<str>, Id>,
    expiries: BTreeSet<(Time, Id)>,
    expired: u64,
}

struct Entry {
    shared: Shared,
    /// The calls of `delegate` that have not returned it finished. Duplicates have one id.
    claims: usize,
    /// From the end of the last of their requests.
    expiry: Option<Time>,
    outputs: Option<Charge>,
    _place: Arc<Place>,
}

impl Kept {
    pub fn new(timers: &Arc<Timers>) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            shelf: Mutex::default(),
            alarm: Alarm::new(timers, weakly(this, Self::forget_expired)),
        })
    }

    /// `request` is the delegated one.
    pub fn keep(
        self: &Arc<Self>,
        request: &Request,
        shared: Shared,
        place: Arc<Place>,
        keep_for: Option<Duration>,
    ) {
        let (id, key) = (request.id(), shared.work.key.clone());
        let mut shelf = self.shelf.lock();
        let new = || Entry {
            shared: shared.clone(),
            claims: 0,
            expiry: None,
            outputs: None,
            _place: place,
        };
        let entry = shelf.entries.entry(id).or_insert_with(new);
        entry.claims += 1;
        if let Some(expiry) = entry.expiry.take() {
            shelf.expiries.remove(&(expiry, id));
        }
        shelf.by_key.extend(key.map(|key| (key, id)));
        drop(shelf);
        let this = self.clone();
        request.add_sink(Box::new(move |_| this.start_clock(id, keep_for)));
    }

    fn start_clock(&self, id: Id, keep_for: Option<Duration>) {
        let mut shelf = self.shelf.lock();
        let is_due =
            |entry: &&mut Entry| entry.expiry.is_none() && !entry.shared.work.has_delegated();
        let Some(entry) = shelf.entries.get_mut(&id).filter(is_due) else { return };
        let expiry = Time::after(keep_for);
        entry.expiry = Some(expiry);
        entry.count_outputs();
        shelf.expiries.insert((expiry, id));
        self.alarm.ring_by(expiry);
    }

    /// Call it when a part has ended, if that may be after its delegated requests.
    pub fn count_outputs(&self, work: &Work) {
        if work.is_kept() {
            self.shelf.lock().entries.get_mut(&work.request.id()).map(Entry::count_outputs);
        }
    }

    pub fn find(&self, sought: &Sought) -> Option<Shared> {
        // There is no alarm after a shutdown.
        self.forget_expired();
        let shelf = self.shelf.lock();
        let id = match sought {
            Sought::Id(id) => id.parse().ok()?,
            Sought::Key(key) => *shelf.by_key.get(key.as_str())?,
        };
        shelf.entries.get(&id).map(|entry| entry.shared.clone())
    }

    /// One call of `delegate` has returned its request finished.
    pub fn unclaim(&self, id: Id) {
        let mut shelf = self.shelf.lock();
        let Some(entry) = shelf.entries.get_mut(&id) else { return };
        // Its own entry may have been fetched, and this be that of a later duplicate.
        entry.claims = entry.claims.saturating_sub(1);
        let gone = (entry.claims == 0).then(|| shelf.remove_unless_pending(id)).flatten();
        drop(shelf);
        gone.into_iter().for_each(|entry| entry.shared.dispose());
    }

    pub fn forget(&self, id: Id) {
        let gone = self.shelf.lock().remove_unless_pending(id);
        gone.into_iter().for_each(|entry| entry.shared.dispose());
    }

    /// Its entries refer to their function, which refers to it.
    pub fn clear(&self) {
        let shelf = mem::take(&mut *self.shelf.lock());
        drop(shelf);
    }

    /// How many it has, and how many have expired.
    pub fn counts(&self) -> (usize, u64) {
        let shelf = self.shelf.lock();
        (shelf.entries.len(), shelf.expired)
    }

    fn forget_expired(&self) {
        let (mut shelf, mut gone) = (self.shelf.lock(), Vec::new());
        while let Some(&(expiry, id)) = shelf.expiries.first() {
            if !expiry.has_passed() {
                self.alarm.ring_by(expiry);
                break;
            }
            gone.extend(shelf.remove(id));
            shelf.expired += 1;
        }
        drop(shelf);
        gone.into_iter().for_each(|entry| entry.shared.dispose());
    }
}

impl Entry {
    fn count_outputs(&mut self) {
        self.outputs = None;
        self.outputs = Some(self.shared.work.charge_outputs());
    }
}

impl Shelf {
    /// After one request has timed out, a duplicate may be delegated at any moment.
    fn remove_unless_pending(&mut self, id: Id) -> Option<Entry> {
        let work = &self.entries.get(&id)?.shared.work;
        let is_pending = work.has_delegated() && work.request.outcome().is_none();
        if is_pending { None } else { self.remove(id) }
    }

    fn remove(&mut self, id: Id) -> Option<Entry> {
        let entry = self.entries.remove(&id)?;
        entry.expiry.map(|expiry| self.expiries.remove(&(expiry, id)));
        let key = entry.shared.work.key.as_ref();
        key.filter(|key| self.by_key.get(*key) == Some(&id)).map(|key| self.by_key.remove(key));
        Some(entry)
    }
}
