//! A scheduler: making one, declaring its queues and functions, and starting and stopping it.

mod commands;
mod declarations;
mod inspection;
mod notifications;
mod original;
mod phases;
mod reception;
mod registry;
mod shutdown;
mod storage;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::MutexGuard;

use crate::error::{Error, Result, Status};
use crate::function::Function;
use crate::os::{self, Time};
use crate::port::{Client, Command, Identity, Uplink};
use crate::queue::Closure;
use crate::services::{Binding, Services};
use crate::sync::{Patience, Uninterrupted};
use crate::worker::Isolation;
use declarations::Declarations;
pub use declarations::{check_name, depot_of};
use original::{BY_NAME, Original};
use phases::Phase;
use registry::Host;
pub use shutdown::Shutdown;

/// In a worker process, one that is a forked copy or a stand-in acts on the host's. A client acts on
/// the one that it is connected to.
pub struct Scheduler {
    original: Arc<Original>,
    binding: Arc<dyn Binding>,
}

impl Scheduler {
    /// Its workers can reach it by its [`Self::address`], or by `alias`.
    pub fn new(
        name: Option<&str>,
        alias: Option<&str>,
        binding: impl Binding + 'static,
    ) -> Result<Self> {
        name.map(|name| declarations::check_name("scheduler", name)).transpose()?;
        os::process::count_forks();
        let original = Arc::new(Original::new(Identity::unique(), name, alias));
        registry::register(&original);
        Ok(Self { original, binding: Arc::new(binding) })
    }

    /// For a worker process, or its template: it stands for the host's scheduler of that address.
    pub fn stand_in(address: &str, binding: impl Binding + 'static) -> Self {
        Self::unregistered(Identity::standing_for(address), None, Arc::new(binding))
    }

    /// For a template: it takes what an import declares, there and in each worker, and reaches
    /// no host.
    pub fn private(binding: impl Binding + 'static) -> Self {
        Self::unregistered(Identity::private(), None, Arc::new(binding))
    }

    /// For a worker process: a stand-in for the host's scheduler of this name. A template, which
    /// cannot ask yet, may take it `on_trust`.
    pub fn in_host(name: &str, on_trust: bool, binding: impl Binding + 'static) -> Result<Self> {
        let identity = Identity::standing_for(&format!("{BY_NAME}{name}"));
        let found = Self::unregistered(identity, Some(name), Arc::new(binding));
        let is_there = on_trust || (Uplink::current().is_some() && found.names().is_ok());
        is_there.then_some(found).ok_or_else(|| registry::not_found(name))
    }

    /// A client of the scheduler `NAME` or `NAME@PID`, which this user runs on this machine.
    pub fn connect(
        wanted: &str,
        binding: impl Binding + 'static,
        patience: &dyn Patience,
    ) -> Result<Self> {
        let binding: Arc<dyn Binding> = Arc::new(binding);
        let client = Client::connect(wanted, binding.clone(), patience)?;
        let name = client.name.clone();
        Ok(Self::unregistered(Identity::of_client(client), Some(&name), binding))
    }

    /// One that no worker can reach.
    fn unregistered(identity: Identity, name: Option<&str>, binding: Arc<dyn Binding>) -> Self {
        Self { original: Arc::new(Original::new(identity, name, None)), binding }
    }

    /// For a client: the process of its scheduler, if it is connected.
    pub fn peer(&self) -> Option<u32> {
        self.client().filter(|client| client.is_connected()).map(Client::pid)
    }

    pub fn is_client(&self) -> bool {
        self.client().is_some()
    }

    fn client(&self) -> Option<&Client> {
        self.original.identity.client()
    }

    pub fn name(&self) -> Option<&str> {
        self.original.name.as_deref()
    }

    pub fn address(&self) -> &str {
        &self.original.identity.address
    }

    fn is_original(&self) -> bool {
        self.original.identity.is_original()
    }

    fn declarations(&self) -> Result<MutexGuard<'_, Declarations>> {
        match self.is_original() {
            true => self.original.declarations(),
            false => Err(Error::invalid("only the host of a scheduler can declare anything in it")),
        }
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

    /// `after` has a queue with those that it comes after, for any number of them.
    pub fn add_function(
        &self,
        name: &str,
        queues: &[&str],
        after: &[(&str, Vec<&str>)],
        options: &[(&str, &str)],
    ) -> Result<()> {
        self.declarations()?.add_function(name, queues, after, options)
    }

    /// Makes a queue of a function come after `earlier` and no others, in requests from now on.
    pub fn set_after(&self, function: &str, queue: &str, earlier: &[&str]) -> Result<()> {
        self.declarations()?.set_after(function, queue, earlier)
    }

    /// Replaces a queue's code, from the next time that the scheduler starts.
    pub fn set_isolation(&self, queue: &str, isolation: Isolation) -> Result<()> {
        self.declarations()?.queue(queue).map(|declared| declared.isolation = isolation)
    }

