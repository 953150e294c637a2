//! What the queues of one run of a scheduler have in common.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;

use super::Queue;
use super::failures::Failures;
use super::stalled::{Stall, Stalled};
use super::waits::Waits;
use super::workload::Workload;
use crate::port::{Port, StalledRequest};
use crate::request::{Flow, Quota};
use crate::services::{Event, EventKind, Services};
use crate::sync::Mutex;

pub struct Commons {
    pub services: Arc<Services>,
    pub port: Box<dyn Port + Send + Sync>,
    pub(super) waits: Arc<Waits>,
    /// Weak, since its entries keep their queues alive.
    stalled: Weak<Stalled>,
    pub joined: CachePadded<Joined>,
    pub failures: Failures,
    pub flow: Arc<Flow>,
    /// No fewer than the requests in flight that have no permit, being older than `max_in_flight`.
    unpermitted: AtomicU64,
    /// For `max_kept`.
    pub kept: Arc<Quota>,
    workloads: Mutex<Vec<Weak<Workload>>>,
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
        port: impl Port + Send + Sync + 'static,
        stalled: &Arc<Stalled>,
    ) -> Arc<Self> {
        Arc::new(Self {
            waits: Waits::new(&services.timers),
            services,
            port: Box::new(port),
            stalled: Arc::downgrade(stalled),
            joined: CachePadded::default(),
            failures: Failures::default(),
            flow: Arc::default(),
            unpermitted: 0.into(),
            kept: Arc::default(),
            workloads: Mutex::default(),
        })
    }

    pub(super) fn enrol(&self, workload: &Arc<Workload>) {
        self.workloads.lock().push(Arc::downgrade(workload));
    }

    /// The unfinished requests that are not parked. It asks every queue.
    pub fn in_flight(&self) -> u64 {
        let workloads: Vec<_> = self.workloads.lock().iter().filter_map(Weak::upgrade).collect();
        let parts: u64 = workloads.iter().map(|it| it.unfinished_parts()).sum();
        let alone = parts.saturating_sub(self.joined.parts.load(Relaxed));
        let parked = self.flow.parked() + workloads.iter().map(|it| it.strays()).sum::<u64>();
        (alone + self.joined.requests.load(Relaxed)).saturating_sub(parked)
    }

    /// Call it once new requests get permits.
    pub fn set_max_in_flight(&self, limit: Option<usize>) {
        if limit.is_some() && self.flow.in_flight.limit() == u64::MAX {
            self.unpermitted.store(self.count_unpermitted(), SeqCst);
        }
        self.flow.in_flight.set_limit(limit);
    }

    #[inline]
    pub fn unpermitted(&self) -> u64 {
        self.unpermitted.load(SeqCst)
    }

    /// They end without a word, so whoever finds no room counts them again.
    pub fn recount_unpermitted(&self) -> u64 {
        if self.unpermitted() > 0 {
            self.unpermitted.fetch_min(self.count_unpermitted(), SeqCst);
        }
        self.unpermitted()
    }

    fn count_unpermitted(&self) -> u64 {
        self.in_flight().saturating_sub(self.flow.in_flight.used())
    }

    /// Lists and logs a failure that has no caller to go to.
    pub fn stall(&self, what: &str, stall: Stall) {
        let callbacks = &self.services.callbacks;
        let event = |what: &str, StalledRequest { name, error, .. }: &StalledRequest| {
            Event::about(EventKind::Stalled, name, what, error.clone())
        };
        let news = event(what, &stall.request);
        let dropped = self.stalled.upgrade().map(|stalled| stalled.add(stall)).unwrap_or_default();
        callbacks.announce(news);
        for stall in dropped {
            let id = stall.request.id;
            let what = format!("the stalled list is at max_stalled, so it dropped request {id}");
            callbacks.announce(event(&what, &stall.request));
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
