//! The threads that a running scheduler keeps for itself.

mod alarm;
mod callbacks;
mod event;
mod reactor;
mod timers;

use std::cell::Cell;
use std::ptr;
use std::sync::{Arc, Weak};

pub use alarm::Alarm;
pub use callbacks::{Binding, Callbacks};
pub use event::{Event, EventKind};
pub use reactor::{Reactor, Watched};
pub use timers::{TimerKey, Timers};

use crate::os;

/// The stack of a thread that runs no user code. The end of one part may lead to that of the next,
/// as deep as a function has parts.
pub const SMALL_STACK: usize = 2 << 20;

/// An action for a timer or the reactor, which must not keep its owner alive.
pub fn weakly<T: Send + Sync>(owner: &Weak<T>, action: fn(&T)) -> impl Fn() + Send + Sync + use<T> {
    let owner = owner.clone();
    move || owner.upgrade().map_or((), |owner| action(&owner))
}

/// What the queues of one run of a scheduler share.
pub struct Services {
    pub timers: Arc<Timers>,
    pub reactor: Reactor,
    pub callbacks: Arc<Callbacks>,
    epoch: u32,
}

thread_local! {
    /// The services of the scheduler whose handler this thread runs.
    static EMPLOYER: Cell<*const Services> = const { Cell::new(ptr::null()) };
    /// The timers' thread or the reactor's, which a binding never enters.
    static IS_SERVICE: Cell<bool> = const { Cell::new(false) };
}

impl Services {
    pub fn new(binding: Arc<dyn Binding>) -> Arc<Self> {
        let timers = Arc::<Timers>::default();
        Arc::new(Self {
            callbacks: Callbacks::new(timers.clone(), binding),
            timers,
            reactor: Reactor::default(),
            epoch: os::fork_epoch(),
        })
    }

    /// In a forked copy of the host the threads are gone, and locks may be held for ever.
    #[inline]
    pub fn are_forked(&self) -> bool {
        self.epoch != os::fork_epoch()
    }

    /// Runs `action` with the standing of this scheduler's handlers: a shutdown admits its
    /// requests, and it never waits for room.
    pub fn as_handler<R>(&self, action: impl FnOnce() -> R) -> R {
        let before = EMPLOYER.replace(self);
        let result = action();
        EMPLOYER.set(before);
        result
    }

    pub fn own_this_thread() -> bool {
        IS_SERVICE.get()
    }

    pub fn employs_this_thread(&self) -> bool {
        ptr::eq(EMPLOYER.get(), self)
    }

    /// Whether this thread runs handlers or callbacks, which others are waiting for.
    pub fn must_not_block_this_thread(&self) -> bool {
        !EMPLOYER.get().is_null() || self.callbacks.include_this_thread()
    }
}