    /// Gives a queue new code of the same isolation. If it is running, this returns once every
    /// worker has been replaced, or fails and leaves the old code if the new cannot open.
    /// `adopted` is called if the new is in force, as it may be though `patience` was interrupted.
    pub fn reload(
        &self,
        queue: &str,
        code: impl FnOnce() -> Result<Isolation>,
        patience: &dyn Patience,
        adopted: impl FnOnce(),
    ) -> Result<()> {
        let is_handler = |it: MutexGuard<'_, Declarations>| {
            it.phase.run().is_ok_and(|run| run.commons.services.employs_this_thread())
        };
        if !self.is_original() || is_handler(self.declarations()?) {
            let message =
                "a handler cannot reload a queue of its own scheduler, which might wait for it";
            return Err(Error::new(Status::Deadlock, message));
        }
        self.check_queue(queue)?;
        self.original.reload(queue, code, patience, adopted)
    }

    /// Fails unless there is a queue of this name.
    pub fn check_queue(&self, name: &str) -> Result<()> {
        self.declarations()?.queue(name).map(drop)
    }

    /// Fails unless a function's handlers can all take plain bytes.
    pub fn check_plain_input(&self, name: &str) -> Result<()> {
        self.declarations()?.check_plain_input(name)
    }

    pub fn lookup(&self, name: &str) -> Result<Arc<Function>> {
        if self.is_original() {
            return self.declarations()?.lookup(name);
        }
        self.ask(Command::Lookup(name.to_owned()), self)?;
        Ok(self.function_of_host(name))
    }

    /// For a stand-in. Each request finds out whether the host has such a function.
    pub fn function_of_host(&self, name: &str) -> Arc<Function> {
        let message =
            "this is a copy of the scheduler; only in a running worker does it reach the host";
        let route = Err(Error::new(Status::Forked, message));
        Arc::new(Function::new(name, self.original.identity.clone(), route))
    }

    /// Starts the scheduler if it is not running: for the first time, after a shutdown, or in a
    /// forked copy of its host. A client connects again, if need be.
    pub fn start(&self) -> Result<()> {
        if !self.is_original() {
            return self.client().map_or(Ok(()), |client| client.uplink().map(drop));
        }
        // Outlives the lock: dropping what it has kept may run a finalizer of the binding's.
        let _last_run = self.declarations()?.phase.run().ok().cloned();
        let mut declarations = self.declarations()?;
        match declarations.phase {
            Phase::Running(_) => Ok(()),
            Phase::Stopping(_) => Err(phases::under_way()),
            _ => {
                let host = Host(Arc::downgrade(&self.original));
                phases::start(&mut declarations, Services::new(self.binding.clone()), host)
            }
        }
    }

    pub fn is_running(&self) -> bool {
        self.declarations().is_ok_and(|it| matches!(it.phase, Phase::Running(_)))
    }

    /// Whether a shutdown has ended since it last started.
    pub fn has_shut_down(&self) -> bool {
        self.declarations().is_ok_and(|it| matches!(it.phase, Phase::Stopped(_)))
    }

    /// Whether it has never been started or shut down.
    pub fn awaits_start(&self) -> bool {
        self.declarations().is_ok_and(|it| matches!(it.phase, Phase::New))
    }

    /// Refuses every request until the next start, even a handler's. It does not wait.
    pub fn close(&self) -> Result<()> {
        let queues = self.declarations()?.started();
        queues.iter().for_each(|queue| queue.close(Closure::ToAll));
        Ok(())
    }

    /// Cancels the parts that are waiting, or only those that wait for a worker to come free.
    pub fn cancel_waiting(&self, spares_the_first: bool) -> Result<()> {
        let queues = self.declarations()?.started();
        queues.iter().for_each(|queue| queue.cancel_waiting(spares_the_first));
        Ok(())
    }

    /// Stops admitting, finishes what was accepted, and ends the workers. If `patience` is
    /// interrupted, the shutdown stays under way until this is called again.
    ///
    /// A client only waits for its own requests, and disconnects.
    pub fn shutdown(&self, grace: Option<Duration>, patience: &dyn Patience) -> Result<Shutdown> {
        match self.client() {
            Some(it) => match it.disconnect(Time::after(grace), patience)? {
                true => Ok(Shutdown::Complete),
                false => Ok(Shutdown::ThreadsLeft),
            },
            None if self.is_original() => self.original.shutdown(grace, patience),
            None => Err(phases::own_shutdown()),
        }
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        if self
            .declarations()
            .is_ok_and(|it| matches!(it.phase, Phase::Running(_) | Phase::Stopping(_)))
        {
            let _ = self.shutdown(None, &Uninterrupted);
        }
    }
}
