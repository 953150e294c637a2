//! What a worker shows of itself to its queue.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{OnceLock, Weak};

use crossbeam_utils::CachePadded;

use super::Part;
use super::docket::Docket;
use crate::options::QueueOptions;
use crate::os::Time;
use crate::request::{Id, IdKey, Serial};
use crate::sync::Mutex;

/// A job that has started, and when it did if it is being timed.
pub type Running = (Serial, Option<Time>);

/// Each has cache lines of its own, since it writes them per job.
#[derive(Default)]
pub struct Worker {
    pub id: u64,
    /// Which of the queue's versions of its code it runs.
    pub generation: u64,
    /// 0 until it is known.
    pub pid: AtomicU32,
    /// One more than the serial of the job that it is running, or 0.
    job: AtomicU64,
    /// When that began, or 0 if it is not being timed.
    began: AtomicU64,
    /// The id of its last job that had one of its own.
    shared_id: Mutex<Option<(Serial, Id)>>,
    /// It has crashed or been killed.
    pub has_died: AtomicBool,
    /// How many deferred jobs it has open.
    pub deferred: AtomicUsize,
    /// Its end is no sign of broken code: it has had a job that its tally does not show, an operator
    /// has killed it, or another worker stands for the same failure.
    pub is_excused: AtomicBool,
    pub docket: OnceLock<Weak<Docket>>,
    /// It will close after the jobs that it has.
    pub is_closing: AtomicBool,
    /// Its waits for requests: those that block its thread, and those of its deferred jobs.
    pub blocking_waits: AtomicUsize,
    pub other_waits: AtomicUsize,
    pub tally: CachePadded<Tally>,
}

impl Worker {
    pub fn new(id: u64, generation: u64) -> Self {
        Self { id, generation, ..Self::default() }
    }

    #[inline]
    pub fn set_job(&self, job: Option<&Part>, began: Option<Time>) {
        if let Some(shared) = job.and_then(|part| Some((part.serial, part.shared_id()?))) {
            *self.shared_id.lock() = Some(shared);
        }
        self.began.store(began.unwrap_or_default().0, Relaxed);
        self.job.store(job.map_or(0, |part| part.serial.0.wrapping_add(1)), Release);
    }

    /// Of one of its jobs.
    pub fn id_of(&self, job: Serial, key: IdKey) -> Id {
        let in_hand = self.shared_id.lock().filter(|(serial, _)| *serial == job).map(|(_, id)| id);
        let deferred = || self.docket.get()?.upgrade()?.shared_id(job);
        in_hand.or_else(deferred).unwrap_or_else(|| key.id(job))
    }

    pub fn began(&self) -> Option<Time> {
        Some(Time(self.began.load(Relaxed))).filter(|began| *began != Time::PAST)
    }

    /// Starts timing its job from now, unless it is being timed.
    pub fn time_job(&self, now: Time) {
        let _ = self.began.compare_exchange(0, now.0, Relaxed, Relaxed);
    }

    /// As [`Self::jobs`], but for those that are overdue.
    pub fn running(&self) -> Vec<Running> {
        let docket = self.docket.get().and_then(Weak::upgrade);
        let mut jobs = docket.map(|docket| docket.running()).unwrap_or_default();
        let in_hand = self.job().filter(|serial| jobs.iter().all(|(other, _)| other != serial));
        jobs.extend(in_hand.map(|serial| (serial, self.began())));
        jobs
    }

    pub fn job(&self) -> Option<Serial> {
        self.job.load(Acquire).checked_sub(1).map(Serial)
    }

    /// The one that it is running, and those that it has deferred.
    pub fn jobs(&self) -> Vec<Serial> {
        let running = self.job();
        let docket = self.docket.get().and_then(Weak::upgrade);
        let mut jobs = docket.map(|docket| docket.serials()).unwrap_or_default();
        jobs.extend(running.filter(|serial| !jobs.contains(serial)));
        jobs
    }

    pub fn is_busy(&self) -> bool {
        self.job().is_some() || self.deferred.load(SeqCst) > 0
    }

    /// Whether it will take another job when its handler returns.
    pub fn takes_more(&self, options: &QueueOptions) -> bool {
        !self.is_closing.load(SeqCst) && self.deferred.load(SeqCst) < options.max_deferred
    }

    /// Whether a request of its own may be keeping it from taking a job.
    pub fn is_blocked(&self, options: &QueueOptions) -> bool {
        let is_held = || self.job().is_some() || !self.takes_more(options);
        self.blocking_waits.load(SeqCst) > 0 || (self.other_waits.load(SeqCst) > 0 && is_held())
    }
}

/// How many parts have ended. It has one writer at a time.
#[derive(Default)]
pub struct Tally {
    completed: AtomicU64,
    failed: AtomicU64,
}

impl Tally {
    #[inline]
    pub fn count(&self, succeeded: bool) {
        let counter = if succeeded { &self.completed } else { &self.failed };
        counter.store(counter.load(Relaxed) + 1, Release);
    }

    /// Completed and failed.
    pub fn read(&self) -> (u64, u64) {
        (self.completed.load(Acquire), self.failed.load(Acquire))
    }
}
