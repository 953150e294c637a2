//! Finding room for a request: in every one of its queues, or in none.

use std::mem;
use std::time::Duration;

use super::route::{Route, Step};
use crate::error::{Error, Result, Status};
use crate::options::{CallOptions, WhenFull};
use crate::os::{self, Time};
use crate::request::{Home, Payload, Serial};
use crate::sync::Patience;

/// What one request has been promised.
#[derive(Clone, Copy)]
pub struct Terms {
    pub priority: usize,
    /// Its `timeout`, and when that passes.
    pub expiry: Option<(Duration, Time)>,
    /// As in [`CallOptions`].
    pub insists: bool,
}

impl Terms {
    /// Waits for room, for as long as the request's timeout allows.
    fn wait(
        self,
        patience: &dyn Patience,
        nap: &mut (dyn FnMut(Time) -> bool + Send),
        obstacle: &str,
        options: &str,
    ) -> Result<()> {
        let (timeout, deadline) = self.expiry.unwrap_or((Duration::ZERO, Time::NEVER));
        if !deadline.has_passed() && patience.wait(deadline, nap)? {
            return Ok(());
        }
        let timeout = humantime::format_duration(timeout);
        let message = format_args!(
            "{obstacle} within the timeout ({timeout}); raise {options} or max_workers"
        );
        Err(Error::new(Status::RequestTimeout, message))
    }
}

impl Route {
    #[inline(always)]
    pub fn terms(&self, call: CallOptions) -> Terms {
        let timeout = call.timeout.unwrap_or(self.options.timeout);
        Terms {
            priority: call.priority.unwrap_or(self.options.priority).max(1),
            expiry: timeout.map(|timeout| (timeout, Time::now() + timeout)),
            insists: call.insists,
        }
    }

    pub fn check_size(&self, size: usize) -> Result<()> {
        let first = &self.steps[0];
        if size as u64 <= first.settings.max_payload {
            return Ok(());
        }
        Err(self.refusal(first, &Error::too_large("input", size, first.settings.max_payload)))
    }

    /// Reserves room for an ordinary request of one part, if there is nothing in its way.
    #[inline(always)]
    pub fn admit_at_once(&self, input: &Payload, terms: Terms) -> Option<Serial> {
        let Step { queue, settings, .. } = &self.steps[0];
        let is_ordinary = input.size() as u64 <= self.uncounted_size
            && !self.readers.several
            && !(self.readers.only_bytes && input.is_encoded())
            && os::has_memory_in_reserve();
        if is_ordinary { queue.reserve(terms.priority, settings).ok()? } else { None }
    }

    /// Checks a new request's input, and counts it against `max_bytes`.
    pub fn accept(&self, input: &mut Payload, terms: Terms, patience: &dyn Patience) -> Result<()> {
        let (first, size) = (&self.steps[0], input.size());
        self.check_size(size)?;
        let charged = if self.readers.only_bytes && input.is_encoded() {
            Err(Error::invalid("a plugin takes one argument, of bytes"))
        } else if !os::has_memory_in_reserve() {
            Err(Error::exhausted("memory", "the process has none left"))
        } else if size as u64 > first.settings.max_bytes.uncounted_size() {
            self.charge(mem::take(input), terms, patience).map(|charged| *input = charged)
        } else {
            Ok(())
        };
        charged.map_err(|cause| self.refusal(first, &cause))
    }

