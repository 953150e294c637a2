//! The library's own threads.

use std::{io, mem, ptr, thread};

pub type Thread = thread::JoinHandle<()>;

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
        thread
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
