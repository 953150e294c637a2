//! What a thread worker has in hand, kept where a clock or a shutdown can take it away.

use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_utils::atomic::AtomicCell;

use crate::error::{Error, Status};
use crate::os::{self, Time};
use crate::request::Request;
use crate::services::{Alarm, weakly};
use crate::sync::Mutex;
use crate::worker::{Source, Worker};

const CLEAR: u64 = 0;
const SEIZED: u64 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Opening,
    Working,
    Closing,
}

#[repr(align(128))]
pub struct Desk {
    /// `CLEAR`, `SEIZED`, or the deadline of the task in hand. Whoever replaces a deadline decides
    /// how the task ends.
    task: AtomicU64,
    request: AtomicCell<Option<Request>>,
    stage: AtomicU8,
    /// Held throughout a seizure, so that the worker cannot move on to its next job meanwhile.
    seizure: Mutex<()>,
    alarm: Alarm,
    source: Arc<dyn Source>,
    pub worker: Arc<Worker>,
}

impl Desk {
    pub fn new(source: Arc<dyn Source>, worker: Arc<Worker>) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            task: CLEAR.into(),
            request: AtomicCell::new(None),
            stage: (Stage::Opening as u8).into(),
            seizure: Mutex::default(),
            alarm: Alarm::new(&source.services().timers, weakly(this, Self::check_clock)),
            source,
            worker,
        })
    }

    pub fn enter(&self, stage: Stage) {
        self.stage.store(stage as u8, Relaxed);
    }

    /// Runs a task under a limit. The flag is false if it was seized meanwhile.
    #[inline]
    pub fn run<R>(
        &self,
        request: Option<&Request>,
        limit: Option<Duration>,
        task: impl FnOnce() -> R,
    ) -> (R, bool) {
        if request.is_some() {
            self.request.store(request.cloned());
        }
        if let Some(limit) = limit {
            let deadline = Time::now() + limit;
            self.task.store(deadline.0, SeqCst);
            self.alarm.ring_by(deadline);
        } else {
            self.task.store(Time::NEVER.0, Release);
        }
        let epoch = os::fork_epoch();
        let result = task();
        os::process::exit_if_forked_since(epoch);
        let is_ours = self.task.swap(CLEAR, AcqRel) != SEIZED;
        if !is_ours {
            let _over = self.seizure.lock();
            self.source.set_stuck(&self.worker, None);
        }
        if request.is_some() {
            self.request.take();
        }
        (result, is_ours)
    }

    pub fn is_seized(&self) -> bool {
        self.task.load(Relaxed) == SEIZED
    }

    /// Ends the job in hand, if there is one.
    pub fn abandon(&self, reason: &Error) {
        let _seizing = self.seizure.lock();
        let seize = |task| (task > SEIZED).then_some(SEIZED);
        if self.task.fetch_update(SeqCst, SeqCst, seize).is_ok() {
            self.fail_job(reason);
        }
    }

    /// Stops counting on a worker that has not come back from an abandoned task.
    pub fn give_up(&self) {
        let _seizing = self.seizure.lock();
        if self.is_seized() {
            let cause = Error::new(Status::Shutdown, "a thread outlasted a shutdown");
            self.source.set_stuck(&self.worker, Some(cause));
        }
    }

    fn check_clock(&self) {
        let _seizing = self.seizure.lock();
        let seize = |task| (task > SEIZED && Time(task).has_passed()).then_some(SEIZED);
        match self.task.fetch_update(SeqCst, SeqCst, seize) {
            Ok(_) => {
                let settings = self.source.settings();
                let cause = match self.is_in(Stage::Opening) {
                    true => settings.open_timeout_error(),
                    false => settings.run_timeout_error(),
                };
                self.source.set_stuck(&self.worker, Some(cause.clone()));
                self.fail_job(&cause);
            }
            Err(CLEAR | SEIZED) => {}
            Err(deadline) => self.alarm.ring_by(Time(deadline)),
        }
    }

    fn fail_job(&self, reason: &Error) {
        if self.is_in(Stage::Working) {
            match self.request.take() {
                Some(request) => self.source.interrupt(&request, reason),
                None => self.source.fail(None, reason),
            }
        }
    }

    fn is_in(&self, stage: Stage) -> bool {
        self.stage.load(Relaxed) == stage as u8
    }
}
