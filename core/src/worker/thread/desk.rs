//! What a thread worker has in hand, kept where a clock or a shutdown can take it away.

use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{mem, ptr};

use super::Threads;
use crate::error::{Error, Status};
use crate::os::{self, Time};
use crate::port::{ToHost, ToWorker};
use crate::request::{Hold, Request, Serial, Watch, Watcher};
use crate::services::{Alarm, weakly};
use crate::sync::Mutex;
use crate::worker::deferred::{Deferrals, Outlet};
use crate::worker::docket::{Docket, Minder};
use crate::worker::{Part, Source, Worker};

const CLEAR: u64 = 0;
const SEIZED: u64 = 1;
/// Those above this only tell one task from another.
const NO_DEADLINE: u64 = 1 << 63;

/// How long a part waits for an event loop before another worker is turned to.
const TIME_TO_COME: Duration = Duration::from_millis(2);

#[repr(align(128))]
pub struct Desk {
    /// `CLEAR`, `SEIZED`, or the deadline of the task in hand, which differs from that of the next.
    /// Whoever replaces a deadline decides how the task ends.
    task: AtomicU64,
    /// Of the task in hand, or null if that is not a job. `task` publishes it.
    part: AtomicPtr<Part>,
    /// Whether the task in hand is `open`.
    is_opening: AtomicBool,
    /// Held throughout a seizure, so that the worker cannot move on to its next job meanwhile.
    /// It has a token for as long as the worker is stuck.
    seizure: Mutex<Option<Arc<()>>>,
    pub thread: AtomicU64,
    alarm: Alarm,
    /// While the worker is counted as searching but may be busy in its event loop: when to stop
    /// counting it. Whoever replaces a deadline with `CLEAR` takes over the search.
    search: AtomicU64,
    search_alarm: Alarm,
    crew: Weak<Threads>,
    source: Arc<dyn Source>,
    pub worker: Arc<Worker>,
    pub docket: Arc<Docket>,
    pub deferrals: Arc<Deferrals>,
}

/// The [detail](Error::detail) of a thread's time-out, for a binding that can show where it is.
pub struct StuckThread {
    id: u64,
    token: Weak<()>,
}

impl StuckThread {
    /// Its `pthread_t`, if it is still in the same job.
    pub fn id(&self) -> Option<u64> {
        (self.token.strong_count() > 0).then_some(self.id)
    }
}

