//! Keeping a few large blocks of memory for the next payloads.
//!
//! glibc gives such blocks back to the system as soon as two are free together, and faulting them
//! in again costs several times as much as the copy that fills them.

use std::alloc::Layout;
use std::ffi::c_void;
use std::ops::RangeInclusive;
use std::ptr;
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
    KEPT.iter().find_map(|place| {
        let block = place.swap(ptr::null_mut(), AcqRel);
        // SAFETY: it is null or from `malloc`, and the swap has made it this thread's.
        unsafe {
            if (size..2 * size).contains(&libc::malloc_usable_size(block)) {
                return Some(block.cast());
            }
            libc::free(place.swap(block, AcqRel));
        }
        None
    })
}

/// # Safety
/// `block` must be from `malloc`, and the caller must be done with it.
#[cold]
pub unsafe fn keep(block: *mut u8) {
    let vacant = KEPT.iter().find(|place| place.load(Relaxed).is_null());
    let place = vacant.unwrap_or_else(|| &KEPT[EVICTIONS.fetch_add(1, Relaxed) % KEPT.len()]);
    // SAFETY: as in `take`.
    unsafe { libc::free(place.swap(block.cast(), AcqRel)) };
}
