//! One worker process as the host sees it: its channel, and the parts that it has been sent.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::channel::{HostEnd, SLOTS};
use super::deaths::Sentence;
use super::spare::Child;
use crate::error::Error;
use crate::options::QueueOptions;
use crate::os::Time;
use crate::port::{Line, ToWorker};
use crate::request::{Force, Outcome, Serial};
use crate::worker::docket::Docket;
use crate::worker::sampler::{Sampler, TINY_JOB};
use crate::worker::{Part, Settings, Source, Worker};

/// A worker is sent about this much work at a time: enough to outlast a wake-up of the host.
const WORK_AHEAD: Duration = Duration::from_micros(400);

/// Between jobs shorter than this, waiting for the host would show.
const SHORT_JOB: Duration = Duration::from_micros(1500);

/// A job that is this much longer than usual may be an exception.
const OUTLIER: Duration = Duration::from_micros(20);

/// A job shorter than this takes less time than posting it does.
const FLEETING_JOB: Duration = Duration::from_nanos(150);

/// A reply cannot say that its job took longer than this.
const LONGEST_TOLD: Duration = Duration::from_nanos(u32::MAX as u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Opening,
    Open,
    /// Finishing its last job, then closing.
    Leaving,
    Killed,
}

pub struct Seat {
    pub worker: Arc<Worker>,
    pub child: Child,
    pub channel: HostEnd,
    pub line: Arc<Line>,
    pub docket: Arc<Docket>,
    pub stage: Stage,
    /// Oldest first, as in the channel. The first is running or about to, and has given up its
    /// room in the wait list. The others are *ahead*, and still count as waiting.
    pub flights: VecDeque<Part>,
    /// The most flights that it should have.
    window: usize,
    /// What that is to grow to.
    widest: usize,
    /// A recent mean, once it has had a job.
    job_time: Option<Duration>,
    /// The same, slower to rise.
    usual_time: Option<Duration>,
    sampler: Sampler,
    pub slow_threshold: Option<Duration>,
    /// Those who wait to hear where it is.
    pub askers: Vec<Arc<OnceLock<String>>>,
    /// How many jobs the docket has, and how many flights `max_deferred` leaves room for.
    pub deferred: usize,
    places: usize,
    /// It has deferred a job, so it may be at work when it has no flight.
    pub defers: bool,
    /// It left a flight unclaimed, and gets no other until it has answered a probe.
    pub is_away: bool,
    /// When to kill it if this flight is still its oldest, and why.
    pub reprieve: Option<(Serial, Time, Error)>,
    /// The pump's count of parts sent, when this worker last replied and was last sent a part.
    pub replied_at: u64,
    pub fed_at: u64,
    /// It has replied since the last patrol.
    pub is_lively: bool,
    /// When the host first saw the oldest flight unclaimed, or claimed.
    pub seen: Option<(bool, Time)>,
    /// For opening, closing or dying.
    pub deadline: Time,
    /// Why it could not open.
    pub failure: Option<Error>,
    /// From its killing until its jobs have ended.
    pub sentence: Option<Sentence>,
    /// Its private memory once it had loaded its code. Its word is taken once.
    pub first_memory: Option<u64>,
}

impl Seat {
    pub fn new(
        worker: Arc<Worker>,
        child: Child,
        channel: HostEnd,
        line: Arc<Line>,
        docket: Arc<Docket>,
        options: &QueueOptions,
    ) -> Self {
        Self {
            worker,
            child,
            channel,
            line,
            docket,
            stage: Stage::Opening,
            flights: VecDeque::new(),
            window: 1,
            widest: 1,
            job_time: None,
            usual_time: None,
            sampler: Sampler::default(),
            askers: Vec::new(),
            slow_threshold: options.slow_threshold,
            deferred: 0,
            places: SLOTS,
            defers: false,
            is_away: false,
            reprieve: None,
            replied_at: 0,
            fed_at: u64::MAX,
            is_lively: false,
            seen: None,
            deadline: Time::after(options.open_timeout),
            failure: None,
            sentence: None,
            first_memory: None,
        }
    }

    #[inline]
    pub fn is_free(&self) -> bool {
        self.stage == Stage::Open && self.flights.is_empty() && self.places > 0
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.stage == Stage::Open && self.flights.len() < self.window.min(self.places)
    }

    /// Whether it has a flight that it may yet answer.
    pub fn has_job(&self) -> bool {
        !self.flights.is_empty() && self.stage != Stage::Killed
    }

    /// Whether its jobs are tiny, and its channel is less than half full.
    #[inline]
    pub fn has_slack(&self) -> bool {
        self.window == SLOTS && self.flights.len() < SLOTS / 2 && !self.defers
    }

    /// Whether its jobs are tiny, and many are waiting ahead.
    #[inline]
    pub fn is_flooded(&self) -> bool {
        self.window == SLOTS && self.flights.len() >= SLOTS / 16 && !self.defers
    }

    #[inline]
    pub fn outruns_host(&self) -> bool {
        self.job_time.is_some_and(|job_time| job_time < FLEETING_JOB)
    }

    /// Whether it has a flight that it may be too busy with deferred jobs to claim.
    #[inline]
    pub fn may_be_away(&self) -> bool {
        self.defers && !self.flights.is_empty() && !self.channel.is_claimed(0)
    }

