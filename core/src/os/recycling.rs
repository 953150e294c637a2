//! Keeping a few large blocks of memory for the next payloads.
//!
//! glibc gives such blocks back to the system as soon as two are free together, and faulting them
//! in again costs several times as much as the copy that fills them.

use std::alloc::Layout;
use std::ffi::c_void;
use std::ops::{Range, RangeInclusive};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// Larger blocks get huge pages, which are cheap to fault in.
const SIZES: RangeInclusive<usize> = 64 << 10..=4 << 20;

/// Each is null or from `malloc`, and belongs to whoever swaps it out.
static KEPT: [AtomicPtr<c_void>; 4] = [const { AtomicPtr::new(ptr::null_mut()) }; 4];
static EVICTIONS: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub fn is_worth_keeping(layout: Layout) -> bool {
    SIZES.contains(&layout.size()) && layout.align() <= align_of::<libc::max_align_t>()
}

/// A block from `malloc` that has `size` bytes and not twice as many.
#[cold]
pub fn take(size: usize) -> Option<*mut u8> {
    let found = KEPT.iter().find_map(|place| take_from(place, size..2 * size));
    if found.is_none() {
        // The new block supersedes them. Added up, they could take a worker past `memory_limit`.
        release(0..size);
    }
    found.map(<*mut c_void>::cast)
}

/// Frees the blocks of these sizes, and says whether there were any.
#[cold]
pub fn release(sizes: Range<usize>) -> bool {
    let blocks = KEPT.iter().filter_map(|place| take_from(place, sizes.clone()));
    // SAFETY: each is from `malloc`, and is this thread's.
    blocks.map(|block| unsafe { libc::free(block) }).count() > 0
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
