//! A queue's parts and its roster, as its workers see them.

use std::mem;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};

use crossbeam_utils::CachePadded;

use super::gate::{Closure, Gate};
use super::roster::Roster;
use super::wait_list::WaitList;
use super::wait_lists::WaitLists;
use crate::error::{Error, Result};
use crate::options::QueueOptions;
use crate::os::{self, Time};
use crate::request::{Ending, IdKey, Outcome, Payload, Request, Serial, Ticket};
use crate::services::{Alarm, Services, weakly};
use crate::stats::{QueueState, QueueStats};
use crate::sync::{Event, Mutex};
use crate::worker::{Crew, Part, Settings, Source, Worker};

pub struct Workload {
    pub name: String,
    services: Arc<Services>,
    id_key: IdKey,
    lists: WaitLists,
    gate: Gate,
    pub room: Event,
    revision: AtomicU64,
    has_vacancy: AtomicBool,
    settings: CachePadded<Mutex<Arc<Settings>>>,
    pub roster: CachePadded<Mutex<Roster>>,
    counts: CachePadded<Counts>,
    /// For the roster's back-off, and its patience with stuck threads.
    alarm: Alarm,
    crew: OnceLock<Weak<dyn Crew>>,
}

/// What no worker's tally has.
#[derive(Default)]
struct Counts {
    rejected: AtomicU64,
    backed_out: AtomicU64,
    failed: AtomicU64,
}

impl Workload {
    pub fn new(name: &str, settings: Arc<Settings>, services: Arc<Services>) -> Arc<Self> {
        let workload = Arc::new_cyclic(|this: &Weak<Self>| Self {
            name: name.to_owned(),
            alarm: Alarm::new(&services.timers, weakly(this, Self::time_has_passed)),
            services,
            id_key: IdKey(os::random_key()),
            lists: WaitLists::new(),
            gate: Gate::default(),
            room: Event::default(),
            revision: 0.into(),
            has_vacancy: false.into(),
            settings: Mutex::new(settings.clone()).into(),
            roster: CachePadded::default(),
            counts: CachePadded::default(),
            crew: OnceLock::new(),
        });
        workload.apply(settings);
        workload
    }

    pub fn introduce(&self, crew: &Arc<dyn Crew>) {
        self.crew.get_or_init(|| Arc::downgrade(crew));
    }

    pub fn apply(&self, settings: Arc<Settings>) {
        self.lists.provide(settings.options.wait_lists);
        *self.settings.lock() = settings;
        self.with_roster(|_, _, _| self.revision.fetch_add(1, SeqCst));
        self.room.notify();
    }

    #[inline(always)]
    pub fn reserve(&self, priority: usize, options: &QueueOptions) -> Result<Option<Serial>> {
        // Asked first too, so that refused callers do not keep a shutdown from seeing its end.
        self.gate.refusal(&self.services).map_or(Ok(()), Err)?;
        let reserved = self.lists.reserve(priority, options);
        let Some(refusal) = self.gate.refusal(&self.services) else { return Ok(reserved) };
        if let Some(serial) = reserved {
            self.counts.backed_out.fetch_add(1, SeqCst);
            self.release_room(serial);
        }
        Err(refusal)
    }

    /// Whether [`Self::reserve`] would say something other than "full".
    pub fn may_admit(&self, priority: usize) -> bool {
        let options = &self.settings().options;
        self.gate.refusal(&self.services).is_some() || self.lists.has_room(priority, options)
    }

