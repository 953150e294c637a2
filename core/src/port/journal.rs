//! A worker's log records on their way to the host's binding, which gets them one at a time and in
//! order, on the callback pool.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Up, Uplink};
use crate::os::Time;
use crate::request::Payload;
use crate::services::Callbacks;
use crate::sync::Mutex;

/// A worker that is this many records ahead waits for the host, as it would for a slow log handler
/// of its own. The wait is bounded, since the host's handler may be waiting for that very worker.
const MAX_UNHANDLED: u64 = 256;
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// The host's end: the records that wait, or `None` while no callback is at work on them.
#[derive(Default)]
pub(super) struct Journal(Mutex<Option<Vec<Payload>>>);

impl Journal {
    /// `handled` is told the size of each batch that has been.
    pub fn add(
        self: &Arc<Self>,
        record: Payload,
        callbacks: &Arc<Callbacks>,
        handled: impl Fn(u64) + Send + 'static,
    ) {
        let mut waiting = self.0.lock();
        let is_attended = waiting.is_some();
        waiting.get_or_insert_default().push(record);
        drop(waiting);
        if !is_attended {
            let (journal, binding) = (self.clone(), callbacks.binding.clone());
            callbacks.run(Box::new(move || {
                while let Some(batch) = journal.next_batch() {
                    batch.iter().for_each(|record| binding.log(record.bytes()));
                    handled(batch.len() as u64);
                }
            }));
        }
    }

    fn next_batch(&self) -> Option<Vec<Payload>> {
        let mut waiting = self.0.lock();
        waiting.take_if(|records| records.is_empty());
        waiting.as_mut().map(mem::take)
    }
}

/// The worker's end: how many of its records the host has yet to handle.
#[derive(Default)]
pub(super) struct Unhandled(pub AtomicU64);

/// Has the host's [`Binding::log`](crate::Binding::log) called. False unless this is a worker process.
pub fn log_to_host(record: Payload) -> bool {
    let Some(uplink) = Uplink::current() else { return false };
    if uplink.unhandled.0.fetch_add(1, Relaxed) >= MAX_UNHANDLED {
        uplink.await_log(MAX_UNHANDLED / 2, LONGEST_WAIT);
    }
    uplink.send(&Up::Log(record)).is_ok()
}

impl Uplink {
    #[inline]
    pub fn has_logged(&self) -> bool {
        self.unhandled.0.load(Relaxed) > 0
    }

    /// Takes in what the host has said so far.
    pub fn is_log_handled(self: &Arc<Self>) -> bool {
        !self.has_logged() || {
            self.collect();
            !self.has_logged()
        }
    }

    /// Waits until the host has no more than `left` records to handle.
    pub fn await_log(self: &Arc<Self>, left: u64, patience: Duration) {
        self.read_until(Time::now() + patience, || self.unhandled.0.load(Relaxed) <= left);
    }
}
