//! One first-in, first-out line of a queue.
//!
//! Entries pass through a lock-free queue. Those that come back from a process worker, and those
//! that survive a sweep for withdrawn requests, wait in a locked *front lane* that is served first.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use crossbeam_utils::CachePadded;

use super::gaps::Gaps;
use super::stamping::Stamping;
use crate::request::{Request, Stamp};
use crate::sync::{Fifo, Guard, Mutex};
use crate::worker::Part;

/// Fewer withdrawn entries than this are not worth a sweep.
const MIN_SWEEP: i64 = 1024;

/// Room in use is arrivals less departures. Submitters write one and workers the other, and a
/// submitter reads the workers' count only when the list looks full.
#[derive(Default)]
pub struct WaitList {
    entries: Fifo<Part>,
    arrivals: CachePadded<Arrivals>,
    departures: CachePadded<AtomicU64>,
    front_is_in_use: AtomicBool,
    front: Mutex<VecDeque<Part>>,
    /// Entries whose requests have been withdrawn.
    dead: AtomicI64,
    /// Parts that have room and no entry yet.
    held: CachePadded<AtomicU64>,
    gaps: Mutex<Gaps>,
    high_water: AtomicU64,
    pub overflows: AtomicU64,
    pub backed_out: AtomicU64,
}

#[derive(Default)]
struct Arrivals {
    count: AtomicU64,
    departures_seen: AtomicU64,
    stamping: Stamping,
}

impl WaitList {
    /// Takes up room for one part and numbers it, unless the list is full.
    #[inline]
    pub fn reserve(&self, capacity: u64) -> Option<u64> {
        let Arrivals { count, departures_seen, .. } = &*self.arrivals;
        let fits = |arrivals: u64, departures| arrivals.saturating_sub(departures) < capacity;
        let arrive = |arrivals| {
            let has_room = fits(arrivals, departures_seen.load(Relaxed)) || {
                let departures = self.departures.load(SeqCst);
                departures_seen.store(departures, Relaxed);
                fits(arrivals, departures)
            };
            has_room.then_some(arrivals + 1)
        };
        count.fetch_update(SeqCst, Relaxed, arrive).ok()
    }

    #[inline]
    pub fn release_room(&self) {
        self.departures.fetch_add(1, SeqCst);
    }

    /// As [`Self::release_room`], for a part that may not be the oldest.
    pub fn release_out_of_turn(&self, arrival: u64) {
        let mut gaps = self.gaps.lock();
        gaps.add(arrival, self.departures.fetch_add(1, SeqCst) + 1);
    }

    /// How many of the parts that came before this arrival are still waiting.
    pub fn ahead_of(&self, arrival: u64) -> u64 {
        let gaps = self.gaps.lock();
        (arrival + gaps.from(arrival)).saturating_sub(self.departures.load(SeqCst))
    }

    pub fn arrivals(&self) -> u64 {
        self.arrivals.count.load(SeqCst)
    }

    pub fn accepted(&self) -> u64 {
        let backed_out = self.backed_out.load(SeqCst);
        self.arrivals() - backed_out
    }

    /// What the departures will be when a part that enters now is at the front.
    pub fn tail(&self) -> u64 {
        let held = self.held.load(SeqCst);
        self.arrivals().saturating_sub(held)
    }

    /// How many are ahead of a part that entered at this [tail](Self::tail), if none behind it has
    /// been withdrawn.
    pub fn ahead_of_tail(&self, tail: u64) -> u64 {
        tail.saturating_sub(self.departures.load(SeqCst))
    }

    pub fn depth(&self) -> u64 {
        let departures = self.departures.load(SeqCst);
        self.arrivals().saturating_sub(departures)
    }

    #[inline(always)]
    pub fn stamping(&self) -> &Stamping {
        &self.arrivals.stamping
    }

    pub fn stamp(&self, arrival: u64) -> Stamp {
        self.high_water();
        self.stamping().stamp(arrival)
    }

    /// The greatest depth that it has had whenever this was called, which is at each stamp and each
    /// job that is timed.
    pub fn high_water(&self) -> u64 {
        // In this order, so that it never comes to more than there were at one time.
        let depth = self.arrivals().saturating_sub(self.departures.load(SeqCst));
        match self.high_water.load(Relaxed) {
            known if known >= depth => known,
            _ => self.high_water.fetch_max(depth, Relaxed).max(depth),
        }
    }

    /// The parts that could start now.
    pub fn ready(&self) -> u64 {
        let held = self.held.load(SeqCst);
        self.depth().saturating_sub(held)
    }

    pub fn hold(&self) {
        self.held.fetch_add(1, SeqCst);
    }

