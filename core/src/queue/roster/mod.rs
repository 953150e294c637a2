//! Who works for a queue, and the rules by which workers come and go. It starts nothing itself
//! and reads no clock.

mod census;
mod rollout;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::growth::{self, Arrival, Load};
use crate::error::{Error, Status};
use crate::options::QueueOptions;
use crate::os::Time;
use crate::worker::Worker;
use census::Census;
use rollout::Rollout;

const FAILURES_TO_DISABLE: u32 = 3;
/// One early death may be a kill from outside, and is no reason to hold back.
const EARLY_DEATHS_PER_FAILURE: u32 = 3;
const FIRST_BACK_OFF: Duration = Duration::from_millis(20);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(4);
const LEAST_PATIENCE_WITH_STUCK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Roster {
    members: Vec<Member>,
    /// Threads that an operator has given up on. They have no place, and leave when they return.
    given_up: Vec<Arc<Worker>>,
    /// Of the code in force. Each reload brings a later one.
    generation: u64,
    rollout: Rollout,
    census: Census,
    recruited: u64,
    /// Workers that thresholds have called for, and that have not been recruited yet.
    wanted: usize,
    /// The tallies of those who have left.
    departed: (u64, u64),
    /// Failures to open, in a row, and the last of them.
    failures: u32,
    pub failure: Option<Error>,
    /// Workers in a row that opened and then died without ending a job.
    early_deaths: u32,
    last_early_death: Time,
    retry_at: Time,
    is_disabled: bool,
    pub is_dismissed: bool,
    pub is_paused: bool,
    pub is_slow: bool,
}

struct Member {
    worker: Arc<Worker>,
    since: Time,
    is_open: bool,
    is_leaving: bool,
    stuck: Option<(Time, Error)>,
}

impl Member {
    /// Whether it will come for another part without anything else having to happen first.
    fn serves(&self, options: &QueueOptions) -> bool {
        let is_leaving = self.is_leaving || self.worker.is_closing.load(SeqCst);
        self.stuck.is_none() && !is_leaving && !self.worker.is_blocked(options)
    }
}

impl Roster {
    /// The most workers that it may have now. A stuck thread takes up one of `max_workers` but none
    /// of `slow_workers`, or no job could ever show that the back end has recovered.
    pub fn places(&self, options: &QueueOptions) -> usize {
        let slow_workers = options.slow_workers.filter(|_| self.is_slow);
        slow_workers.map_or(usize::MAX, |it| it + self.remaining().1).min(options.max_workers)
    }

    /// How many jobs it would run at once for a backlog that gets no longer.
    pub fn lanes(&self, options: &QueueOptions, mostly_defers: bool) -> usize {
        let (working, stuck) = self.remaining();
        let room = self.places(options).saturating_sub(stuck);
        let workers = if options.has_threshold() { room.min(working + self.wanted) } else { room };
        workers.max(1).saturating_mul(self.jobs_of_each(options, mostly_defers))
    }

    /// How many it could run at once.
    pub fn most_lanes(&self, options: &QueueOptions, mostly_defers: bool) -> usize {
        let workers = self.places(options).saturating_sub(self.remaining().1);
        workers.saturating_mul(self.jobs_of_each(options, mostly_defers))
    }

    fn jobs_of_each(&self, options: &QueueOptions, mostly_defers: bool) -> usize {
        let defers = mostly_defers || self.count(|it| it.worker.deferred.load(Relaxed) > 0) > 0;
        if defers { options.max_deferred } else { 1 }
    }

    pub fn has_vacancy(&self, options: &QueueOptions, now: Time) -> bool {
        !self.is_dismissed
            && self.members.len() < self.places(options)
            && (self.retry_at <= now || self.rollout.wants_trial())
    }

