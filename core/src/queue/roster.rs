//! Who works for a queue, and the rules by which workers come and go. It starts nothing itself
//! and reads no clock.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::growth::{self, Arrival, Load};
use crate::error::{Error, Status};
use crate::options::QueueOptions;
use crate::os::Time;
use crate::stats::{WorkerState, WorkerStats};
use crate::worker::Worker;

const FAILURES_TO_DISABLE: u32 = 3;
/// One early death may be a kill from outside, and is no reason to hold back.
const EARLY_DEATHS_PER_FAILURE: u32 = 3;
const FIRST_BACK_OFF: Duration = Duration::from_millis(20);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(4);
const LEAST_PATIENCE_WITH_STUCK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Roster {
    members: Vec<Member>,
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
}

struct Member {
    worker: Arc<Worker>,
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
    pub fn has_vacancy(&self, options: &QueueOptions, now: Time) -> bool {
        !self.is_dismissed && self.members.len() < options.max_workers && self.retry_at <= now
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
        let is_needed =
            self.is_disabled || self.staying() < options.min_workers || (unserved > 0 && may_grow);
        // After a failure, one at a time.
        if !is_needed || !self.has_vacancy(options, now) || (self.failures > 0 && starting > 0) {
            return None;
        }
        self.wanted = self.wanted.saturating_sub(1);
        self.recruited += 1;
        let worker = Arc::new(Worker::new(self.recruited));
        let member =
            Member { worker: worker.clone(), is_open: false, is_leaving: false, stuck: None };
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
        let is_called_for = self.members.len() + self.wanted < options.max_workers
            && growth::calls_for_worker(options, load, arrival);
        self.wanted += usize::from(is_called_for);
        is_called_for
    }

    pub fn opened(&mut self, worker: &Worker) {
        self.member(worker).is_open = true;
        (self.failures, self.failure, self.retry_at) = (0, None, Time::PAST);
        self.is_disabled = false;
    }

    pub fn must_retire(
        &mut self,
        options: &QueueOptions,
        worker: &Worker,
        has_idled: bool,
    ) -> bool {
        let wanted = if has_idled { options.min_workers } else { options.max_workers };
        let is_surplus = self.is_dismissed || self.staying() > wanted;
        let member = self.member(worker);
        member.is_leaving |= is_surplus;
        member.is_leaving
    }

    pub fn set_stuck(&mut self, worker: &Worker, now: Time, cause: Option<Error>) {
        // A docket's word may come after the worker has left.
        if let Some(member) = self.members.iter_mut().find(|member| member.worker.id == worker.id) {
            member.stuck = cause.map(|cause| (now, cause));
        }
    }

    pub fn left(&mut self, worker: &Worker, now: Time, failure: Option<Error>) {
        let (completed, failed) = worker.tally.read();
        self.departed = (self.departed.0 + completed, self.departed.1 + failed);
        let Member { is_open, is_leaving, .. } = *self.member(worker);
        self.members.retain(|member| member.worker.id != worker.id);
        if let Some(failure) = failure {
            self.back_off(self.failures.saturating_add(1), now, failure);
        } else if is_open
            && !is_leaving
            && completed + failed == 0
            && !worker.has_deferred.load(Relaxed)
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
        let tallies = self.members.iter().map(|member| member.worker.tally.read());
        tallies.fold(self.departed, |sum, one| (sum.0 + one.0, sum.1 + one.1))
    }

    /// Those that are not stuck, and those that are.
    pub fn remaining(&self) -> (usize, usize) {
        let stuck = self.count(|member| member.stuck.is_some());
        (self.members.len() - stuck, stuck)
    }

    pub fn workers(&self) -> Vec<WorkerStats> {
        let describe = |Member { worker, is_open, stuck, .. }: &Member| WorkerStats {
            id: worker.id,
            state: match (stuck, is_open, worker.is_busy()) {
                (Some(_), ..) => WorkerState::Stuck,
                (_, false, _) => WorkerState::Starting,
                (.., true) => WorkerState::Busy,
                (.., false) => WorkerState::Idle,
            },
            pid: Some(worker.pid.load(Relaxed)).filter(|pid| *pid != 0),
            deferred: worker.deferred.load(SeqCst),
        };
        self.members.iter().map(describe).collect()
    }

