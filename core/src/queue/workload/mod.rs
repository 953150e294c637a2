//! A queue's parts and its roster, as its workers see them.

mod ledger;
mod monitor;
mod staffing;

use std::mem;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::commons::Commons;
use super::gate::{Closure, Gate};
use super::roster::Roster;
use super::wait_list::WaitList;
use super::wait_lists::WaitLists;
use crate::error::{Error, Result, Status};
use crate::options::QueueOptions;
use crate::os::{self, Time};
use crate::port::Port;
use crate::request::{Hold, IdKey, Outcome, Payload, Request, Serial, Stamp, Watch};
use crate::services::{self, Alarm, EventKind, Services, weakly};
use crate::stats::Account;
use crate::sync::{Event, Mutex, fence, without_finalizers};
use crate::worker::{Crew, Part, Settings, Source, Worker};
use ledger::{Counts, Times};
use monitor::Monitor;

pub struct Workload {
    this: Weak<Self>,
    pub name: Arc<str>,
    pub commons: Arc<Commons>,
    id_key: IdKey,
    /// What a cancelled part ends with.
    cancelled: Error,
    pub lists: WaitLists,
    gate: Gate,
    pub room: Event,
    revision: AtomicU64,
    has_vacancy: AtomicBool,
    is_paused: AtomicBool,
    settings: CachePadded<Mutex<Arc<Settings>>>,
    pub roster: CachePadded<Mutex<Roster>>,
    counts: CachePadded<Counts>,
    times: CachePadded<Mutex<Times>>,
    pub others: Arc<Account>,
    /// For the roster's back-off, and its patience with stuck threads.
    alarm: Alarm,
    pub monitor: Monitor,
    crew: OnceLock<Weak<dyn Crew>>,
}

impl Workload {
    pub fn new(name: &str, settings: Arc<Settings>, commons: Arc<Commons>) -> Arc<Self> {
        let workload = Arc::new_cyclic(|this: &Weak<Self>| Self {
            this: this.clone(),
            name: name.into(),
            alarm: Alarm::new(&commons.services.timers, weakly(this, Self::time_has_passed)),
            monitor: Monitor::new(Alarm::new(
                &commons.services.timers,
                weakly(this, Self::judge_pace),
            )),
            commons,
            cancelled: Error::cancelled().in_queue(name),
            id_key: IdKey(os::random_key()),
            lists: WaitLists::new(),
            gate: Gate::default(),
            room: Event::default(),
            revision: 0.into(),
            has_vacancy: false.into(),
            is_paused: false.into(),
            settings: Mutex::new(settings.clone()).into(),
            roster: CachePadded::default(),
            counts: CachePadded::default(),
            times: CachePadded::default(),
            others: Arc::default(),
            crew: OnceLock::new(),
        });
        workload.apply(settings);
        workload.commons.enrol(&workload);
        workload
    }

    pub fn introduce(&self, crew: &Arc<dyn Crew>) {
        self.crew.get_or_init(|| Arc::downgrade(crew));
    }

    pub fn apply(&self, settings: Arc<Settings>) {
        self.lists.provide(settings.options.wait_lists);
        let is_paused = settings.is_paused;
        let slow_threshold = settings.options.slow_threshold;
        let before = mem::replace(&mut *self.settings.lock(), settings);
        if before.options.slow_threshold != slow_threshold {
            self.monitor.alarm.ring_by(Time::PAST);
        }
        let was_paused = self.is_paused.swap(is_paused, SeqCst);
        let before = if was_paused { 0 } else { before.options.max_workers };
        self.rearrange(|roster, options| {
            roster.is_paused = is_paused;
            self.weigh_backlog(roster, options, options.max_workers.saturating_sub(before));
        });
        self.wake_callers();
    }

    /// Those that wait for room look again.
    fn wake_callers(&self) {
        self.room.notify();
        self.settings().max_bytes.budget.changed.notify();
        self.commons.flow.in_flight.freed.notify();
        self.commons.kept.freed.notify();
    }

    #[inline(always)]
    pub fn check_open(&self) -> Result<()> {
        self.gate.refusal(&self.commons.services).map_or(Ok(()), Err)
    }

    #[inline(always)]
    pub fn reserve(&self, priority: usize, options: &QueueOptions) -> Result<Option<Serial>> {
        // Asked first too, so that refused callers do not keep a shutdown from seeing its end.
        self.check_open()?;
        let reserved = self.lists.reserve(priority, options);
        let Err(refusal) = self.check_open() else { return Ok(reserved) };
        reserved.inspect(|serial| self.back_out(*serial));
        Err(refusal)
    }

    pub fn back_out(&self, serial: Serial) {
        self.lists.of(serial).backed_out.fetch_add(1, SeqCst);
        self.lists.of(serial).release_out_of_turn(serial.arrival());
        self.room.notify();
    }

    /// Whether [`Self::reserve`] would say something other than "full".
    pub fn may_admit(&self, priority: usize) -> bool {
        let options = &self.settings().options;
        self.check_open().is_err() || self.lists.has_room(priority, options)
    }

    #[inline(always)]
    pub fn push(&self, part: Part) {
        self.lists.of(part.serial).push(part);
        // The queue may have lost its last hope of a worker since the part was admitted.
        self.turn_out_the_hopeless();
    }

    /// Ends the waiting parts if they can no longer run.
    #[inline]
    pub fn turn_out_the_hopeless(&self) {
        while let Some(verdict) = self.gate.verdict() {
            let Some(mut part) = self.take() else { return };
            self.release_room(part.serial);
            self.finish(None, &mut part, &mut Err(verdict));
        }
    }

    fn event(&self, kind: EventKind, what: &str, error: &Error) -> services::Event {
        services::Event::about(kind, &self.name, what, error.in_queue(&self.name))
    }

