//! The shared memory between the host and one worker process.
//!
//! # Messages
//! Messages are numbered, and message `n` uses slot `n % SLOTS`; its reply overwrites it. Message
//! 0 asks the worker to open. A slot's *tag* is a secret of the channel mixed with the message's
//! number, plus a state:
//!
//! ```text
//!  host offers          worker claims           worker replies
//!  ----------> OFFERED --------------> CLAIMED ----------------> ANSWERED
//!                 | host revokes          | host dooms
//!                 v                       v
//!              REVOKED                  DOOMED
//! ```
//!
//! Each step after the offer is a compare-and-swap, so exactly one side wins. The host counts any
//! tag that it cannot revoke as started, so a job never runs twice; and a doomed worker never
//! claims again, so a kill meant for one job cannot hit the next. The host revokes from the newest
//! message backwards and then uses those numbers again, so the worker sees no gaps.
//!
//! # Wake-ups
//! Each of these is a write and then a read of what the other side writes, all sequentially
//! consistent, so one side always sees the other.
//!
//! | one side                                  | the other                                     |
//! |-------------------------------------------|-----------------------------------------------|
//! | worker sets `asleep`, looks for an offer  | host offers, reads `asleep` and wakes it      |
//! | host sets `ring_at`, looks for that reply | worker replies, reads `ring_at` and rings     |
//! | caller sets `wake_at`, looks for it       | worker replies, reads `wake_at` and wakes it  |
//!
//! A worker also rings before it sleeps if a reply is uncollected, so that the host may leave
//! `ring_at` unset while nobody is in a hurry.
//!
//! # Trust
//! The worker may overwrite any of this at any time. The host keeps its own copy of all that it
//! writes, touches the memory only through atomics and raw copies, and checks each length.

mod host_end;
mod worker_end;

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, fence};

use crossbeam_utils::CachePadded;

pub use host_end::{Garbled, HostEnd};
pub use worker_end::{Fault, Rouser, Verdict, WorkerEnd};

use crate::error::Error;
use crate::os::{Mapping, SharedFile, futex};
use crate::request::Payload;

/// The most messages that a worker may have unanswered or uncollected.
pub const SLOTS: usize = 256;
const SLOT_SIZE: usize = 256;
/// A payload goes in its slot if it fits, else in the slot's own spill area, else in the bulk area.
const INLINE: usize = SLOT_SIZE - size_of::<Slot>();
const SPILL: usize = 16 << 10;

/// The areas start on a page boundary for every page size up to this.
const PAGE: usize = 64 << 10;
const SLOTS_AT: usize = PAGE;
const SPILLS_AT: usize = SLOTS_AT + SLOTS * SLOT_SIZE;
const BULK_AT: usize = SPILLS_AT + SLOTS * SPILL;

/// Slots are fetched this far ahead of their use, to overlap the cache misses.
const FETCH_AHEAD: u64 = 6;

/// No message has this number.
const NONE: u64 = u64::MAX;

#[derive(Clone, Copy)]
enum State {
    Revoked = 1,
    Offered,
    Claimed,
    Answered,
    Doomed,
}

fn tag(secret: u64, number: u64, state: State) -> u64 {
    secret.wrapping_add(number) << 3 | state as u64
}

#[repr(C)]
struct Header {
    orders: CachePadded<Orders>,
    /// The host has collected every reply below this number.
    collected: CachePadded<AtomicU64>,
    /// The worker's futex: 1 while it sleeps or is about to.
    asleep: AtomicU32,
    /// The futex of a caller that waits for reply `wake_at`.
    wakes: AtomicU32,
    idle_since: AtomicU64,
    /// The worker's private memory before `open`, or 0 until then.
    first_memory: AtomicU64,
}

impl Header {
    /// Call it after giving the worker a reason to wake.
    #[inline]
    fn wake_worker(&self) {
        fence(SeqCst);
        if self.asleep.load(Relaxed) != 0 {
            self.asleep.store(0, SeqCst);
            futex::wake(&self.asleep, futex::SHARED);
        }
    }

    /// Says whether a caller was asleep.
    fn wake_caller(&self) -> bool {
        self.wakes.fetch_add(1, SeqCst);
        futex::wake(&self.wakes, futex::SHARED)
    }
}

