//! Reading this thread's stack from a signal's handler, so with no allocation.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use serde::{Deserialize, Serialize};

/// An address in a file of code, as that file's symbols count them.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place<'a> {
    pub file: &'a [u8],
    pub offset: u64,
}

/// Calls `visit` with each frame's instruction and stack pointer, while it returns true. With
/// `from_signal` it starts at the code that a signal has interrupted.
pub fn walk_stack(from_signal: bool, visit: &mut dyn FnMut(usize, usize) -> bool) {
    unsafe extern "C" {
        fn _Unwind_Backtrace(
            step: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
            walk: *mut c_void,
        ) -> c_int;
        fn _Unwind_GetIPInfo(frame: *mut c_void, was_interrupted: *mut c_int) -> usize;
        fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    }
    type Walk<'a> = (bool, &'a mut dyn FnMut(usize, usize) -> bool);

    extern "C" fn step(frame: *mut c_void, walk: *mut c_void) -> c_int {
        let mut was_interrupted = 0;
        // SAFETY: the frame is the unwinder's, and `walk` is the value below.
        let (next, stack, (is_skipping, visit)) = unsafe {
            let next = _Unwind_GetIPInfo(frame, &mut was_interrupted);
            (next, _Unwind_GetCFA(frame), &mut *walk.cast::<Walk<'_>>())
        };
        *is_skipping &= was_interrupted == 0;
        // A return address is just past its call, perhaps on another line.
        let instruction = next.saturating_sub(usize::from(was_interrupted == 0));
        c_int::from(!*is_skipping && !visit(instruction, stack))
    }
    let mut walk: Walk<'_> = (from_signal, visit);
    // SAFETY: `step` has the signature that the unwinder wants, and `walk` outlives the call.
    unsafe { _Unwind_Backtrace(step, ptr::from_mut(&mut walk).cast()) };
}

/// Reads the loader's list as a debugger does, since `dladdr` takes a lock.
pub fn place_of(address: usize) -> Place<'static> {
    #[repr(C)]
    struct Loaded {
        base: usize,
        name: *const c_char,
        dynamic: usize,
        next: *const Loaded,
    }
    #[repr(C)]
    struct Rendezvous {
        version: c_int,
        first: *const Loaded,
    }
    unsafe extern "C" {
        static _r_debug: Rendezvous;
    }
    // SAFETY: these are the heads of the structures in <link.h>. Only a `dlclose` on another
    // thread frees one, and then the worst is a fault in a process that is ending anyway.
    unsafe {
        let all = std::iter::successors(_r_debug.first.as_ref(), |loaded| loaded.next.as_ref());
        let found = all.filter(|loaded| loaded.base <= address).max_by_key(|loaded| loaded.base);
        // The list has no sizes, but no file's code is this far from its start.
        let found = found.filter(|loaded| address - loaded.base < 1 << 32);
        found.map_or(Place { file: b"", offset: address as u64 }, |loaded| Place {
            file: match CStr::from_ptr(loaded.name).to_bytes() {
                b"" => b"/proc/self/exe",
                name => name,
            },
            offset: (address - loaded.base) as u64,
        })
    }
}