    /// `unclaimed` is the number of waiting parts that no idle worker is about to take.
    pub fn recruit(
        &mut self,
        options: &QueueOptions,
        now: Time,
        unclaimed: u64,
    ) -> Option<Arc<Worker>> {
        let starting = self.count(|member| !member.is_open && member.serves(options));
        let unserved = (unclaimed as usize).saturating_sub(starting);
        self.wanted = self.wanted.min(unserved);
        let may_grow =
            !options.has_threshold() || self.wanted > 0 || self.count(|it| it.serves(options)) == 0;
        let is_needed = self.is_disabled
            || self.staying() < options.min_workers
            || (unserved > 0 && may_grow)
            || self.rollout.owes_successor;
        // After a failure, one at a time.
        let is_due = is_needed && (self.failures == 0 || starting == 0);
        if !(is_due || self.rollout.wants_trial()) || !self.has_vacancy(options, now) {
            return None;
        }
        self.count_start(options);
        self.wanted = self.wanted.saturating_sub(1);
        self.recruited += 1;
        let worker = Arc::new(Worker::new(self.recruited, self.next_generation()));
        let member = Member {
            worker: worker.clone(),
            since: now,
            is_open: false,
            is_leaving: false,
            stuck: None,
        };
        self.members.push(member);
        Some(worker)
    }

    /// Says whether an arrival calls for a worker, which the next [`Self::recruit`] then gives.
    /// `waiting` is the parts in each list that are ready to start.
    pub fn weigh(&mut self, options: &QueueOptions, waiting: Vec<u64>, arrival: Arrival) -> bool {
        let is_taker = |member: &Member| {
            member.serves(options)
                && member.worker.job().is_none()
                && member.worker.takes_more(options)
        };
        let takers = self.count(is_taker) + self.wanted;
        let load = Load { waiting, takers, busy: self.count(|member| member.worker.is_busy()) };
        let is_called_for = self.members.len() + self.wanted < self.places(options)
            && growth::calls_for_worker(options, load, arrival);
        self.wanted += usize::from(is_called_for);
        is_called_for
    }

    pub fn opened(&mut self, worker: &Worker) {
        let Some(member) = self.member(worker) else { return };
        member.is_open = true;
        self.end_trial(worker, Ok(()));
        (self.failures, self.failure, self.retry_at) = (0, None, Time::PAST);
        self.is_disabled = false;
    }

    pub fn must_retire(
        &mut self,
        options: &QueueOptions,
        worker: &Worker,
        has_idled: bool,
    ) -> bool {
        let wanted =
            self.places(options).min(if has_idled { options.min_workers } else { usize::MAX });
        let is_surplus = self.is_dismissed || self.staying() > wanted;
        let Some(member) = self.member(worker) else { return true };
        member.is_leaving |= is_surplus;
        member.is_leaving
    }

    pub fn set_stuck(&mut self, worker: &Worker, now: Time, cause: Option<Error>) {
        // A docket's word may come after the worker has left.
        let Some(member) = self.member(worker) else { return };
        member.stuck = cause.clone().map(|cause| (now, cause));
        if let Some(cause) = cause {
            self.end_trial(worker, Err(cause));
        }
    }

    /// Frees the place of a thread that is still at work.
    pub fn give_up(&mut self, worker: &Worker, cause: &Error) {
        let gone = self.members.extract_if(.., |member| member.worker.id == worker.id);
        self.given_up.extend(gone.map(|member| member.worker));
        self.count_vacancy(true);
        self.end_trial(worker, Err(cause.clone()));
    }

    pub fn retire(&mut self, worker: &Worker) {
        self.member(worker).into_iter().for_each(|member| member.is_leaving = true);
    }

    pub fn left(&mut self, worker: &Worker, now: Time, failure: Option<Error>) {
        let (completed, failed) = worker.tally.read();
        self.departed = (self.departed.0 + completed, self.departed.1 + failed);
        self.given_up.retain(|other| other.id != worker.id);
        let Some(&mut Member { is_open, is_leaving, .. }) = self.member(worker) else { return };
        self.members.retain(|member| member.worker.id != worker.id);
        let has_died = worker.has_died.load(Relaxed);
        if is_open && (has_died || !is_leaving) {
            self.count_vacancy(has_died);
        }
        if worker.generation != self.generation {
            // It says nothing about the code in force.
            self.end_trial(worker, Err(failure.unwrap_or_else(Error::shut_down)));
        } else if let Some(failure) = failure.filter(|_| !worker.is_excused.load(Relaxed)) {
            self.back_off(self.failures.saturating_add(1), now, failure);
        } else if is_open
            && !is_leaving
            && completed + failed == 0
            && !worker.is_excused.load(Relaxed)
        {
            let is_in_a_row = now.since(self.last_early_death) < 2 * LONGEST_BACK_OFF;
            self.early_deaths = if is_in_a_row { self.early_deaths.saturating_add(1) } else { 1 };
            self.last_early_death = now;
            if self.early_deaths >= EARLY_DEATHS_PER_FAILURE {
                let failure =
                    Error::new(Status::Startup, "workers keep dying before their first job");
                self.back_off(self.early_deaths / EARLY_DEATHS_PER_FAILURE, now, failure);
            }
        } else {
            self.early_deaths = 0;
        }
    }

