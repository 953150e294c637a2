//! A request of several parts.
//!
//! Every part has its room and its record from the start. One that comes after others is *held*
//! out of its wait list until they have ended. The end of each part is a sink, so nothing here
//! blocks but [`Home::stop`], and no lock is held while a part is entered or ended.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use super::admission::{Room, Terms};
use super::clocks;
use super::route::{Route, Step};
use crate::error::{Error, Status};
use crate::port::StalledRequest;
use crate::queue::{Commons, Entry, Stall};
use crate::request::{
    CallOptions, Force, Home, Id, NamedPart, Outcome, Payload, Request, Role, Serial, Share, Ticket,
};
use crate::services::Services;
use crate::sync::Mutex;

pub struct Join {
    route: Arc<Route>,
    id: Id,
    attempt: u32,
    priority: usize,
    parts: Vec<NamedPart>,
    turns: Vec<Turn>,
    /// Parts that have not ended, and stops that are under way. It concludes when this is 0.
    unfinished: AtomicUsize,
    /// What it lets go of when it concludes: the ticket of the whole, and the input.
    open: Mutex<Option<(Ticket, Payload)>>,
    pub hearers: OnceLock<Weak<dyn Hearers>>,
}

struct Turn {
    /// The ends that the part waits for, and one for the end of its admission.
    blockers: AtomicUsize,
    held: Mutex<Option<Ticket>>,
    /// Where it entered its wait list, if it comes after others. `HELD` until then.
    tail: AtomicU64,
}

const HELD: u64 = u64::MAX;

/// Those who will hear of a request's end, if that is not just whoever has it.
pub trait Hearers: Send + Sync {
    fn include_a_post(&self) -> bool;

    fn are_listening(&self) -> bool;
}

/// A stalled request's id and next attempt, with the parts of it that stand.
pub type Again<'a> = (Id, u32, &'a [NamedPart]);

