//! An unbounded first-in, first-out queue for any number of threads on each side.
//!
//! It is a chain of segments, as crossbeam's `SegQueue` is. Unlike that, its takers never write to
//! a slot, both sides fetch slots ahead, and a segment is reused rather than freed. Between distant
//! cores that doubles the rate of small posts.
//!
//! Each end has a position that only grows. A thread claims a slot by moving the position on, and
//! only then follows the end's pointer to the segment. Every `LAP` positions there is one with no
//! slot, at which the end rests while the thread that claimed the last slot moves that pointer.
//!
//! 1. A successful claim proves that the pointer read after the old position was the slot's segment.
//! 2. A slot's value belongs to its pusher until the stamp is set, and then to its taker.
//! 3. A segment lives until each of its slots has been taken, which is after each was stamped.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use crossbeam_utils::{Backoff, CachePadded};

use super::primitives::{AtomicPtr, prefetch, snooze};
use super::{AtomicU64, Cell};

const SLOTS: usize = if cfg!(loom) { 2 } else { 63 };
const LAP: u64 = SLOTS as u64 + 1;
const FETCH_AHEAD: usize = 6;

pub struct Fifo<T> {
    head: CachePadded<(End<T>, KnownTail)>,
    tail: CachePadded<End<T>>,
    spare: CachePadded<AtomicPtr<Segment<T>>>,
}

/// A position that the tail has reached. It keeps takers off the pushers' cache line.
type KnownTail = AtomicU64;

struct End<T> {
    position: AtomicU64,
    segment: AtomicPtr<Segment<T>>,
}

#[repr(C, align(64))]
struct Segment<T> {
    slots: [Slot<T>; SLOTS],
    next: AtomicPtr<Self>,
    /// Slots taken, over all of its uses.
    taken: AtomicU64,
}

struct Slot<T> {
    /// One more than the position of the value. A stamp from an earlier use is always less.
    stamp: AtomicU64,
    value: Cell<MaybeUninit<T>>,
}

// SAFETY: by rule 2 each value is moved from one thread to another, and never shared.
unsafe impl<T: Send> Send for Fifo<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Fifo<T> {}

impl<T> Segment<T> {
    #[cold]
    fn allocate() -> *mut Self {
        let slot = |_| Slot { stamp: AtomicU64::new(0), value: Cell::new(MaybeUninit::uninit()) };
        let (next, taken) = (AtomicPtr::new(ptr::null_mut()), AtomicU64::new(0));
        Box::into_raw(Box::new(Self { slots: std::array::from_fn(slot), next, taken }))
    }
}

impl<T> End<T> {
    /// Claims the next slot if `is_there` says that its position has one to claim.
    #[inline(always)]
    fn claim(&self, is_there: impl Fn(u64) -> bool) -> Option<(u64, *mut Segment<T>)> {
        let backoff = Backoff::new();
        loop {
            let position = self.position.load(Acquire);
            let segment = self.segment.load(Acquire);
            if position % LAP != SLOTS as u64 {
                if !is_there(position) {
                    return None;
                }
                if self.position.compare_exchange(position, position + 1, SeqCst, Relaxed).is_ok() {
                    return Some((position, segment));
                }
            }
            snooze(&backoff);
        }
    }

    /// For the thread that claimed `position`, the last of its segment.
    fn move_on(&self, position: u64, next: *mut Segment<T>) {
        self.segment.store(next, Release);
        self.position.swap(position + 2, SeqCst);
    }
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        let first = Segment::allocate();
        let end = || End { position: AtomicU64::new(0), segment: AtomicPtr::new(first) };
        let spare = AtomicPtr::new(ptr::null_mut()).into();
        Self { head: (end(), KnownTail::new(0)).into(), tail: end().into(), spare }
    }
}

impl<T> Fifo<T> {
    #[inline(always)]
    pub fn push(&self, value: T) {
        let (position, segment) = self.tail.claim(|_| true).expect("the tail has no limit");
        // SAFETY: rules 1 and 3. The stamp, below, is this thread's last use of the segment.
        let segment = unsafe { &*segment };
        let offset = (position % LAP) as usize;
        if offset + 1 == SLOTS {
            let spare = self.spare.swap(ptr::null_mut(), Acquire);
            let next = if spare.is_null() { Segment::allocate() } else { spare };
            segment.next.store(next, Relaxed);
            self.tail.move_on(position, next);
            (0..FETCH_AHEAD)
                .for_each(|ahead| prefetch::<true>(next.cast::<Slot<T>>().wrapping_add(ahead)));
        }
        segment.slots.get(offset + FETCH_AHEAD).inspect(|slot| prefetch::<true>(*slot));
        let slot = &segment.slots[offset];
        // SAFETY: rule 2.
        slot.value.write(|cell| unsafe { cell.write(MaybeUninit::new(value)) });
        slot.stamp.store(position + 1, Release);
    }

    #[inline(always)]
    pub fn pop(&self) -> Option<T> {
        let (head, known_tail) = &*self.head;
        let (position, pointer) = head.claim(|position| {
            position < known_tail.load(Relaxed) || {
                let tail = self.tail.position.load(SeqCst);
                position < tail && {
                    known_tail.store(tail, Relaxed);
                    true
                }
            }
        })?;
        // SAFETY: rules 1 and 3. Counting the slot as taken is this thread's last use of it.
        let segment = unsafe { &*pointer };
        let offset = (position % LAP) as usize;
        let (slot, backoff) = (&segment.slots[offset], Backoff::new());
        while slot.stamp.load(Acquire) != position + 1 {
            snooze(&backoff);
        }
        if offset + 1 == SLOTS {
            head.move_on(position, segment.next.load(Relaxed));
        }
        // Not past the tail, or it would take a line from under a pusher.
        if position + (FETCH_AHEAD as u64) < known_tail.load(Relaxed) {
            segment.slots.get(offset + FETCH_AHEAD).inspect(|slot| prefetch::<false>(*slot));
        }
        // SAFETY: rule 2; the stamp says that the value is there.
        let value = slot.value.read(|cell| unsafe { cell.read().assume_init() });
        if (segment.taken.fetch_add(1, AcqRel) + 1).is_multiple_of(SLOTS as u64) {
            // SAFETY: rule 3 for this segment, and the swap makes the old spare ours alone.
            unsafe { free(self.spare.swap(pointer, AcqRel)) };
        }
        Some(value)
    }

    /// An item counts from the moment that its pusher claims a slot.
    #[inline]
    pub fn is_empty(&self) -> bool {
        let (head, known_tail) = &*self.head;
        let position = head.position.load(SeqCst);
        position >= known_tail.load(Relaxed) && position >= self.tail.position.load(SeqCst)
    }

    /// No less than the number of items, and not much more.
    pub fn span(&self) -> u64 {
        let head = self.head.0.position.load(SeqCst);
        self.tail.position.load(SeqCst).saturating_sub(head)
    }
}

/// # Safety
/// `segment` must be null, or hold no value and have no other user.
unsafe fn free<T>(segment: *mut Segment<T>) {
    if !segment.is_null() {
        // SAFETY: the caller's promise; it came from `Segment::allocate`.
        drop(unsafe { Box::from_raw(segment) });
    }
}

impl<T> Drop for Fifo<T> {
    fn drop(&mut self) {
        while self.pop().is_some() {}
        // SAFETY: nobody else has the queue, and both ends are in its one segment, now empty.
        unsafe {
            free(self.head.0.segment.load(Relaxed));
            free(self.spare.load(Relaxed));
        }
    }
}

#[cfg(test)]
mod tests;
