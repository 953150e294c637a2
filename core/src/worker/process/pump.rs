//! The pump: collects a queue's replies and sends its workers their next parts. It never blocks.
//!
//! While jobs are short, a worker is sent parts *ahead* of the one that it is running. They are
//! recalled whenever that would otherwise show: when a part of a higher priority arrives, when one
//! is cancelled, when another worker is free, and when too many later parts have passed them.

use std::mem;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::channel::{Garbled, HostEnd, SLOTS};
use super::link::Link;
use super::seat::{Seat, Stage};
use super::templates::Template;
use super::{Calls, Launcher, Processes};
use crate::error::{Error, Status};
use crate::os::Time;
use crate::request::{Force, Request, Serial};
use crate::services::{Alarm, Watched, weakly};
use crate::worker::{Settings, Source, Worker};

/// Each worker may let this many later parts pass one that waits behind a job of its own.
const MAX_PASSING: u64 = 2 * SLOTS as u64;

/// In a burst, one post in this many turns the pump.
pub const POSTS_PER_TURN: u64 = 32;
/// Posts are in a burst if they turn the pump as often as this.
const BURST: Duration = Duration::from_micros(12);

pub struct Pump {
    pub source: Arc<dyn Source>,
    pub settings: Arc<Settings>,
    /// Its workers run no code but Tymeac's, so their errors are believed.
    pub is_remote: bool,
    pub seats: Vec<Seat>,
    /// How many parts have been sent. It stands in for a clock.
    sent: u64,
    /// When a post last turned it, if tiny jobs were waiting ahead then.
    posted_at: Time,
    /// This turn is for a post in a burst.
    is_in_burst: bool,
    pub calls: Arc<Calls>,

    // For `staffing`.
    pub crew: Weak<Processes>,
    /// One, but during a reload.
    pub templates: Vec<Template>,
    pub doorbell_watched: Option<Watched>,
    /// Places for which the reactor's thread is yet to order a fork.
    pub recruits: Vec<Arc<Worker>>,
    /// How many forks have been ordered.
    pub children: u64,
    /// When to fork a spare, and of which generation.
    pub spare_due: (Time, u64),

    // For `clocks`.
    pub alarm: Alarm,
    pub patrol_at: Time,
    pub watches_run_time: bool,
    pub weighing_at: Time,
}

impl Pump {
    pub fn new(
        source: Arc<dyn Source>,
        launcher: Launcher,
        link: Option<Link>,
        crew: Weak<Processes>,
        calls: Arc<Calls>,
    ) -> Self {
        Self {
            settings: source.settings(),
            alarm: Alarm::new(&source.services().timers, weakly(&crew, Processes::alarm_rang)),
            source,
            seats: Vec::new(),
            sent: 0,
            posted_at: Time::PAST,
            is_in_burst: false,
            calls,
            crew,
            is_remote: matches!(&launcher, Launcher::Command { recipe, .. } if recipe.is_remote()),
            templates: vec![Template::new(0, launcher, link)],
            doorbell_watched: None,
            recruits: Vec::new(),
            children: 0,
            spare_due: (Time::NEVER, 0),
            patrol_at: Time::NEVER,
            watches_run_time: false,
            weighing_at: Time::NEVER,
        }
    }

    pub fn turn(&mut self) {
        self.set_coasting(false);
        if self.calls.is_review_due.load(SeqCst) {
            self.calls.is_review_due.store(false, SeqCst);
            self.review();
        }
        for _ in 0..4 {
            self.collect();
            let has_backlog = self.refill();
            if !self.arrange_next_turn(has_backlog) {
                return;
            }
        }
        self.calls.ring();
    }

    /// Nobody waits for a post, and replies cost much less in batches than each as it is written.
    /// A worker rings before it sleeps on any, and the patrol comes for the rest.
    #[inline]
    pub fn turn_for_post(&mut self) {
        self.set_coasting(false);
        if self.seats.iter().any(Seat::is_flooded) {
            let now = Time::now();
            self.is_in_burst = now.since(mem::replace(&mut self.posted_at, now)) < BURST;
        }
        let can_wait = !self.source.has_vacancy()
            && self.seats.iter().all(|seat| seat.has_slack() || seat.is_free());
        if !can_wait || self.refill() || self.arrange_next_turn(false) {
            self.turn();
        }
        let is_in_burst = mem::take(&mut self.is_in_burst);
        self.set_coasting(is_in_burst && self.patrol_at != Time::NEVER);
    }

