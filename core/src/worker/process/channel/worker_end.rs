//! The worker's side of a channel.

#[cfg(any(test, fuzzing))]
mod madness;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;
use std::{io, slice};

use super::*;
use crate::os::{Doorbell, Time, futex};
use crate::port::Uplink;
use crate::request::{IdKey, Outcome, Serial, Share};
use crate::sync::prefetch;
use crate::worker::Job;
use crate::worker::deferred::Deferrals;
use crate::worker::job::Input;
use crate::worker::work::Limits;

pub struct WorkerEnd {
    control: Arc<Control>,
    bulk: Bulk,
    doorbell: Doorbell,
    secret: u64,
    id_key: IdKey,
    /// The message that is awaited, or being worked on.
    number: u64,
    /// The last reply is in the bulk area, which the next one might need.
    holds_bulk: bool,
    /// The host has been told of the last reply.
    has_told: bool,
    /// When it first slept since its last job.
    idle_since: Option<Time>,
}

/// What a reply says beside the outcome.
#[derive(Clone, Copy, Default)]
pub struct Verdict {
    pub took: Duration,
    pub is_last: bool,
    pub is_deferred: bool,
}

/// Lets another thread of the worker's process wake it.
pub struct Rouser(Arc<Control>);

impl Rouser {
    pub fn wake(&self) {
        self.0.header().wake_worker();
    }
}

/// Why a worker cannot go on.
pub enum Fault {
    /// The host has ended the job, and is about to kill the worker.
    Doomed,
    Broken(io::Error),
}

impl WorkerEnd {
    pub fn new(file: SharedFile, doorbell: Doorbell) -> io::Result<Self> {
        let control = Arc::new(Control::map(&file)?);
        let orders = &control.header().orders;
        Ok(Self {
            secret: orders.secret.load(Relaxed),
            id_key: IdKey(orders.id_key.each_ref().map(|word| word.load(Relaxed))),
            control,
            bulk: Bulk { file, mapping: None },
            doorbell,
            number: 0,
            holds_bulk: false,
            has_told: true,
            idle_since: None,
        })
    }

    #[inline]
    pub fn limits(&self) -> Limits {
        let orders = &self.control.header().orders;
        Limits {
            recycle_after: orders.recycle_after.load(Relaxed),
            max_payload: orders.max_payload.load(Relaxed),
            max_deferred: orders.max_deferred.load(Relaxed),
        }
    }

    pub fn courtesy(&self) -> Duration {
        Duration::from_nanos(self.control.header().orders.courtesy.load(Relaxed))
    }

    pub fn set_first_memory(&self, bytes: u64) {
        self.control.header().first_memory.store(bytes, Relaxed);
    }

    pub fn rouser(&self) -> Rouser {
        Rouser(self.control.clone())
    }

    #[inline]
    pub fn has_news(&self) -> bool {
        self.has_offer() || self.is_dismissed()
    }

    #[inline]
    pub fn is_dismissed(&self) -> bool {
        self.control.header().orders.dismissed.load(Acquire) != 0
    }

    #[inline]
    fn has_offer(&self) -> bool {
        self.is_offered(self.number) && (!self.holds_bulk || self.is_all_collected())
    }

    /// How many messages are on offer, counting no further than `limit`.
    pub fn offers(&self, limit: usize) -> usize {
        let offered = (self.number..).take(limit).take_while(|number| self.is_offered(*number));
        offered.inspect(|number| prefetch::<true>(self.control.slot(*number))).count()
    }

    #[inline]
    fn is_offered(&self, number: u64) -> bool {
        self.control.slot(number).tag.load(Relaxed) == tag(self.secret, number, State::Offered)
    }

    /// Whether the claimed message is a post.
    #[inline]
    pub fn is_post(&self) -> bool {
        self.control.slot(self.number).flags.load(Relaxed) & POST != 0
    }

    /// Whether the host needs to know how long the claimed message takes.
    #[inline]
    pub fn is_timed(&self) -> bool {
        self.control.slot(self.number).flags.load(Relaxed) & TIMED != 0
    }

    /// Claims the next message, if there is one. It must then be read and answered.
    #[inline]
    pub fn claim(&mut self) -> bool {
        let is_claimed = self.has_offer() && self.change(State::Offered, State::Claimed).is_ok();
        let slot = self.control.slot(self.number);
        if is_claimed && slot.flags.load(Relaxed) & TIMED != 0 {
            slot.began.store(Time::now().0, Relaxed);
        }
        is_claimed
    }

