//! What a binding implements to have its code run by workers.

use std::os::fd::RawFd;
use std::sync::Arc;

use super::Job;
use crate::error::Result;
use crate::request::{Outcome, Serial};
use crate::services::Binding;

/// A queue's code. Each worker makes its own [`Session`] from it.
pub trait Handler: Send + Sync {
    /// A worker lives inside its [`Binding::enter`], and a worker process runs callbacks by it.
    fn binding(&self) -> Arc<dyn Binding>;

    /// The job's input is the queue's `config`.
    fn open(&self, job: &Job<'_>) -> Result<Box<dyn Session + '_>>;

    /// Loads the code, if that has not been done: in a template if it can be, or else in each worker.
    fn preload(&self) -> Result<()> {
        Ok(())
    }

    /// Whether forked workers can share what that has loaded. If not, each loads for itself.
    fn is_shareable(&self) -> bool {
        true
    }

    /// Whether its user has asked for a fork of the host as it is: with every descriptor, and
    /// whatever its other threads are doing.
    fn wants_plain_fork(&self) -> bool {
        false
    }

    /// Whether it cannot read a payload that [is encoded](crate::Payload::is_encoded), though its
    /// host may make such.
    fn takes_only_bytes(&self) -> bool {
        false
    }

    /// Whether it carries jobs to another machine. It then gets a [`Dispatch`](crate::Dispatch) with
    /// each, and may end one with any error.
    fn is_remote(&self) -> bool {
        false
    }

    fn interpreter(&self) -> Option<&dyn Interpreter> {
        None
    }
}

/// What a template and its workers need of the runtime that a handler runs in.
pub trait Interpreter {
    /// Forks a worker from a template, or a template from its host. `fork` returns true in the child.
    fn around_fork(&self, fork: &mut dyn FnMut() -> bool);

    /// Prepares a worker that has just been forked, and may not be needed for a while. From now on
    /// `signal` is to have a handler that writes the interpreter's stack to `fd`.
    fn prepare_worker(&self, signal: i32, fd: RawFd);

    /// What that handler wrote, as lines for a post-mortem.
    fn read_stack(&self, written: &str) -> Vec<String>;

    /// Any address in its machine code, whose frames would only clutter a post-mortem.
    fn address(&self) -> usize;
}

/// One worker's use of a handler. It stays on one thread.
pub trait Session {
    /// `outcome` starts as an empty success, and is ignored if the job is deferred. It is written
    /// in place, since moving it back through each layer would cost as much as all else that a
    /// short job needs.
    fn run(&mut self, job: &Job<'_>, outcome: &mut Outcome);

    /// Calls `wait`, which blocks until there is work. The place to let go of an interpreter.
    fn while_waiting(&mut self, wait: &mut (dyn FnMut() + Send)) {
        wait();
    }

    /// Is called between jobs while some are deferred, for a session that runs those itself. `told`
    /// are the ones whose requests have ended without them since the last call.
    fn attend(&mut self, _told: &[Serial]) {}

    fn close(self: Box<Self>);
}