    /// Undoes [`Self::hold`]. A part that has been withdrawn meanwhile leaves no entry to sweep.
    pub fn unhold(&self, is_withdrawn: bool) {
        self.held.fetch_sub(1, SeqCst);
        if is_withdrawn {
            self.dead.fetch_sub(1, Relaxed);
        }
    }

    #[inline(always)]
    pub fn push(&self, entry: Part) {
        self.entries.push(entry);
    }

    /// In this order, so that entries being swept to the front are seen in one place or the other.
    #[inline]
    pub fn has_entry(&self) -> bool {
        !self.entries.is_empty() || self.front_is_in_use.load(SeqCst)
    }

    #[inline(always)]
    pub fn take(&self) -> Option<Part> {
        loop {
            let mut popped = self.pop();
            let Some(Part { input, ticket: Some(ticket), .. }) = &mut popped else { return popped };
            if ticket.take(input) {
                return popped;
            }
            self.dead.fetch_sub(1, Relaxed);
        }
    }

    #[inline(always)]
    fn pop(&self) -> Option<Part> {
        if self.front_is_in_use.load(SeqCst) {
            return self.pop_front(None);
        }
        let popped = self.entries.pop();
        // A sweep may have begun meanwhile, and have moved older entries than this one.
        if self.front_is_in_use.load(SeqCst) {
            return self.pop_front(popped);
        }
        popped
    }

    #[cold]
    fn pop_front(&self, popped: Option<Part>) -> Option<Part> {
        let mut front = self.front.lock();
        if let Some(entry) = popped {
            insert_in_order(&mut front, entry);
        }
        let oldest = front.pop_front().or_else(|| self.entries.pop());
        if front.is_empty() {
            front.shrink_to(MIN_SWEEP as usize);
            self.front_is_in_use.store(false, SeqCst);
        }
        oldest
    }

    pub fn give_back(&self, mut part: Part, holds_room: bool) {
        if !holds_room {
            self.departures.fetch_sub(1, SeqCst);
            self.arrivals.departures_seen.store(0, Relaxed);
        }
        if part.ticket.as_mut().is_some_and(|ticket| !ticket.give_back(&mut part.input)) {
            return self.release_room();
        }
        let mut front = self.front.lock();
        insert_in_order(&mut front, part);
        self.front_is_in_use.store(true, SeqCst);
    }

    /// One of the requests has been withdrawn. Its entry stays until a worker or a sweep meets it.
    pub fn note_withdrawal(&self, arrival: u64) {
        self.release_out_of_turn(arrival);
        let dead = self.dead.fetch_add(1, Relaxed) + 1;
        if dead >= MIN_SWEEP && dead as u64 > self.depth() {
            // Only when most entries are dead, so it costs each withdrawal a constant.
            drop(self.sweep());
        }
    }

    /// Shows each part that is waiting, oldest first. Workers wait meanwhile.
    pub fn visit(&self, visitor: impl FnMut(&Part)) {
        self.sweep().iter().for_each(visitor);
    }

    /// As [`Self::visit`], for the first `count` alone.
    pub fn visit_first(&self, count: usize, visitor: impl FnMut(&Part)) {
        let mut front = self.front.lock();
        self.front_is_in_use.store(true, SeqCst);
        let mut found = front.iter().filter(|entry| is_alive(entry)).take(count).count();
        while found < count
            && let Some(entry) = self.entries.pop()
        {
            found += usize::from(is_alive(&entry));
            front.push_back(entry);
        }
        front.iter().filter(|entry| is_alive(entry)).take(count).for_each(visitor);
    }

    /// Takes out the first part that passes `test`, if it is a post with no record. Otherwise it
    /// gives that part's request.
    pub fn pick(&self, test: impl Fn(&Part) -> bool) -> Option<Result<Part, Request>> {
        let mut front = self.sweep();
        let place = front.iter().position(test)?;
        front[place].request().cloned().map(Err).or_else(|| front.remove(place).map(Ok))
    }

    /// Moves the entries that are alive to the front lane, and returns that.
    fn sweep(&self) -> Guard<'_, VecDeque<Part>> {
        let mut front = self.front.lock();
        self.front_is_in_use.store(true, SeqCst);
        front.extend((0..self.entries.span()).map_while(|_| self.entries.pop()));
        let before = front.len();
        front.retain(is_alive);
        self.dead.fetch_sub((before - front.len()) as i64, Relaxed);
        front
    }
}

fn is_alive(entry: &Part) -> bool {
    entry.request().is_none_or(Request::is_waiting)
}

fn insert_in_order(front: &mut VecDeque<Part>, entry: Part) {
    let place = front.iter().position(|other| other.serial > entry.serial);
    front.insert(place.unwrap_or(front.len()), entry);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_and_its_slots_state_fill_one_cache_line() {
        assert_eq!(size_of::<Part>() + size_of::<usize>(), 64);
    }
}
