//! Moving a scheduler from one phase to the next: a start, a shutdown, a fork of its host.

use std::mem;
use std::sync::Arc;

use parking_lot::MutexGuard;

use super::declarations::{Declarations, Phase, too_late_to_fork};
use super::shutdown::Run;
use crate::error::{Error, Result, Status};
use crate::os;
use crate::queue::Queue;
use crate::services::Services;
use crate::worker::{Isolation, Settings};

/// What a queue is made from: its name, its code and its options.
type Plan = (String, Isolation, Arc<Settings>);

/// Starts everything or nothing.
pub fn start(
    declarations: &mut MutexGuard<'_, Declarations>,
    services: Arc<Services>,
) -> Result<()> {
    let plans = declarations.plan()?;
    let queues = if plans.iter().any(|(_, isolation, _)| isolation.forks_the_host()) {
        // A template should find the scheduler forked, and unlocked. There is no other thread.
        let before = declarations.enter(Phase::Forked);
        let queues = MutexGuard::unlocked(declarations, || make_queues(&plans, &services));
        declarations.enter(before);
        queues
    } else {
        make_queues(&plans, &services)
    }?;
    for (declared, queue) in declarations.queues.values_mut().zip(&queues) {
        declared.started = Some(queue.clone());
    }
    declarations.enter(Phase::Running(services));
    queues.iter().for_each(|queue| queue.start());
    Ok(())
}

/// Every template is forked before the first thread starts.
fn make_queues(plans: &[Plan], services: &Arc<Services>) -> Result<Vec<Arc<Queue>>> {
    let mut queues = Vec::new();
    let made = plans.iter().try_for_each(|(name, isolation, settings)| {
        Queue::new(name, isolation, settings.clone(), services).map(|queue| queues.push(queue))
    });
    made.and_then(|()| services.timers.start())
        .inspect_err(|_| queues.iter().for_each(|queue| queue.disband()))?;
    Ok(queues)
}

impl Declarations {
    /// Returns the phase that it was in.
    fn enter(&mut self, phase: Phase) -> Phase {
        let before = mem::replace(&mut self.phase, phase);
        self.reroute(|_| true);
        before
    }

    /// Checks that a start can go ahead.
    fn plan(&self) -> Result<Vec<Plan>> {
        if let Phase::Stopped(Some(last)) = &self.phase
            && (self.run(last.clone()).has_workers() || !last.callbacks.wind_down())
        {
            // A new worker beside it would break `max_workers`.
            let message = "a thread is still in a handler or a callback from before the shutdown";
            return Err(Error::new(Status::Shutdown, message));
        }
        for (name, queue) in &self.queues {
            queue.check().map_err(|error| error.in_queue(name))?;
        }
        if let Some((name, _)) = self.queues.iter().find(|(_, it)| it.isolation.forks_the_host()) {
            let count = os::process::other_threads();
            let count = count.map_err(|why| Error::exhausted("a thread count", why))?;
            if count > 0 {
                return Err(too_late_to_fork(name, &format!("it has {count} other thread(s)")));
            }
        }
        let plans = self.queues.iter().map(|(name, queue)| {
            (name.clone(), queue.isolation.clone(), queue.settings(&self.options))
        });
        Ok(plans.collect())
    }

    /// In a forked copy, leaks the run that belongs to the original: its threads are gone, its
    /// locks may be held, and its workers are not ours to stop.
    pub fn notice_fork(&mut self) {
        let (Phase::Running(run) | Phase::Stopping(run) | Phase::Stopped(Some(run))) = &self.phase
        else {
            return;
        };
        if run.are_forked() {
            self.queues.values_mut().for_each(|queue| mem::forget(queue.started.take()));
            mem::forget(self.enter(Phase::Forked));
        }
    }

    /// The run to stop, if there has been one.
    pub fn begin_shutdown(&mut self) -> Result<Option<Run>> {
        let services = match &self.phase {
            Phase::Forked => return Err(Error::forked()),
            Phase::New | Phase::Stopped(None) => {
                self.enter(Phase::Stopped(None));
                return Ok(None);
            }
            Phase::Running(run) | Phase::Stopping(run) | Phase::Stopped(Some(run)) => run.clone(),
        };
        if services.employs_this_thread() {
            let message = "a handler cannot shut down its own scheduler, which would wait for it";
            return Err(Error::new(Status::Deadlock, message));
        }
        self.phase = Phase::Stopping(services.clone());
        Ok(Some(self.run(services)))
    }

    fn run(&self, services: Arc<Services>) -> Run {
        Run { services, queues: self.queues.values().filter_map(|it| it.started.clone()).collect() }
    }

    /// Another thread may have ended this shutdown too, and even have started afresh.
    pub fn end_shutdown(&mut self, services: &Arc<Services>) {
        if matches!(&self.phase, Phase::Stopping(run) if Arc::ptr_eq(run, services)) {
            self.phase = Phase::Stopped(Some(services.clone()));
        }
    }
}
