//! What the queues of one run of a scheduler have in common.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;

use super::Queue;
use super::stalled::{Stall, Stalled};
use super::waits::Waits;
use crate::port::{Port, StalledRequest};
use crate::services::Services;

pub struct Commons {
    pub services: Arc<Services>,
    pub port: Box<dyn Port>,
    pub(super) waits: Arc<Waits>,
    /// Weak, since its entries keep their queues alive.
    stalled: Weak<Stalled>,
    pub joined: CachePadded<Joined>,
}

/// The unfinished requests of several parts, and their unfinished parts.
#[derive(Default)]
pub struct Joined {
    pub requests: AtomicU64,
    pub parts: AtomicU64,
}

impl Commons {
    pub fn new(
        services: Arc<Services>,
        port: impl Port + 'static,
        stalled: &Arc<Stalled>,
    ) -> Arc<Self> {
        Arc::new(Self {
            waits: Waits::new(&services.timers),
            services,
            port: Box::new(port),
            stalled: Arc::downgrade(stalled),
            joined: CachePadded::default(),
        })
    }

    /// Lists and logs a failure that has no caller to go to.
    pub fn stall(&self, what: &str, stall: Stall) {
        let callbacks = &self.services.callbacks;
        let error = stall.request.error.clone();
        let dropped = self.stalled.upgrade().map(|stalled| stalled.add(stall)).unwrap_or_default();
        callbacks.report(what.to_owned(), error);
        for stall in dropped {
            let StalledRequest { id, error, .. } = &stall.request;
            let what = format!("the stalled list is at max_stalled, so it dropped request {id}");
            callbacks.report(what, error.clone());
            // There a finalizer of the binding's can do no harm.
            callbacks.run(Box::new(move || drop(stall)));
        }
    }

    /// Whether nothing but a notification could move the unfinished parts on: `surely`, or maybe.
    pub fn all_wait_for_notifications(&self, queues: &[Arc<Queue>], surely: bool) -> bool {
        let workloads: Vec<_> = queues.iter().map(|queue| &queue.workload).collect();
        self.waits.all_wait_for_notifications(&workloads, surely)
    }
}