impl Desk {
    pub fn new(crew: &Threads, worker: Arc<Worker>) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| {
            let docket = Docket::new(crew.source.clone(), worker.clone(), this.clone());
            Self {
                task: CLEAR.into(),
                part: AtomicPtr::default(),
                is_opening: true.into(),
                seizure: Mutex::default(),
                thread: 0.into(),
                alarm: Alarm::new(&crew.source.services().timers, weakly(this, Self::check_clock)),
                search: CLEAR.into(),
                search_alarm: Alarm::new(
                    &crew.source.services().timers,
                    weakly(this, Self::check_search),
                ),
                crew: crew.this.clone(),
                source: crew.source.clone(),
                worker,
                deferrals: Deferrals::new((docket.clone(), crew.this.clone())),
                docket,
            }
        })
    }

    pub fn opened(&self) {
        self.is_opening.store(false, Relaxed);
    }

    /// Runs a task that is due by `deadline`. The flag is false if it was seized meanwhile.
    #[inline]
    pub fn run<R>(
        &self,
        part: Option<&Part>,
        deadline: Time,
        task: impl FnOnce() -> R,
    ) -> (R, bool) {
        self.part.store(part.map_or(ptr::null(), ptr::from_ref).cast_mut(), Relaxed);
        if deadline == Time::NEVER {
            let arrival =
                part.map_or(0, |part| part.serial.arrival() << 6 | part.serial.list() as u64);
            self.task.store(deadline.0 - arrival, Release);
        } else {
            self.task.store(deadline.0, SeqCst);
            self.alarm.ring_by(deadline);
        }
        let unwinding = AbortOnUnwind;
        let epoch = os::fork_epoch();
        let result = task();
        os::process::exit_if_forked_since(epoch);
        let is_ours = self.task.swap(CLEAR, AcqRel) != SEIZED;
        if !is_ours {
            let mut seizure = self.seizure.lock();
            *seizure = None;
            self.source.set_stuck(&self.worker, None);
        }
        mem::forget(unwinding);
        (result, is_ours)
    }

    /// For a lookout that has found work, and is about to call its worker.
    pub fn leave_search(&self) {
        let deadline = Time::now() + TIME_TO_COME;
        self.search.store(deadline.0, SeqCst);
        self.search_alarm.ring_by(deadline);
    }

    /// False if the worker took so long to come that it no longer counts as searching.
    pub fn resume_search(&self) -> bool {
        self.search.swap(CLEAR, SeqCst) != CLEAR
    }

    fn check_search(&self) {
        let take_over = |due| (due != CLEAR && Time(due).has_passed()).then_some(CLEAR);
        match self.search.fetch_update(SeqCst, SeqCst, take_over) {
            Ok(_) => _ = self.crew.upgrade().inspect(|crew| crew.stop_searching()),
            Err(CLEAR) => {}
            Err(deadline) => self.search_alarm.ring_by(Time(deadline)),
        }
    }

    pub fn is_seized(&self) -> bool {
        self.task.load(Relaxed) == SEIZED
    }

    /// Ends the job in hand, if there is one, and those that are deferred.
    pub fn abandon(&self, reason: &Error) {
        self.docket.stop_all(reason);
        let _seizing = self.seizure.lock();
        let seize = |task| (task > SEIZED).then_some(SEIZED);
        if self.task.fetch_update(SeqCst, SeqCst, seize).is_ok() {
            self.fail_job(reason);
        }
    }

    /// Ends the job in hand if it is this one, and says whether it was.
    pub fn cancel(&self, job: Serial, reason: &Error) -> bool {
        let _seizing = self.seizure.lock();
        let seize = |task| (task > SEIZED && self.worker.job() == Some(job)).then_some(SEIZED);
        let is_seized = self.task.fetch_update(SeqCst, SeqCst, seize).is_ok();
        is_seized.then(|| self.fail_job(reason)).is_some()
    }

    /// If the worker is at work, ends its jobs and frees its place.
    pub fn evict(&self, reason: &Error) {
        self.abandon(reason);
        let _seizing = self.seizure.lock();
        if self.is_seized() || self.deferrals.count() > 0 {
            self.source.give_up(&self.worker, reason);
        }
    }

    /// Stops counting on a worker that has not come back from an abandoned task.
    pub fn mark_if_outlasting(&self) {
        let _seizing = self.seizure.lock();
        if self.is_seized() || self.deferrals.count() > 0 {
            let cause = Error::new(Status::Shutdown, "a thread outlasted a shutdown");
            self.source.set_stuck(&self.worker, Some(cause));
        }
    }

    fn check_clock(&self) {
        let mut seizure = self.seizure.lock();
        let seize = |task| (task > SEIZED && Time(task).has_passed()).then_some(SEIZED);
        match self.task.fetch_update(SeqCst, SeqCst, seize) {
            Ok(_) => {
                let settings = self.source.settings();
                let cause = match self.is_opening.load(Relaxed) {
                    true => settings.open_timeout_error(),
                    false => settings.run_timeout_error(),
                };
                let token = Arc::downgrade(seizure.insert(Arc::default()));
                let cause = cause.with_detail(StuckThread { id: self.thread.load(Relaxed), token });
                self.source.set_stuck(&self.worker, Some(cause.clone()));
                let began = self.worker.job().and(self.worker.began());
                began.inspect(|began| self.source.note_run(Time::now().since(*began), 1));
                self.fail_job(&cause);
            }
            Err(CLEAR | SEIZED) => {}
            Err(deadline) if deadline > NO_DEADLINE => {}
            Err(deadline) => self.alarm.ring_by(Time(deadline)),
        }
    }

    /// Call it only with the seizure locked, having just seized the task.
    fn fail_job(&self, reason: &Error) {
        // SAFETY: the worker has lent the part to `run`, which cannot return before it has seen the
        // seizure and waited for that lock.
        let Some(part) = (unsafe { self.part.load(Relaxed).as_ref() }) else { return };
        match part.request() {
            Some(request) => self.source.interrupt(request, reason),
            None => {
                let mut copy =
                    Part { serial: part.serial, input: part.input.clone(), ticket: None };
                self.source.finish(None, &mut copy, &mut Err(reason.clone()));
            }
        }
    }
}

/// A task that unwound would leave the desk pointing at a part that is gone.
struct AbortOnUnwind;

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        std::process::abort();
    }
}

impl Watcher for Desk {
    fn watch(&self, request: &Request, hold: Hold) -> Option<Watch> {
        self.source.watch(&self.worker, request, hold.or_running(self.worker.job()))
    }
}

impl Minder for Weak<Desk> {
    fn tell(&self, news: ToWorker) {
        self.upgrade().inspect(|desk| desk.deferrals.hear(news));
    }

    fn set_unresponsive(&self, cause: Option<Error>) {
        self.upgrade().inspect(|desk| desk.source.set_stuck(&desk.worker, cause));
    }
}

impl Outlet for (Arc<Docket>, Weak<Threads>) {
    fn report(&self, news: ToHost) {
        self.0.hear(news);
    }

    fn rouse(&self) {
        self.1.upgrade().inspect(|crew| crew.idle.wake_all());
    }
}
