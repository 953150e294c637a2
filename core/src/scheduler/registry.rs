//! The schedulers of this process, for its workers to find.

use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use once_cell::race::OnceBox;

use super::original::Original;
use crate::error::{Error, Result, Status, suggestion};
use crate::port::{Answer, Command, Errand, Port};
use crate::request::Request;
use crate::sync::Uninterrupted;

/// Not locked, since a fork may come at any moment.
fn schedulers() -> &'static ArcSwap<Vec<Weak<Original>>> {
    static SCHEDULERS: OnceBox<ArcSwap<Vec<Weak<Original>>>> = OnceBox::new();
    SCHEDULERS.get_or_init(Box::default)
}

pub fn register(scheduler: &Arc<Original>) {
    schedulers().rcu(|known| {
        let alive = known.iter().filter(|it| it.strong_count() > 0).cloned();
        alive.chain([Arc::downgrade(scheduler)]).collect::<Vec<_>>()
    });
}

pub fn not_found(name: &str) -> Error {
    let known: Vec<_> = schedulers().load().iter().filter_map(Weak::upgrade).collect();
    let others = known.iter().filter_map(|it| it.name.as_deref()).filter(|it| *it != name);
    let nearest = suggestion(name, others);
    Error::new(Status::NotFound, format_args!("this process has no scheduler {name:?}{nearest}"))
}

/// The host, as the workers of one scheduler reach it.
pub struct Host(pub Weak<Original>);

impl Host {
    /// The workers' own scheduler comes first, and then the newest.
    fn find(&self, address: &str) -> Result<Arc<Original>> {
        let answering = |it: &Weak<Original>| it.upgrade().filter(|it| it.answers_to(address));
        let found =
            answering(&self.0).or_else(|| schedulers().load().iter().rev().find_map(answering));
        found.ok_or_else(|| {
            let message = "this scheduler of a worker process stands for none that the host has";
            Error::new(Status::Forked, message)
        })
    }
}

/// It is served with a handler's standing, which never waits for room.
impl Port for Host {
    fn ask(&self, address: &str, command: Command) -> Result<Answer> {
        if let Command::Stack { .. } = command {
            // The answer would come by this very thread.
            return Err(Error::invalid("a worker process cannot ask for a stack"));
        }
        self.find(address)?.obey(command, &Uninterrupted)
    }

    fn begin(&self, address: &str, errand: Errand) -> Result<Request> {
        self.find(address)?.begin(errand, &Uninterrupted)
    }
}
