//! The host's side of a channel.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

use super::*;
use crate::os::{self, Time, futex};
use crate::request::{IdKey, Outcome, Request, Share};
use crate::sync::prefetch;
use crate::worker::work::Limits;
use crate::worker::{Part, Settings};

/// How long large payloads' memory is kept for reuse.
const KEEP_MEMORY: Duration = Duration::from_secs(1);

/// The longest that a worker holds a reply back for its standard error to be relayed first.
const COURTESY: Duration = Duration::from_millis(50);

/// A reply may be this long whatever `max_payload` is, since that does not limit an error.
const ALWAYS_ALLOWED: usize = 16 << 20;

pub struct HostEnd {
    control: Arc<Control>,
    bulk: Bulk,
    secret: u64,
    /// The oldest message whose reply has not been collected.
    head: u64,
    /// The next message.
    tail: u64,
    ring_at: u64,
    /// The highest that the worker has been told, since its job may have begun under that.
    max_payload: u64,
    /// The worker may be waiting for something that the host has done since it last woke it.
    owes_wake: bool,
    /// When the spill and bulk areas may be given back; `NEVER` if they hold nothing.
    pub release_at: Time,
}

pub struct Reply {
    pub outcome: Outcome,
    pub took: Option<Duration>,
    pub is_last: bool,
    /// If the job is deferred: when the worker says that it began, if it says.
    pub deferred: Option<Option<Time>>,
}

/// The worker has overwritten its reply.
pub struct Garbled;

impl HostEnd {
    pub fn new(id_key: IdKey, settings: &Settings) -> io::Result<Self> {
        let file = SharedFile::new(c"tymeac", BULK_AT)?;
        let control = Arc::new(Control::map(&file)?);
        let [secret, _] = os::random_key();
        let orders = &control.header().orders;
        orders.secret.store(secret, Relaxed);
        orders.id_key.iter().zip(id_key.0).for_each(|(word, key)| word.store(key, Relaxed));
        orders.ring_at.store(NONE, Relaxed);
        orders.wake_at.store(NONE, Relaxed);
        let mut end = Self {
            control,
            bulk: Bulk { file, mapping: None },
            secret,
            head: 0,
            tail: 0,
            ring_at: NONE,
            max_payload: 0,
            owes_wake: false,
            release_at: Time::NEVER,
        };
        end.set_limits(settings);
        Ok(end)
    }