    /// Shows the claimed message as a job.
    #[inline]
    pub fn read<R>(
        &mut self,
        uplink: &Arc<Uplink>,
        deferrals: Option<&Arc<Deferrals>>,
        run: impl FnOnce(&Job<'_>) -> R,
    ) -> Result<R, Error> {
        let slot = self.control.slot(self.number);
        let len = slot.len.load(Relaxed) as usize;
        let start = self.bulk.locate(&self.control, self.number, len);
        let start = start.map_err(|cause| Error::exhausted("memory for the input", cause))?;
        // SAFETY: `locate` vouches for `len` bytes, and the host leaves a claimed message alone.
        let mut input = Input::of_bytes(unsafe { slice::from_raw_parts(start, len) });
        let share;
        let flags = slot.flags.load(Relaxed);
        input.is_encoded = flags & ENCODED != 0;
        if flags & SHARE != 0 {
            let ended = |id, queue: &_, outcome| uplink.ended(id, queue, outcome);
            (share, input.bytes) = Share::read(input.bytes, ended)?;
            input.share = Some(&share);
        }
        let is_cancelled = || slot.is_cancelled.load(Relaxed) != 0;
        let serial = Serial(slot.serial.load(Relaxed));
        uplink.job.store(serial.0, Relaxed);
        let result = run(&Job::new(input, (self.id_key, serial), &is_cancelled, deferrals));
        uplink.job.store(Serial::NONE.0, Relaxed);
        Ok(result)
    }

    #[inline]
    pub fn answer(
        &mut self,
        outcome: &Outcome,
        Verdict { took, is_last, is_deferred }: Verdict,
    ) -> Result<(), Fault> {
        let failure = outcome.as_ref().map_err(Error::clone).and_then(|it| self.write(it)).err();
        if let Some(error) = &failure {
            let failure = postcard::to_stdvec(error).unwrap_or_default();
            self.write(&failure.into()).map_err(|error| Fault::Broken(io::Error::other(error)))?;
        }
        let slot = self.control.slot(self.number);
        let flags = flag(failure.is_some(), FAILED)
            | flag(is_last, LAST)
            | flag(is_deferred, DEFERRED)
            | flag(outcome.as_ref().is_ok_and(Payload::is_encoded), ENCODED);
        slot.flags.store(flags, Relaxed);
        slot.took.store(took.as_nanos().try_into().unwrap_or(u32::MAX), Relaxed);
        self.change(State::Claimed, State::Answered).map_err(|found| {
            if found == tag(self.secret, self.number, State::Doomed) {
                return Fault::Doomed;
            }
            Fault::Broken(io::Error::other("the job overwrote the worker's channel"))
        })?;

        let header = self.control.header();
        self.has_told = header.orders.wake_at.load(SeqCst) == self.number && header.wake_caller();
        let must_ring = header.orders.ring_at.load(SeqCst) == self.number || is_last;
        self.number += 1;
        self.idle_since = None;
        if must_ring { self.ring() } else { Ok(()) }
    }

    pub fn ring_if_uncollected(&mut self) -> Result<(), Fault> {
        if self.is_all_collected() { Ok(()) } else { self.ring() }
    }

    /// Sleeps until the host has something to say, or a [`Rouser`] has made `is_roused` true.
    pub fn sleep(&mut self, is_roused: impl Fn() -> bool) -> Result<(), Fault> {
        self.ring_if_uncollected()?;
        let header = self.control.header();
        header.idle_since.store(self.idle_since.get_or_insert_with(Time::now).0, Relaxed);
        header.asleep.store(1, Release);
        fence(SeqCst);
        if !self.has_news() && !is_roused() {
            futex::wait(&header.asleep, 1, Time::NEVER, futex::SHARED);
        }
        header.asleep.store(0, Relaxed);
        Ok(())
    }

    fn ring(&mut self) -> Result<(), Fault> {
        if std::mem::replace(&mut self.has_told, true) || self.doorbell.ring() {
            return Ok(());
        }
        Err(Fault::Broken(io::Error::other("the job closed a descriptor of the worker's")))
    }

    #[inline]
    fn write(&mut self, payload: &Payload) -> Result<(), Error> {
        self.holds_bulk = payload.size() > SPILL;
        let written = self.bulk.write(&self.control, self.number, payload);
        written.map_err(|cause| Error::exhausted("memory for the output", cause))
    }

    fn is_all_collected(&self) -> bool {
        self.control.header().collected.load(Acquire) == self.number
    }

    #[inline]
    fn change(&self, from: State, to: State) -> Result<u64, u64> {
        let (from, to) = (tag(self.secret, self.number, from), tag(self.secret, self.number, to));
        self.control.slot(self.number).tag.compare_exchange(from, to, SeqCst, Relaxed)
    }
}
