//! Synchronisation. The primitives here are swapped for loom's under `--cfg loom`, so that the
//! model checker runs the code that ships.

mod baton;
mod event;
mod fifo;
mod primitives;
mod section;
mod spin;

use std::thread;
use std::time::Duration;

pub use baton::Baton;
pub use event::Event;
pub use fifo::Fifo;
pub use primitives::{
    AtomicU32, AtomicU64, Cell, Futex, Guard, Mutex, fence, in_sequence, prefetch,
};
pub use section::{Finalized, without_finalizers};
pub use spin::{Spinner, with_spinner};

use crate::error::Result;
use crate::os::Time;

/// How a caller blocks. A binding can let go of its interpreter meanwhile, and be interrupted.
pub trait Patience {
    /// Calls `nap` with deadlines no later than `deadline` until it returns true or `deadline`
    /// has passed, and returns what it said last.
    fn wait(&self, deadline: Time, nap: &mut (dyn FnMut(Time) -> bool + Send)) -> Result<bool>;
}

/// The patience of a plain thread.
pub struct Uninterrupted;

impl Patience for Uninterrupted {
    fn wait(&self, deadline: Time, nap: &mut (dyn FnMut(Time) -> bool + Send)) -> Result<bool> {
        Ok(nap(deadline))
    }
}

/// Says whether `is_done` came to hold in time. Polling keeps a shutdown or a reload off the request
/// path: no worker checks whether someone waits for it.
pub fn poll(
    patience: &dyn Patience,
    deadline: Time,
    mut is_done: impl FnMut() -> bool + Send,
) -> Result<bool> {
    let mut pause = Duration::from_micros(20);
    // The shortest sleep outlasts most steps of a shutdown that has nothing to wait for.
    let eager_until = Time::now() + Duration::from_micros(150);
    patience.wait(deadline, &mut |until| {
        while !is_done() {
            if until.has_passed() {
                return false;
            }
            if !eager_until.has_passed() {
                thread::yield_now();
                continue;
            }
            thread::sleep(pause.min(until.since(Time::now())));
            pause = (pause + pause / 4).min(Duration::from_millis(5));
        }
        true
    })
}
