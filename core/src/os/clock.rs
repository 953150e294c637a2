//! The monotonic clock, which a host and its worker processes share.

use std::ops::Add;
use std::time::Duration;

use rustix::time::{ClockId, Timespec, clock_gettime};

/// A moment, in nanoseconds. Unlike `Instant` it fits an atomic and has a value for "never".
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Time(pub(crate) u64);

impl Time {
    /// A deadline that has always passed.
    pub const PAST: Self = Self(0);
    pub const NEVER: Self = Self(u64::MAX);

    pub fn now() -> Self {
        let now = clock_gettime(ClockId::Monotonic);
        Self(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
    }

    /// The deadline that `limit` sets from now. Reads no clock if there is no limit.
    pub fn after(limit: Option<Duration>) -> Self {
        limit.map_or(Self::NEVER, |limit| Self::now() + limit)
    }

    pub fn has_passed(self) -> bool {
        self != Self::NEVER && self <= Self::now()
    }

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// The time left, as system calls take it.
    pub(super) fn remaining(self) -> Option<Timespec> {
        if self == Self::NEVER { None } else { self.since(Self::now()).try_into().ok() }
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Add<Option<Duration>> for Time {
    type Output = Self;

    fn add(self, limit: Option<Duration>) -> Self {
        limit.map_or(Self::NEVER, |span| self + span)
    }
}
