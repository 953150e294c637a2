//! A queue: its wait lists, and the workers that serve them.

mod gate;
mod roster;
mod wait_list;
mod wait_lists;
mod workload;

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::os::Time;
use crate::request::{Force, Home, IdKey, Payload, Request, Serial};
use crate::services::Services;
use crate::stats::QueueStats;
use crate::worker::{Crew, Isolation, Part, Settings, Source};
pub use gate::Closure;
use workload::Workload;

/// Aligned so that the reference count, which callers write, has a cache line to itself.
#[repr(align(128))]
pub struct Queue {
    workload: Arc<Workload>,
    crew: Arc<dyn Crew>,
    services: Arc<Services>,
}

impl Queue {
    /// Forks a template if the isolation needs that, but starts no thread before [`Self::start`].
    pub fn new(
        name: &str,
        isolation: &Isolation,
        settings: Arc<Settings>,
        services: &Arc<Services>,
    ) -> Result<Arc<Self>> {
        let workload = Workload::new(name, settings, services.clone());
        let crew = isolation.crew(workload.clone()).map_err(|error| error.in_queue(name))?;
        workload.introduce(&crew);
        Ok(Arc::new(Self { workload, crew, services: services.clone() }))
    }

    pub fn start(&self) {
        self.crew.review();
    }

    pub fn name(&self) -> &str {
        &self.workload.name
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.workload.settings()
    }

    pub fn apply(&self, settings: Arc<Settings>) {
        self.workload.apply(settings);
        self.crew.review();
    }

    /// Finds room for a part, which must then [`enter`](Self::enter). `None` if the lists are full.
    #[inline(always)]
    pub fn reserve(&self, priority: usize, settings: &Settings) -> Result<Option<Serial>> {
        match self.workload.reserve(priority, &settings.options)? {
            None => {
                // Parts that process workers have finished may still be taking up room.
                self.crew.collect();
                self.workload.reserve(priority, &settings.options)
            }
            reserved => Ok(reserved),
        }
    }

    /// Sleeps until [`Self::reserve`] is worth trying again, and returns false at the deadline.
    pub fn wait_for_room(&self, priority: usize, deadline: Time) -> bool {
        self.workload.room.wait_until(deadline, || {
            self.crew.collect();
            self.workload.may_admit(priority)
        })
    }

    pub fn count_refusal(&self) {
        self.workload.count_refusal();
    }

    /// Enters a part with a record, and returns the caller's reference to it.
    #[inline]
    pub fn enter(self: &Arc<Self>, serial: Serial, input: Payload, is_post: bool) -> Request {
        let (request, ticket) = Request::new(self.clone(), serial, input, is_post);
        self.push(Part { serial, input: Payload::default(), ticket: Some(ticket) });
        request
    }

    /// Enters a post that nothing will refer to.
    #[inline(always)]
    pub fn enter_by_value(&self, serial: Serial, input: Payload) {
        self.push(Part { serial, input, ticket: None });
    }

    #[inline(always)]
    fn push(&self, part: Part) {
        let list = part.serial.list();
        self.workload.push(part);
        self.crew.notify(list);
    }

    pub fn stats(&self) -> QueueStats {
        self.crew.collect();
        self.workload.stats()
    }

    /// How many parts have ended. Read it before [`Self::accepted`], which it then cannot exceed.
    pub fn ended(&self) -> u64 {
        self.crew.collect();
        let (completed, failed) = self.workload.tally();
        completed + failed
    }

    pub fn accepted(&self) -> u64 {
        self.workload.accepted()
    }

    pub fn close(&self, closure: Closure) {
        self.workload.close(closure);
        if closure == Closure::Abandoned {
            self.crew.abandon(&gate::abandoned());
            self.workload.turn_out_the_hopeless();
        }
    }

    /// Has every worker close and leave.
    pub fn dismiss(&self) {
        self.workload.dismiss();
        self.crew.review();
    }

    /// The workers that have not left: those that may yet, and those that are stuck.
    pub fn remaining_workers(&self) -> (usize, usize) {
        self.workload.roster.lock().remaining()
    }

    pub fn disband(&self) {
        // Entries of withdrawn requests would keep the queue alive, and it them.
        self.workload.close(Closure::Abandoned);
        self.workload.turn_out_the_hopeless();
        self.crew.disband();
    }
}

impl Home for Queue {
    #[inline]
    fn services(&self) -> &Arc<Services> {
        &self.services
    }

    fn id_key(&self) -> IdKey {
        self.workload.id_key()
    }

    fn stop(&self, request: &Request, reason: &Error, force: Force) {
        if !self.workload.withdraw(request, reason) {
            self.crew.stop(request, reason, force);
        }
    }

    fn has_started(&self, request: &Request) -> bool {
        self.crew.has_started(request)
    }

    #[inline]
    fn collect(&self) {
        self.crew.collect();
    }

    fn sleep_nearby(&self, request: &Request, deadline: Time) {
        self.crew.sleep_nearby(request, deadline);
    }

    fn listen(&self, request: &Request) {
        self.crew.listen(request);
    }
}