    pub fn count_refusal(&self) {
        self.counts.rejected.fetch_add(1, Relaxed);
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
            self.end(&mut part, &mut Err(verdict), |_| _ = self.counts.failed.fetch_add(1, SeqCst));
        }
    }

    pub fn close(&self, closure: Closure) {
        self.gate.close(closure);
        self.room.notify();
    }

    pub fn dismiss(&self) {
        self.with_roster(|roster, _, _| roster.is_dismissed = true);
        self.revision.fetch_add(1, SeqCst);
    }

    /// Changes the roster, and acts on what follows from that.
    fn with_roster<R>(&self, change: impl FnOnce(&mut Roster, &QueueOptions, Time) -> R) -> R {
        let mut roster = self.roster.lock();
        let (options, now) = (&self.settings().options, Time::now());
        // Outlives the lock: dropping an error may run a finalizer of the binding's.
        let _displaced = roster.failure.clone();
        let result = change(&mut roster, options, now);
        self.has_vacancy.store(roster.has_vacancy(options, now), SeqCst);
        let verdict = roster.verdict(options, now);
        let is_hopeless = verdict.is_some();
        self.gate.set_unstaffed(verdict);
        self.alarm.ring_by(roster.next_change(options, now));
        drop(roster);
        if is_hopeless {
            self.room.notify();
            self.turn_out_the_hopeless();
        }
        result
    }

    fn time_has_passed(&self) {
        self.with_roster(|_, _, _| ());
        self.crew.get().and_then(Weak::upgrade).inspect(|crew| crew.review());
    }

    #[inline]
    fn end(&self, part: &mut Part, outcome: &mut Outcome, count: impl FnOnce(bool)) {
        // Let go of first: a caller that hears of the end may expect its arguments to be free.
        part.input = Payload::default();
        match part.ticket.take().map(Ticket::end) {
            None => self.conclude(None, outcome, count),
            Some(Some(ending)) => self.conclude(Some(ending), outcome, count),
            Some(None) => {}
        }
    }

    /// Every part ends here. It is counted first, so that a caller finds its own request counted.
    #[inline]
    fn conclude(&self, ending: Option<Ending>, outcome: &mut Outcome, count: impl FnOnce(bool)) {
        if let Err(error) = outcome {
            *error = error.in_queue(&self.name);
            if ending.as_ref().is_none_or(Ending::is_post) {
                self.services.callbacks.report(error.clone());
            }
        }
        count(outcome.is_ok());
        if let Some(ending) = ending {
            ending.publish(mem::replace(outcome, Ok(Payload::default())));
        }
    }

    pub fn accepted(&self) -> u64 {
        let backed_out = self.counts.backed_out.load(SeqCst);
        self.lists.iter().map(WaitList::arrivals).sum::<u64>() - backed_out
    }

    /// Completed and failed.
    pub fn tally(&self) -> (u64, u64) {
        let (completed, failed) = self.roster.lock().tally();
        (completed, failed + self.counts.failed.load(SeqCst))
    }

    pub fn stats(&self) -> QueueStats {
        let (completed, failed) = self.tally();
        let waiting = self.lists.depths(self.settings().options.wait_lists);
        let is_unstaffed = self.gate.is_unstaffed();
        let workers = self.roster.lock().workers();
        QueueStats {
            state: if is_unstaffed { QueueState::Disabled } else { QueueState::Normal },
            waiting,
            parked: 0,
            accepted: self.accepted(),
            completed,
            failed,
            rejected: self.counts.rejected.load(Relaxed),
            workers,
        }
    }
}

impl Source for Workload {
    fn services(&self) -> &Arc<Services> {
        &self.services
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

    fn first_waiting(&self) -> Option<usize> {
        self.lists.iter().position(WaitList::has_entry)
    }

    fn waiting(&self) -> u64 {
        self.lists.iter().map(WaitList::depth).sum()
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
        self.room.has_sleepers()
    }

    fn give_back(&self, part: Part, holds_room: bool) {
        self.lists.of(part.serial).give_back(part, holds_room);
        self.turn_out_the_hopeless();
    }

    fn withdraw(&self, request: &Request, reason: &Error) -> bool {
        // Dropped last: that may run a finalizer of the binding's, while others wait for the end.
        let mut input = Payload::default();
        let Some(ending) = request.withdraw(&mut input) else { return false };
        self.lists.of(request.serial()).note_withdrawal();
        self.room.notify();
        self.fail(Some(ending), reason);
        true
    }

    fn finish(&self, worker: &Worker, part: &mut Part, outcome: &mut Outcome) {
        self.end(part, outcome, |succeeded| worker.tally.count(succeeded));
    }

    fn fail(&self, ending: Option<Ending>, reason: &Error) {
        self.conclude(ending, &mut Err(reason.clone()), |_| {
            _ = self.counts.failed.fetch_add(1, SeqCst)
        });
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
        self.with_roster(|roster, _, now| roster.set_stuck(worker, now, cause));
        // Parts that counted on it to open may need another.
        self.alarm.ring_by(Time::PAST);
    }

    fn left(&self, worker: &Worker, failure: Option<Error>) {
        self.with_roster(|roster, _, now| roster.left(worker, now, failure));
    }
}
