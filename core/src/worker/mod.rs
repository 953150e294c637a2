//! Workers: the threads and processes that run a queue's handler.

mod badge;
mod deferred;
mod docket;
mod handler;
mod job;
mod lookout;
mod pacer;
mod process;
mod sampler;
mod source;
mod thread;
mod work;

use std::sync::{Arc, OnceLock};

pub use badge::{Running, Worker};
pub use deferred::Deferred;
pub use handler::{Handler, Interpreter, Session};
pub use job::Job;
pub use lookout::Lookout;
#[cfg(fuzzing)]
pub use process::fuzzing;
pub use process::{Launcher, Recipe, run_template};
pub use sampler::TINY_JOB;
pub use source::{Part, Settings, Source};
pub use thread::StuckThread;

use crate::error::{Error, Result};
use crate::options::{Codec, QueueOptions};
use crate::os::Time;
use crate::request::{Force, Request, Serial};
use crate::sync::without_finalizers;

/// Where a queue's handler runs.
#[derive(Clone)]
pub enum Isolation {
    Thread(Arc<dyn Handler>),
    Process(Launcher),
}

impl Isolation {
    /// Whether its template is a copy of the host.
    pub(crate) fn forks_the_host(&self) -> bool {
        matches!(self, Self::Process(Launcher::Fork(_)))
    }

    pub(crate) fn needs_lone_thread(&self) -> bool {
        matches!(self, Self::Process(Launcher::Fork(handler)) if !handler.wants_plain_fork())
    }

    pub(crate) fn takes_only_bytes(&self, options: &QueueOptions) -> bool {
        match self {
            _ if self.is_remote() => options.codec == Codec::Bytes,
            Self::Thread(handler) | Self::Process(Launcher::Fork(handler)) => {
                handler.takes_only_bytes()
            }
            Self::Process(Launcher::Command { recipe, .. }) => recipe.takes_only_bytes(),
        }
    }

    pub(crate) fn is_remote(&self) -> bool {
        match self {
            Self::Thread(handler) | Self::Process(Launcher::Fork(handler)) => handler.is_remote(),
            Self::Process(Launcher::Command { recipe, .. }) => recipe.is_remote(),
        }
    }

    /// Starts no thread: that waits for the first [`Crew::review`] or [`Crew::notify`].
    pub(crate) fn crew(&self, source: Arc<dyn Source>) -> Result<Arc<dyn Crew>> {
        Ok(match self {
            Self::Thread(handler) => thread::Threads::new(source, handler.clone()),
            Self::Process(launcher) => process::Processes::new(source, launcher.clone())?,
        })
    }
}

/// The workers of one queue, as the queue sees them.
pub trait Crew: Send + Sync {
    /// A part has entered a wait list.
    fn notify(&self, part: Serial, is_post: bool);

    /// As [`Self::notify`], for a sink: it never blocks.
    fn nudge(&self);

    /// The settings or the need for workers may have changed.
    fn review(&self);

    /// [`Home::stop`](crate::request::Home::stop) for a request that has been taken.
    fn stop(&self, request: &Request, reason: &Error, force: Force);

    /// Ends a job that has started, as a forced cancel does. Says whether there was one.
    fn cancel_job(&self, serial: Serial, reason: &Error) -> bool;

    /// Returns where the answer will be, which is empty if the worker gives none.
    fn ask_for_stack(&self, worker: &Worker) -> Result<Arc<OnceLock<String>>>;

    /// Ends every part that has been taken.
    fn abandon(&self, reason: &Error);

    /// Runs `action` while every part that waits is in its wait list.
    fn with_none_ahead(&self, action: &mut dyn FnMut()) {
        without_finalizers(action);
    }

    /// Ends the deferred jobs of the threads that are stuck.
    fn abandon_the_stuck(&self, _reason: &dyn Fn() -> Error) {}

    /// Kills a process. Gives up on a thread, or retires it if it is idle.
    fn kill(&self, worker: &Worker);

    /// Takes on the code for workers of a new generation. It has the crew's own isolation.
    fn load(&self, generation: u64, code: &Isolation);

    /// How loading that has ended, if it has. A thread loads its code as it opens.
    fn has_loaded(&self, _generation: u64) -> Option<Result<()>> {
        Some(Ok(()))
    }

    /// Waits for the workers that have left, and kills the processes that have not.
    fn disband(&self);

    /// As [`Self::collect`], but done by the time that it returns.
    fn catch_up(&self) {}

    // The rest are as in `Home`. A thread starts what it takes and ends what it ran, unasked.

    fn has_started(&self, _request: &Request) -> bool {
        true
    }

    fn collect(&self) {}

    fn sleep_nearby(&self, _request: &Request, _deadline: Time) {}

    fn listen(&self, _request: &Request) {}
}
