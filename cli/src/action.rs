//! What an operator can do to a scheduler, from the command line or the console.

use std::path::PathBuf;

use serde::Deserialize;
use tymeac_core::config::{Options, borrowed};
use tymeac_core::{Error, Id, Result, Scheduler, Status, Uninterrupted};
use tymeac_ffi::CBinding;

use crate::limit::Limit;

pub fn connect(name: &str) -> Result<Scheduler> {
    Scheduler::connect(name, CBinding::default(), &Uninterrupted)
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase", deny_unknown_fields)]
pub enum Action {
    Stack {
        queue: String,
        worker: u64,
    },
    Kill {
        queue: String,
        worker: u64,
    },
    Set {
        target: Option<String>,
        options: Options,
    },
    Cancel {
        id: String,
        force: bool,
    },
    Pause {
        queue: String,
    },
    Resume {
        queue: String,
    },
    Reload {
        queue: String,
        /// A page does not get to choose what code runs.
        #[serde(skip)]
        library: Option<PathBuf>,
    },
    /// `None` is all, here and below.
    Retry {
        ids: Option<Vec<String>>,
    },
    Purge {
        ids: Option<Vec<String>>,
    },
    Shutdown {
        grace: Limit,
    },
}

impl Action {
    /// Returns what there is to show of it.
    pub fn perform(self, scheduler: &Scheduler) -> Result<String> {
        let patience = &Uninterrupted;
        match self {
            Self::Stack { queue, worker } => return scheduler.stack(&queue, worker, patience),
            Self::Kill { queue, worker } => scheduler.kill(&queue, worker),
            Self::Set { target, options } => scheduler.set(target.as_deref(), &borrowed(&options)),
            Self::Cancel { id, force } => match scheduler.cancel(id.parse()?, force)? {
                true => Ok(()),
                false if force => {
                    Err(Error::new(Status::Failed, "it cannot be cancelled any more"))
                }
                false => Err(Error::new(Status::Failed, "it is running; only --force ends it now")),
            },
            Self::Pause { queue } => scheduler.set_paused(&queue, true),
            Self::Resume { queue } => scheduler.set_paused(&queue, false),
            Self::Reload { queue, library } => {
                scheduler.order_reload(&queue, library.as_deref(), patience)
            }
            Self::Retry { ids } => each_stalled(scheduler, ids, |id| scheduler.retry(id, patience)),
            Self::Purge { ids } => each_stalled(scheduler, ids, |id| scheduler.purge(id)),
            Self::Shutdown { grace } => scheduler.order_shutdown(grace.0),
        }
        .map(|()| String::new())
    }
}

fn each_stalled(
    scheduler: &Scheduler,
    ids: Option<Vec<String>>,
    action: impl Fn(Id) -> Result<()>,
) -> Result<()> {
    let ids = match ids {
        Some(ids) => ids.iter().map(|id| id.parse()).collect::<Result<Vec<_>>>()?,
        None => scheduler.stalled()?.iter().map(|stalled| stalled.id).collect(),
    };
    ids.into_iter().try_for_each(action)
}
