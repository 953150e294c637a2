//! The latest failures of a scheduler's parts, whether or not a caller heard of them.

use std::collections::VecDeque;

use crate::error::Error;
use crate::request::Id;
use crate::stats::{Failure, unix_time};
use crate::sync::Mutex;

/// Of those with a post-mortem, and again of the others, so that a flood of those hides no crash.
const REMEMBERED: usize = 50;
const MAX_TEXT: usize = 32 << 10;

#[derive(Default)]
pub struct Failures(Mutex<Latest>);

#[derive(Default)]
struct Latest {
    count: u64,
    kinds: [VecDeque<Failure>; 2],
}

impl Failures {
    /// It keeps only the words, since an error may hold a binding's objects.
    pub fn add(&self, queue: &str, id: Id, error: &Error) {
        let mut failure = Failure {
            number: 0,
            time: unix_time(),
            id: id.to_string(),
            queue: queue.to_owned(),
            status: error.status().to_string(),
            error: error.abridged(MAX_TEXT),
        };
        let mut latest = self.0.lock();
        latest.count += 1;
        failure.number = latest.count;
        let kind = &mut latest.kinds[usize::from(error.post_mortem().is_some())];
        kind.push_front(failure);
        kind.truncate(REMEMBERED);
    }

    /// Newest first.
    pub fn list(&self) -> Vec<Failure> {
        let mut all: Vec<_> = self.0.lock().kinds.iter().flatten().cloned().collect();
        all.sort_by_key(|failure| std::cmp::Reverse(failure.number));
        all
    }
}
