//! Running out of memory without ending the host.
//!
//! Rust aborts when a small allocation fails, and even an error needs a few. So some address space
//! is kept in reserve. The first failure gives it up and tries again, and new requests are refused
//! until it can be had once more.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use rustix::mm::{self, MapFlags, ProtFlags};

use super::recycling;

/// It is never touched, so it takes up no real memory.
const SIZE: usize = 4 << 20;
/// What is larger than this is a payload, whose failure is reported where it happens.
const SMALL: usize = 1 << 20;

static RESERVE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

#[global_allocator]
static ALLOCATOR: WithReserve = WithReserve;

struct WithReserve;

/// Whether it is safe to take on more work.
#[inline(always)]
pub fn has_memory_in_reserve() -> bool {
    !RESERVE.load(Relaxed).is_null() || restore()
}

#[cold]
fn restore() -> bool {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel picks the address, and only this thread knows it if it is unmapped again.
    unsafe {
        let Ok(new) = mm::mmap_anonymous(ptr::null_mut(), SIZE, access, MapFlags::PRIVATE) else {
            return recycling::stop() && restore();
        };
        if RESERVE.compare_exchange(ptr::null_mut(), new, SeqCst, SeqCst).is_err() {
            let _ = mm::munmap(new, SIZE);
        }
    }
    true
}

#[inline(always)]
fn or_from_reserve(size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    #[cold]
    fn give_up() {
        let reserve = RESERVE.swap(ptr::null_mut(), SeqCst);
        if !reserve.is_null() {
            // SAFETY: `restore` mapped it, and the swap has made it this thread's alone.
            let _ = unsafe { mm::munmap(reserve, SIZE) };
        }
    }
    let mut allocated = allocate();
    if allocated.is_null() && recycling::stop() {
        allocated = allocate();
    }
    if !allocated.is_null() || size > SMALL {
        return allocated;
    }
    give_up();
    allocate()
}

// SAFETY: every call goes to the system's allocator with the caller's own arguments, and one that
// has failed has changed nothing. That allocator is `malloc` for any block that is recycled.
unsafe impl GlobalAlloc for WithReserve {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if recycling::is_worth_keeping(layout)
            && let Some(block) = recycling::take(layout.size())
        {
            return block;
        }
        // SAFETY: as above.
        or_from_reserve(layout.size(), || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        or_from_reserve(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        or_from_reserve(size, || unsafe { System.realloc(old, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe {
            match recycling::is_worth_keeping(layout) {
                true => recycling::keep(old),
                false => System.dealloc(old, layout),
            }
        }
    }
}
