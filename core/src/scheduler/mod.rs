//! A scheduler: the queues and functions that its host declares, and what they share.

mod declarations;
mod inspection;
mod notifications;
mod original;
mod phases;
mod reception;
mod registry;
mod shutdown;
mod storage;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::MutexGuard;

use crate::error::{Error, Result, Status};
use crate::function::Function;
use crate::os::{self, Time};
use crate::port::{
    Answer, Client, Command, Errand, Identity, StalledRequest, StorageCommand, Uplink,
};
use crate::queue::Closure;
use crate::request::{Hold, Id, Payload, Request, Serial};
use crate::services::{Binding, Services};
use crate::stats::{Scope, Snapshot, Stats};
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

/// Gives a command, and takes its answer out of the variant that such a command has.
macro_rules! ask {
    ($scheduler:expr, $command:expr => $variant:ident) => {
        ask!($scheduler, $command, $scheduler => $variant)
    };
    ($scheduler:expr, $command:expr, $patience:expr => $variant:ident) => {
        match $scheduler.ask($command, $patience)? {
            Answer::$variant(answer) => Ok(answer),
            _ => unreachable!("each command has its kind of answer"),
        }
    };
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
        let original = Arc::new(Original::new(Identity::standing_for(address), None, None));
        Self { original, binding: Arc::new(binding) }
    }

    /// For a template: it takes what an import declares, there and in each worker, and reaches
    /// no host.
    pub fn private(binding: impl Binding + 'static) -> Self {
        let original = Arc::new(Original::new(Identity::private(), None, None));
        Self { original, binding: Arc::new(binding) }
    }

    /// For a worker process: a stand-in for the host's scheduler of this name. A template, which
    /// cannot ask yet, may take it `on_trust`.
    pub fn in_host(name: &str, on_trust: bool, binding: impl Binding + 'static) -> Result<Self> {
        let identity = Identity::standing_for(&format!("{BY_NAME}{name}"));
        let original = Arc::new(Original::new(identity, Some(name), None));
        let found = Self { original, binding: Arc::new(binding) };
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
        let original = Arc::new(Original::new(Identity::of_client(client), Some(&name), None));
        Ok(Self { original, binding })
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

    /// For a client: has the host reload a queue, and waits until it has.
    pub fn order_reload(
        &self,
        queue: &str,
        library: Option<&Path>,
        patience: &dyn Patience,
    ) -> Result<()> {
        let library = library.map(std::path::absolute).transpose().map_err(Error::invalid)?;
        let library = library.map(Into::into);
        self.ask(Command::Reload { queue: queue.to_owned(), library }, patience).map(drop)
    }

    /// For a client: has the host begin a shutdown.
    pub fn order_shutdown(&self, grace: Option<Duration>) -> Result<()> {
        self.ask(Command::Shutdown(grace), self).map(drop)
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

    fn ask(&self, command: Command, patience: &dyn Patience) -> Result<Answer> {
        match self.original.identity.uplink()? {
            Some(uplink) => uplink.ask(self.address(), command, patience),
            None => self.original.obey(command, patience),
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

    /// A paused queue accepts requests and starts none.
    pub fn set_paused(&self, queue: &str, is_paused: bool) -> Result<()> {
        self.ask(Command::Pause { queue: queue.to_owned(), is_paused }, self).map(drop)
    }

    /// Kills a worker process, or gives up on a thread, and so frees its place.
    pub fn kill(&self, queue: &str, worker: u64) -> Result<()> {
        self.ask(Command::Kill { queue: queue.to_owned(), worker }, self).map(drop)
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

    /// Those of its queues and functions, in the order in which they were added.
    pub fn names(&self) -> Result<Vec<String>> {
        ask!(self, Command::Names => Names)
    }

    /// Changes options of a queue, a function or, with no target, the scheduler: all or none.
    pub fn set(&self, target: Option<&str>, options: &[(&str, &str)]) -> Result<()> {
        let options =
            options.iter().map(|&(option, value)| (option.into(), value.into())).collect();
        self.ask(Command::Set { target: target.map(str::to_owned), options }, self).map(drop)
    }

    pub fn stats(&self) -> Result<Stats> {
        ask!(self, Command::Stats => Stats)
    }

    pub fn snapshot(&self, scope: Scope, patience: &dyn Patience) -> Result<Box<Snapshot>> {
        ask!(self, Command::Snapshot(scope), patience => Snapshot)
    }

    /// Where a worker is now: a line for each frame, most recent call first.
    pub fn stack(&self, queue: &str, worker: u64, patience: &dyn Patience) -> Result<String> {
        ask!(self, Command::Stack { queue: queue.to_owned(), worker }, patience => Text)
    }

    /// Cancels the parts of a request that are waiting, and with `force` those that are running.
    /// Says whether it has cancelled any.
    pub fn cancel(&self, id: Id, force: bool) -> Result<bool> {
        ask!(self, Command::Cancel { id, force } => Flag)
    }

    pub fn storage_keys(&self) -> Result<Vec<String>> {
        ask!(self, Command::Storage(StorageCommand::Keys) => Names)
    }

    pub fn storage_get(&self, key: &str) -> Result<Option<Payload>> {
        ask!(self, Command::Storage(StorageCommand::Get { key: key.to_owned() }) => Value)
    }

    /// Returns the value that was there. `None` is no value, here and below.
    pub fn storage_swap(&self, key: &str, new: Option<Payload>) -> Result<Option<Payload>> {
        let key = key.to_owned();
        ask!(self, Command::Storage(StorageCommand::Swap { key, new }) => Value)
    }

    pub fn storage_compare_and_set(
        &self,
        key: &str,
        old: Option<Payload>,
        new: Option<Payload>,
    ) -> Result<bool> {
        let key = key.to_owned();
        ask!(self, Command::Storage(StorageCommand::CompareAndSet { key, old, new }) => Flag)
    }

    /// Counts from 0 and returns the sum, which is kept as decimal text.
    pub fn storage_add(&self, key: &str, amount: i64) -> Result<i64> {
        ask!(self, Command::Storage(StorageCommand::Add { key: key.to_owned(), amount }) => Number)
    }

    /// One that `is_returned` had ended a wait whose holder could not take it, and goes first.
    pub fn notify(&self, key: &str, value: Payload, is_returned: bool) -> Result<()> {
        let key = key.to_owned();
        self.ask(Command::Notify { key, value, is_returned }, self).map(drop)
    }

    /// `job` is that of the calling handler, if it has been deferred.
    pub fn wait_for(
        &self,
        key: &str,
        timeout: Option<Duration>,
        job: Option<Serial>,
    ) -> Result<Request> {
        let errand = Errand::WaitFor { key: key.to_owned(), timeout };
        let request = match self.original.identity.uplink()? {
            Some(uplink) => uplink.begin(self.address(), errand, self),
            None => self.original.begin(errand, &Uninterrupted),
        }?;
        // A handler may poll it, or wait on another thread, and a shutdown must still end it.
        if let Some(watch) = request.watch(Hold::Maybe(job)) {
            request.add_sink(Box::new(|_| drop(watch)));
        }
        Ok(request)
    }

    /// Oldest first.
    pub fn stalled(&self) -> Result<Vec<StalledRequest>> {
        ask!(self, Command::Stalled => Stalled)
    }

    /// Takes a request off the stalled list and posts what has failed of it. One that is refused
    /// stays on the list.
    pub fn retry(&self, id: Id, patience: &dyn Patience) -> Result<()> {
        self.ask(Command::Retry(id), patience).map(drop)
    }

    pub fn purge(&self, id: Id) -> Result<()> {
        self.ask(Command::Purge(id), self).map(drop)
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

/// For what is answered at once, unless a client's host is stopped.
impl Patience for Scheduler {
    fn wait(&self, deadline: Time, nap: &mut (dyn FnMut(Time) -> bool + Send)) -> Result<bool> {
        if self.is_client() { self.binding.wait(deadline, nap) } else { Ok(nap(deadline)) }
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
