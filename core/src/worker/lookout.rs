//! Waiting for a job from inside an event loop.
//!
//! A worker sleeps on a futex, which no event loop can watch. So a thread does the waiting for it,
//! and rings a descriptor.

use std::cell::Cell;
use std::mem;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Sender};

use crate::error::{Error, Result};
use crate::os::{self, Doorbell, Thread, Time};
use crate::request::start_event_loop;
use crate::services::SMALL_STACK;

type Wait = &'static mut (dyn FnMut() + Send);

thread_local! {
 static IS_LOOKOUT: Cell<bool> = const { Cell::new(false) };
}

pub struct Lookout {
    waits: Option<Sender<Wait>>,
    shared: Arc<Shared>,
    thread: Option<Thread>,
}

struct Shared {
    is_waiting: AtomicBool,
    doorbell: Doorbell,
}

impl Lookout {
    /// For the worker's own thread.
    pub fn new() -> Result<Self> {
        let doorbell = Doorbell::new().map_err(|cause| Error::exhausted("a descriptor", cause))?;
        let shared = Arc::new(Shared { is_waiting: false.into(), doorbell });
        let ((waits, to_do), theirs) = (mpsc::channel::<Wait>(), shared.clone());
        let life = move || {
            IS_LOOKOUT.set(true);
            for wait in to_do {
                wait();
                theirs.is_waiting.store(false, SeqCst);
                theirs.doorbell.ring();
            }
        };
        let thread = os::spawn_thread("tymeac-lookout", SMALL_STACK, life)
            .map_err(|cause| Error::exhausted("a thread", cause))?;
        start_event_loop();
        Ok(Self { waits: Some(waits), shared, thread: Some(thread) })
    }

    pub(super) fn is_this_thread() -> bool {
        IS_LOOKOUT.get()
    }

    /// Becomes readable when a wait is over, and now and then for no reason.
    pub fn fd(&self) -> RawFd {
        self.shared.doorbell.as_fd().as_raw_fd()
    }

    /// Has `wait` called on the lookout's thread, and calls `meanwhile` here until that is over.
    /// `meanwhile` should return once [`Self::fd`] is readable.
    pub fn wait(&mut self, wait: &mut (dyn FnMut() + Send), mut meanwhile: impl FnMut()) {
        struct Borrowing<'a>(&'a Shared);
        impl Drop for Borrowing<'_> {
            fn drop(&mut self) {
                while self.0.is_waiting() {
                    os::wait_readable([self.0.doorbell.as_fd()], Time::NEVER);
                }
            }
        }
        // SAFETY: only the lifetime changes. The thread is done with the reference before it clears
        // the flag, and `Borrowing` keeps this call from returning or unwinding until then.
        let wait = unsafe { mem::transmute::<&mut (dyn FnMut() + Send), Wait>(wait) };
        self.shared.is_waiting.store(true, SeqCst);
        let _borrowing = Borrowing(&self.shared);
        self.waits.as_ref().and_then(|waits| waits.send(wait).ok()).expect("its thread lives");
        let epoch = os::fork_epoch();
        while self.shared.is_waiting() {
            meanwhile();
            // A copy has no lookout, and must not clear the original's doorbell.
            os::process::exit_if_forked_since(epoch);
        }
    }
}

impl Shared {
    /// If so, the doorbell is yet to ring.
    fn is_waiting(&self) -> bool {
        self.doorbell.clear();
        self.is_waiting.load(SeqCst)
    }
}

impl Drop for Lookout {
    fn drop(&mut self) {
        self.waits = None;
        self.thread.take().into_iter().for_each(Thread::join);
    }
}
