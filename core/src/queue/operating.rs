//! What an operator does to a queue: ending a worker or seeing where it is, cancelling what waits,
//! and giving it new code.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::Queue;
use crate::error::{Error, Result, Status};
use crate::os::Time;
use crate::sync::{Patience, poll};
use crate::worker::{Isolation, Source, Worker};

/// Naming the frames of a large program takes a while the first time.
const TIME_FOR_STACK: Duration = Duration::from_secs(5);

impl Queue {
    pub fn kill(&self, worker_id: u64) -> Result<()> {
        let worker = self.worker(worker_id)?;
        worker.is_excused.store(true, SeqCst);
        worker.has_died.store(true, SeqCst);
        self.crew.kill(&worker);
        self.crew.review();
        Ok(())
    }

    /// Where a worker is now: a line for each frame, most recent call first.
    pub fn stack(&self, worker_id: u64, patience: &dyn Patience) -> Result<String> {
        let worker = self.worker(worker_id)?;
        let answer = self.crew.ask_for_stack(&worker)?;
        poll(patience, Time::now() + TIME_FOR_STACK, || answer.get().is_some())?;
        let silent = || {
            let message = format_args!(
                "worker {worker_id} does not say where it is: it is starting or stopped, or blocks \
                 signals; try gdb -p {}",
                worker.pid.load(SeqCst)
            );
            Error::new(Status::RequestTimeout, message)
        };
        answer.get().filter(|stack| !stack.is_empty()).cloned().ok_or_else(silent)
    }

    fn worker(&self, id: u64) -> Result<Arc<Worker>> {
        let workers = self.workload.roster.lock().members();
        workers.iter().find(|worker| worker.id == id).cloned().ok_or_else(|| {
            let ids: Vec<_> = workers.iter().map(|worker| worker.id).collect();
            Error::new(Status::NotFound, format_args!("there is no worker {id} among {ids:?}"))
        })
    }

    /// Cancels what is waiting. It can spare the first parts if there are places for them: those
    /// wait only for a worker to start or wake, and to their callers they are as good as running.
    pub fn cancel_waiting(&self, spares_the_first: bool) {
        let (workload, settings) = (&self.workload, self.settings());
        let has_places = spares_the_first && !settings.is_paused;
        let places = if has_places { settings.options.max_workers as u64 } else { 0 };
        self.crew.with_none_ahead(&mut || {
            let free = places.saturating_sub(workload.started_parts());
            let spared: Vec<_> = (0..free).map_while(|_| workload.take()).collect();
            while let Some(mut part) = workload.take() {
                workload.release_room(part.serial);
                workload.finish(None, &mut part, &mut Err(Error::cancelled().clone()));
            }
            spared.into_iter().for_each(|part| workload.give_back(part, true));
        });
        self.crew.review();
    }

    /// Waits for any other reload, and replaces every worker with one that runs what `code` gives
    /// then. `adopt` gets that if it is in force in the end, as it may be even though `patience`
    /// was interrupted.
    pub fn reload(
        &self,
        code: impl FnOnce() -> Result<Isolation>,
        patience: &dyn Patience,
        adopt: impl FnOnce(Isolation),
    ) -> Result<()> {
        self.await_step(patience, || (!self.is_reloading.swap(true, SeqCst)).then_some(Ok(())))?;
        let outcome = code().and_then(|code| {
            let generation = self.workload.roster.lock().begin_rollout();
            self.crew.load(generation, &code);
            let outcome = self.roll_out(generation, patience);
            if self.workload.rearrange(|roster, _| roster.end_rollout()) {
                adopt(code);
            }
            self.crew.review();
            outcome
        });
        self.is_reloading.store(false, SeqCst);
        outcome
    }

    fn roll_out(&self, generation: u64, patience: &dyn Patience) -> Result<()> {
        let settings = self.settings();
        let deadline = Time::after(settings.options.open_timeout);
        let is_late = || deadline.has_passed().then(|| Err(settings.open_timeout_error()));
        let rejected = |cause: Error| match cause.status() {
            Status::NoWorker | Status::Shutdown => cause,
            _ => cause.keeping_old_code(),
        };
        self.await_step(patience, || {
            Some(self.crew.has_loaded(generation).or_else(is_late)?.map_err(rejected))
        })?;
        self.await_step(patience, || {
            let ended = self.workload.rearrange(|roster, options| roster.advance_rollout(options));
            self.crew.review();
            Some(ended?.map_err(rejected))
        })
    }

    /// Polls until `step` has an outcome, or the workers are dismissed.
    fn await_step<T: Send>(
        &self,
        patience: &dyn Patience,
        step: impl Fn() -> Option<Result<T>> + Sync,
    ) -> Result<T> {
        let mut outcome = None;
        poll(patience, Time::NEVER, || {
            let is_dismissed = self.workload.roster.lock().is_dismissed;
            outcome = if is_dismissed { Some(Err(Error::shut_down())) } else { step() };
            outcome.is_some()
        })?;
        outcome.expect("there was no deadline")
    }
}
