//! A scheduler in the process that made it, and its answers to callers here and in workers.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;
use std::{mem, thread};

use parking_lot::{Mutex, MutexGuard};

use super::declarations::Declarations;
use super::phases::{Phase, own_shutdown, under_way};
use super::shutdown::{self, Shutdown};
use super::storage::check_entry;
use crate::error::{Error, Result, Status};
use crate::function::Function;
use crate::os;
use crate::port::{Answer, Command, Errand, Identity};
use crate::request::Request;
use crate::services::SMALL_STACK;
use crate::sync::{Patience, Uninterrupted, without_finalizers};
use crate::worker::Isolation;

/// Enough for another thread of a forked copy to finish noticing the fork.
const TRIES_AFTER_FORK: usize = 20;

/// Before its name, this is an address of a scheduler too.
pub const BY_NAME: &str = "name:";

pub struct Original {
    pub identity: Arc<Identity>,
    pub name: Option<String>,
    /// A second address, which a worker that makes its own stand-in can work out.
    alias: Option<String>,
    declarations: Mutex<Declarations>,
    /// The fork epoch in which the declarations were last locked.
    epoch: AtomicU32,
}

impl Original {
    pub fn new(identity: Identity, name: Option<&str>, alias: Option<&str>) -> Self {
        let identity = Arc::new(identity);
        let declarations = Mutex::new(Declarations::new(identity.clone()));
        Self {
            identity,
            name: name.map(str::to_owned),
            alias: alias.map(str::to_owned),
            declarations,
            epoch: os::fork_epoch().into(),
        }
    }

    pub fn answers_to(&self, address: &str) -> bool {
        self.identity.address == address
            || self.alias.as_deref() == Some(address)
            || address.strip_prefix(BY_NAME).is_some_and(|name| self.name.as_deref() == Some(name))
    }

    pub fn declarations(&self) -> Result<MutexGuard<'_, Declarations>> {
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

