//! The one word that holds a request's phase, its flags and its reference count.
//!
//! ```text
//!            take                begin_end            publish
//!  WAITING --------> TAKEN -------------------> ENDING -------> ENDED
//!     |    <--------                              ^
//!     |    give_back                              |
//!     +------------------- begin_end -------------+
//! ```
//!
//! Only one `begin_end` can succeed, which is why a request ends exactly once.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::os::Time;
use crate::sync::Futex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// In a wait list.
    Waiting = 0,
    /// With a thread worker, or with the pump of a process queue.
    Taken = 1,
    Ending = 2,
    Ended = 3,
}

const PHASE: u32 = 0b11;
/// A thread sleeps on the word.
const SLEEPER: u32 = 1 << 2;
/// The record has sinks.
const SINKS: u32 = 1 << 3;
/// The queue has been asked to end the request promptly.
const LISTENED: u32 = 1 << 4;
const ONE_REFERENCE: u32 = 1 << 5;

pub struct State(Futex);

fn phase(word: u32) -> Phase {
    [Phase::Waiting, Phase::Taken, Phase::Ending, Phase::Ended][(word & PHASE) as usize]
}

impl State {
    /// Waiting, with two references: the caller's and the wait list's.
    pub fn new() -> Self {
        Self(Futex::new(2 * ONE_REFERENCE))
    }

    /// Seeing `Ended` acquires the outcome.
    #[inline]
    pub fn phase(&self) -> Phase {
        phase(self.0.load(Acquire))
    }

    #[inline]
    pub fn take(&self) -> bool {
        self.advance(Phase::Waiting, Phase::Taken)
    }

    pub fn give_back(&self) -> bool {
        self.advance(Phase::Taken, Phase::Waiting)
    }

    #[inline]
    pub fn begin_end(&self, from: Phase) -> bool {
        self.advance(from, Phase::Ending)
    }

    /// Hands the input, or the right to write the outcome, from one thread to the next.
    #[inline]
    fn advance(&self, from: Phase, to: Phase) -> bool {
        let change = |word| (phase(word) == from).then_some(word & !PHASE | to as u32);
        self.0.fetch_update(AcqRel, Acquire, change).is_ok()
    }

    /// Publishes the outcome and drops a reference in one step, if nobody needs telling and it is
    /// not the last. A caller that is spinning then frees the record on the thread that made it.
    #[inline]
    pub fn publish_and_release(&self) -> bool {
        let change = |word| {
            (word & (SLEEPER | SINKS) == 0 && word >= 2 * ONE_REFERENCE)
                .then(|| (word | Phase::Ended as u32) - ONE_REFERENCE)
        };
        self.0.fetch_update(Release, Relaxed, change).is_ok()
    }

    /// Publishes the outcome, wakes the sleepers, and says whether there are sinks to run.
    pub fn publish(&self) -> bool {
        let before = self.0.fetch_or(Phase::Ended as u32, AcqRel);
        if before & SLEEPER != 0 {
            self.0.wake_all();
        }
        before & SINKS != 0
    }

    /// False if the request has ended, in which case no sink will be run for the caller.
    pub fn announce_sink(&self) -> bool {
        phase(self.0.fetch_or(SINKS, AcqRel)) != Phase::Ended
    }

    /// True the first time.
    pub fn announce_listener(&self) -> bool {
        self.0.fetch_or(LISTENED, Relaxed) & LISTENED == 0
    }

    pub fn has_listener(&self) -> bool {
        self.0.load(Relaxed) & LISTENED != 0
    }

    /// The flag and the phase share the word: either the publisher sees the flag, or the word has
    /// changed and the kernel does not let this thread sleep.
    pub fn sleep_until_ended(&self, deadline: Time) {
        loop {
            let word = self.0.fetch_or(SLEEPER, Acquire) | SLEEPER;
            if phase(word) == Phase::Ended || deadline.has_passed() {
                return;
            }
            self.0.wait(word, deadline);
        }
    }

    pub fn references(&self) -> u32 {
        self.0.load(Relaxed) / ONE_REFERENCE
    }

    #[inline]
    pub fn retain(&self) {
        if self.0.fetch_add(ONE_REFERENCE, Relaxed) > u32::MAX / 2 {
            std::process::abort();
        }
    }

    /// True for the last reference, whose holder then sees all that the others did.
    #[inline]
    pub fn release(&self) -> bool {
        self.0.fetch_sub(ONE_REFERENCE, AcqRel) < 2 * ONE_REFERENCE
    }
}