    pub fn file(&self) -> BorrowedFd<'_> {
        self.bulk.file.as_fd()
    }

    pub fn set_limits(&mut self, settings: &Settings) {
        self.max_payload = self.max_payload.max(settings.max_payload);
        let orders = &self.control.header().orders;
        let limits = Limits::from(settings);
        // It counts as running time.
        let courtesy =
            settings.options.run_timeout.map_or(COURTESY, |limit| COURTESY.min(limit / 20));
        orders.courtesy.store(courtesy.as_nanos() as u64, Relaxed);
        orders.recycle_after.store(limits.recycle_after, Relaxed);
        orders.max_payload.store(limits.max_payload, Relaxed);
        orders.max_deferred.store(limits.max_deferred, Relaxed);
    }

    /// Whether a payload needs the bulk area, which is free only when the channel is empty.
    pub fn is_bulky(payload: &Payload) -> bool {
        payload.size() > SPILL
    }

    /// The caller keeps fewer than [`SLOTS`] messages out, and calls [`Self::wake`] afterwards.
    #[inline]
    pub fn offer(&mut self, part: &Part, is_timed: bool) -> io::Result<()> {
        let Part { serial, input, .. } = part;
        self.note_use(input.size());
        self.bulk.write(&self.control, self.tail, input)?;
        let slot = self.control.slot(self.tail);
        slot.serial.store(serial.0, Relaxed);
        slot.began.store(0, Relaxed);
        let is_share = input.downcast::<Share>().is_some();
        let flags = flag(is_timed, TIMED)
            | flag(part.is_post(), POST)
            | flag(is_share, SHARE)
            | flag(input.is_encoded(), ENCODED);
        slot.flags.store(flags, Relaxed);
        slot.is_cancelled.store(0, Relaxed);
        slot.tag.store(tag(self.secret, self.tail, State::Offered), Release);
        prefetch::<true>(self.control.slot(self.tail + FETCH_AHEAD));
        self.tail += 1;
        self.owes_wake = true;
        Ok(())
    }

    /// Tells the worker to close after the job that it is running, if any.
    pub fn dismiss(&mut self) {
        self.control.header().orders.dismissed.store(1, Release);
        self.owes_wake = true;
    }

    #[inline]
    pub fn wake(&mut self) {
        if std::mem::take(&mut self.owes_wake) {
            self.control.header().wake_worker();
        }
    }

    /// Takes back the newest message, unless the worker has claimed it.
    pub fn revoke_newest(&mut self) -> bool {
        let is_revoked = self.change(self.tail - 1, State::Offered, State::Revoked);
        self.tail -= u64::from(is_revoked);
        is_revoked
    }

    /// Makes the oldest job the worker's last, and unanswerable. False if it has been answered.
    pub fn doom_oldest(&self) -> bool {
        self.change(self.head, State::Claimed, State::Doomed) || !self.is_answered(self.head)
    }

    /// `place` counts from the oldest message, here and below.
    pub fn is_claimed(&self, place: usize) -> bool {
        !self.is(self.head + place as u64, State::Offered)
    }

    pub fn tell_cancelled(&self, place: usize) {
        self.control.slot(self.head + place as u64).is_cancelled.store(1, Relaxed);
    }

    /// When the worker says that its oldest job began, if it says.
    pub fn began(&self) -> Option<Time> {
        Some(Time(self.control.slot(self.head).began.load(Relaxed))).filter(|at| *at != Time::PAST)
    }

    /// When the worker says that it fell asleep after its last job, if it says.
    pub fn idle_since(&self) -> Option<Time> {
        let header = self.control.header();
        (header.asleep.load(Acquire) != 0).then(|| Time(header.idle_since.load(Relaxed)))
    }

    pub fn first_memory(&self) -> Option<u64> {
        Some(self.control.header().first_memory.load(Relaxed)).filter(|bytes| *bytes > 0)
    }

    /// A tag that has been overwritten counts too, since no reply can follow it.
    #[inline]
    pub fn has_reply(&self) -> bool {
        let found = || self.control.slot(self.head).tag.load(SeqCst);
        let pending = [State::Offered, State::Claimed].map(|it| tag(self.secret, self.head, it));
        self.head < self.tail && !pending.contains(&found())
    }

    /// Call it only if [`Self::has_reply`], and [`Self::wake`] afterwards.
    #[inline]
    pub fn collect(&mut self) -> Result<Reply, Garbled> {
        if !self.is_answered(self.head) {
            return Err(Garbled);
        }
        let slot = self.control.slot(self.head);
        let (len, flags) = (slot.len.load(Relaxed) as usize, slot.flags.load(Relaxed));
        let took = Some(slot.took.load(Relaxed)).filter(|nanos| *nanos > 0);
        let payload = match self.bulk.locate(&self.control, self.head, len) {
            // The file is sparse, so a length costs the worker nothing.
            Ok(_) if len > ALWAYS_ALLOWED && len as u64 > self.max_payload => {
                Err(Error::too_large("output", len, self.max_payload))
            }
            // SAFETY: `locate` vouches for `len` bytes.
            Ok(start) => unsafe { Payload::copy_from(start, len, flags & ENCODED != 0) },
            Err(cause) if cause.kind() == io::ErrorKind::Other => return Err(Garbled),
            Err(cause) => Err(Error::exhausted("memory for the output", cause)),
        };
        let outcome = match payload {
            Ok(failure) if flags & FAILED != 0 => {
                Err(postcard::from_bytes::<Error>(failure.bytes())
                    .map_err(|_| Garbled)?
                    .distrusted())
            }
            other => other,
        };
        self.note_use(len);
        let deferred = (flags & DEFERRED != 0).then(|| self.began());
        if self.head + FETCH_AHEAD < self.tail {
            prefetch::<false>(self.control.slot(self.head + FETCH_AHEAD));
        }
        self.head += 1;
        self.control.header().collected.store(self.head, Release);
        self.owes_wake |= len > SPILL;
        let took = took.map(|nanos| Duration::from_nanos(nanos.into()));
        Ok(Reply { outcome, took, is_last: flags & LAST != 0, deferred })
    }

    /// Asks the worker to ring on one of the replies in `places`, or on none. Returns true if that
    /// reply is here already, so that it may not ring.
    #[inline]
    pub fn ring_within(&mut self, places: Option<(usize, usize)>) -> bool {
        let numbers =
            places.map(|(first, last)| self.head + first as u64..=self.head + last as u64);
        let numbers = numbers.unwrap_or(NONE..=NONE);
        if numbers.contains(&self.ring_at) {
            return false;
        }
        self.ring_at = *numbers.end();
        self.control.header().orders.ring_at.store(self.ring_at, SeqCst);
        self.ring_at != NONE && self.is_answered(self.ring_at)
    }

    /// Call it only while no message is out.
    pub fn release_memory(&mut self) {
        self.bulk.mapping = None;
        self.bulk.file.release_from(SPILLS_AT);
        self.release_at = Time::NEVER;
        os::recycling::stop();
    }

    /// Asks the worker to wake a caller on its oldest message's reply.
    pub fn perch(&self) -> Perch {
        self.control.header().orders.wake_at.store(self.head, SeqCst);
        let answered = tag(self.secret, self.head, State::Answered);
        Perch { control: self.control.clone(), number: self.head, answered }
    }

    #[inline]
    fn note_use(&mut self, len: usize) {
        if len > INLINE {
            self.release_at = Time::now() + KEEP_MEMORY;
            os::recycling::begin();
        }
    }

    #[inline]
    fn is_answered(&self, number: u64) -> bool {
        self.is(number, State::Answered)
    }

    #[inline]
    fn is(&self, number: u64, state: State) -> bool {
        self.control.slot(number).tag.load(SeqCst) == tag(self.secret, number, state)
    }

    fn change(&self, number: u64, from: State, to: State) -> bool {
        let (from, to) = (tag(self.secret, number, from), tag(self.secret, number, to));
        self.control.slot(number).tag.compare_exchange(from, to, SeqCst, SeqCst).is_ok()
    }
}

