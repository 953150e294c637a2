//! The wake-up protocol of a queue's thread workers.
//!
//! A worker with no job is *searching* (awake, and going to look at the wait lists) or *sleeping*.
//! The aim is that whenever a part waits and a worker is idle, some worker is searching.
//!
//! - A submitter pushes its part, then reads the counts. If nobody searches it wakes a sleeper,
//!   which counts as searching from that moment, so that a burst makes one system call.
//! - A worker that stops searching, to sleep or because it found a part, changes the counts, then
//!   looks at the lists again. One that meant to sleep stays up if they have a part; the last
//!   searcher to find a part acts as a submitter would for any that remain.
//!
//! Each side writes and then reads what the other writes, all `SeqCst`. So either the submitter
//! sees that the searcher has gone, or the searcher sees the part: no wake-up is lost.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::os::Time;
use crate::sync::{AtomicU64, Futex, Mutex, in_sequence};

const SEARCHER: u64 = 1;
const SLEEPER: u64 = 1 << 32;

#[derive(Default)]
pub struct Idle {
    counts: AtomicU64,
    /// The latest sleeper is woken first, so that the others can reach their `idle_timeout`.
    beds: Mutex<Vec<Arc<Bed>>>,
}

/// Where one worker sleeps. The word is 1 once it has been woken.
#[derive(Default)]
pub struct Bed(Futex);

impl Idle {
    pub fn count(&self) -> usize {
        let counts = self.counts.load(SeqCst);
        (counts % SLEEPER + counts / SLEEPER) as usize
    }

    /// Call it after adding a part. Returns false if no worker is idle.
    #[inline]
    pub fn ensure_searcher(&self) -> bool {
        in_sequence();
        let counts = self.counts.load(SeqCst);
        counts != 0 && (!counts.is_multiple_of(SLEEPER) || self.wake_one())
    }

    /// If there is no sleeper any more, another submitter has just woken the last one. It will
    /// look at the lists, but the caller is not told so and may check for a vacancy.
    #[cold]
    fn wake_one(&self) -> bool {
        let mut beds = self.beds.lock();
        let Some(bed) = beds.pop() else { return false };
        self.counts.fetch_sub(SLEEPER - SEARCHER, SeqCst);
        bed.0.store(1, Release);
        drop(beds);
        bed.0.wake_all();
        true
    }

    /// All at once, since one that went straight back to sleep would be the next to be woken.
    pub fn wake_all(&self) {
        let mut beds = self.beds.lock();
        let woken = std::mem::take(&mut *beds);
        self.counts.fetch_sub((SLEEPER - SEARCHER) * woken.len() as u64, SeqCst);
        woken.iter().for_each(|bed| bed.0.store(1, Release));
        drop(beds);
        woken.iter().for_each(|bed| bed.0.wake_all());
    }

    #[inline]
    pub fn start_searching(&self) {
        self.counts.fetch_add(SEARCHER, SeqCst);
    }

    /// Returns true to the last searcher, which must then look at the lists.
    #[inline]
    pub fn stop_searching(&self) -> bool {
        let before = self.counts.fetch_sub(SEARCHER, SeqCst);
        in_sequence();
        before % SLEEPER == SEARCHER
    }

    /// Puts a searcher to sleep unless `has_work`. It is searching again when this returns.
    pub fn sleep(&self, bed: &Arc<Bed>, deadline: Time, has_work: impl FnOnce() -> bool) {
        let mut beds = self.beds.lock();
        bed.0.store(0, Relaxed);
        beds.push(bed.clone());
        self.counts.fetch_add(SLEEPER - SEARCHER, SeqCst);
        drop(beds);
        in_sequence();
        if !has_work() {
            while bed.0.load(Acquire) == 0 && !deadline.has_passed() {
                bed.0.wait(0, deadline);
            }
        }
        if bed.0.load(Acquire) == 0 {
            let mut beds = self.beds.lock();
            if let Some(place) = beds.iter().rposition(|other| Arc::ptr_eq(other, bed)) {
                beds.remove(place);
                self.counts.fetch_sub(SLEEPER - SEARCHER, SeqCst);
            }
        }
    }
}

#[cfg(all(test, loom))]
mod model {
    use loom::thread;

    use super::*;
    use crate::sync::AtomicU32;

    /// A wait list reduced to its length, with no ordering of its own to lean on.
    #[derive(Default)]
    struct Queue {
        idle: Idle,
        parts: AtomicU32,
    }

    impl Queue {
        fn has_part(&self) -> bool {
            self.parts.load(Relaxed) > 0
        }

        fn submit(&self) {
            self.parts.fetch_add(1, Relaxed);
            self.idle.ensure_searcher();
        }

        /// Takes one part and never comes back, as if its job hung.
        fn take_one(&self) {
            let bed = Arc::default();
            self.idle.start_searching();
            while self.parts.fetch_update(Relaxed, Relaxed, |parts| parts.checked_sub(1)).is_err() {
                self.idle.sleep(&bed, Time::NEVER, || self.has_part());
            }
            if self.idle.stop_searching() && self.has_part() {
                self.idle.ensure_searcher();
            }
        }
    }

    fn every_part_is_taken(workers: usize) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(move || {
            let queue = Arc::new(Queue::default());
            let spawn = |_| {
                let queue = queue.clone();
                thread::spawn(move || queue.take_one())
            };
            let threads: Vec<_> = (0..workers).map(spawn).collect();
            (0..workers).for_each(|_| queue.submit());
            threads.into_iter().for_each(|thread| thread.join().unwrap());
            assert_eq!(queue.idle.count(), 0);
        });
    }

    #[test]
    fn a_worker_that_is_falling_asleep_gets_the_part() {
        every_part_is_taken(1);
    }

    #[test]
    fn a_second_part_does_not_wait_while_a_second_worker_sleeps() {
        every_part_is_taken(2);
    }
}
