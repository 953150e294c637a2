//! Moving a scheduler from one phase to the next: a start, a shutdown, a fork of its host.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use parking_lot::MutexGuard;

use super::declarations::{Declarations, too_late_to_fork};
use super::notifications::Notifications;
use super::reception::Reception;
use super::registry::Host;
use super::shutdown::has_workers;
use crate::error::{Error, Result, Status};
use crate::function::Lobby;
use crate::options::SchedulerOptions;
use crate::os;
use crate::queue::{Commons, Queue};
use crate::services::Services;
use crate::sync::Mutex;
use crate::worker::{Isolation, Settings};

pub enum Phase {
    New,
    Running(Arc<Run>),
    Stopping(Arc<Run>),
    /// With the last run, if there was one.
    Stopped(Option<Arc<Run>>),
    /// It runs in another process, of which this is a forked copy or a worker.
    Forked,
}

/// What one start of a scheduler made, beside its queues.
pub struct Run {
    pub commons: Arc<Commons>,
    pub notifications: Arc<Notifications>,
    pub reception: Option<Arc<Reception>>,
    /// By function.
    lobbies: Mutex<BTreeMap<String, Arc<Lobby>>>,
}

impl Run {
    pub fn lobby(&self, function: &str) -> Arc<Lobby> {
        let new = || Lobby::new(&self.commons.services);
        self.lobbies.lock().entry(function.to_owned()).or_insert_with(new).clone()
    }

    /// Call it once the routes have the options too.
    pub fn set_limits(&self, options: &SchedulerOptions) {
        self.commons.set_max_in_flight(options.max_in_flight);
        self.commons.kept.set_limit(options.max_kept);
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if !self.commons.services.are_forked() {
            self.lobbies.lock().values().for_each(|lobby| lobby.close());
        }
    }
}

impl Phase {
    /// The present run or the last, or else why there is none.
    pub fn run(&self) -> Result<&Arc<Run>> {
        match self {
            Self::Running(run) | Self::Stopping(run) | Self::Stopped(Some(run)) => Ok(run),
            Self::New => Err(Error::invalid("the scheduler has not been started by its host")),
            Self::Stopped(None) => Err(Error::shut_down()),
            Self::Forked => Err(Error::forked()),
        }
    }
}

pub fn under_way() -> Error {
    Error::new(Status::Shutdown, "a shutdown is under way")
}

pub fn own_shutdown() -> Error {
    let message = "a handler cannot shut down its own scheduler, which would wait for it";
    Error::new(Status::Deadlock, message)
}

/// What a queue is made from: its name, its code and its options.
type Plan = (String, Isolation, Arc<Settings>);

type Queues = Vec<Arc<Queue>>;

/// Starts everything or nothing.
pub fn start(
    declarations: &mut MutexGuard<'_, Declarations>,
    services: Arc<Services>,
    host: Host,
) -> Result<()> {
    let plans = declarations.plan()?;
    os::reserve_standard_streams();
    os::has_memory_in_reserve();
    declarations.stalled.set_limit(declarations.options.max_stalled);
    let scheduler = host.0.clone();
    let commons = Commons::new(services, host, &declarations.stalled);
    let notifications = Notifications::new(&commons.services, commons.kept.clone());
    let queues = if plans.iter().any(|(_, isolation, _)| isolation.forks_the_host()) {
        // A template should find the scheduler forked, and unlocked.
        let before = declarations.enter(Phase::Forked);
        let queues = MutexGuard::unlocked(declarations, || make_queues(&plans, &commons));
        declarations.enter(before);
        queues
    } else {
        make_queues(&plans, &commons)
    }?;
    let name = scheduler.upgrade().and_then(|it| it.name.clone());
    let reception = name.filter(|_| declarations.options.listen);
    let reception = reception.map(|name| Reception::open(&name, scheduler, &commons.services));
    let reception = reception.transpose().inspect_err(|_| {
        queues.iter().for_each(|queue| queue.disband());
        commons.services.reactor.stop();
        commons.services.timers.stop();
    })?;
    for (declared, queue) in declarations.queues.values_mut().zip(&queues) {
        declared.started = Some(queue.clone());
    }
    let run = Run { commons, notifications, reception, lobbies: Mutex::default() };
    run.set_limits(&declarations.options);
    declarations.enter(Phase::Running(run.into()));
    queues.iter().for_each(|queue| queue.start());
    Ok(())
}

/// Every template is forked before the first thread starts.
fn make_queues(plans: &[Plan], commons: &Arc<Commons>) -> Result<Queues> {
    let mut queues = Vec::new();
    let made = plans.iter().try_for_each(|(name, isolation, settings)| {
        Queue::new(name, isolation, settings.clone(), commons).map(|queue| queues.push(queue))
    });
    made.and_then(|()| commons.services.timers.start())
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
            && (has_workers(&self.started()) || !last.commons.services.callbacks.wind_down())
        {
            // A new worker beside it would break `max_workers`.
            let message = "a thread is still in a handler or a callback from before the shutdown";
            return Err(Error::new(Status::Shutdown, message));
        }
        self.check()?;
        if let Some((name, _)) = self.queues.iter().find(|(_, it)| it.isolation.needs_lone_thread())
        {
            let count = os::process::other_threads();
            let count = count.map_err(|why| Error::exhausted("a thread count", why))?;
            if count > 0 {
                return Err(too_late_to_fork(name, &format!("it has {count} other thread(s)")));
            }
        }
        let plans = self
            .queues
            .iter()
            .map(|(name, queue)| (name.clone(), queue.isolation.clone(), self.settings(queue)));
        Ok(plans.collect())
    }

    /// In a forked copy, leaks the run that belongs to the original: its threads are gone, its
    /// locks may be held, and its workers are not ours to stop.
    pub fn notice_fork(&mut self) {
        if self.phase.run().is_ok_and(|run| run.commons.services.are_forked()) {
            self.queues.values_mut().for_each(|queue| mem::forget(queue.started.take()));
            mem::forget(mem::take(&mut self.stalled));
            mem::forget(self.enter(Phase::Forked));
        }
    }

    /// The run to stop and its queues, if there has been one.
    pub fn begin_shutdown(&mut self) -> Result<Option<(Arc<Run>, Queues)>> {
        if matches!(self.phase, Phase::New | Phase::Stopped(None)) {
            self.enter(Phase::Stopped(None));
            return Ok(None);
        }
        let run = self.phase.run()?.clone();
        if run.commons.services.employs_this_thread() {
            return Err(own_shutdown());
        }
        self.phase = Phase::Stopping(run.clone());
        // What they have accepted is to be finished too.
        self.resume_all();
        Ok(Some((run, self.started())))
    }

    pub fn started(&self) -> Queues {
        self.queues.values().filter_map(|it| it.started.clone()).collect()
    }

    /// Another thread may have ended this shutdown too, and even have started afresh.
    pub fn end_shutdown(&mut self, ended: &Arc<Run>) {
        if matches!(&self.phase, Phase::Stopping(run) if Arc::ptr_eq(run, ended)) {
            self.phase = Phase::Stopped(Some(ended.clone()));
        }
    }
}
