//! What any caller can ask of a scheduler. Each is a [`Command`], which the original obeys at once
//! and any other sends to its host.

use std::path::Path;
use std::time::Duration;

use super::Scheduler;
use crate::error::{Error, Result};
use crate::os::Time;
use crate::port::{Answer, Command, Errand, StalledRequest, StorageCommand};
use crate::request::{Hold, Id, Payload, Request, Serial};
use crate::stats::{Scope, Snapshot, Stats};
use crate::sync::{Patience, Uninterrupted};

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
    pub(super) fn ask(&self, command: Command, patience: &dyn Patience) -> Result<Answer> {
        match self.original.identity.uplink()? {
            Some(uplink) => uplink.ask(self.address(), command, patience),
            None => self.original.obey(command, patience),
        }
    }

    /// A paused queue accepts requests and starts none.
    pub fn set_paused(&self, queue: &str, is_paused: bool) -> Result<()> {
        self.ask(Command::Pause { queue: queue.to_owned(), is_paused }, self).map(drop)
    }

    /// Kills a worker process, or gives up on a thread, and so frees its place.
    pub fn kill(&self, queue: &str, worker: u64) -> Result<()> {
        self.ask(Command::Kill { queue: queue.to_owned(), worker }, self).map(drop)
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
}

/// For what is answered at once, unless a client's host is stopped.
impl Patience for Scheduler {
    fn wait(&self, deadline: Time, nap: &mut (dyn FnMut(Time) -> bool + Send)) -> Result<bool> {
        if self.is_client() { self.binding.wait(deadline, nap) } else { Ok(nap(deadline)) }
    }
}
