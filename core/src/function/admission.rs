//! Finding room for a request: under the scheduler's limits and in every one of its queues, or
//! nowhere.

use std::mem;
use std::time::Duration;

use bytesize::ByteSize;
use smallvec::SmallVec;

use super::route::{Route, Step};
use crate::error::{Error, Result, Status};
use crate::options::WhenFull;
use crate::os::{self, Time};
use crate::request::{Allowance, CallOptions, Home, Payload, Permit, Place, Serial};
use crate::sync::Patience;

/// How often a caller that waits for `max_in_flight` counts the requests that have no permit.
const RECOUNT: Duration = Duration::from_millis(5);

/// What has been reserved for a request. It must be used, or [given up](Route::back_out).
pub struct Room {
    /// One for each part.
    pub serials: SmallVec<[Serial; 4]>,
    pub permit: Option<Permit>,
}

/// Why a request cannot be admitted now.
enum Obstacle<'a> {
    InFlight,
    Full(&'a Step),
    Refused(&'a Step, Error),
}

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
    pub fn wait(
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
    pub fn terms(&self, call: &CallOptions) -> Terms {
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
            && self.is_plain
            && !(self.readers.only_bytes && input.is_encoded())
            && os::has_memory_in_reserve();
        if is_ordinary { queue.reserve(terms.priority, settings).ok()? } else { None }
    }

    /// Checks a new request's input, and counts it against `max_bytes`.
    pub fn accept(&self, input: &mut Payload, terms: Terms, patience: &dyn Patience) -> Result<()> {
        let (first, size) = (&self.steps[0], input.size());
        self.check_size(size)?;
        let charged = if self.readers.only_bytes && input.is_encoded() {
            Err(Error::invalid("a plugin or a remote queue takes one argument, of bytes"))
        } else if !os::has_memory_in_reserve() {
            Err(Error::exhausted("memory", "the process has none left"))
        } else if size as u64 > first.settings.max_bytes.uncounted_size() {
            self.charge(mem::take(input), terms, patience).map(|charged| *input = charged)
        } else {
            Ok(())
        };
        charged.map_err(|cause| self.refusal(first, &cause))
    }

    /// Counts a duplicate's input against `max_bytes`, which cannot refuse it.
    pub fn charge_anyway(&self, input: Payload) -> Payload {
        let max_bytes = &self.steps[0].settings.max_bytes;
        if input.size() as u64 <= max_bytes.uncounted_size() {
            return input;
        }
        let unlimited = Allowance { budget: max_bytes.budget.clone(), limit: u64::MAX };
        unlimited.charge(input).unwrap_or_else(|uncharged| uncharged)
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

    /// Reserves room for a part in each of `steps`. A caller that waits holds none meanwhile, nor
    /// any of `max_bytes`.
    pub fn admit<'a>(
        &'a self,
        steps: impl Iterator<Item = &'a Step> + Clone,
        input: &mut Payload,
        terms: Terms,
        patience: &dyn Patience,
    ) -> Result<Room> {
        let mut has_waited = false;
        loop {
            let obstacle = match self.reserve(steps.clone(), terms, has_waited) {
                Ok(room) => return Ok(room),
                Err(obstacle) => obstacle,
            };
            let was_charged = input.uncharge();
            let (step, waited) = match obstacle {
                Obstacle::InFlight => (&self.steps[0], self.when_at_max_in_flight(terms, patience)),
                Obstacle::Full(step) => (step, self.when_full(step, terms, patience)),
                Obstacle::Refused(step, cause) => (step, Err(cause)),
            };
            waited.map_err(|cause| self.refusal(step, &cause))?;
            if was_charged {
                self.accept(input, terms, patience)?;
            }
            has_waited = true;
        }
    }

    fn reserve<'a>(
        &'a self,
        steps: impl Iterator<Item = &'a Step> + Clone,
        terms: Terms,
        has_waited: bool,
    ) -> Result<Room, Obstacle<'a>> {
        let permit =
            self.is_metered.then(|| self.permit().ok_or(Obstacle::InFlight)).transpose()?;
        let mut room = Room { serials: SmallVec::new(), permit };
        for step in steps.clone() {
            let changed = has_waited.then(|| step.queue.settings());
            match step.queue.reserve(terms.priority, changed.as_ref().unwrap_or(&step.settings)) {
                Ok(Some(serial)) => room.serials.push(serial),
                other => {
                    Self::back_out(steps, room);
                    return Err(other.map_or_else(
                        |cause| Obstacle::Refused(step, cause),
                        |_| Obstacle::Full(step),
                    ));
                }
            }
        }
        Ok(room)
    }

    pub fn back_out<'a>(steps: impl Iterator<Item = &'a Step>, room: Room) {
        steps.zip(room.serials).for_each(|(step, serial)| step.queue.back_out(serial));
    }

    fn permit(&self) -> Option<Permit> {
        let commons = self.commons();
        if self.is_parked_at_once() {
            Some(Permit::parked(&commons.flow))
        } else if commons.services.employs_this_thread() {
            Some(Permit::take_anyway(&commons.flow))
        } else {
            Permit::try_take(&commons.flow, commons.unpermitted()).or_else(|| {
                // Parts that process workers have finished may still have their permits.
                self.steps.iter().for_each(|step| step.queue.catch_up());
                Permit::try_take(&commons.flow, commons.recount_unpermitted())
            })
        }
    }

    fn is_parked_at_once(&self) -> bool {
        self.steps.iter().any(|step| step.earlier.is_empty() && step.queue.is_parking())
    }

    /// Whether a caller on this thread waits for room, rather than being refused.
    pub fn may_wait(&self) -> bool {
        self.options.when_full == WhenFull::Wait
            && !self.commons().services.must_not_block_this_thread()
    }

    /// Returns once a permit is worth asking for again.
    #[cold]
    fn when_at_max_in_flight(&self, terms: Terms, patience: &dyn Patience) -> Result<()> {
        let (commons, first) = (self.commons(), &self.steps[0].queue);
        let quota = &commons.flow.in_flight;
        first.check_open()?;
        if !self.may_wait() {
            let message = format_args!(
                "max_in_flight ({}) requests are unfinished; raise that or max_workers, or set \
                 slow_threshold on a queue that holds up the others",
                quota.limit()
            );
            return Err(Error::new(Status::Overloaded, message));
        }
        let is_worth_trying = || {
            quota.has_room(commons.recount_unpermitted())
                || self.is_parked_at_once()
                || first.check_open().is_err()
        };
        let nap = &mut |until: Time| loop {
            let recount = Time::after((commons.unpermitted() > 0).then_some(RECOUNT));
            let has_come = quota.freed.wait_until(until.min(recount), || {
                first.collect();
                is_worth_trying()
            });
            if has_come || until.has_passed() {
                return has_come;
            }
        };
        terms.wait(patience, nap, "max_in_flight had no room", "that")
    }

    /// A place under `max_kept`, for work that is to be delegated. However small its input, there is
    /// none while the outputs that are kept have passed `max_bytes`.
    pub fn place_to_keep(&self) -> Option<Place> {
        let Step { queue, settings, .. } = &self.steps[0];
        let has_bytes = settings.max_bytes.has_room(0) || queue.settings().max_bytes.has_room(0);
        has_bytes.then(|| Place::try_take(&self.commons().kept))?
    }

    /// Returns once a place is worth asking for again, or the work `is_kept` by another.
    #[cold]
    pub fn when_none_can_be_kept(
        &self,
        terms: Terms,
        patience: &dyn Patience,
        is_kept: impl Fn() -> bool + Sync,
    ) -> Result<()> {
        let (quota, first) = (&self.commons().kept, &self.steps[0]);
        let is_moot = || is_kept() || first.queue.check_open().is_err();
        let wait = || {
            first.queue.check_open()?;
            let bytes = &first.queue.settings().max_bytes;
            if !bytes.has_room(0) {
                if !(self.may_wait() && bytes.may_get_room(0)) {
                    let [held, limit] = [bytes.budget.held(), bytes.limit].map(ByteSize);
                    let message = format_args!(
                        "the scheduler holds {held}, which is past max_bytes ({limit}); raise \
                         that, fetch what is kept or lower keep_for"
                    );
                    return Err(Error::new(Status::Overloaded, message));
                }
                let is_worth_trying = || first.queue.settings().max_bytes.has_room(0) || is_moot();
                let nap = &mut |until| bytes.budget.changed.wait_until(until, is_worth_trying);
                return terms.wait(patience, nap, "max_bytes had no room", "that");
            }
            if quota.has_room(0) {
                return Ok(());
            }
            if !self.may_wait() {
                return Err(Error::at_max_kept(quota.limit()));
            }
            let nap = &mut |until| quota.freed.wait_until(until, || quota.has_room(0) || is_moot());
            terms.wait(patience, nap, "max_kept had no room", "that")
        };
        wait().map_err(|cause| self.refusal(first, &cause))
    }

    #[cold]
    pub fn refusal(&self, step: &Step, cause: &Error) -> Error {
        // A caller that will not wait here and now says so with `Pending`, and comes again.
        if cause.status() != Status::Pending {
            step.queue.count_refusal(cause.status());
            self.lobby.account.refusals.count(cause.status());
        }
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