    pub fn close(&self, closure: Closure) {
        self.gate.close(closure);
        self.wake_callers();
    }
}

impl Source for Workload {
    fn services(&self) -> &Arc<Services> {
        &self.commons.services
    }

    fn port(&self) -> &dyn Port {
        &*self.commons.port
    }

    fn id_key(&self) -> IdKey {
        self.id_key
    }

    fn settings(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }

    fn revision(&self) -> u64 {
        self.revision.load(SeqCst)
    }

    #[inline]
    fn is_paused(&self) -> bool {
        self.is_paused.load(SeqCst)
    }

    fn first_waiting(&self) -> Option<usize> {
        self.lists.iter().position(WaitList::has_entry).filter(|_| !self.is_paused())
    }

    fn waiting(&self) -> u64 {
        if self.is_paused() { 0 } else { self.lists.iter().map(WaitList::ready).sum() }
    }

    fn take(&self) -> Option<Part> {
        self.lists.take()
    }

    #[inline]
    fn release_room(&self, serial: Serial) {
        self.lists.of(serial).release_room();
        self.room.notify();
    }

    fn is_room_awaited(&self) -> bool {
        self.room.has_sleepers() || self.commons.flow.in_flight.freed.has_sleepers()
    }

    fn give_back(&self, part: Part, holds_room: bool) {
        self.lists.of(part.serial).give_back(part, holds_room);
        self.turn_out_the_hopeless();
    }

    fn withdraw(&self, request: &Request, reason: &Error) -> bool {
        // A sweep drops requests with its list locked, and others may wait for this one's end.
        without_finalizers(|| {
            let mut input = Payload::default();
            let Some(ending) = request.withdraw(&mut input) else { return false };
            self.lists.of(request.serial()).note_withdrawal(request.serial().arrival());
            self.room.notify();
            let advice = match self.is_paused() {
                true => "the queue is paused",
                false => "it was still waiting, so raise that, its priority or max_workers",
            };
            let is_late = reason.status() == Status::RequestTimeout;
            self.conclude(
                None,
                ending,
                &mut Err(if is_late { reason.advising(advice) } else { reason.clone() }),
            );
            input.dispose(self.services());
            true
        })
    }

    fn finish(&self, worker: Option<&Worker>, part: &mut Part, outcome: &mut Outcome) {
        if outcome.as_ref().is_err_and(|error| self.try_again(part, error)) {
            return;
        }
        let Some(ticket) = part.ticket.take() else {
            // Listed first, so that a shutdown that sees it counted leaves it on the list.
            let Err(error) = outcome else { return self.count(worker, true) };
            let id = part.id(self.id_key);
            self.note_failure(id, error);
            self.stall(part.serial, mem::take(&mut part.input), 0, error.clone());
            return self.count(worker, false);
        };
        // Let go of first: a caller that hears of the end may expect its arguments to be free.
        part.input = Payload::default();
        if let Some(ending) = ticket.end() {
            self.conclude(worker, ending, outcome);
        }
    }

    fn interrupt(&self, request: &Request, reason: &Error) {
        if let Some(ending) = request.interrupt() {
            self.conclude(None, ending, &mut Err(reason.clone()));
        }
    }

    fn note_start(&self, began: Time, slow_threshold: Duration) {
        // Either the monitor's next look sees the job, or this sees that none is due.
        fence(SeqCst);
        self.monitor.look_soon(began, slow_threshold);
    }

    #[inline]
    fn note_run(&self, took: Duration, weight: u64) {
        self.monitor.run_times.add(took);
        self.record_run(took, weight);
    }

    fn note_wait(&self, serial: Serial, entered: Stamp) {
        self.record_wait(serial, entered);
    }

    fn report(&self, kind: EventKind, what: &str, error: &Error) {
        self.services().callbacks.announce(self.event(kind, what, error));
    }

    fn watch(&self, worker: &Arc<Worker>, request: &Request, hold: Hold) -> Option<Watch> {
        let this = self.this.upgrade().filter(|_| !self.services().are_forked())?;
        Some(self.commons.waits.begin(this, worker, request, hold))
    }

    fn has_vacancy(&self) -> bool {
        self.has_vacancy.load(SeqCst)
    }

    fn recruit(&self, idle: usize) -> Option<Arc<Worker>> {
        if !self.has_vacancy() {
            return None;
        }
        self.with_roster(|roster, options, now| {
            roster.recruit(options, now, self.waiting().saturating_sub(idle as u64))
        })
    }

    fn opened(&self, worker: &Worker) {
        self.with_roster(|roster, _, _| roster.opened(worker));
    }

    fn must_retire(&self, worker: &Worker, has_idled: bool) -> bool {
        let mut roster = self.roster.lock();
        roster.must_retire(&self.settings().options, worker, has_idled)
    }

    fn set_stuck(&self, worker: &Worker, cause: Option<Error>) {
        self.rearrange(|roster, _| roster.set_stuck(worker, Time::now(), cause));
        // Parts that counted on it to open may need another.
        self.alarm.ring_by(Time::PAST);
    }

    fn give_up(&self, worker: &Worker, cause: &Error) {
        self.rearrange(|roster, options| {
            roster.give_up(worker, cause);
            self.weigh_backlog(roster, options, 1);
        });
    }

    fn retire(&self, worker: &Worker) {
        self.rearrange(|roster, _| roster.retire(worker));
    }

    fn uses(&self, generation: u64) -> bool {
        self.roster.lock().uses(generation)
    }

    fn left(&self, worker: &Worker, failure: Option<Error>) {
        self.with_roster(|roster, options, now| {
            roster.left(worker, now, failure);
            self.weigh_backlog(roster, options, 1);
        });
    }
}
