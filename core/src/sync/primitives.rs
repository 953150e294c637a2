//! Atomics, a cell, a mutex and a futex, from the standard library or from loom.

use std::ops::Deref;
#[cfg(not(loom))]
use std::sync as provider;
use std::sync::PoisonError;

#[cfg(loom)]
use loom::sync as provider;
pub use provider::atomic::{AtomicPtr, AtomicU32, AtomicU64, fence};

use crate::os::Time;

/// Stands between a `SeqCst` write and a `SeqCst` read whose order matters. They need no fence,
/// but loom takes them for less than they are.
#[inline(always)]
pub fn in_sequence() {
    #[cfg(loom)]
    fence(std::sync::atomic::Ordering::SeqCst);
}

/// Waits a little for another thread, and longer each time.
pub fn snooze(_backoff: &crossbeam_utils::Backoff) {
    #[cfg(loom)]
    loom::thread::yield_now();
    #[cfg(not(loom))]
    _backoff.snooze();
}

/// Starts to fetch a cache line, so that the miss overlaps other work.
#[inline(always)]
pub fn prefetch<const TO_WRITE: bool>(_address: *const impl Sized) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch takes any address, and has no effect that a program can see.
    unsafe {
        use std::arch::asm;
        match TO_WRITE {
            true => asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly)),
            false => asm!("prefetcht0 [{}]", in(reg) _address, options(nostack, readonly)),
        }
    }
}

/// The standard mutex without poisoning. It keeps no state outside itself, so a forked copy of a
/// busy host, whose other threads have vanished, can still use new ones.
#[derive(Default)]
pub struct Mutex<T>(provider::Mutex<T>);

pub type Guard<'a, T> = provider::MutexGuard<'a, T>;

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(provider::Mutex::new(value))
    }

    pub fn lock(&self) -> Guard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(std::sync::TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(std::sync::TryLockError::WouldBlock) => None,
        }
    }
}

/// An `UnsafeCell` whose accesses loom can check.
pub struct Cell<T>(
    #[cfg(not(loom))] std::cell::UnsafeCell<T>,
    #[cfg(loom)] loom::cell::UnsafeCell<T>,
);

impl<T> Cell<T> {
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    #[inline]
    pub fn read<R>(&self, access: impl FnOnce(*const T) -> R) -> R {
        #[cfg(loom)]
        return self.0.with(access);
        #[cfg(not(loom))]
        access(self.0.get())
    }

    #[inline]
    pub fn write<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        #[cfg(loom)]
        return self.0.with_mut(access);
        #[cfg(not(loom))]
        access(self.0.get())
    }
}

/// An atomic word on which threads of this process can sleep.
#[derive(Default)]
pub struct Futex {
    word: AtomicU32,
    #[cfg(loom)]
    kernel: (Mutex<()>, provider::Condvar),
}

impl Deref for Futex {
    type Target = AtomicU32;

    fn deref(&self) -> &AtomicU32 {
        &self.word
    }
}

#[cfg(not(loom))]
impl Futex {
    pub fn new(value: u32) -> Self {
        Self { word: value.into() }
    }

    /// Sleeps if the word holds `expected`. May return early for no reason.
    pub fn wait(&self, expected: u32, deadline: Time) {
        crate::os::futex::wait(&self.word, expected, deadline, crate::os::futex::THIS_PROCESS);
    }

    pub fn wake_all(&self) {
        crate::os::futex::wake(&self.word, crate::os::futex::THIS_PROCESS);
    }
}

/// The kernel's side in the model: a lost wake-up shows as a deadlock.
#[cfg(loom)]
impl Futex {
    pub fn new(value: u32) -> Self {
        Self { word: AtomicU32::new(value), ..Self::default() }
    }

    pub fn wait(&self, expected: u32, _deadline: Time) {
        let bucket = self.kernel.0.lock();
        if self.word.load(std::sync::atomic::Ordering::Relaxed) == expected {
            drop(self.kernel.1.wait(bucket));
        }
    }

    pub fn wake_all(&self) {
        let _bucket = self.kernel.0.lock();
        self.kernel.1.notify_all();
    }
}