impl Join {
    /// The steps of a route for which a new request needs room.
    pub fn steps_to_run<'a>(
        route: &'a Route,
        kept: &'a [NamedPart],
    ) -> impl Iterator<Item = &'a Step> + Clone {
        route.steps.iter().filter(|step| kept.iter().all(|(name, _)| name != step.queue.name()))
    }

    /// Returns the whole too. Nothing runs before [`Self::start`].
    pub fn new(
        route: &Arc<Route>,
        Room { serials, permit }: Room,
        input: Payload,
        (role, terms): (Role, Terms),
        options: &CallOptions,
        again: Option<Again<'_>>,
    ) -> (Arc<Self>, Request) {
        let (attempt, kept) =
            again.map_or((options.attempt(), &[][..]), |(_, attempt, kept)| (attempt, kept));
        let kept = |step: &Step| kept.iter().find(|(name, _)| name == step.queue.name());
        let permit = permit.map(Arc::new);
        let id = again.map_or_else(|| route.steps[0].queue.id(serials[0]), |(id, ..)| id);

        let (input, mut serials) = (input.into_shared(), serials.into_iter());
        let mut parts: Vec<NamedPart> = Vec::with_capacity(route.steps.len());
        let mut turns = Vec::with_capacity(route.steps.len());
        for step in &route.steps {
            let (part, held) = match kept(step) {
                Some((_, part)) => (part.clone(), None),
                None => {
                    let earlier: Vec<_> =
                        step.earlier.iter().map(|it| parts[*it].clone()).collect();
                    let kin = earlier.iter().map(|(_, part)| part.clone()).collect();
                    let share = Share::new(id, attempt, input.clone(), earlier)
                        .with_dispatch(route.dispatch(step, terms, options));
                    let share = Payload::foreign(share.exporting_outcome(step.is_outcome_exported));
                    let role = if step.is_agent { Role::Agent } else { Role::Ordinary };
                    let serial = serials.next().expect("it was admitted");
                    let (part, ticket) = step.queue.hold(serial, share, role);
                    part.set_kin(id, kin);
                    part.count_in_queue(step.queue.others());
                    permit.iter().for_each(|permit| part.set_permit(permit.clone()));
                    (part, Some(ticket))
                }
            };
            parts.push((step.queue.name().clone(), part));
            turns.push(Turn {
                blockers: (step.earlier.len() + 1).into(),
                held: Mutex::new(held),
                tail: HELD.into(),
            });
        }
        let (route, priority, unfinished) = (route.clone(), terms.priority, parts.len().into());
        let (open, hearers) = Default::default();
        let join = Arc::new(Self {
            route,
            id,
            attempt,
            priority,
            parts,
            turns,
            unfinished,
            open,
            hearers,
        });
        let (whole, ticket) = Request::taken(join.clone(), role);
        *join.open.lock() = Some((ticket, input));
        permit.into_iter().for_each(|permit| whole.set_permit(permit));
        (join, whole)
    }

    pub fn start(self: &Arc<Self>) {
        let joined = &self.commons().joined;
        joined.requests.fetch_add(1, Relaxed);
        joined.parts.fetch_add(self.parts.len() as u64, Relaxed);
        for (place, (_, part)) in self.parts.iter().enumerate() {
            let join = self.clone();
            part.add_sink(Box::new(move |_| join.part_ended(place)));
        }
        (0..self.parts.len()).for_each(|place| self.unblock(place, true));
    }

    fn unblock(&self, place: usize, may_block: bool) {
        if self.turns[place].blockers.fetch_sub(1, AcqRel) == 1 {
            self.release(place, may_block);
        }
    }

    /// Does nothing the second time.
    fn release(&self, place: usize, may_block: bool) {
        let held = self.turns[place].held.lock().take();
        if let Some(ticket) = held {
            let Step { queue, settings, earlier, .. } = &self.route.steps[place];
            if !earlier.is_empty() {
                self.turns[place].tail.store(queue.tail_for(ticket.request()), Relaxed);
            }
            // A part that has waited for others goes by the options that are in force now.
            let latest = (!may_block).then(|| queue.settings());
            let settings = latest.as_ref().unwrap_or(settings);
            queue.release(ticket, self.priority, settings, may_block);
            queue.park_if_slow(&self.parts[place].1);
            clocks::start_wait_timeout(&self.parts[place].1, settings);
        }
    }

    fn part_ended(&self, place: usize) {
        // It may have been withdrawn while it was held.
        self.release(place, false);
        let (queue, part) = &self.parts[place];
        for later in &self.route.steps[place].later {
            let step = &self.route.steps[*later];
            match part.status() {
                status if status == Status::Ok || step.is_agent => self.unblock(*later, false),
                Status::Shutdown => {
                    _ = step.queue.withdraw(&self.parts[*later].1, &Error::abandoned())
                }
                _ => {
                    let message = format_args!("it comes after {queue:?}, which did not succeed");
                    step.queue
                        .withdraw(&self.parts[*later].1, &Error::new(Status::Skipped, message));
                }
            }
        }
        self.commons().joined.parts.fetch_sub(1, Relaxed);
        self.count_down();
    }

    fn count_down(&self) {
        if self.unfinished.fetch_sub(1, AcqRel) == 1 {
            self.conclude();
        }
    }

    fn conclude(&self) {
        let (ticket, input) = self.open.lock().take().expect("it concludes once");
        let (outcome, whole) = (self.outcome(), ticket.request());
        if let Err(error) = &outcome
            && let Some(what) = self.why_stalled(whole, error)
        {
            let (name, error, parts) = (self.route.name.clone(), error.clone(), self.parts.clone());
            let request = StalledRequest { id: self.id, name, error, parts, input };
            let retries = self.parts.iter().map(|(_, part)| part.retries()).max();
            let attempt = self.attempt + retries.unwrap_or(0);
            self.commons().stall(what, Stall { request, attempt, priority: self.priority });
        } else {
            // A caller that hears of the end may expect its arguments to be free.
            input.dispose(self.services());
        }
        self.commons().joined.requests.fetch_sub(1, Relaxed);
        ticket.publish(outcome);
    }

    fn why_stalled(&self, whole: &Request, error: &Error) -> Option<&'static str> {
        let (is_post, has_audience) = match self.hearers.get().map(Weak::upgrade) {
            Some(Some(hearers)) => (hearers.include_a_post(), hearers.are_listening()),
            Some(None) => (false, false),
            None => (whole.role() == Role::Post, whole.has_audience()),
        };
        if Request::agent_among(whole.parts()).is_none() {
            return is_post.then_some("a post failed");
        }
        let has_run = matches!(
            error.status(),
            Status::Failed
                | Status::TooLarge
                | Status::RunTimeout
                | Status::WorkerCrash
                | Status::MemoryLimit
        );
        let is_heard = !is_post && whole.is_taken() && has_audience;
        match has_run {
            true => (!is_heard).then_some("an agent failed with nobody to hear of it"),
            false => Some("an agent could not run"),
        }
    }

    /// Call it once every part has ended.
    fn outcome(&self) -> Outcome {
        if let Some(outcome) = Request::agent_among(&self.parts).and_then(Request::share_outcome) {
            return outcome;
        }
        let failures: Vec<&Error> =
            self.parts.iter().filter_map(|(_, part)| part.outcome()?.as_ref().err()).collect();
        let error = match failures.iter().find(|error| error.status() == Status::Shutdown) {
            Some(abandoned) => (*abandoned).clone(),
            None if failures.is_empty() => return Ok(Payload::default()),
            None => {
                let causes: Vec<_> = failures.iter().map(ToString::to_string).collect();
                let (failed, all, causes) = (causes.len(), self.parts.len(), causes.join("; "));
                Error::new(Status::Failed, format_args!("{failed} of {all} parts failed: {causes}"))
            }
        };
        Err(error.in_function(&self.route.name))
    }

    fn commons(&self) -> &Commons {
        self.route.commons()
    }

    fn unfinished_parts(&self) -> impl DoubleEndedIterator<Item = &NamedPart> {
        self.parts.iter().filter(|(_, part)| part.outcome().is_none())
    }
}

