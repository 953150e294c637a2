//! Synchronisation. The primitives here are swapped for loom's under `--cfg loom`, so that the
//! model checker runs the code that ships.

mod baton;
mod event;
mod fifo;
mod primitives;
mod section;
mod spin;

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
