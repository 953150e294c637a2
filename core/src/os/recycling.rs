//! Keeping a few large blocks of memory for the next payloads, while those cross a channel.
//!
//! glibc gives such blocks back to the system as soon as two are free together, and faulting them
//! in again costs several times as much as the copy that fills them.

use std::alloc::Layout;
use std::ffi::c_void;
use std::ops::{Range, RangeInclusive};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use super::fork_epoch;

/// Larger blocks get huge pages, which are cheap to fault in.
const SIZES: RangeInclusive<usize> = 64 << 10..=4 << 20;

/// Each is null or from `malloc`, and belongs to whoever swaps it out.
static KEPT: [AtomicPtr<c_void>; 4] = [const { AtomicPtr::new(ptr::null_mut()) }; 4];
static EVICTIONS: AtomicUsize = AtomicUsize::new(0);
/// The fork epoch of the process that has begun to recycle, which a forked copy has not.
static BEGUN_IN: AtomicU32 = AtomicU32::new(NOWHERE);
const NOWHERE: u32 = u32::MAX;

/// The caller owes a [`stop`].
#[inline]
pub fn begin() {
    if BEGUN_IN.load(Relaxed) != fork_epoch() {
        BEGUN_IN.store(fork_epoch(), Relaxed);
    }
}

/// Frees what is kept, and says whether there was any. Another channel may begin again.
#[cold]
pub fn stop() -> bool {
    BEGUN_IN.store(NOWHERE, Relaxed);
    let blocks = KEPT.iter().filter_map(|place| take_from(place, 0..usize::MAX));
    // SAFETY: each is from `malloc`, and is this thread's.
    blocks.map(|block| unsafe { libc::free(block) }).count() > 0
}

#[inline(always)]
pub fn is_worth_keeping(layout: Layout) -> bool {
    SIZES.contains(&layout.size())
        && layout.align() <= align_of::<libc::max_align_t>()
        && BEGUN_IN.load(Relaxed) == fork_epoch()
}

/// A block from `malloc` that has `size` bytes and not twice as many.
#[cold]
pub fn take(size: usize) -> Option<*mut u8> {
    KEPT.iter().find_map(|place| take_from(place, size..2 * size)).map(<*mut c_void>::cast)
}

fn take_from(place: &AtomicPtr<c_void>, sizes: Range<usize>) -> Option<*mut c_void> {
    let block = NonNull::new(place.swap(ptr::null_mut(), AcqRel))?.as_ptr();
    // SAFETY: what a swap returns is null or from `malloc`, and is this thread's.
    unsafe {
        if sizes.contains(&libc::malloc_usable_size(block)) {
            return Some(block);
        }
        libc::free(place.swap(block, AcqRel));
    }
    None
}

/// # Safety
/// `block` must be from `malloc`, and the caller must be done with it.
#[cold]
pub unsafe fn keep(block: *mut u8) {
    let vacant = KEPT.iter().find(|place| place.load(Relaxed).is_null());
    let place = vacant.unwrap_or_else(|| &KEPT[EVICTIONS.fetch_add(1, Relaxed) % KEPT.len()]);
    // SAFETY: as in `take_from`.
    unsafe { libc::free(place.swap(block.cast(), AcqRel)) };
}
