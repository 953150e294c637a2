//! A request of several parts.
//!
//! Every part has its room and its record from the start. One that comes after others is *held*
//! out of its wait list until they have ended. The end of each part is a sink, so nothing here
//! blocks but [`Home::stop`], and no lock is held while a part is entered or ended.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::admission::Terms;
use super::clocks;
use super::route::{Route, Step};
use crate::error::{Error, Result, Status};
use crate::port::StalledRequest;
use crate::queue::{Commons, Stall};
use crate::request::{
    Force, Foreign, Home, Id, NamedPart, Outcome, Payload, Request, Role, Serial, Share, Ticket,
};
use crate::services::Services;
use crate::sync::{Mutex, Patience};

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
}

struct Turn {
    /// The ends that the part waits for, and one for the end of its admission.
    blockers: AtomicUsize,
    held: Mutex<Option<Ticket>>,
}

/// The agent's output, as that of the whole.
struct OutputOf(Request);

impl Join {
    /// `again` is a stalled request's id, with the parts of it that stand.
    pub fn begin(
        route: &Arc<Route>,
        mut input: Payload,
        (role, terms): (Role, Terms),
        again: Option<(Id, u32, &[NamedPart])>,
        patience: &dyn Patience,
    ) -> Result<Request> {
        let (attempt, kept) = again.map_or((1, &[][..]), |(_, attempt, kept)| (attempt, kept));
        let kept = |step: &Step| kept.iter().find(|(name, _)| name == step.queue.name());
        let to_run: Vec<&Step> = route.steps.iter().filter(|step| kept(step).is_none()).collect();
        let serials = route.admit(&to_run, &mut input, terms, patience)?;
        let id = again.map_or_else(|| to_run[0].queue.id(serials[0]), |(id, ..)| id);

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
                    let share = Share::new(id, attempt, input.clone(), earlier);
                    let share = Payload::foreign(share.exporting_outcome(step.is_outcome_exported));
                    let role = if step.is_agent { Role::Agent } else { Role::Ordinary };
                    let serial = serials.next().expect("it was admitted");
                    let (part, ticket) = step.queue.hold(serial, share, role);
                    part.set_kin(id, kin);
                    (part, Some(ticket))
                }
            };
            parts.push((step.queue.name().clone(), part));
            turns.push(Turn { blockers: (step.earlier.len() + 1).into(), held: Mutex::new(held) });
        }
        let (route, priority, unfinished) = (route.clone(), terms.priority, parts.len().into());
        let open = Mutex::default();
        let join = Arc::new(Self { route, id, attempt, priority, parts, turns, unfinished, open });
        let (whole, ticket) = Request::taken(join.clone(), role);
        *join.open.lock() = Some((ticket, input));
        join.start();
        clocks::start_timeout(&whole, terms);
        Ok(whole)
    }

    fn start(self: &Arc<Self>) {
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
            let Step { queue, settings, .. } = &self.route.steps[place];
            // A part that has waited for others goes by the options that are in force now.
            let latest = (!may_block).then(|| queue.settings());
            let settings = latest.as_ref().unwrap_or(settings);
            queue.release(ticket, self.priority, settings, may_block);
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
            self.commons()
                .stall(what, Stall { request, attempt: self.attempt, priority: self.priority });
        } else {
            // A caller that hears of the end may expect its arguments to be free.
            input.dispose(self.services());
        }
        self.commons().joined.requests.fetch_sub(1, Relaxed);
        ticket.publish(outcome);
    }

    fn why_stalled(&self, whole: &Request, error: &Error) -> Option<&'static str> {
        let is_post = whole.role() == Role::Post;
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
        let is_heard = !is_post && whole.is_taken() && whole.has_audience();
        match has_run {
            true => (!is_heard).then_some("an agent failed with nobody to hear of it"),
            false => Some("an agent could not run"),
        }
    }

    /// Call it once every part has ended.
    fn outcome(&self) -> Outcome {
        if let Some(agent) = Request::agent_among(&self.parts)
            && let Some(outcome) = agent.outcome()
        {
            let output = |_| Payload::foreign(OutputOf(agent.clone()));
            return outcome.as_ref().map(output).map_err(Error::clone);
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
        self.route.steps[0].queue.commons()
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

impl OutputOf {
    fn output(&self) -> &Payload {
        self.0.outcome().and_then(|outcome| outcome.as_ref().ok()).expect("it has succeeded")
    }
}

impl Foreign for OutputOf {
    fn bytes(&self) -> &[u8] {
        self.output().bytes()
    }

    fn is_encoded(&self) -> bool {
        self.output().is_encoded()
    }

    fn size(&self) -> usize {
        self.output().size()
    }

    fn write_to(&self, write: &mut dyn FnMut(&[u8])) {
        self.output().write_to(write);
    }
}
