//! When a part entered its wait list. In a burst, few are stamped.

use std::time::Duration;

use crate::os::Time;

/// A time, with how many parts it stands for in place of its lowest bits. Zero is none.
#[derive(Clone, Copy)]
pub struct Stamp(pub(super) u64);

impl Stamp {
    pub const MAX_WEIGHT: u64 = 255;

    pub fn new(at: Time, weight: u64) -> Self {
        Self(at.0 & !Self::MAX_WEIGHT | weight.clamp(1, Self::MAX_WEIGHT))
    }

    pub fn age(self, now: Time) -> Duration {
        now.since(Time(self.0))
    }

    pub fn weight(self) -> u64 {
        self.0 & Self::MAX_WEIGHT
    }
}
