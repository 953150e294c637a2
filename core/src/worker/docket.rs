//! Deferred jobs, on the host's side: their parts, their clocks, and whether their worker responds.
//!
//! A clock or a cancel ends one job's request and tells the job. If it was a forced cancel or
//! `run_timeout`, the job is *overdue* until the worker finishes it. While any is, the worker is
//! probed. It is *unresponsive* if for [`PATIENCE`] it has neither come back for its next job nor
//! been running one, or if overdue jobs alone have kept it from taking more or from closing.

use std::sync::atomic::Ordering::{Release, SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;

use super::sampler::{Sampler, time_since};
use super::{Part, Running, Source, Worker};
use crate::error::{Error, Status};
use crate::os::Time;
use crate::port::{ToHost, ToWorker};
use crate::request::{Force, Id, Outcome, Serial};
use crate::services::{Alarm, TimerKey, weakly};
use crate::sync::Mutex;

pub const PATIENCE: Duration = Duration::from_secs(1);

/// Deferred jobs overlap, so few are timed while they are shorter than this.
const SPACING: Duration = Duration::from_millis(2);

/// What differs between a thread and a process. It is never called with the docket locked.
pub trait Minder: Send + Sync {
    fn tell(&self, news: ToWorker);

    /// The worker is unresponsive since a job ended with `cause`, or with `None` it has come back.
    fn set_unresponsive(&self, cause: Option<Error>);
}

pub struct Docket {
    this: Weak<Self>,
    source: Arc<dyn Source>,
    worker: Arc<Worker>,
    minder: Box<dyn Minder>,
    state: Mutex<State>,
    alarm: Alarm,
}

#[derive(Default)]
struct State {
    jobs: HashMap<Serial, OpenJob>,
    overdue: usize,
    /// When the last job became overdue, and why.
    last_overdue: Option<(Time, Error)>,
    /// When the oldest unanswered probe was sent.
    probed_at: Option<Time>,
    is_unresponsive: bool,
    emptied_at: Time,
    sampler: Sampler,
}

struct OpenJob {
    /// `None` once its request has ended.
    part: Option<Part>,
    began: Option<Time>,
    run_timeout: Option<TimerKey>,
    is_overdue: bool,
}

impl Docket {
    pub fn new(
        source: Arc<dyn Source>,
        worker: Arc<Worker>,
        minder: impl Minder + 'static,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| {
            let _ = worker.docket.set(this.clone());
            let alarm = Alarm::new(&source.services().timers, weakly(this, Self::check_worker));
            let (this, minder, state) = (this.clone(), Box::new(minder), Mutex::default());
            Self { this, source, worker, minder, state, alarm }
        })
    }

    /// Takes over a job whose handler has returned. `part` is `None` if a clock has seized it.
    pub fn admit(&self, serial: Serial, part: Option<Part>, began: Option<Time>, deadline: Time) {
        let mut state = self.state.lock();
        // Under the lock: a stop ends the request and then looks here, so one of us tells the job.
        let has_ended =
            part.as_ref().is_none_or(|it| it.request().is_some_and(|it| !it.is_taken()));
        let run_timeout = (deadline != Time::NEVER).then(|| self.start_clock(serial, deadline));
        let began = began.or(state.sampler.is_due().then(Time::now));
        state.jobs.insert(serial, OpenJob { part, began, run_timeout, is_overdue: false });
        self.worker.is_excused.store(true, Release);
        self.worker.deferred.store(state.jobs.len(), Release);
        drop(state);
        if has_ended {
            self.minder.tell(ToWorker::Told(serial));
        }
    }

    fn start_clock(&self, serial: Serial, deadline: Time) -> TimerKey {
        let this = self.this.clone();
        self.source.services().timers.at(deadline, move || {
            if let Some(this) = this.upgrade() {
                this.stop(serial, &this.source.settings().run_timeout_error(), Force::Kill);
            }
        })
    }

    /// Ends the job's request and tells the job. False if it is not here.
    pub fn stop(&self, serial: Serial, reason: &Error, force: Force) -> bool {
        let mut state = self.state.lock();
        let Some(job) = state.jobs.get_mut(&serial) else { return false };
        if force == Force::None {
            return true;
        }
        let (part, mut displaced) = (job.part.take(), None);
        if let Some(began) = job.began.take_if(|_| reason.status() == Status::RunTimeout) {
            self.source.note_run(time_since(began), 1);
        }
        if force == Force::Kill && !std::mem::replace(&mut job.is_overdue, true) {
            state.overdue += 1;
            displaced = state.last_overdue.replace((Time::now(), reason.clone()));
            self.alarm.ring_by(Time::PAST);
        }
        drop((state, displaced));
        if let Some(mut part) = part {
            self.source.finish(None, &mut part, &mut Err(reason.clone()));
            self.minder.tell(ToWorker::Told(serial));
        }
        true
    }

    pub fn stop_all(&self, reason: &Error) {
        self.serials().into_iter().for_each(|serial| _ = self.stop(serial, reason, Force::Kill));
    }

    pub fn hear(&self, news: ToHost) {
        match news {
            ToHost::Finished(serial, outcome) => return self.finish(serial, outcome),
            ToHost::Retiring => self.worker.is_closing.store(true, SeqCst),
            ToHost::Here => self.state.lock().probed_at = None,
        }
        self.acquit();
    }

    pub fn is_unresponsive(&self) -> bool {
        self.state.lock().is_unresponsive
    }

    pub fn serials(&self) -> Vec<Serial> {
        self.state.lock().jobs.keys().copied().collect()
    }

    pub fn shared_id(&self, job: Serial) -> Option<Id> {
        self.state.lock().jobs.get(&job)?.part.as_ref()?.shared_id()
    }

    /// Its jobs that are not overdue.
    pub fn running(&self) -> Vec<Running> {
        let state = self.state.lock();
        let running = state.jobs.iter().filter(|(_, job)| !job.is_overdue);
        running.map(|(serial, job)| (*serial, job.began)).collect()
    }

    /// Since when it has had no job open, if it has none.
    pub fn empty_since(&self) -> Option<Time> {
        let state = self.state.lock();
        state.jobs.is_empty().then_some(state.emptied_at)
    }

    fn finish(&self, serial: Serial, mut outcome: Outcome) {
        let mut state = self.state.lock();
        let Some(job) = state.jobs.remove(&serial) else { return };
        state.overdue -= usize::from(job.is_overdue);
        if let Some(took) = job.began.map(time_since) {
            self.source.note_run(took, state.sampler.note(took, SPACING, 15));
        }
        if state.jobs.is_empty() {
            state.emptied_at = Time::now();
        }
        self.worker.deferred.store(state.jobs.len(), Release);
        let was_unresponsive = state.is_unresponsive;
        drop(state);
        job.run_timeout.inspect(|key| self.source.services().timers.cancel(*key));
        if let Some(mut part) = job.part {
            self.source.finish(None, &mut part, &mut outcome);
        }
        if was_unresponsive {
            self.acquit();
        }
    }

    /// Since when the worker has not responded, if it has an overdue job and has not.
    fn silent_since(&self, state: &State) -> Option<Time> {
        let (last_overdue, _) = state.last_overdue.as_ref().filter(|_| state.overdue > 0)?;
        let takes_more = self.worker.takes_more(&self.source.settings().options);
        match state.overdue == state.jobs.len() && !takes_more {
            true => Some(*last_overdue),
            false => state.probed_at.filter(|_| self.worker.job().is_none()),
        }
    }

    fn check_worker(&self) {
        let (now, mut state) = (Time::now(), self.state.lock());
        if state.overdue == 0 || state.is_unresponsive {
            return;
        }
        let silent_since = self.silent_since(&state);
        if silent_since.is_some_and(|since| since + PATIENCE <= now) {
            let cause = state.last_overdue.as_ref().map(|(_, cause)| cause.clone());
            drop(state);
            self.minder.set_unresponsive(cause);
            self.state.lock().is_unresponsive = true;
            // It may have come back just now.
            return self.acquit();
        }
        // A job that is running has clocks of its own, and its time is not held against the worker.
        let probed_at = state.probed_at.filter(|_| self.worker.job().is_none());
        state.probed_at = probed_at.or(Some(now));
        drop(state);
        self.alarm.ring_by(silent_since.unwrap_or(now) + PATIENCE);
        self.minder.tell(ToWorker::Probe);
    }

    fn acquit(&self) {
        let mut state = self.state.lock();
        if state.is_unresponsive && self.silent_since(&state).is_none() {
            state.is_unresponsive = false;
            drop(state);
            self.minder.set_unresponsive(None);
            self.alarm.ring_by(Time::PAST);
        }
    }
}

impl Drop for Docket {
    fn drop(&mut self) {
        let timers = &self.source.services().timers;
        let state = self.state.lock();
        state.jobs.values().filter_map(|job| job.run_timeout).for_each(|key| timers.cancel(key));
    }
}
