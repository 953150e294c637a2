//! Signals in templates and workers. In the host the library installs no handler.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::{io, mem, ptr};

use super::Doorbell;

pub fn signal_name(signal: i32) -> String {
    macro_rules! names {
        ($($name:ident)*) => {
            match signal {
                $(libc::$name => stringify!($name).to_owned(),)*
                _ => format!("signal {signal}"),
            }
        };
    }
    names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV
           SIGUSR2 SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGSYS)
}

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

static DOORBELL: AtomicI32 = AtomicI32::new(-1);

/// While this lives, SIGCHLD makes it readable.
pub struct ChildSignals {
    doorbell: Doorbell,
    before: libc::sigaction,
}

impl ChildSignals {
    pub fn catch() -> io::Result<Self> {
        extern "C" fn ring(_signal: i32) {
            // SAFETY: `write` is safe in a signal handler, and `errno` is this thread's.
            unsafe {
                let errno = *libc::__errno_location();
                libc::write(DOORBELL.load(Relaxed), ptr::from_ref(&1u64).cast(), 8);
                *libc::__errno_location() = errno;
            }
        }
        let doorbell = Doorbell::new()?;
        DOORBELL.store(doorbell.as_fd().as_raw_fd(), Relaxed);
        // SAFETY: all-zero is a valid `sigaction`, and `ring` has the signature of a handler.
        unsafe {
            let (mut action, mut before): (libc::sigaction, _) = (mem::zeroed(), mem::zeroed());
            action.sa_sigaction = ring as extern "C" fn(i32) as usize;
            action.sa_flags = libc::SA_RESTART | libc::SA_NOCLDSTOP;
            libc::sigaction(libc::SIGCHLD, &action, &mut before);
            Ok(Self { doorbell, before })
        }
    }

    pub fn clear(&self) {
        self.doorbell.clear();
    }
}

impl AsFd for ChildSignals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.doorbell.as_fd()
    }
}

impl Drop for ChildSignals {
    fn drop(&mut self) {
        // SAFETY: `before` came from `sigaction`.
        unsafe { libc::sigaction(libc::SIGCHLD, &self.before, ptr::null_mut()) };
    }
}