    #[inline]
    fn set_coasting(&self, is_coasting: bool) {
        if self.calls.is_coasting.load(SeqCst) != is_coasting {
            self.calls.is_coasting.store(is_coasting, SeqCst);
        }
    }

    #[inline]
    pub fn collect(&mut self) {
        for seat in 0..self.seats.len() {
            if self.seats[seat].channel.has_reply() {
                self.collect_from(seat);
            }
        }
    }

    pub fn collect_from(&mut self, place: usize) {
        while self.seats[place].stage != Stage::Killed && self.seats[place].channel.has_reply() {
            let seat = &mut self.seats[place];
            let mut collected = seat.channel.collect();
            let reply = match &mut collected {
                Ok(reply) => reply,
                Err(Garbled) => {
                    let error = Error::new(Status::WorkerCrash, "the worker overwrote its channel");
                    return self.kill(place, &error);
                }
            };
            (seat.replied_at, seat.is_lively) = (self.sent, true);
            seat.adapt(reply.took);
            if seat.stage == Stage::Opening {
                self.opened(place, &reply.outcome);
                continue;
            }
            match reply.deferred {
                None => {
                    seat.note_run(&*self.source, reply.took);
                    seat.land(&*self.source, &mut reply.outcome);
                }
                Some(began) => seat.defer(&*self.source, &self.settings, began),
            }
            if reply.is_last || seat.stage == Stage::Leaving {
                self.dismiss(place);
            }
        }
        self.alarm.ring_by(self.seats[place].channel.release_at);
    }

    /// Returns whether parts remain in the wait lists.
    #[inline]
    fn refill(&mut self) -> bool {
        let sent_before = self.sent;
        let mut next = self.source.first_waiting();
        while next.is_some() || self.list_ahead().is_some() {
            if self.recall_misplaced(next) {
                next = self.source.first_waiting();
                continue;
            }
            let Some(list) = next else { break };
            next = self.send_from(list);
            if next.is_none_or(|next| next == list) {
                break;
            }
        }
        self.seats.iter_mut().for_each(|seat| seat.channel.wake());
        let any_ahead = self.list_ahead().is_some();
        if self.sent != sent_before {
            self.start_clocks(any_ahead || self.seats.iter().any(Seat::may_be_away));
        }
        if (next.is_some() || any_ahead) && self.source.has_vacancy() {
            self.recruit();
        }
        next.is_some()
    }

    /// The first wait list from which a part is waiting ahead.
    #[inline]
    fn list_ahead(&self) -> Option<usize> {
        self.seats.iter().filter_map(Seat::list_ahead).min()
    }

    /// Sends parts while `list` is the first with an entry, since another may call for a recall.
    /// Returns the first list with an entry.
    #[inline]
    fn send_from(&mut self, list: usize) -> Option<usize> {
        // While a part waits ahead, none of a lower priority may, or it could start first.
        let may_go_ahead = self.list_ahead().is_none_or(|ahead| list <= ahead);
        let is_timed = self.settings.options.times_every_job();
        if list > self.calls.last_list_sent.load(SeqCst) {
            self.calls.last_list_sent.store(list, SeqCst);
        }
        loop {
            let with_room = self.seats.iter_mut().filter(|seat| seat.has_room());
            // A second worker would only take a core from the poster.
            let keeps_up =
                |seat: &Seat| self.is_in_burst && seat.fed_at == self.sent && seat.outruns_host();
            let seat = with_room.min_by_key(|it| (!keeps_up(it), it.flights.len() + it.deferred));
            let Some(seat) = seat.filter(|seat| may_go_ahead || seat.is_free()) else { break };
            let Some(part) = self.source.take() else { break };
            if part.serial.list() != list || (HostEnd::is_bulky(&part.input) && !seat.is_free()) {
                self.source.give_back(part, true);
                break;
            }
            if seat.is_free() {
                seat.replied_at = self.sent;
            }
            seat.send(&*self.source, part, is_timed);
            self.sent += 1;
            seat.fed_at = self.sent;
            self.alarm.ring_by(seat.channel.release_at);
        }
        self.source.first_waiting()
    }