    pub fn members(&self) -> Vec<Arc<Worker>> {
        self.members.iter().map(|member| member.worker.clone()).collect()
    }

    fn staying(&self) -> usize {
        self.count(|member| !member.is_leaving)
    }

    fn count(&self, test: impl Fn(&Member) -> bool) -> usize {
        self.members.iter().filter(|member| test(member)).count()
    }

    fn member(&mut self, worker: &Worker) -> &mut Member {
        let member = self.members.iter_mut().find(|member| member.worker.id == worker.id);
        member.expect("a worker reports only until it has left")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time(1);

    fn options(min_workers: usize, max_workers: usize) -> QueueOptions {
        QueueOptions { min_workers, max_workers, ..QueueOptions::default() }
    }

    fn recruit_all(
        roster: &mut Roster,
        options: &QueueOptions,
        unclaimed: u64,
    ) -> Vec<Arc<Worker>> {
        std::iter::from_fn(|| roster.recruit(options, NOW, unclaimed)).collect()
    }

    #[test]
    fn a_worker_starts_for_each_part_that_would_wait_up_to_max_workers() {
        for (min, unclaimed, started) in [(0, 0, 0), (0, 3, 3), (0, 9, 4), (2, 0, 2), (2, 3, 3)] {
            let workers = recruit_all(&mut Roster::default(), &options(min, 4), unclaimed);
            assert_eq!(workers.len(), started, "min {min}, unclaimed {unclaimed}");
        }
    }

    #[test]
    fn idle_workers_retire_down_to_min_workers_and_keep_their_places_until_they_have_left() {
        let (mut roster, options) = (Roster::default(), options(1, 3));
        let workers = recruit_all(&mut roster, &options, 3);
        let retiring = workers.iter().filter(|it| roster.must_retire(&options, it, true)).count();
        assert_eq!(retiring, 2);
        assert!(!roster.has_vacancy(&options, NOW));
        roster.left(&workers[0], NOW, None);
        assert!(roster.has_vacancy(&options, NOW));
    }

    #[test]
    fn three_failures_disable_the_queue_and_a_probe_brings_it_back() {
        let (mut roster, options, mut now) = (Roster::default(), options(0, 2), NOW);
        for failures in 0..40 {
            assert_eq!(roster.verdict(&options, now).is_some(), failures >= 3);
            let worker = roster.recruit(&options, now, u64::from(failures < 3)).unwrap();
            roster.left(&worker, now, Some(Error::invalid("no licence")));
            assert!(roster.recruit(&options, now, 1).is_none());
            let retry_at = roster.next_change(&options, now);
            assert!(retry_at.since(now) <= Duration::from_secs(5));
            now = retry_at;
        }
        assert!(roster.verdict(&options, now).unwrap().to_string().contains("no licence"));
        let probe = roster.recruit(&options, now, 0).unwrap();
        roster.opened(&probe);
        assert!(roster.verdict(&options, now).is_none());
    }

    #[test]
    fn workers_that_keep_dying_before_any_job_are_started_ever_more_slowly() {
        let (mut roster, options, mut now) = (Roster::default(), options(1, 1), NOW);
        for _ in 0..30 {
            let worker = roster.recruit(&options, now, 0).unwrap();
            roster.opened(&worker);
            roster.left(&worker, now, None);
            now = now.max(roster.retry_at);
        }
        assert!(now.since(NOW) > Duration::from_secs(10));
        assert_eq!(roster.verdict(&options, now).unwrap().status(), Status::Startup);
    }

    #[test]
    fn stuck_threads_are_given_up_on_only_when_they_hold_every_place_for_a_further_second() {
        let (mut roster, options) = (Roster::default(), options(0, 2));
        let workers = recruit_all(&mut roster, &options, 2);
        let later = NOW + Duration::from_secs(1);
        for worker in &workers {
            assert!(roster.verdict(&options, later).is_none());
            roster.set_stuck(worker, NOW, Some(Error::new(Status::RunTimeout, "slow")));
        }
        assert!(roster.verdict(&options, NOW).is_none());
        assert_eq!(roster.verdict(&options, later).unwrap().status(), Status::NoWorker);
        roster.set_stuck(&workers[0], later, None);
        assert!(roster.verdict(&options, later).is_none());
    }
}