impl Home for Join {
    fn services(&self) -> &Arc<Services> {
        self.route.steps[0].queue.services()
    }

    fn id(&self, _: Serial) -> Id {
        self.id
    }

    /// The whole ends with `reason` if that ends any part, or if `force` reaches a running job and
    /// the agent has yet to end. The agent itself goes on.
    fn stop(&self, whole: &Request, reason: &Error, force: Force) {
        self.collect();
        let hold = |unfinished| (unfinished > 0).then_some(unfinished + 1);
        if self.unfinished.fetch_update(AcqRel, Acquire, hold).is_err() {
            return;
        }
        // From the back, so that a later part ends with the reason and is not merely skipped.
        let mut cut_short = Vec::new();
        for (queue, part) in self.unfinished_parts().rev() {
            let is_agent = part.is_agent();
            if !is_agent {
                part.stop(reason, force);
            }
            if part.status() == reason.status() || (is_agent && force != Force::None) {
                cut_short.insert(0, queue);
            }
        }
        if let Some(ending) = (!cut_short.is_empty()).then(|| whole.interrupt()).flatten() {
            let error = reason.advising(&format!("it still needed {cut_short:?}"));
            ending.publish(Err(error.in_function(&self.route.name)));
        }
        self.count_down();
    }

    fn parts(&self) -> &[NamedPart] {
        &self.parts
    }

    /// That of its longest path.
    fn eta(&self, _: &Request) -> Option<Duration> {
        let mut ends: Vec<Duration> = Vec::with_capacity(self.parts.len());
        for ((step, (_, part)), turn) in self.route.steps.iter().zip(&self.parts).zip(&self.turns) {
            let delay = step.earlier.iter().map(|it| ends[*it]).max().unwrap_or_default();
            let entry = match turn.tail.load(Relaxed) {
                _ if step.earlier.is_empty() => Entry::OnArrival,
                HELD => Entry::Held(delay),
                tail => Entry::Late(tail),
            };
            let has_ended = part.outcome().is_some();
            ends.push(if has_ended { delay } else { step.queue.eta_of(part, entry)? });
        }
        ends.into_iter().max()
    }

    fn has_started(&self, _: &Request) -> bool {
        self.parts.iter().any(|(_, part)| part.outcome().is_some() || part.is_running())
    }

    #[inline]
    fn collect(&self) {
        if self.route.readers.elsewhere {
            self.unfinished_parts().for_each(|(_, part)| part.home().collect());
        }
    }

    fn listen(&self, _: &Request) {
        self.parts.iter().for_each(|(_, part)| part.listen());
    }
}