/// What the host writes seldom and the worker reads for each job.
#[repr(C)]
struct Orders {
    ring_at: AtomicU64,
    wake_at: AtomicU64,
    dismissed: AtomicU64,
    recycle_after: AtomicU64,
    max_payload: AtomicU64,
    max_deferred: AtomicU64,
    /// How many nanoseconds a reply may be held back for the job's output to come out first.
    courtesy: AtomicU64,
    secret: AtomicU64,
    id_key: [AtomicU64; 2],
}

/// The head of a slot. The tag publishes the other fields and the payload, in both directions.
#[repr(C)]
struct Slot {
    tag: AtomicU64,
    len: AtomicU64,
    serial: AtomicU64,
    /// When the job began, if it is `TIMED`.
    began: AtomicU64,
    /// How long it ran, in nanoseconds, or 0 if the worker did not measure this one.
    took: AtomicU32,
    flags: AtomicU16,
    is_cancelled: AtomicU16,
}

/// In a message: the host needs to know when the job begins.
const TIMED: u16 = 1;
/// In a message: nobody waits for the reply.
const POST: u16 = 2;
/// In a message: the payload is a [`Share`](crate::request::Share).
const SHARE: u16 = 4;
/// In a reply: the payload is an [`Error`].
const FAILED: u16 = 1;
/// In a reply: the worker takes no more jobs.
const LAST: u16 = 2;
/// In a reply: the outcome will come over the uplink.
const DEFERRED: u16 = 4;
/// In both: the payload [is encoded](Payload::is_encoded).
const ENCODED: u16 = 8;

#[inline]
fn flag(is_set: bool, flag: u16) -> u16 {
    u16::from(is_set) * flag
}

/// The header, the slots and their spill areas.
struct Control(Mapping);

impl Control {
    fn map(file: &SharedFile) -> io::Result<Self> {
        file.map(0, BULK_AT).map(Self)
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the mapping is aligned and long enough, and atomics are valid with any contents.
        unsafe { &*self.0.start().cast() }
    }

    #[inline]
    fn slot(&self, number: u64) -> &Slot {
        // SAFETY: as in `header`.
        unsafe { &*self.area(SLOTS_AT, SLOT_SIZE, number).cast() }
    }

    #[inline]
    fn area(&self, first: usize, size: usize, number: u64) -> *mut u8 {
        self.0.start().wrapping_add(first + number as usize % SLOTS * size)
    }
}

/// The end of the file, for one large payload at a time. Either side may grow it.
struct Bulk {
    file: SharedFile,
    mapping: Option<Mapping>,
}

impl Bulk {
    /// Where the `len` bytes of message `number` or its reply are: valid for that many until the
    /// next call.
    #[inline]
    fn locate(&mut self, control: &Control, number: u64, len: usize) -> io::Result<*mut u8> {
        if len <= INLINE {
            Ok(control.area(SLOTS_AT, SLOT_SIZE, number).wrapping_add(size_of::<Slot>()))
        } else if len <= SPILL {
            Ok(control.area(SPILLS_AT, SPILL, number))
        } else {
            self.map(len)
        }
    }

    fn map(&mut self, len: usize) -> io::Result<*mut u8> {
        let mapping = match self.mapping.take().filter(|mapping| mapping.len() >= len) {
            Some(mapping) => mapping,
            None => self.file.map(BULK_AT, Self::room_for(len))?,
        };
        Ok(self.mapping.insert(mapping).start())
    }

    /// Doubling keeps a run of growing payloads from mapping the area afresh each time.
    fn room_for(len: usize) -> usize {
        len.checked_next_power_of_two().unwrap_or(usize::MAX)
    }

    /// Writes the payload of message `number` or its reply, and its length.
    #[inline]
    fn write(&mut self, control: &Control, number: u64, payload: &Payload) -> io::Result<()> {
        let len = payload.size();
        if len > SPILL && self.mapping.as_ref().is_none_or(|mapping| mapping.len() < len) {
            self.file.grow(BULK_AT + Self::room_for(len))?;
        }
        let start = self.locate(control, number, len)?;
        let mut written = 0;
        payload.write_to(|piece| {
            assert!(piece.len() <= len - written, "a payload is longer than it said");
            // SAFETY: `start` is valid for `len` bytes, and the piece is in private memory.
            unsafe { start.add(written).copy_from_nonoverlapping(piece.as_ptr(), piece.len()) };
            written += piece.len();
        });
        control.slot(number).len.store(len as u64, Relaxed);
        Ok(())
    }
}
