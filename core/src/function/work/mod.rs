//! Work that any number of requests may share: that of a key, or of a delegated request.
//!
//! The work is an ordinary request that no caller has. Each caller has a request of its own, with a
//! *seat* here, which ends with the work's outcome unless it leaves first. *Holders* keep the work
//! going. *Onlookers* come from `fetch`, and stay for as long as a delegated holder does.
//!
//! Seats are ended under their lock, so whoever finds one gone finds its request ended.

mod export;
mod holder;

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use super::join::Hearers;
use super::route::Route;
use super::sync_limit::Tab;
use crate::error::Error;
use crate::os::Time;
use crate::request::{
    Charge, Companion, Force, Outcome, Payload, Place, Request, Role, Standing, Ticket,
};
use crate::services::Services;
use crate::sync::{Event, Mutex, without_finalizers};
use holder::Holder;

pub struct Work {
    pub request: Request,
    pub key: Option<Arc<str>>,
    route: Arc<Route>,
    seats: Mutex<Seats>,
    /// Its last holder has left, or found that it cannot.
    decided: Event,
    /// How many of the holders are delegated.
    delegated: AtomicUsize,
    /// Under `max_kept`, for as long as it is kept or about to be.
    place: Mutex<Weak<Place>>,
    /// The same request, for readers that need bytes.
    exported: OnceLock<Request>,
}

#[derive(Default)]
struct Seats {
    holders: BTreeMap<u64, Seat>,
    onlookers: BTreeMap<u64, Seat>,
    issued: u64,
    /// A post holds the work without a seat, and never leaves.
    has_post: bool,
    /// The first one's, for the stalled list.
    post_input: Option<Payload>,
    /// How many threads are withdrawing the work. Nobody may come to hold it meanwhile.
    withdrawing: usize,
    /// How the last delegated holder left, if none has come since.
    last_departure: Option<Error>,
}

struct Seat {
    ticket: Ticket,
    /// If it is delegated.
    tab: Option<Tab>,
}

/// What a caller wants of the work.
pub enum Interest {
    /// With a clone of its input, once it has come to the work.
    Post(Payload),
    Submit,
    Delegate(Tab),
    Fetch,
}

/// Who has come to the work.
pub struct Caller<'a> {
    /// The work's, if its outcome may be objects.
    pub companion: Option<&'a Arc<dyn Companion>>,
    pub needs_bytes: bool,
    pub is_duplicate: bool,
}

impl Work {
    /// Its request must then be [watched](Self::watch), once that has been started.
    pub fn new(
        request: Request,
        key: Option<Arc<str>>,
        route: Arc<Route>,
        place: Option<&Arc<Place>>,
    ) -> Arc<Self> {
        let (seats, decided, delegated, exported) = Default::default();
        let place = Mutex::new(place.map(Arc::downgrade).unwrap_or_default());
        Arc::new(Self { request, key, route, seats, decided, delegated, place, exported })
    }

    pub fn watch(self: &Arc<Self>, source: &Request) {
        let this = self.clone();
        source.add_sink(Box::new(move |_| this.settle()));
    }

    /// Whether nothing of it is waiting or running. A whole may end before its parts, or just after
    /// them: too late for a post to have its failure stalled.
    pub fn is_over(&self) -> bool {
        self.parts().all(|it| it.outcome().is_some())
    }

    /// A request of one part is that part.
    pub fn parts(&self) -> impl Iterator<Item = &Request> {
        let parts = self.request.parts();
        parts.iter().map(|(_, part)| part).chain(parts.is_empty().then_some(&self.request))
    }

    /// The place that it has, or else a new one if the caller's `route` finds room.
    pub fn place(&self, route: &Route) -> Option<Arc<Place>> {
        let mut known = self.place.lock();
        let place = known.upgrade().or_else(|| route.place_to_keep().map(Arc::new))?;
        *known = Arc::downgrade(&place);
        Some(place)
    }

    pub fn is_kept(&self) -> bool {
        self.place.lock().strong_count() > 0
    }

    /// Counts those that are there against `max_bytes`. A whole has none but its agent's.
    pub fn charge_outputs(&self) -> Charge {
        let outputs = self.parts().filter_map(|part| part.outcome()?.as_ref().ok());
        let size: usize = outputs.map(Payload::size).sum();
        self.route.steps[0].settings.max_bytes.budget.charge_anyway(size as u64)
    }

    pub fn has_delegated(&self) -> bool {
        self.delegated.load(SeqCst) > 0
    }

    /// Waits for as long as its last holder is withdrawing it, which is never long.
    pub fn await_decision(&self, deadline: Time) -> bool {
        self.decided.wait_until(deadline, || self.seats.lock().withdrawing == 0)
    }

