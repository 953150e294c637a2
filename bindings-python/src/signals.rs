//! The signal mask of threads that run Python code.
//!
//! The core's threads block every signal. A subprocess would inherit that, and not stop when it is
//! told to. Python runs signal handlers on its main thread wherever a signal lands, so these threads
//! take the host's own mask instead, as Python's threads do.

use std::sync::Mutex;
use std::{mem, ptr};

static HOST_MASK: Mutex<Option<libc::sigset_t>> = Mutex::new(None);

/// Call it on the thread that starts a scheduler.
pub fn remember_mask() {
    // SAFETY: an all-zero `sigset_t` is valid, and with no new mask the call only reads.
    let mask = unsafe {
        let mut mask = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut mask);
        mask
    };
    HOST_MASK.lock().iter_mut().for_each(|host| **host = Some(mask));
}

/// Call it, attached, on one of the core's threads. The GIL keeps a fork from stranding the lock.
pub fn adopt_mask() {
    if let Some(mask) = HOST_MASK.lock().ok().and_then(|mask| *mask) {
        // SAFETY: the mask is valid.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut()) };
    }
}