    /// Recalls the parts that should no longer be where they are, and says whether there were any.
    /// `next` is the first wait list with an entry.
    #[inline]
    fn recall_misplaced(&mut self, next: Option<usize>) -> bool {
        let free = self.seats.iter().filter(|seat| seat.is_free()).map(|seat| seat.fed_at).max();
        let max_passing = MAX_PASSING * self.seats.len() as u64;
        let mut any = false;
        for seat in &mut self.seats {
            let Some(newest) = seat.flights.back() else { continue };
            let (list, flights) = (newest.serial.list(), seat.flights.len());
            // A free worker takes over at once if it would otherwise run something less urgent.
            // Else it lets a lively one be, until that one has lagged behind a whole batch.
            let is_wanted = free.is_some_and(|fed_at| match next {
                Some(next) => next > list,
                None => seat.replied_at < fed_at,
            });
            if let Some(next) = next.filter(|next| *next < list) {
                let keep = seat.flights.partition_point(|part| part.serial.list() <= next);
                seat.recall(&*self.source, keep);
            } else if flights > 1 && (is_wanted || self.sent - seat.replied_at > max_passing) {
                seat.relieve(&*self.source);
            }
            any |= seat.flights.len() < flights;
        }
        any
    }

    /// Tells each worker when to ring. Returns true if the next turn is due already.
    #[inline]
    fn arrange_next_turn(&mut self, has_backlog: bool) -> bool {
        let is_awaited = self.calls.listeners.load(SeqCst) > 0 || self.source.is_room_awaited();
        let mut is_due = false;
        for seat in self.seats.iter_mut().filter(|seat| seat.stage != Stage::Killed) {
            let flights = seat.flights.len();
            let places = match seat.stage {
                Stage::Opening => Some((0, 0)),
                _ if flights == 0 => None,
                _ if is_awaited || seat.stage == Stage::Leaving => Some((0, 0)),
                _ => has_backlog.then_some((flights / 4, (flights - 1) / 2)),
            };
            is_due |= seat.channel.ring_within(places);
        }
        is_due
    }

    /// The seat that has the request, and its place among that seat's flights.
    pub fn find(&self, request: &Request) -> Option<(usize, usize)> {
        self.seats.iter().enumerate().find_map(|(place, seat)| {
            Some((place, seat.flights.iter().position(|part| part.request() == Some(request))?))
        })
    }

    pub fn cancel_job(&mut self, serial: Serial, reason: &Error) -> bool {
        self.collect();
        let is_running = |seat: &Seat| seat.flights.front().is_some_and(|it| it.serial == serial);
        let Some(place) = self.seats.iter().position(is_running) else {
            return self.seats.iter().any(|seat| seat.docket.stop(serial, reason, Force::Kill));
        };
        match self.seats[place].flights[0].request().cloned() {
            Some(request) => self.stop(&request, reason, Force::Kill),
            None if self.seats[place].channel.is_claimed(0) => self.kill_job(place, reason),
            None => return false,
        }
        true
    }

    pub fn stop(&mut self, request: &Request, reason: &Error, force: Force) {
        if let Some((seat, flight)) = self.find(request) {
            self.seats[seat].recall(&*self.source, flight);
        }
        if self.source.withdraw(request, reason) {
            return;
        }
        // It has been claimed, so every flight before it has been answered.
        self.collect();
        match (self.find(request), force) {
            (None, _) | (_, Force::None) => {}
            (Some((seat, flight)), Force::Tell) => {
                self.seats[seat].channel.tell_cancelled(flight);
                self.source.interrupt(request, reason);
            }
            // It is about to end in another way, once its post-mortem has come.
            (Some((seat, _)), Force::Kill) if self.seats[seat].stage == Stage::Killed => {
                self.source.interrupt(request, reason);
            }
            (Some((seat, _)), Force::Kill) => {
                self.kill_job(seat, reason);
                self.collect();
            }
        }
        // The reply may have been that it is deferred.
        for seat in self.seats.iter().filter(|seat| seat.deferred > 0) {
            // A job that is tried again is still in the docket of the worker that died.
            seat.docket.stop(request.serial(), reason, force);
        }
    }
}
