//! The library's own threads.

use std::os::unix::thread::JoinHandleExt;
use std::{io, mem, ptr, thread};

/// Dropping it detaches it, which in the GNU C library can fault if the thread is ending just then.
/// So one that may be is joined.
pub struct Thread(Option<libc::pthread_t>);

impl Thread {
    pub fn join(mut self) {
        if let Some(thread) = self.0.take() {
            // SAFETY: one that is still held has been neither joined nor detached.
            unsafe { libc::pthread_join(thread, ptr::null_mut()) };
        }
    }

    /// Joins it if that takes no waiting.
    pub fn has_ended(&mut self) -> bool {
        // SAFETY: as in `join`.
        self.0.take_if(|thread| unsafe { libc::pthread_tryjoin_np(*thread, ptr::null_mut()) } == 0);
        self.0.is_none()
    }

    pub fn is_this_one(&self) -> bool {
        self.0 == Some(this_thread())
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            // SAFETY: as in `join`.
            unsafe { libc::pthread_detach(thread) };
        }
    }
}

/// Starts a thread that takes none of the host's signals.
pub fn spawn_thread(
    name: &str,
    stack_size: usize,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<Thread> {
    // A fault belongs to the thread that caused it, and the host's crash handler should see it.
    const FAULTS: [i32; 6] =
        [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];
    let builder = thread::Builder::new().name(name.to_owned()).stack_size(stack_size);
    // SAFETY: an all-zero `sigset_t` is valid, and each call gets pointers to live ones.
    unsafe {
        let (mut blocked, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut blocked);
        for fault in FAULTS {
            libc::sigdelset(&mut blocked, fault);
        }
        // A new thread inherits its mask, so there is no moment at which it could take a signal.
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut before);
        let thread = builder.spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        thread.map(|thread| Thread(Some(thread.into_pthread_t())))
    }
}

/// The calling thread's `pthread_t`.
pub fn this_thread() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

/// The processors that affinity and the control group's quota leave to this process.
pub fn usable_cpus() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}
