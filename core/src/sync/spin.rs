//! Deciding whether to spin before sleeping.
//!
//! Waking a sleeper on another core takes tens of microseconds; a peer that is still spinning
//! answers in a tenth of one. So a thread spins while its waits are short, and goes
//! straight to sleep once they are not.

use std::cell::Cell;
use std::hint::spin_loop;
use std::thread::yield_now;
use std::time::Duration;

use crate::os::Time;

/// Polls before the first yield: a few microseconds.
const POLLS: u32 = 180;
/// The longest spin. It outlasts a wake-up, so that two sleepy peers get back into step.
const SPIN: Duration = Duration::from_micros(100);
/// A wait that was shorter than this, sleep included, says that spinning would have paid.
const SHORT_WAIT: Duration = Duration::from_micros(150);
/// A yield this long has let another thread run.
const SWITCH: Duration = Duration::from_nanos(1200);
/// A yield this long gave the core to a stranger. On a busy machine sleepers are served sooner.
const LOST_CORE: Duration = Duration::from_millis(1);

thread_local! {
    static SPINNER: Spinner = const { Spinner::new() };
}

/// Lends this thread's spinner, for its waits as a caller.
#[inline]
pub fn with_spinner<R>(wait: impl FnOnce(&Spinner) -> R) -> R {
    SPINNER.with(wait)
}

/// One thread's memory of how its recent waits went.
#[derive(Default)]
pub struct Spinner {
    /// Waits in a row in which polling alone failed, as it always does on a single core.
    fruitless: Cell<u32>,
    last_was_short: Cell<bool>,
    /// The last yield let another thread run, which polling would keep off the core.
    is_crowded: Cell<bool>,
    /// Yielding is off until then, and is off for this long after its next failure.
    shy_until: Cell<Time>,
    shyness: Cell<Duration>,
}

impl Spinner {
    pub const fn new() -> Self {
        Self {
            fruitless: Cell::new(0),
            last_was_short: Cell::new(false),
            is_crowded: Cell::new(false),
            shy_until: Cell::new(Time::PAST),
            shyness: Cell::new(Duration::ZERO),
        }
    }

    /// Spins until `ready` and returns `None`, or gives up and returns what `sleep` does.
    #[inline]
    pub fn wait<R>(&self, mut ready: impl FnMut() -> bool, sleep: impl FnOnce() -> R) -> Option<R> {
        if cfg!(loom) {
            return (!ready()).then(sleep);
        }
        let fruitless = self.fruitless.get();
        let is_worthwhile = fruitless < 4 || fruitless.is_multiple_of(32);
        let polls = if is_worthwhile && !self.is_crowded.get() { POLLS } else { 1 };
        for _ in 0..polls {
            if ready() {
                self.fruitless.set(0);
                self.last_was_short.set(true);
                return None;
            }
            spin_loop();
        }
        self.fruitless.set(fruitless.wrapping_add(1));

        let began = Time::now();
        let is_promising = self.last_was_short.get() && began >= self.shy_until.get();
        let found = is_promising && self.yield_until(ready, began);
        let slept = (!found).then(sleep);
        self.last_was_short.set(found || Time::now().since(began) < SHORT_WAIT);
        slept
    }

    /// As [`Self::wait`], where each poll is a system call that is as slow as a yield.
    pub fn wait_for_descriptor<R>(
        &self,
        ready: impl FnMut() -> bool,
        sleep: impl FnOnce() -> R,
    ) -> Option<R> {
        self.is_crowded.set(true);
        self.wait(ready, sleep)
    }

    fn yield_until(&self, mut ready: impl FnMut() -> bool, began: Time) -> bool {
        let mut before = began;
        loop {
            yield_now();
            let found = ready();
            let now = Time::now();
            self.is_crowded.set(now.since(before) > SWITCH);
            if now.since(before) > LOST_CORE {
                self.turn_shy(now);
            }
            if found || now.since(began) > SPIN {
                return found;
            }
            before = now;
        }
    }

    /// One lost core is chance; each that follows closely doubles the time without yields.
    #[cold]
    fn turn_shy(&self, now: Time) {
        let again = now.since(self.shy_until.get()) < 10 * LOST_CORE;
        let doubled = (2 * self.shyness.get()).clamp(2 * LOST_CORE, Duration::from_millis(500));
        self.shyness.set(if again { doubled } else { Duration::ZERO });
        self.shy_until.set(now + self.shyness.get());
    }
}