    pub fn mark_away(&mut self, source: &dyn Source, settings: &Settings) {
        self.is_away = true;
        self.count_places(source, settings);
        self.line.tell(ToWorker::Probe);
    }

    /// Call it when the docket, the settings or `is_away` have changed.
    pub fn count_places(&mut self, source: &dyn Source, settings: &Settings) {
        if self.defers {
            self.deferred = self.worker.deferred.load(SeqCst);
            let left = settings.options.max_deferred.saturating_sub(self.deferred);
            self.places = if self.is_away { 0 } else { left };
            self.recall(source, self.places);
        }
    }

    /// Moves the oldest flight to the docket.
    pub fn defer(&mut self, source: &dyn Source, settings: &Settings, began: Option<Time>) {
        if let Some(part) = self.flights.pop_front() {
            let began = began.unwrap_or(Time::NEVER).min(Time::now());
            let (serial, deadline) = (part.serial, began + settings.options.run_timeout);
            self.docket.admit(serial, Some(part), Some(began), deadline);
            if let Some((_, _, reason)) = self.reprieve.take_if(|(it, ..)| *it == serial) {
                self.docket.stop(serial, &reason, Force::Kill);
            }
            self.promote(source);
            self.defers = true;
            self.count_places(source, settings);
        }
    }

    /// The wait list of its newest flight, if that one is ahead.
    #[inline]
    pub fn list_ahead(&self) -> Option<usize> {
        self.flights.back().filter(|_| self.flights.len() > 1).map(|part| part.serial.list())
    }

    #[inline]
    pub fn send(&mut self, source: &dyn Source, mut part: Part, is_timed: bool) {
        if let Err(cause) = self.channel.offer(&part, is_timed) {
            source.release_room(part.serial);
            let error = Error::exhausted("memory for the input", cause);
            return source.finish(Some(&self.worker), &mut part, &mut Err(error));
        }
        self.flights.push_back(part);
        if self.flights.len() == 1 {
            self.promote(source);
        }
    }

    /// Ends the oldest flight.
    #[inline]
    pub fn land(&mut self, source: &dyn Source, outcome: &mut Outcome) {
        if let Some(part) = &mut self.flights.pop_front() {
            self.promote(source);
            source.finish(Some(&self.worker), part, outcome);
        }
    }

    /// The oldest flight has ended, and its reply may say how long it `took`.
    #[inline]
    pub fn note_run(&mut self, source: &dyn Source, took: Option<Duration>) {
        let is_due = self.sampler.is_due();
        if let Some(took) = took.filter(|took| is_due || *took >= 10 * TINY_JOB) {
            let took = if took < LONGEST_TOLD { took } else { self.time_at_work().max(took) };
            source.note_run(took, self.sampler.note(took, 10 * TINY_JOB, 127));
        }
    }

    pub fn time_at_work(&self) -> Duration {
        self.worker.began().map(|began| Time::now().since(began)).unwrap_or_default()
    }

    #[inline]
    fn promote(&mut self, source: &dyn Source) {
        self.seen = None;
        let Some(oldest) = self.flights.front() else { return self.worker.set_job(None, None) };
        let is_timed = self.slow_threshold.is_some()
            || self.job_time.is_none_or(|job_time| job_time >= 10 * TINY_JOB);
        let began = is_timed.then(Time::now);
        self.worker.set_job(Some(oldest), began);
        oldest.note_wait(source);
        if let Some((began, threshold)) = began.zip(self.slow_threshold) {
            source.note_start(began, threshold);
        }
        source.release_room(oldest.serial);
    }

    /// Gives back the flights from place `keep` on, as far as the worker has not claimed them.
    pub fn recall(&mut self, source: &dyn Source, keep: usize) {
        while self.flights.len() > keep && self.channel.revoke_newest() {
            let part = self.flights.pop_back().expect("it has more than `keep`");
            source.give_back(part, !self.flights.is_empty());
        }
        if self.flights.is_empty() {
            self.promote(source);
        }
    }

    /// The job is taking longer than its predecessors: nothing should wait behind it.
    pub fn relieve(&mut self, source: &dyn Source) {
        self.window = 1;
        self.recall(source, 1);
    }

    /// For each reply. The window shrinks at once and grows by doubling.
    #[inline]
    pub fn adapt(&mut self, took: Option<Duration>) {
        took.inspect(|took| self.note_job_time(*took));
        self.window = self.widest.min(2 * self.window);
    }

    /// One long job among short ones does not close the window: what waits behind it is recalled.
    fn note_job_time(&mut self, took: Duration) {
        let job_time = *self.job_time.insert((3 * self.job_time.unwrap_or_default() + took) / 4);
        let usual = self.usual_time.map_or(took, |it| (7 * it + took.min(8 * it + OUTLIER)) / 8);
        let usual = *self.usual_time.insert(usual.min(job_time));
        let fitting = WORK_AHEAD.as_nanos() as usize / (usual.as_nanos() as usize).max(1);
        let least = if job_time < SHORT_JOB { 2 } else { 1 };
        self.widest = fitting.clamp(least, SLOTS);
    }
}
