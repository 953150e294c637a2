//! Keeping a worker off the heels of a thread that posts.
//!
//! A worker that takes each post as it arrives pulls every cache line away from the poster while
//! that is still writing to it, which slows both several times over. Nobody waits for a post, so
//! after the last one that it knows of, the worker lets a few more gather.

use std::hint::spin_loop;

/// With this many parts ready, the worker is far enough behind.
pub const BATCH: usize = 64;
/// A few microseconds.
const LINGER: u32 = 150;

#[derive(Default)]
pub struct Pacer {
    /// Parts that were ready at the last look, and have not been run since.
    known: usize,
}

impl Pacer {
    /// Call it after each post. `ready` counts the parts that could be taken now, at least up to
    /// [`BATCH`].
    #[inline]
    pub fn after_post(&mut self, ready: impl Fn() -> usize) {
        self.known = self.known.saturating_sub(1);
        if self.known == 0 {
            self.known = ready();
            if self.known < BATCH {
                (0..LINGER).for_each(|_| spin_loop());
                self.known = ready();
            }
        }
    }
}
