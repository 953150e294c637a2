//! Bytes that many inputs need and name only by a number. A worker process fetches them when it
//! first needs them, so they cross once for each worker and not with every request.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use arc_swap::ArcSwapOption;

use super::uplink::Reply;
use super::{Answer, Question, Uplink};
use crate::error::Result;
use crate::os;
use crate::request::Payload;
use crate::sync::Mutex;

/// This process's workers can fetch it for as long as it lives, so an input that names it holds it.
pub struct Annex {
    number: u64,
    contents: Payload,
    shelf: Arc<Shelf>,
}

/// A forked copy makes its own, since this one may have been locked at the fork.
struct Shelf {
    epoch: u32,
    annexes: Mutex<HashMap<u64, Weak<Annex>>>,
}

fn shelf() -> Arc<Shelf> {
    static SHELF: ArcSwapOption<Shelf> = ArcSwapOption::const_empty();
    loop {
        let (known, epoch) = (SHELF.load(), os::fork_epoch());
        if let Some(shelf) = known.as_ref().filter(|shelf| shelf.epoch == epoch) {
            return shelf.clone();
        }
        let new = Arc::new(Shelf { epoch, annexes: Mutex::default() });
        // An inherited one may be half changed.
        std::mem::forget(known.clone());
        SHELF.compare_and_swap(&known, Some(new));
    }
}

impl Annex {
    /// The number must be one that nothing else has: a random one, or its own in another process.
    pub fn new(number: u64, contents: Payload) -> Arc<Self> {
        os::process::count_forks();
        let (contents, shelf) = (contents.into_shared(), shelf());
        let mut annexes = shelf.annexes.lock();
        // Two threads may copy the same one. The second's end must not unlist the first.
        annexes.get(&number).and_then(Weak::upgrade).unwrap_or_else(|| {
            let annex = Arc::new(Self { number, contents: contents.clone(), shelf: shelf.clone() });
            annexes.insert(number, Arc::downgrade(&annex));
            annex
        })
    }

    #[inline]
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether it came through a fork, so that this process's workers cannot fetch it.
    fn is_inherited(&self) -> bool {
        self.shelf.epoch != os::fork_epoch()
    }

    /// This process's own of that number.
    pub fn find(number: u64) -> Option<Arc<Self>> {
        shelf().annexes.lock().get(&number)?.upgrade()
    }

    /// The contents of one that this process has or, if this is a worker, its host.
    pub fn fetch(number: u64) -> Result<Option<Payload>> {
        if let Some(contents) = Self::contents_of(number) {
            return Ok(Some(contents));
        }
        let Some(uplink) = Uplink::current() else { return Ok(None) };
        match uplink.put(Question::Annex(number))? {
            Reply::Answer(Answer::Value(contents)) => Ok(contents),
            _ => unreachable!("each question has its kind of answer"),
        }
    }

    pub(super) fn contents_of(number: u64) -> Option<Payload> {
        Some(Self::find(number)?.contents.clone())
    }
}

impl Drop for Annex {
    fn drop(&mut self) {
        if !self.is_inherited() {
            let mut annexes = self.shelf.annexes.lock();
            // Its number may have been taken over meanwhile.
            if annexes.get(&self.number).is_some_and(|it| it.strong_count() == 0) {
                annexes.remove(&self.number);
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn one_that_is_made_twice_can_be_fetched_while_either_lives() {
        let number = 0x5eed;
        let new = || Annex::new(number, vec![7].into());
        let first = new();
        drop(new());
        assert_eq!(Annex::contents_of(number).expect("it lives").bytes(), [7]);
        drop(first);
        assert!(Annex::find(number).is_none());
    }
}