    /// Gives a caller a request, unless it posts. A duplicate gets its interest back if the work is
    /// over or being withdrawn.
    pub fn join(
        self: &Arc<Self>,
        interest: Interest,
        Caller { companion, needs_bytes, is_duplicate }: Caller<'_>,
    ) -> Result<Option<Request>, Interest> {
        let source = match companion {
            Some(companion) if needs_bytes && !matches!(interest, Interest::Post(_)) => {
                self.exported(companion)
            }
            _ => &self.request,
        };
        self.with_seats(|seats| {
            if is_duplicate && (seats.withdrawing > 0 || self.is_over()) {
                return Err(interest);
            }
            let (role, tab, patience) = match interest {
                Interest::Post(input) => {
                    if !mem::replace(&mut seats.has_post, true) {
                        seats.post_input = Some(input);
                    }
                    return Ok(None);
                }
                Interest::Submit => (Role::Holder, None, Duration::ZERO),
                Interest::Delegate(tab) => {
                    self.delegated.fetch_add(1, SeqCst);
                    seats.last_departure = None;
                    let patience = tab.patience;
                    (Role::Holder, Some(tab), patience)
                }
                Interest::Fetch => {
                    // An outcome that is there may have yet to be exported.
                    let is_there = self.request.outcome().is_some() || !self.has_delegated();
                    (Role::Onlooker, None, if is_there { Duration::MAX } else { Duration::ZERO })
                }
            };
            let is_onlooker = role == Role::Onlooker;
            let is_delegated = is_onlooker || tab.is_some();
            seats.issued += 1;
            let home = Holder {
                work: self.clone(),
                number: seats.issued,
                source: source.clone(),
                standing: Standing { is_shared: true, is_duplicate, is_delegated, patience },
                companion: Mutex::new(companion.filter(|_| !needs_bytes).cloned()),
            };
            let (request, ticket) = Request::taken(Arc::new(home), role);
            let seat = Seat { ticket, tab };
            let departure = seats.last_departure.clone().filter(|_| is_onlooker);
            match departure.map(Err).or_else(|| source.share_outcome()) {
                Some(outcome) => self.end(seat, outcome),
                None if is_onlooker => _ = seats.onlookers.insert(seats.issued, seat),
                None => _ = seats.holders.insert(seats.issued, seat),
            }
            Ok(Some(request))
        })
    }

    fn exported(self: &Arc<Self>, companion: &Arc<dyn Companion>) -> &Request {
        self.exported.get_or_init(|| {
            let exported = export::of(&self.request, companion);
            self.watch(&exported);
            exported
        })
    }

    /// Ends the seats whose outcome is there.
    fn settle(&self) {
        let Some(outcome) = self.request.outcome() else { return };
        let queue = &self.route.steps[0].queue;
        self.with_seats(|seats| {
            match (seats.post_input.take(), outcome) {
                // A request of several parts sees to that itself.
                (Some(input), Err(error)) if self.request.parts().is_empty() => {
                    queue.stall(&self.request, input, error.clone());
                }
                (input, _) => input.into_iter().for_each(|it| it.dispose(self.services())),
            }
            for seats in [&mut seats.holders, &mut seats.onlookers] {
                for (number, seat) in mem::take(seats) {
                    match seat.ticket.request().behind().and_then(Request::share_outcome) {
                        Some(outcome) => self.end(seat, outcome),
                        None => _ = seats.insert(number, seat),
                    }
                }
            }
        });
    }

    /// Ends the holders that `pick` names with `reason`. If they are the last, the work is stopped
    /// too, and a plain cancel that cannot stop it leaves them where they are.
    fn leave(&self, pick: impl FnOnce(&Seats) -> Vec<u64>, reason: &Error, force: Force) {
        // A forced cancel of a request that has ended comes here unchecked.
        if self.services().are_forked() {
            return;
        }
        self.request.home().collect();
        without_finalizers(|| {
            let mut seats = self.seats.lock();
            let mut leaving = pick(&seats);
            leaving.retain(|number| seats.holders.contains_key(number));
            if seats.has_post || seats.holders.len() > leaving.len() {
                return self.depart(&mut seats, &leaving, reason);
            }
            seats.withdrawing += 1;
            drop(seats);
            match force {
                Force::Kill => _ = self.request.cancel(true),
                // What has started goes on, for whoever asks again with its key.
                Force::Tell if self.key.is_some() => self.request.stop(reason, Force::None),
                _ => self.request.stop(reason, force),
            }
            let mut seats = self.seats.lock();
            if force != Force::None {
                self.depart(&mut seats, &leaving, reason);
            }
            seats.withdrawing -= 1;
            drop(seats);
            // Before any finalizer, since the reactor's thread may be waiting.
            self.decided.notify();
        });
        self.settle();
    }

    /// Does nothing if the work has ended: its outcome is then theirs.
    fn depart(&self, seats: &mut Seats, leaving: &[u64], reason: &Error) {
        if self.request.outcome().is_some() {
            return;
        }
        let error = match self.request.queue() {
            Some(queue) => reason.in_queue(queue),
            None => reason.in_function(&self.route.name),
        };
        let had_delegated = self.has_delegated();
        let leaving = leaving.iter().filter_map(|number| seats.holders.remove(number));
        leaving.for_each(|seat| self.end(seat, Err(error.clone())));
        if had_delegated && !self.has_delegated() {
            let onlookers = mem::take(&mut seats.onlookers).into_values();
            onlookers.for_each(|seat| self.end(seat, Err(error.clone())));
            seats.last_departure = Some(error);
        }
    }

    fn dismiss_onlooker(&self, number: u64, reason: &Error) {
        self.with_seats(|seats| {
            seats.onlookers.remove(&number).map(|seat| self.end(seat, Err(reason.clone())))
        });
    }

    fn end(&self, seat: Seat, outcome: Outcome) {
        // First, so that a caller who hears of the end finds it counted.
        if let Some(tab) = seat.tab {
            tab.close(&self.route.options);
            self.delegated.fetch_sub(1, SeqCst);
        }
        seat.ticket.publish(outcome);
    }

    fn services(&self) -> &Arc<Services> {
        &self.route.commons().services
    }

    fn with_seats<R>(&self, action: impl FnOnce(&mut Seats) -> R) -> R {
        without_finalizers(|| action(&mut self.seats.lock()))
    }
}

impl Hearers for Work {
    fn include_a_post(&self) -> bool {
        self.seats.lock().has_post
    }

    fn are_listening(&self) -> bool {
        let is_heard = |seat: &Seat| seat.ticket.request().has_audience();
        self.has_delegated() || self.seats.lock().holders.values().any(is_heard)
    }
}
