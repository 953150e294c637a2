//! A chore that any thread may ask for and none has to wait for.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::primitives::Guard;
use super::{AtomicU32, Mutex, fence};

/// Whoever holds the baton does the chore. One who finds it taken leaves a note and goes on; the
/// holder looks for a note after putting the baton down.
///
/// No note is missed: the asker writes it and then tries the baton again, the holder releases the
/// baton and then reads the note, and each has a fence in between.
pub struct Baton<T> {
    state: Mutex<T>,
    asked: AtomicU32,
}

/// A holder that is asked this often in a row passes the chore on, to get back to its own work.
const MAX_ROUNDS: usize = 3;

impl<T> Baton<T> {
    pub fn new(state: T) -> Self {
        Self { state: Mutex::new(state), asked: AtomicU32::new(0) }
    }

    /// Has `chore` begun afresh, here or by the present holder. Never blocks. Returns false if a
    /// round is still owed, for which the caller must find somebody. The chore is told whether a
    /// round is for another asker too.
    #[inline]
    #[must_use]
    pub fn ask(&self, chore: impl Fn(&mut T, bool)) -> bool {
        let baton = self.state.try_lock().or_else(|| {
            self.asked.store(1, Relaxed);
            fence(SeqCst);
            self.state.try_lock()
        });
        baton.is_none_or(|baton| self.hold(baton, chore))
    }

    /// Waits for the baton, runs `first` and then the chore. The flag is as for [`Self::ask`].
    #[must_use]
    pub fn take<R>(
        &self,
        first: impl FnOnce(&mut T) -> R,
        chore: impl Fn(&mut T, bool),
    ) -> (R, bool) {
        let mut baton = self.state.lock();
        (first(&mut baton), self.hold(baton, chore))
    }

    #[inline]
    fn hold<'a>(&'a self, mut baton: Guard<'a, T>, chore: impl Fn(&mut T, bool)) -> bool {
        for _ in 0..MAX_ROUNDS {
            let has_note = self.asked.load(Relaxed) != 0;
            if has_note {
                self.asked.swap(0, SeqCst);
                fence(SeqCst);
            }
            chore(&mut baton, has_note);
            drop(baton);
            fence(SeqCst);
            if self.asked.load(Relaxed) == 0 {
                return true;
            }
            let Some(again) = self.state.try_lock() else { return true };
            baton = again;
        }
        false
    }
}

#[cfg(all(test, loom))]
mod model {
    use loom::sync::Arc;

    use super::*;

    #[test]
    fn the_chore_sees_what_every_asker_wrote() {
        loom::model(|| {
            let shared = Arc::new((Baton::new(0), AtomicU32::new(0)));
            let ask = |(baton, posted): &(Baton<u32>, AtomicU32)| {
                posted.fetch_add(1, Relaxed);
                assert!(baton.ask(|seen, _| *seen = posted.load(Relaxed)));
            };
            let other = loom::thread::spawn({
                let shared = shared.clone();
                move || ask(&shared)
            });
            ask(&shared);
            other.join().unwrap();
            assert_eq!(*shared.0.state.lock(), 2);
        });
    }
}
