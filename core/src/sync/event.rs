//! Sleeping until a condition holds, at the price of one load for those who change it.

use std::sync::atomic::Ordering::SeqCst;

use super::{AtomicU32, Futex, fence};
use crate::os::Time;

/// A sleeper announces itself and then tests the condition; a notifier changes the condition and
/// then looks for sleepers. All four steps are sequentially consistent, so one sees the other.
#[derive(Default)]
pub struct Event {
    generation: Futex,
    sleepers: AtomicU32,
}

impl Event {
    /// Returns whether `ready` came to hold before the deadline.
    pub fn wait_until(&self, deadline: Time, mut ready: impl FnMut() -> bool) -> bool {
        self.sleepers.fetch_add(1, SeqCst);
        let held = loop {
            let generation = self.generation.load(SeqCst);
            fence(SeqCst);
            if ready() {
                break true;
            }
            if deadline.has_passed() {
                break false;
            }
            self.generation.wait(generation, deadline);
        };
        self.sleepers.fetch_sub(1, SeqCst);
        held
    }

    /// Call it after changing the condition, with a `SeqCst` write or under a lock that the
    /// sleepers' test takes.
    #[inline]
    pub fn notify(&self) {
        if self.has_sleepers() {
            self.generation.fetch_add(1, SeqCst);
            self.generation.wake_all();
        }
    }

    #[inline]
    pub fn has_sleepers(&self) -> bool {
        self.sleepers.load(SeqCst) > 0
    }
}
