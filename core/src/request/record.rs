//! The record that a request's caller and its queue share.
//!
//! Who may touch what:
//!
//! 1. The record lives while the state word counts a reference. Each [`Request`] is one.
//! 2. `input` belongs to the thread that moves the phase out of `Waiting`. It moves the input out
//!    at once. The holder of the one [`Ticket`] may move it back in before it gives the request back.
//! 3. `outcome` is written once, by the holder of the [`Ending`], before the phase is `Ended`.
//!    From then on anyone may read it, and nobody writes it.

use std::any::Any;
use std::mem::{self, ManuallyDrop};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use once_cell::race::OnceBox;
use smallvec::SmallVec;

use super::state::{Phase, State};
use super::{Home, Id, Outcome, Payload, Permit, Role, Serial, Sink, pool};
use crate::error::{Error, Status};
use crate::os::Time;
use crate::stats::Account;
use crate::sync::{Cell, Mutex};

/// The state word and a small outcome share a cache line: a waiting caller needs only that one.
#[repr(C, align(64))]
pub(super) struct Record {
    pub state: State,
    pub role: Role,
    outcome: Cell<Option<Outcome>>,
    input: Cell<Payload>,
    pub serial: Serial,
    pub home: Arc<dyn Home>,
    pub extras: OnceBox<Extras>,
    /// A [`Stamp`](super::Stamp).
    pub entered: AtomicU64,
}

#[cfg(not(loom))]
const _: () = assert!(size_of::<Record>() == 128);

/// What most requests never need. Without it a record is two cache lines.
#[derive(Default)]
pub(super) struct Extras {
    sinks: Mutex<SmallVec<[Sink; 2]>>,
    pub has_callback: AtomicBool,
    /// It is a part of work that has a key.
    pub is_shared: AtomicBool,
    /// Timers that hold a reference.
    pub clocks: AtomicU32,
    /// How often its job has been run again after a crash.
    pub retries: AtomicU32,
    /// Of one part among several: the request's id, and the parts that it comes after.
    pub kin: OnceLock<(Id, Vec<Request>)>,
    pub attachment: OnceLock<Box<dyn Any + Send + Sync>>,
    /// Its own, or that of the whole if it has kin.
    pub permit: OnceLock<Arc<Permit>>,
    /// Where its end is counted: for its function, with when it began, and for its queue.
    pub of_function: OnceLock<(Arc<Account>, Time)>,
    pub of_queue: OnceLock<Arc<Account>>,
}

impl Extras {
    fn settle_up(&self, outcome: &Outcome) {
        self.permit.get().filter(|_| self.kin.get().is_none()).inspect(|it| it.give_back());
        let status = outcome.as_ref().map_or_else(Error::status, |_| Status::Ok);
        self.of_queue.get().inspect(|account| account.outcomes.count(status));
        if let Some((account, began)) = self.of_function.get() {
            let now = Time::now();
            account.outcomes.count(status);
            account.note_time(now.since(*began), now);
        }
    }
}

impl Record {
    pub fn extras(&self) -> &Extras {
        self.extras.get_or_init(Box::default)
    }
}

/// A reference to a request. It may outlive the scheduler.
#[repr(transparent)]
pub struct Request(NonNull<Record>);

// SAFETY: the cells follow rules 2 and 3, and the other fields are `Send` and `Sync` themselves.
unsafe impl Send for Request {}
// SAFETY: as above.
unsafe impl Sync for Request {}

/// The reference that goes through the wait list to a worker.
pub struct Ticket(Request);

/// The right, and the duty, to give a request its outcome.
#[must_use]
pub struct Ending(Request);

impl Request {
    /// A waiting request: the caller's reference and the wait list's.
    #[inline]
    pub(crate) fn new(
        home: Arc<dyn Home>,
        serial: Serial,
        input: Payload,
        role: Role,
    ) -> (Self, Ticket) {
        let record = Record {
            state: State::new(),
            outcome: Cell::new(None),
            input: Cell::new(input),
            serial,
            home,
            role,
            extras: OnceBox::new(),
            entered: 0.into(),
        };
        let record = NonNull::from(Box::leak(Box::write(pool::take(), record)));
        (Self(record), Ticket(Self(record)))
    }

    /// A request that has no input and no wait list, and ends by its ticket.
    pub(crate) fn taken(home: Arc<dyn Home>, role: Role) -> (Self, Ticket) {
        let (request, mut ticket) = Self::new(home, Serial::NONE, Payload::default(), role);
        ticket.take(&mut Payload::default());
        (request, ticket)
    }

    #[inline]
    pub(super) fn record(&self) -> &Record {
        // SAFETY: rule 1.
        unsafe { self.0.as_ref() }
    }

    pub(crate) fn count_retry(&self) {
        self.record().extras().retries.fetch_add(1, SeqCst);
    }

    pub(crate) fn retries(&self) -> u32 {
        self.record().extras.get().map_or(0, |extras| extras.retries.load(SeqCst))
    }