    fn charge(&self, mut input: Payload, terms: Terms, patience: &dyn Patience) -> Result<Payload> {
        let Step { queue, settings, .. } = &self.steps[0];
        let budget = &settings.max_bytes.budget;
        let may_wait = self.options.when_full == WhenFull::Wait
            && (terms.insists || !queue.services().must_not_block_this_thread());
        let size = match may_wait && terms.insists {
            true => input.size().min(settings.max_bytes.limit as usize),
            false => input.size(),
        };
        if !(may_wait && budget.has_line()) {
            input = match settings.max_bytes.charge_as(input, size) {
                Ok(charged) => return Ok(charged),
                Err(input) => input,
            };
        }
        // Parts that process workers have finished may still have their inputs.
        self.steps.iter().for_each(|step| step.queue.catch_up());
        let mut turn = may_wait.then(|| budget.line_up());
        loop {
            let allowance = &queue.settings().max_bytes;
            if turn.as_ref().is_none_or(|turn| turn.has_come()) {
                input = match allowance.charge_as(input, size) {
                    Ok(charged) => return Ok(charged),
                    Err(input) => input,
                };
            }
            queue.check_open()?;
            let Some(turn) = turn.as_mut().filter(|_| allowance.may_get_room(size)) else {
                return Err(allowance.refusal(size));
            };
            let is_worth_trying = |has_come| {
                let allowance = &queue.settings().max_bytes;
                (has_come && allowance.has_room(size))
                    || !allowance.may_get_room(size)
                    || queue.check_open().is_err()
            };
            let nap = &mut |until| turn.wait(until, is_worth_trying);
            terms.wait(patience, nap, "max_bytes had no room", "that")?;
        }
    }

    /// Reserves room for a part in the first queue alone.
    pub fn admit_one(
        &self,
        input: &mut Payload,
        terms: Terms,
        patience: &dyn Patience,
    ) -> Result<Serial> {
        let first = &self.steps[0];
        match first.queue.reserve(terms.priority, &first.settings) {
            Ok(Some(serial)) => Ok(serial),
            _ => Ok(self.admit(&[first], input, terms, patience)?[0]),
        }
    }

    /// Reserves room for a part in each of `steps`. A caller that waits holds none meanwhile, nor
    /// any of `max_bytes`.
    pub fn admit(
        &self,
        steps: &[&Step],
        input: &mut Payload,
        terms: Terms,
        patience: &dyn Patience,
    ) -> Result<Vec<Serial>> {
        let (mut serials, mut has_waited) = (Vec::with_capacity(steps.len()), false);
        while let Some(step) = steps.get(serials.len()) {
            let changed = has_waited.then(|| step.queue.settings());
            let reserved =
                step.queue.reserve(terms.priority, changed.as_ref().unwrap_or(&step.settings));
            if let Ok(Some(serial)) = reserved {
                serials.push(serial);
                continue;
            }
            steps
                .iter()
                .zip(serials.drain(..))
                .for_each(|(step, serial)| step.queue.back_out(serial));
            let was_charged = input.uncharge();
            reserved
                .and_then(|_| self.when_full(step, terms, patience))
                .map_err(|cause| self.refusal(step, &cause))?;
            if was_charged {
                self.accept(input, terms, patience)?;
            }
            has_waited = true;
        }
        Ok(serials)
    }

    #[cold]
    fn refusal(&self, step: &Step, cause: &Error) -> Error {
        step.queue.count_refusal(cause.status());
        let refusal = cause.in_queue(step.queue.name());
        if self.readers.several { refusal.in_function(&self.name) } else { refusal }
    }

    /// Returns once the queue is worth trying again.
    #[cold]
    fn when_full(&self, step: &Step, terms: Terms, patience: &dyn Patience) -> Result<()> {
        let priority = terms.priority;
        let refuse = |remedy| {
            let capacity = step.settings.options.capacity;
            let full =
                format!("no wait list for priority {priority} has room (capacity {capacity})");
            Err(Error::new(Status::WaitListFull, format_args!("{full}; {remedy}")))
        };
        if self.options.when_full == WhenFull::Reject {
            return refuse("raise capacity, wait_lists or max_workers, or set when_full to wait");
        }
        if step.queue.services().must_not_block_this_thread() {
            return refuse("a handler or a callback does not wait for room");
        }
        let has_room = &mut |until| step.queue.wait_for_room(priority, until);
        terms.wait(patience, has_room, "no wait list had room", "capacity")
    }
}
