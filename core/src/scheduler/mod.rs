//! A scheduler: the queues and functions that its host declares, and starting them.

mod declarations;
mod phases;
mod shutdown;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;
use std::{mem, thread};

use parking_lot::{Mutex, MutexGuard};

use crate::error::{Error, Result, Status};
use crate::function::Function;
use crate::os;
use crate::services::{Binding, Services};
use crate::stats::Stats;
use crate::sync::{Patience, Uninterrupted};
use crate::worker::Isolation;
use declarations::{Declarations, Phase};
pub use shutdown::Shutdown;

/// Enough for another thread of a forked copy to finish noticing the fork.
const TRIES_AFTER_FORK: usize = 20;

pub struct Scheduler {
    declarations: Mutex<Declarations>,
    /// The fork epoch in which the declarations were last locked.
    epoch: AtomicU32,
    binding: Arc<dyn Binding>,
}

impl Scheduler {
    pub fn new(name: Option<&str>, binding: impl Binding + 'static) -> Result<Self> {
        name.map(|name| declarations::check_name("scheduler", name)).transpose()?;
        os::process::count_forks();
        let epoch = os::fork_epoch().into();
        Ok(Self { declarations: Mutex::default(), epoch, binding: Arc::new(binding) })
    }

    fn declarations(&self) -> Result<MutexGuard<'_, Declarations>> {
        for _ in 0..TRIES_AFTER_FORK {
            if self.epoch.load(Acquire) == os::fork_epoch() {
                return Ok(self.declarations.lock());
            }
            if let Some(mut declarations) = self.declarations.try_lock() {
                declarations.notice_fork();
                self.epoch.store(os::fork_epoch(), Release);
                return Ok(declarations);
            }
            thread::sleep(Duration::from_millis(1));
        }
        // It was locked at the fork, so it is half changed and stays locked.
        Err(Error::forked())
    }

    /// Adds a queue and the function of the same name, with options of either kind.
    pub fn add_queue(
        &self,
        name: &str,
        isolation: Isolation,
        options: &[(&str, &str)],
    ) -> Result<()> {
        self.declarations()?.add_queue(name, isolation, options)
    }

    pub fn add_function(
        &self,
        name: &str,
        queues: &[&str],
        options: &[(&str, &str)],
    ) -> Result<()> {
        self.declarations()?.add_function(name, queues, options)
    }

    /// Replaces a queue's code, from the next time that the scheduler starts.
    pub fn set_isolation(&self, queue: &str, isolation: Isolation) -> Result<()> {
        self.declarations()?.queue(queue).map(|declared| declared.isolation = isolation)
    }

    pub fn lookup(&self, name: &str) -> Result<Arc<Function>> {
        self.declarations()?.lookup(name)
    }

    /// Changes options of a queue, a function or, with no target, the scheduler: all or none.
    pub fn set(&self, target: Option<&str>, options: &[(&str, &str)]) -> Result<()> {
        self.declarations()?.set(target, options)
    }

    /// Starts the scheduler if it is not running: for the first time, after a shutdown, or in a
    /// forked copy of its host.
    pub fn start(&self) -> Result<()> {
        let mut declarations = self.declarations()?;
        match declarations.phase {
            Phase::Running(_) => Ok(()),
            Phase::Stopping(_) => Err(Error::new(Status::Shutdown, "a shutdown is under way")),
            _ => phases::start(&mut declarations, Services::new(self.binding.clone())),
        }
    }

    pub fn is_running(&self) -> bool {
        self.declarations().is_ok_and(|it| matches!(it.phase, Phase::Running(_)))
    }

    pub fn stats(&self) -> Result<Stats> {
        let declarations = self.declarations()?;
        if matches!(declarations.phase, Phase::Forked) {
            return Err(Error::forked());
        }
        let queues = declarations.queue_stats();
        let in_flight = queues.values().map(|it| it.accepted - it.completed - it.failed).sum();
        Ok(Stats { in_flight, queues })
    }

    /// Stops admitting, finishes what was accepted, and ends the workers. If `patience` is
    /// interrupted, the shutdown stays under way until this is called again.
    pub fn shutdown(&self, grace: Option<Duration>, patience: &dyn Patience) -> Result<Shutdown> {
        let Some(run) = self.declarations()?.begin_shutdown()? else {
            return Ok(Shutdown::Complete);
        };
        let extent = shutdown::stop(&run, grace, patience)?;
        self.declarations()?.end_shutdown(&run.services);
        Ok(extent)
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        let is_live = |phase: &Phase| matches!(phase, Phase::Running(_) | Phase::Stopping(_));
        match self.declarations().map(|declarations| is_live(&declarations.phase)) {
            Ok(true) => _ = self.shutdown(None, &Uninterrupted),
            Ok(false) => {}
            Err(_) => mem::forget(mem::take(self.declarations.get_mut())),
        }
    }
}
