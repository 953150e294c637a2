//! Sleeping on a word of memory.

use std::sync::atomic::AtomicU32;

use rustix::thread::futex::{self, Flags};

use super::Time;

/// Who can see the word.
#[derive(Clone, Copy)]
pub struct Scope(Flags);

#[cfg(not(loom))]
pub const THIS_PROCESS: Scope = Scope(Flags::PRIVATE);
pub const SHARED: Scope = Scope(Flags::empty());

/// Sleeps if `word` holds `expected`. May return early for no reason.
pub fn wait(word: &AtomicU32, expected: u32, deadline: Time, scope: Scope) {
    // Every error (another value, a signal, the deadline) is an early return.
    let _ = futex::wait(word, scope.0, expected, deadline.remaining().as_ref());
}

/// Wakes all who sleep on `word`, and says whether there were any.
pub fn wake(word: &AtomicU32, scope: Scope) -> bool {
    futex::wake(word, scope.0, i32::MAX as u32).is_ok_and(|woken| woken > 0)
}
