//! A queue: its wait lists, and the workers that serve them.

mod browsing;
mod commons;
mod entering;
mod failures;
mod gaps;
mod gate;
mod growth;
mod operating;
mod outlook;
#[cfg(any(test, fuzzing))]
mod rigged;
mod roster;
mod run_times;
mod slowness;
mod stalled;
mod stamping;
mod wait_list;
mod wait_lists;
mod waits;
mod workload;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::error::{Error, Result, Status};
use crate::os::Time;
use crate::request::{Force, Home, Id, Payload, Request, Serial};
use crate::services::Services;
use crate::stats::{Account, QueueStats};
use crate::worker::{Crew, Isolation, Settings, Source};
pub use commons::Commons;
pub use gate::Closure;
pub use stalled::{Stall, Stalled};
pub use wait_lists::Entry;
use workload::Workload;

/// Aligned so that the reference count, which callers write, has a cache line to itself.
#[repr(align(128))]
pub struct Queue {
    workload: Arc<Workload>,
    crew: Arc<dyn Crew>,
    services: Arc<Services>,
    /// Its workers are processes.
    is_isolated: bool,
    pub takes_only_bytes: bool,
    pub is_remote: bool,
    is_reloading: AtomicBool,
}

impl Queue {
    /// Forks a template if the isolation needs that, but starts no thread before [`Self::start`].
    pub fn new(
        name: &str,
        isolation: &Isolation,
        settings: Arc<Settings>,
        commons: &Arc<Commons>,
    ) -> Result<Arc<Self>> {
        let takes_only_bytes = isolation.takes_only_bytes(&settings.options);
        let workload = Workload::new(name, settings, commons.clone());
        let crew = isolation.crew(workload.clone()).map_err(|error| error.in_queue(name))?;
        workload.introduce(&crew);
        let is_isolated = matches!(isolation, Isolation::Process(_));
        Ok(Arc::new(Self {
            workload,
            crew,
            services: commons.services.clone(),
            is_isolated,
            is_reloading: false.into(),
            takes_only_bytes,
            is_remote: isolation.is_remote(),
        }))
    }

    pub fn start(&self) {
        self.crew.review();
    }

    pub fn name(&self) -> &Arc<str> {
        &self.workload.name
    }

    /// Whether its handler cannot take a binding's objects.
    pub fn needs_bytes(&self) -> bool {
        self.is_isolated || self.takes_only_bytes || self.is_remote
    }

    /// How many more parts would start at once. Below zero, how many are waiting.
    pub fn room(&self) -> i64 {
        self.workload.room_to_run()
    }

    pub fn commons(&self) -> &Commons {
        &self.workload.commons
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.workload.settings()
    }

    pub fn apply(&self, settings: Arc<Settings>) {
        self.workload.apply(settings);
        self.crew.review();
    }

    /// Ends the parts that its workers have finished.
    pub fn catch_up(&self) {
        self.crew.catch_up();
    }

    /// The parts that are not plain requests of its own function.
    pub fn others(&self) -> &Arc<Account> {
        &self.workload.others
    }

    pub fn count_refusal(&self, status: Status) {
        self.workload.count_refusal(status);
    }

    /// Puts a request of this queue alone on the stalled list.
    pub fn stall(&self, request: &Request, input: Payload, error: Error) {
        self.workload.stall(request.serial(), input, request.retries(), error);
    }

    /// Ends a part with `reason` if it is held or in a wait list, and says whether it was. Unlike
    /// [`Home::stop`] it never blocks.
    pub fn withdraw(&self, part: &Request, reason: &Error) -> bool {
        self.workload.withdraw(part, reason)
    }

    #[inline]
    pub fn is_parking(&self) -> bool {
        self.workload.is_parking()
    }

    /// Call it after a part has entered its wait list.
    #[inline]
    pub fn park_if_slow(&self, part: &Request) {
        // One that has been skipped never came to wait.
        if self.is_parking() && part.outcome().is_none() {
            self.workload.park(part);
        }
    }

    /// The time until an unfinished part ends.
    pub fn eta_of(&self, part: &Request, entry: Entry) -> Option<Duration> {
        self.workload.eta(part.serial(), entry)
    }

    /// For [`Entry::Late`]. Call it just before the part is released.
    pub fn tail_for(&self, part: &Request) -> u64 {
        self.workload.lists.of(part.serial()).tail()
    }

    pub fn stats(&self) -> QueueStats {
        self.crew.collect();
        QueueStats { is_isolated: self.is_isolated, ..self.workload.stats() }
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
            // First, or a worker whose deferred jobs are ended would use the room for these.
            self.workload.turn_out_the_hopeless();
            self.crew.abandon(&Error::abandoned());
            self.workload.turn_out_the_hopeless();
        }
    }

    /// A shutdown waits for no stuck thread, and so for none of the jobs that it has deferred.
    pub fn abandon_the_stuck(&self) {
        let message = "the scheduler shut down while the job's thread was stuck";
        self.crew.abandon_the_stuck(&|| Error::new(Status::Shutdown, message));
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

    /// Whether a thread that has been given up on is still at work.
    pub fn has_given_up(&self) -> bool {
        self.workload.roster.lock().has_given_up()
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

    fn id(&self, serial: Serial) -> Id {
        self.workload.id_key().id(serial)
    }

    fn queue(&self) -> Option<&Arc<str>> {
        Some(self.name())
    }

    fn stop(&self, request: &Request, reason: &Error, force: Force) {
        if !self.withdraw(request, reason) {
            self.crew.stop(request, reason, force);
        }
    }

    fn eta(&self, request: &Request) -> Option<Duration> {
        self.eta_of(request, Entry::OnArrival)
    }

    fn has_started(&self, request: &Request) -> bool {
        self.crew.has_started(request)
    }

    #[inline]
    fn eager_polls(&self) -> u32 {
        if self.is_isolated { 8 } else { 0 }
    }

    #[inline]
    fn collect(&self) {
        self.crew.collect();
    }

    fn sleep_nearby(&self, request: &Request, deadline: Time) -> bool {
        self.crew.sleep_nearby(request, deadline);
        false
    }

    fn listen(&self, request: &Request) {
        self.crew.listen(request);
    }
}