impl Drop for HostEnd {
    fn drop(&mut self) {
        if self.release_at != Time::NEVER {
            os::recycling::stop();
        }
    }
}

/// Where a caller sleeps to be woken by the worker itself, which saves a relay through the
/// reactor's thread.
pub struct Perch {
    control: Arc<Control>,
    number: u64,
    answered: u64,
}

impl Perch {
    /// The word is the worker's to spoil, so the caller soon moves to a safer place.
    const LONGEST: Duration = Duration::from_millis(100);

    /// The caller must turn the pump afterwards: a worker that has woken it does not ring.
    pub fn sleep(self, request: &Request, deadline: Time) {
        let wakes = &self.control.header().wakes;
        let before = wakes.load(SeqCst);
        let is_perched = Arc::new(AtomicBool::new(true));
        let (control, still_perched) = (Arc::downgrade(&self.control), is_perched.clone());
        request.add_sink(Box::new(move |_| {
            if let Some(control) = control.upgrade().filter(|_| still_perched.load(SeqCst)) {
                control.header().wake_caller();
            }
        }));
        if self.control.slot(self.number).tag.load(SeqCst) != self.answered {
            futex::wait(wakes, before, deadline.min(Time::now() + Self::LONGEST), futex::SHARED);
        }
        is_perched.store(false, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Status;
    use crate::request::Serial;

    /// What comes of a reply that claims `len` bytes, after `max_payload` has had these values.
    fn collected(len: usize, limits: [usize; 2]) -> Result<usize, Status> {
        let [first, second] =
            limits.map(|limit| Settings::rigged(Default::default(), limit as u64, false));
        let mut end = HostEnd::new(IdKey([0; 2]), &first).unwrap();
        let part = Part { serial: Serial(0), input: Payload::default(), ticket: None };
        end.offer(&part, false).unwrap();
        end.set_limits(&second);
        end.bulk.file.grow(BULK_AT + Bulk::room_for(len)).unwrap();
        end.control.slot(0).len.store(len as u64, Relaxed);
        assert!(end.change(0, State::Offered, State::Answered));
        let Ok(reply) = end.collect() else { panic!("the reply is in the file") };
        reply.outcome.map(|output| output.size()).map_err(|error| error.status())
    }

    #[test]
    fn a_reply_longer_than_max_payload_has_ever_been_is_not_copied() {
        let len = ALWAYS_ALLOWED + 1;
        assert_eq!(collected(len, [len - 1, 0]), Err(Status::TooLarge));
        assert_eq!(collected(len, [len, 0]), Ok(len));
        assert_eq!(collected(len, [0, len]), Ok(len));
        assert_eq!(collected(SPILL + 1, [0, 0]), Ok(SPILL + 1));
    }
}
