//! Limits on how many of something a scheduler has: `max_kept` and `max_in_flight`.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU64};

use crate::sync::Event;

pub struct Quota {
    limit: AtomicU64,
    used: AtomicU64,
    pub freed: Event,
}

impl Default for Quota {
    fn default() -> Self {
        Self { limit: u64::MAX.into(), used: 0.into(), freed: Event::default() }
    }
}

impl Quota {
    pub fn limit(&self) -> u64 {
        self.limit.load(SeqCst)
    }

    pub fn set_limit(&self, limit: Option<usize>) {
        self.limit.store(limit.map_or(u64::MAX, |limit| limit as u64), SeqCst);
        self.freed.notify();
    }

    pub fn used(&self) -> u64 {
        self.used.load(SeqCst)
    }

    /// `beside` are in use without having been taken, here and below.
    pub fn has_room(&self, beside: u64) -> bool {
        self.used().saturating_add(beside) < self.limit()
    }

    pub fn room(&self, beside: u64) -> u64 {
        self.limit().saturating_sub(self.used().saturating_add(beside))
    }

    fn try_take(&self, beside: u64) -> bool {
        let limit = self.limit();
        let take = |used: u64| (used.saturating_add(beside) < limit).then_some(used + 1);
        self.used.fetch_update(SeqCst, SeqCst, take).is_ok()
    }

    fn take_anyway(&self) {
        self.used.fetch_add(1, SeqCst);
    }

    fn give_back(&self) {
        self.used.fetch_sub(1, SeqCst);
        self.freed.notify();
    }
}

/// One of a quota, for as long as it lives.
pub struct Place(Arc<Quota>);

impl Place {
    pub fn try_take(quota: &Arc<Quota>) -> Option<Self> {
        quota.try_take(0).then(|| Self(quota.clone()))
    }

    pub fn take_anyway(quota: &Arc<Quota>) -> Self {
        quota.take_anyway();
        Self(quota.clone())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.give_back();
    }
}

/// The unfinished requests that have a [`Permit`].
#[derive(Default)]
pub struct Flow {
    pub in_flight: Quota,
    parked: AtomicU64,
}

impl Flow {
    pub fn parked(&self) -> u64 {
        self.parked.load(SeqCst)
    }
}

const IN_FLIGHT: u8 = 0;
const PARKED: u8 = 1;
const RETURNED: u8 = 2;

/// How a request counts in its scheduler's flow. It only moves on: in flight, parked, returned.
/// Requests have one only under `max_in_flight` or `slow_threshold`.
pub struct Permit {
    flow: Arc<Flow>,
    state: AtomicU8,
}

impl Permit {
    pub fn try_take(flow: &Arc<Flow>, beside: u64) -> Option<Self> {
        flow.in_flight.try_take(beside).then(|| Self::new(flow, IN_FLIGHT))
    }

    pub fn take_anyway(flow: &Arc<Flow>) -> Self {
        flow.in_flight.take_anyway();
        Self::new(flow, IN_FLIGHT)
    }

    pub fn parked(flow: &Arc<Flow>) -> Self {
        flow.parked.fetch_add(1, SeqCst);
        Self::new(flow, PARKED)
    }

    fn new(flow: &Arc<Flow>, state: u8) -> Self {
        Self { flow: flow.clone(), state: state.into() }
    }

    pub fn park(&self) {
        // Counted first, so that a return that comes between cannot take the count below zero.
        self.flow.parked.fetch_add(1, SeqCst);
        match self.state.compare_exchange(IN_FLIGHT, PARKED, SeqCst, SeqCst) {
            Ok(_) => self.flow.in_flight.give_back(),
            Err(_) => _ = self.flow.parked.fetch_sub(1, SeqCst),
        }
    }

    pub fn give_back(&self) {
        match self.state.swap(RETURNED, SeqCst) {
            IN_FLIGHT => self.flow.in_flight.give_back(),
            PARKED => _ = self.flow.parked.fetch_sub(1, SeqCst),
            _ => {}
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if *self.state.get_mut() != RETURNED {
            self.give_back();
        }
    }
}