    /// The outcome, if it is here. [`Self::poll`] also looks for a reply that is on its way.
    #[inline]
    pub fn outcome(&self) -> Option<&Outcome> {
        let record = self.record();
        if record.state.phase() != Phase::Ended {
            return None;
        }
        // SAFETY: rule 3.
        record.outcome.read(|cell| unsafe { (*cell).as_ref() })
    }

    /// Begins to end a request that is still waiting, and moves its input to `input`.
    pub(crate) fn withdraw(&self, input: &mut Payload) -> Option<Ending> {
        self.record().state.begin_end(Phase::Waiting).then(|| {
            // SAFETY: rule 2: this thread has just moved the phase out of `Waiting`.
            unsafe { self.swap_input(input) };
            Ending(self.clone())
        })
    }

    /// Begins to end a request that has been taken, ahead of its taker.
    pub(crate) fn interrupt(&self) -> Option<Ending> {
        self.record().state.begin_end(Phase::Taken).then(|| Ending(self.clone()))
    }

    /// # Safety
    /// The input must belong to this thread (rule 2).
    #[inline]
    unsafe fn swap_input(&self, input: &mut Payload) {
        // SAFETY: the caller's promise.
        self.record().input.write(|cell| mem::swap(unsafe { &mut *cell }, input));
    }

    /// Runs `sink` when the request ends, or now if it has.
    pub(crate) fn add_sink(&self, sink: Sink) {
        // The publisher takes this lock after it sees the flag, so it finds the sink in place.
        let mut sinks = self.record().extras().sinks.lock();
        if self.record().state.announce_sink() {
            sinks.push(sink);
        } else {
            drop(sinks);
            sink(self);
        }
    }

    /// Has a function's account count it. Call this and the next before it can end.
    pub(crate) fn count_in_function(&self, account: &Arc<Account>) {
        account.accepted.fetch_add(1, SeqCst);
        self.record().extras().of_function.get_or_init(|| (account.clone(), Time::now()));
    }

    pub(crate) fn count_in_queue(&self, account: &Arc<Account>) {
        account.accepted.fetch_add(1, SeqCst);
        self.record().extras().of_queue.get_or_init(|| account.clone());
    }

    /// The reference as a pointer, for C.
    pub fn into_raw(self) -> *mut () {
        ManuallyDrop::new(self).as_raw()
    }

    pub fn as_raw(&self) -> *mut () {
        self.0.as_ptr().cast()
    }

    /// # Safety
    /// `raw` must stand for a reference from [`Self::into_raw`], which this takes back.
    pub unsafe fn from_raw(raw: NonNull<()>) -> Self {
        Self(raw.cast())
    }
}

impl Ticket {
    pub fn request(&self) -> &Request {
        &self.0
    }

    /// Takes the request and moves its input to `input`, unless it has been withdrawn.
    #[inline]
    pub fn take(&mut self, input: &mut Payload) -> bool {
        let is_taken = self.0.record().state.take();
        if is_taken {
            // SAFETY: rule 2: this thread has just moved the phase out of `Waiting`.
            unsafe { self.0.swap_input(input) };
        }
        is_taken
    }

    /// Undoes [`Self::take`], unless the request has ended meanwhile.
    pub fn give_back(&mut self, input: &mut Payload) -> bool {
        self.0.is_taken() && {
            // SAFETY: rule 2: only this ticket moves the phase to `Taken`, or back to `Waiting`.
            unsafe { self.0.swap_input(input) };
            self.0.record().state.give_back()
        }
    }

    /// Ends a request that has been taken. False if it was interrupted first.
    pub fn publish(self, outcome: Outcome) -> bool {
        self.end().map(|ending| ending.publish(outcome)).is_some()
    }

    /// `None` if the request was interrupted first.
    #[inline]
    pub fn end(self) -> Option<Ending> {
        self.0.record().state.begin_end(Phase::Taken).then_some(Ending(self.0))
    }
}

impl Ending {
    pub fn request(&self) -> &Request {
        &self.0
    }

    #[inline]
    pub fn publish(self, outcome: Outcome) {
        let request = self.0;
        let record = request.record();
        // First, so that a caller who hears of the end finds it counted, and room for another.
        record.extras.get().inspect(|extras| extras.settle_up(&outcome));
        // SAFETY: rule 3.
        record.outcome.write(|cell| unsafe { cell.write(Some(outcome)) });
        if record.state.publish_and_release() {
            mem::forget(request);
        } else if record.state.publish() {
            let sinks = mem::take(&mut *record.extras().sinks.lock());
            sinks.into_iter().for_each(|sink| sink(&request));
        }
    }
}

impl Clone for Request {
    #[inline]
    fn clone(&self) -> Self {
        self.record().state.retain();
        Self(self.0)
    }
}

impl PartialEq for Request {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Drop for Request {
    #[inline]
    fn drop(&mut self) {
        if self.record().state.release() {
            // SAFETY: rule 1: that was the last reference. The memory came from a `Box` in `new`.
            pool::give(unsafe {
                self.0.drop_in_place();
                Box::from_raw(self.0.as_ptr().cast())
            });
        }
    }
}

#[cfg(all(test, loom))]
mod model;