    fn back_off(&mut self, failures: u32, now: Time, failure: Error) {
        self.retry_at =
            now + (FIRST_BACK_OFF * (1 << (failures - 1).min(16))).min(LONGEST_BACK_OFF);
        (self.failures, self.failure) = (failures, Some(failure));
        self.is_disabled |= failures >= FAILURES_TO_DISABLE && self.remaining().0 == 0;
    }

    /// How waiting parts end, if no worker can be had for them.
    pub fn verdict(&self, options: &QueueOptions, now: Time) -> Option<Error> {
        if self.is_paused || self.rollout.is_on_trial() {
            return None;
        }
        if let Some(failure) = self.failure.as_ref().filter(|_| self.is_disabled) {
            return Some(failure.recast(Status::Startup, "no worker could be opened"));
        }
        let (_, cause) = self.all_stuck_until(options).filter(|(expiry, _)| *expiry <= now)?;
        let status =
            if cause.status() == Status::Startup { Status::Startup } else { Status::NoWorker };
        let places = format!("all max_workers ({}) threads are stuck", options.max_workers);
        Some(cause.recast(status, places))
    }

    /// When the passing of time alone may change what the other methods say.
    pub fn next_change(&self, options: &QueueOptions, now: Time) -> Time {
        let expiry = self.all_stuck_until(options).map(|(expiry, _)| expiry);
        expiry
            .into_iter()
            .chain([self.retry_at])
            .filter(|at| *at > now)
            .min()
            .unwrap_or(Time::NEVER)
    }

    /// If every place is held by a stuck thread: when the queue's patience ends, and the last cause.
    fn all_stuck_until(&self, options: &QueueOptions) -> Option<(Time, &Error)> {
        let stuck = || self.members.iter().filter_map(|member| member.stuck.as_ref());
        let all_stuck = stuck().count() == self.members.len().max(options.max_workers);
        let (since, cause) = stuck().max_by_key(|(since, _)| *since).filter(|_| all_stuck)?;
        Some((
            *since + options.run_timeout.unwrap_or_default().max(LEAST_PATIENCE_WITH_STUCK),
            cause,
        ))
    }

    /// Completed and failed, by all workers past and present.
    pub fn tally(&self) -> (u64, u64) {
        let workers = self.members.iter().map(|member| &member.worker).chain(&self.given_up);
        let tallies = workers.map(|worker| worker.tally.read());
        tallies.fold(self.departed, |sum, one| (sum.0 + one.0, sum.1 + one.1))
    }

    /// Those that are not stuck, and those that are.
    pub fn remaining(&self) -> (usize, usize) {
        let stuck = self.count(|member| member.stuck.is_some());
        (self.members.len() - stuck, stuck)
    }

    pub fn has_given_up(&self) -> bool {
        !self.given_up.is_empty()
    }

    pub fn members(&self) -> Vec<Arc<Worker>> {
        self.members.iter().map(|member| member.worker.clone()).collect()
    }

    pub fn unstuck(&self) -> Vec<Arc<Worker>> {
        let unstuck = self.members.iter().filter(|member| member.stuck.is_none());
        unstuck.map(|member| member.worker.clone()).collect()
    }

    fn staying(&self) -> usize {
        self.count(|member| !member.is_leaving)
    }

    fn count(&self, test: impl Fn(&Member) -> bool) -> usize {
        self.members.iter().filter(|member| test(member)).count()
    }

    fn member(&mut self, worker: &Worker) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.worker.id == worker.id)
    }
}

#[cfg(test)]
mod tests;
