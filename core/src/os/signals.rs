//! Signals in templates and workers. In the host the library installs no handler.

use std::ffi::{c_int, c_void};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::{io, mem, ptr};

use super::Doorbell;

/// Drops the host's handlers and mask in a forked copy of it. What the host ignores stays
/// ignored: its code may count on `EPIPE`.
pub fn reset_signals() {
    // SAFETY: all-zero `sigaction` and `sigset_t` values are valid, and mean "default" and "none".
    unsafe {
        for signal in 1..=libc::SIGRTMAX() {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            if action.sa_sigaction != libc::SIG_IGN || signal == libc::SIGCHLD {
                libc::sigaction(signal, &mem::zeroed(), ptr::null_mut());
            }
        }
        libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut());
    }
}

/// Gives a signal its default action, and unblocks it.
pub(super) fn restore(signal: i32) {
    // SAFETY: an all-zero `sigset_t` is valid, and the pointers are to a live one.
    unsafe {
        let mut only = mem::zeroed();
        libc::sigaddset(&mut only, signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, ptr::null_mut());
    }
}

/// Has `handler` run on the alternate stack with every signal blocked. Returns what it replaces.
pub(super) fn catch_exclusively(
    signal: i32,
    handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void),
    more_flags: c_int,
) -> libc::sigaction {
    // SAFETY: all-zero is a valid `sigaction`, and `handler` has the signature that the flags say.
    unsafe {
        let (mut action, mut before): (libc::sigaction, _) = (mem::zeroed(), mem::zeroed());
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | more_flags;
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal, &action, &mut before);
        before
    }
}

/// For a handler that returns: the code that it interrupted may be about to read `errno`.
pub(super) fn keeping_errno(action: impl FnOnce()) {
    // SAFETY: the location is this thread's, and lasts as long as it does.
    let before = unsafe { *libc::__errno_location() };
    action();
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = before };
}

static DOORBELL: AtomicI32 = AtomicI32::new(-1);

/// The last two would end a template for writing to a standard error that cannot take it.
const CAUGHT: [i32; 5] =
    [libc::SIGCHLD, libc::SIGCONT, libc::SIGALRM, libc::SIGPIPE, libc::SIGXFSZ];

/// While this lives, SIGCHLD and SIGCONT make it readable.
pub struct TemplateSignals {
    doorbell: Doorbell,
    before: [libc::sigaction; CAUGHT.len()],
    /// The handler's code may have blocked them as it loaded.
    mask_before: libc::sigset_t,
}

impl TemplateSignals {
    pub fn catch() -> io::Result<Self> {
        extern "C" fn ring(_signal: i32) {
            keeping_errno(|| {
                // SAFETY: `write` is safe in a signal handler, and reads the eight bytes given.
                unsafe { libc::write(DOORBELL.load(Relaxed), ptr::from_ref(&1u64).cast(), 8) };
            });
        }
        let doorbell = Doorbell::new()?;
        DOORBELL.store(doorbell.as_fd().as_raw_fd(), Relaxed);
        let catch = |signal| {
            // SAFETY: all-zero is a valid `sigaction`, and `ring` has the signature of a handler.
            unsafe {
                let (mut action, mut before): (libc::sigaction, _) = (mem::zeroed(), mem::zeroed());
                action.sa_sigaction = ring as extern "C" fn(i32) as usize;
                action.sa_flags =
                    if signal == libc::SIGALRM { 0 } else { libc::SA_RESTART | libc::SA_NOCLDSTOP };
                libc::sigaction(signal, &action, &mut before);
                before
            }
        };
        let before = CAUGHT.map(catch);
        // SAFETY: an all-zero `sigset_t` is valid, and the pointers are to live ones.
        let mask_before = unsafe {
            let mut mask = mem::zeroed();
            libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), &mut mask);
            mask
        };
        Ok(Self { doorbell, before, mask_before })
    }

    pub fn clear(&self) {
        self.doorbell.clear();
    }

    /// Interrupts a system call in `action` that blocks for more than a few milliseconds.
    pub(super) fn interrupting<R>(&self, action: impl FnOnce() -> R) -> R {
        let set = |tv_usec| {
            let period = libc::timeval { tv_sec: 0, tv_usec };
            let timer = libc::itimerval { it_interval: period, it_value: period };
            // SAFETY: the pointer is to a live value, and the old one is not asked for.
            unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, ptr::null_mut()) };
        };
        set(5000);
        let result = action();
        set(0);
        result
    }
}

impl AsFd for TemplateSignals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.doorbell.as_fd()
    }
}

impl Drop for TemplateSignals {
    fn drop(&mut self) {
        // SAFETY: the mask came from `sigprocmask`.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.mask_before, ptr::null_mut()) };
        for (signal, before) in CAUGHT.into_iter().zip(&self.before) {
            // SAFETY: `before` came from `sigaction`.
            unsafe { libc::sigaction(signal, before, ptr::null_mut()) };
        }
    }
}