    /// The declarations, unless what they say of the run is the original's in another process.
    pub fn unforked(&self) -> Result<MutexGuard<'_, Declarations>> {
        Some(self.declarations()?)
            .filter(|it| !matches!(it.phase, Phase::Forked))
            .ok_or_else(Error::forked)
    }

    fn lookup(&self, function: &str) -> Result<Arc<Function>> {
        self.declarations()?.lookup(function)
    }

    /// The declarations are never locked while a request is made or ended.
    pub fn obey(&self, command: Command, patience: &dyn Patience) -> Result<Answer> {
        match command {
            Command::Post { function, input, options } => {
                self.lookup(&function)?.post(|_| Ok(input), &options, patience)?;
            }
            Command::Unclaim { function, id } => self.lookup(&function)?.unclaim(id)?,
            Command::Exists { function, sought } => {
                return self.lookup(&function)?.exists(sought).map(Answer::Flag);
            }
            Command::Lookup(name) => {
                return Ok(Answer::Manner(self.declarations()?.manner(&name)?));
            }
            Command::Pause { queue, is_paused } => {
                without_finalizers(|| self.unforked()?.set_paused(&queue, is_paused))?;
            }
            Command::Kill { queue, worker } => {
                self.started_queue(&queue)?.kill(worker).map_err(|error| error.in_queue(&queue))?;
            }
            Command::Stack { queue, worker } => {
                let stack = self.started_queue(&queue)?.stack(worker, patience);
                return stack.map(Answer::Text).map_err(|error| error.in_queue(&queue));
            }
            Command::Cancel { id, force } => return self.cancel(id, force).map(Answer::Flag),
            Command::Snapshot(scope) => return Ok(Answer::Snapshot(self.snapshot(&scope)?.into())),
            Command::Reload { .. } | Command::Shutdown(_) => return Err(own_shutdown()),
            Command::Names => return Ok(Answer::Names(self.declarations()?.names())),
            Command::Set { target, options } => {
                let options: Vec<_> =
                    options.iter().map(|(name, value)| (&**name, &**value)).collect();
                without_finalizers(|| self.declarations()?.set(target.as_deref(), &options))?;
            }
            Command::Stats => {
                return without_finalizers(|| Ok(Answer::Stats(self.unforked()?.stats(None))));
            }
            Command::Storage(command) => {
                let mut declarations = self.unforked()?;
                let max_payload = declarations.options.max_payload;
                return declarations.storage.obey(command, max_payload);
            }
            Command::Notify { key, value, is_returned } => {
                let declarations = self.declarations()?;
                let (run, options, allowance) = (
                    declarations.phase.run()?.clone(),
                    declarations.options.clone(),
                    declarations.allowance(),
                );
                drop(declarations);
                check_entry(&key, Some(&value), options.max_payload)?;
                run.notifications.notify(&key, value, is_returned, &options, &allowance)?;
            }
            Command::Stalled => return Ok(Answer::Stalled(self.unforked()?.stalled.list())),
            Command::Retry(id) => {
                let stalled = self.unforked()?.stalled.clone();
                stalled.remove(id, |it| self.lookup(&it.request.name)?.retry(it, patience))?;
            }
            Command::Purge(id) => {
                let stalled = self.unforked()?.stalled.clone();
                stalled.remove(id, |_| Ok(()))?;
            }
        }
        Ok(Answer::Done)
    }

    pub fn reload(
        &self,
        name: &str,
        code: impl FnOnce() -> Result<Isolation>,
        patience: &dyn Patience,
        adopted: impl FnOnce(),
    ) -> Result<()> {
        let running = |declarations: &mut Declarations| match declarations.phase {
            Phase::Running(_) => Ok(declarations.queue(name)?.started.clone()),
            Phase::Stopping(_) => Err(under_way()),
            Phase::Forked => Err(Error::forked()),
            _ => Ok(None),
        };
        let adopt = |declarations: &mut Declarations, code| {
            let _ = declarations.queue(name).map(|queue| queue.isolation = code);
            adopted();
        };
        let mut declarations = self.declarations()?;
        let outcome = match running(&mut declarations)? {
            Some(queue) => {
                drop(declarations);
                queue.reload(code, patience, |code| {
                    _ = self.declarations().map(|mut it| adopt(&mut it, code))
                })
            }
            // Under the lock, so that a start has either the old code and a rollout, or the new.
            None => code().map(|code| adopt(&mut declarations, code)),
        };
        // The binding's own failure is an interruption.
        outcome.map_err(
            |error| if error.status() == Status::Failed { error } else { error.in_queue(name) },
        )
    }

    pub fn shutdown(&self, grace: Option<Duration>, patience: &dyn Patience) -> Result<Shutdown> {
        let Some((run, queues)) = without_finalizers(|| self.declarations()?.begin_shutdown())?
        else {
            return Ok(Shutdown::Complete);
        };
        let extent = shutdown::stop(&run, &queues, grace, patience)?;
        self.declarations()?.end_shutdown(&run);
        Ok(extent)
    }

    /// For a client's thread, which the shutdown waits for.
    pub fn shut_down_aside(self: Arc<Self>, grace: Option<Duration>) -> Result<()> {
        let shut_down = move || _ = self.shutdown(grace, &Uninterrupted);
        let thread = os::spawn_thread("tymeac-shutdown", SMALL_STACK, shut_down);
        thread.map(drop).map_err(|cause| Error::exhausted("a thread", cause))
    }

    pub fn begin(&self, errand: Errand, patience: &dyn Patience) -> Result<Request> {
        match errand {
            Errand::Submit { function, input, options } => {
                self.lookup(&function)?.submit(|_| Ok(input), &options, patience)
            }
            Errand::Delegate { function, input, options } => {
                self.lookup(&function)?.begin_delegation(|_| Ok(input), &options, patience)
            }
            Errand::Fetch { function, sought, keep } => {
                self.lookup(&function)?.begin_fetch(sought, keep, true)
            }
            Errand::WaitFor { key, timeout } => {
                check_entry(&key, None, None)?;
                let run = self.declarations()?.phase.run()?.clone();
                run.notifications.wait_for(&key, timeout)
            }
        }
    }
}

impl Drop for Original {
    fn drop(&mut self) {
        if self.declarations().is_err() {
            let blank = Declarations::new(self.identity.clone());
            mem::forget(mem::replace(self.declarations.get_mut(), blank));
        }
    }
}
