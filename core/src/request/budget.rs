//! `max_bytes`: how many bytes of payloads a scheduler holds at once.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use bytesize::ByteSize;

use super::{Foreign, Payload};
use crate::error::{Error, Result, Status};
use crate::os::Time;
use crate::sync::{Event, Mutex};

/// A payload smaller than one part in this of the limit is not counted. Counting would be a good
/// deal of its cost, and a full wait list of them is a small part of the limit.
const NEGLIGIBLE: u64 = 1 << 24;

/// When nothing has been released for this long, the first in line may be waiting for what only a
/// later caller can free. Those that fit then pass it, for `PASSING`.
const STANDSTILL: Duration = Duration::from_millis(100);
const PASSING: Duration = Duration::from_secs(1);

/// It outlasts each run of its scheduler, as the stalled list does.
#[derive(Default)]
pub struct Budget {
    held: AtomicU64,
    /// The part of that which the stalled list has, and which no worker will free.
    pub stalled: AtomicU64,
    pub changed: Event,
    /// The callers that wait for room, by when they came. Only the first may take any, or a large
    /// input would never get its turn.
    line: Mutex<BTreeSet<u64>>,
    in_line: AtomicUsize,
    arrivals: AtomicU64,
    /// Until then the line does not hold.
    open_until: AtomicU64,
}

/// A caller's place in that line.
pub struct Turn<'a> {
    budget: &'a Budget,
    number: u64,
    /// What was held at its last look, and since when that has been so.
    seen: (u64, Time),
}

/// A budget with the limit in force.
#[derive(Clone)]
pub struct Allowance {
    pub budget: Arc<Budget>,
    pub limit: u64,
}

/// A payload that counts for as long as it, or a clone of it, lives.
pub(super) struct Charged {
    pub payload: Payload,
    _charge: Charge,
}

/// Bytes that count for as long as this lives.
pub struct Charge {
    budget: Arc<Budget>,
    size: u64,
}

impl Allowance {
    /// The largest payload that is not counted.
    pub fn uncounted_size(&self) -> u64 {
        if self.limit == u64::MAX { u64::MAX } else { self.limit / NEGLIGIBLE }
    }

    /// Hands the payload back if there is no room for it.
    pub fn charge(&self, payload: Payload) -> Result<Payload, Payload> {
        let size = payload.size();
        self.charge_as(payload, size)
    }

    /// The same, as if it had this size.
    pub fn charge_as(&self, payload: Payload, size: usize) -> Result<Payload, Payload> {
        let (budget, size) = (&self.budget, size as u64);
        let add = |held: u64| Some(held.saturating_add(size)).filter(|sum| *sum <= self.limit);
        match budget.held.fetch_update(SeqCst, SeqCst, add) {
            Ok(_) => Ok(Payload::shared(Charged {
                payload,
                _charge: Charge { budget: budget.clone(), size },
            })),
            Err(_) => Err(payload),
        }
    }

    pub fn has_room(&self, size: usize) -> bool {
        self.budget.held().saturating_add(size as u64) <= self.limit
    }

    /// Whether it would have room if the workers finished all that they have.
    pub fn may_get_room(&self, size: usize) -> bool {
        self.budget.stalled.load(SeqCst).saturating_add(size as u64) <= self.limit
    }

    pub fn refusal(&self, size: usize) -> Error {
        let [size, limit, held] = [size as u64, self.limit, self.budget.held()].map(ByteSize);
        let purge = match self.budget.stalled.load(SeqCst) {
            0 => String::new(),
            stalled => format!(", or purge the stalled list, which has {}", ByteSize(stalled)),
        };
        let message = format_args!(
            "the scheduler holds {held}, and {size} more would pass max_bytes ({limit}); raise that{purge}"
        );
        Error::new(Status::Overloaded, message)
    }
}

impl Budget {
    pub fn held(&self) -> u64 {
        self.held.load(SeqCst)
    }

    /// For what is here already, and cannot be refused.
    pub fn charge_anyway(self: &Arc<Self>, size: u64) -> Charge {
        self.held.fetch_add(size, SeqCst);
        Charge { budget: self.clone(), size }
    }

    pub fn has_line(&self) -> bool {
        self.in_line.load(SeqCst) > 0 && Time(self.open_until.load(SeqCst)).has_passed()
    }

    pub fn line_up(&self) -> Turn<'_> {
        let number = self.arrivals.fetch_add(1, SeqCst);
        self.line.lock().insert(number);
        self.in_line.fetch_add(1, SeqCst);
        Turn { budget: self, number, seen: (self.held(), Time::now()) }
    }
}

impl Turn<'_> {
    pub fn has_come(&self) -> bool {
        !self.budget.has_line() || self.budget.line.lock().first() == Some(&self.number)
    }

    /// Returns whether `is_worth_trying` came true before the deadline. That is told if it has come.
    pub fn wait(&mut self, deadline: Time, is_worth_trying: impl Fn(bool) -> bool) -> bool {
        let budget = self.budget;
        loop {
            if self.seen.0 != budget.held() {
                self.seen = (budget.held(), Time::now());
            } else if !self.has_come() && (self.seen.1 + STANDSTILL).has_passed() {
                budget.open_until.store((Time::now() + PASSING).0, SeqCst);
            }
            let is_first = budget.line.lock().first() == Some(&self.number);
            let next_look =
                if is_first { deadline } else { deadline.min(Time::now() + STANDSTILL) };
            if budget.changed.wait_until(next_look, || is_worth_trying(self.has_come())) {
                return true;
            }
            if deadline.has_passed() {
                return false;
            }
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.budget.line.lock().remove(&self.number);
        self.budget.in_line.fetch_sub(1, SeqCst);
        self.budget.changed.notify();
    }
}

impl Payload {
    /// Makes it count no more, if it does and has no clone. Says whether it did.
    pub(crate) fn uncharge(&mut self) -> bool {
        let found = mem::take(self).into_sole::<Charged>();
        let was_charged = found.is_ok();
        *self = found.map_or_else(|other| other, |mut charged| mem::take(&mut charged.payload));
        was_charged
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.held.fetch_sub(self.size, SeqCst);
        self.budget.changed.notify();
    }
}

impl Foreign for Charged {
    fn bytes(&self) -> &[u8] {
        self.payload.bytes()
    }

    fn has_objects(&self) -> bool {
        self.payload.has_objects()
    }

    fn is_encoded(&self) -> bool {
        self.payload.is_encoded()
    }

    fn size(&self) -> usize {
        self.payload.size()
    }

    fn write_to(&self, write: &mut dyn FnMut(&[u8])) {
        self.payload.write_to(write);
    }
}
