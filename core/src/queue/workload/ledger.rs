//! The ends of a queue's parts, and its statistics.

use std::mem;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::Workload;
use crate::error::{Error, Status};
use crate::os::Time;
use crate::port::StalledRequest;
use crate::queue::Stall;
use crate::queue::wait_list::WaitList;
use crate::request::{Ending, Id, Outcome, Payload, Request, Serial, Share, Stamp};
use crate::stats::{Counters, ListStats, QueueState, QueueStats, Recorder, SchedulingFailures};
use crate::worker::{Part, Source, TINY_JOB, Worker};

/// What no worker's tally has.
#[derive(Default)]
pub struct Counts {
    retried: AtomicU64,
    completed: AtomicU64,
    failed: AtomicU64,
    /// All of the failed, and the rejected.
    failures: Counters,
    refusals: Counters,
}

#[derive(Default)]
pub struct Times {
    runs: Recorder,
    /// For each wait list.
    waits: Vec<Recorder>,
}

impl Workload {
    pub fn count_refusal(&self, status: Status) {
        self.counts.refusals.count(status);
    }

    #[inline]
    pub(super) fn conclude(&self, worker: Option<&Worker>, ending: Ending, outcome: &mut Outcome) {
        if let Err(error) = outcome {
            self.note_failure(ending.request().id(), error);
        }
        self.count(worker, outcome.is_ok());
        ending.publish(mem::replace(outcome, Ok(Payload::default())));
    }

    /// Call it before the failure is counted. It puts the queue's name to the error.
    #[cold]
    pub(super) fn note_failure(&self, id: Id, error: &mut Error) {
        *error = match error.is_plain_cancel() {
            true => self.cancelled.clone(),
            false => error.in_queue(&self.name),
        };
        self.counts.failures.count(error.status());
        if !matches!(error.status(), Status::Cancelled | Status::HandedOver) {
            self.commons.failures.add(&self.name, id, error);
        }
    }

    /// Every part's end passes here, before it is published, so that a caller finds it counted.
    #[inline]
    pub(super) fn count(&self, worker: Option<&Worker>, has_succeeded: bool) {
        match worker {
            Some(worker) => worker.tally.count(has_succeeded),
            None if has_succeeded => _ = self.counts.completed.fetch_add(1, SeqCst),
            None => _ = self.counts.failed.fetch_add(1, SeqCst),
        }
    }

    pub(super) fn record_run(&self, took: Duration, weight: u64) {
        // Neither is a job from the midst of a burst of tiny ones.
        let is_calm = took >= 10 * TINY_JOB || (took < TINY_JOB && weight == 1);
        for list in self.lists.iter().filter(|_| is_calm) {
            list.high_water();
            list.stamping().reset();
        }
        let now = Time::now();
        self.times.lock().runs.record(took, weight, now);
    }

    pub(super) fn record_wait(&self, serial: Serial, entered: Stamp) {
        let (list, now) = (serial.list(), Time::now());
        self.lists.of(serial).high_water();
        let waits = &mut self.times.lock().waits;
        waits.resize_with(waits.len().max(list + 1), Recorder::default);
        waits[list].record(entered.age(now), entered.weight(), now);
    }

    /// Puts a part whose worker has crashed back at the head of its list, if `retries` allows.
    #[cold]
    pub(super) fn try_again(&self, part: &mut Part, error: &Error) -> bool {
        let crashes = part.input.downcast::<Share>().map_or(0, |share| share.crashes);
        let is_due = error.is_accident()
            && (crashes as usize) < self.settings().options.retries
            && part.request().is_none_or(Request::is_taken);
        if is_due {
            let serial = part.serial;
            let input = Share::after_crash(mem::take(&mut part.input), || self.id_key.id(serial));
            self.counts.retried.fetch_add(1, Relaxed);
            part.request().inspect(|request| request.count_retry());
            self.give_back(
                Part { serial, input: Payload::foreign(input), ticket: part.ticket.take() },
                false,
            );
        }
        is_due
    }

    /// Puts a post of one part on the stalled list. `retries` are those that `input` has not seen.
    #[cold]
    pub fn stall(&self, serial: Serial, input: Payload, retries: u32, error: Error) {
        let (id, attempt, input) = match input.downcast::<Share>() {
            Some(retry) => (retry.id, retry.attempt, retry.input.clone()),
            None => (self.id_key.id(serial), 1, input.into_shared()),
        };
        let request =
            StalledRequest { id, name: self.name.to_string(), error, parts: Vec::new(), input };
        let stall = Stall { request, attempt: attempt + retries, priority: serial.list() + 1 };
        self.commons.stall("a post failed", stall);
    }

    pub fn accepted(&self) -> u64 {
        self.lists.iter().map(WaitList::accepted).sum()
    }

    /// Completed and failed.
    pub fn tally(&self) -> (u64, u64) {
        let (completed, failed) = self.roster.lock().tally();
        (completed + self.counts.completed.load(SeqCst), failed + self.counts.failed.load(SeqCst))
    }

    /// Whether most of the jobs that have succeeded were deferred, which no worker's tally shows.
    pub(super) fn mostly_defers(&self) -> bool {
        self.counts.completed.load(Relaxed) > self.roster.lock().tally().0
    }

    pub fn unfinished_parts(&self) -> u64 {
        let (completed, failed) = self.tally();
        self.accepted() - completed - failed
    }

    /// Parts that have left their wait lists and not ended.
    pub fn started_parts(&self) -> u64 {
        let unfinished = self.unfinished_parts();
        unfinished.saturating_sub(self.lists.iter().map(WaitList::depth).sum())
    }

    pub fn room_to_run(&self) -> i64 {
        let (options, defers) = (&self.settings().options, self.mostly_defers());
        let is_working = !self.is_paused() && !self.gate.is_unstaffed();
        let lanes = if is_working { self.roster.lock().most_lanes(options, defers) } else { 0 };
        lanes.min(i64::MAX as usize) as i64 - self.unfinished_parts() as i64
    }

    pub fn stats(&self) -> QueueStats {
        let (completed, failed) = self.tally();
        let (options, now) = (&self.settings().options, Time::now());
        let waiting = self.lists.depths(options.wait_lists);
        let state = match (self.is_paused(), self.gate.is_unstaffed()) {
            (true, _) => QueueState::Paused,
            (_, true) => QueueState::Disabled,
            _ if self.monitor.is_slow() => QueueState::Slow,
            _ => QueueState::Normal,
        };
        let (turned_slow, turned_normal) = self.monitor.turns();
        let Counts { retried, failures, refusals, .. } = &*self.counts;
        let either = |status| failures.get(status) + refusals.get(status);
        let mut stats = QueueStats {
            state,
            max_workers: options.max_workers,
            capacity: options.capacity,
            parked: self.parked(),
            mean_run_time: self.mean_run_time().map(|mean| mean.as_secs_f64()),
            turned_slow,
            turned_normal,
            accepted: self.accepted(),
            completed,
            failed: failed.saturating_sub(failures.get(Status::HandedOver)),
            retried: retried.load(Relaxed),
            rejected: refusals.sum(),
            backed_out: self.lists.iter().map(|list| list.backed_out.load(Relaxed)).sum(),
            scheduling_failures: SchedulingFailures {
                request_timeout: either(Status::RequestTimeout),
                wait_list_full: either(Status::WaitListFull),
                no_worker: either(Status::NoWorker) + either(Status::Startup),
            },
            outcomes: Counters::named(
                |it| if it == Status::Ok { completed } else { failures.get(it) },
            ),
            refusals: Counters::named(|status| refusals.get(status)),
            lists: self.lists.iter().take(waiting.len()).map(list_stats).collect(),
            waiting,
            ..QueueStats::default()
        };
        self.roster.lock().describe(&mut stats, self.id_key, now);
        let Times { runs, waits } = &mut *self.times.lock();
        for (list, waits) in stats.lists.iter_mut().zip(waits.iter_mut()) {
            list.wait_time = Recorder::timing([waits], now);
        }
        stats.wait_time = Recorder::timing(waits, now);
        stats.run_time = Recorder::timing([runs], now);
        stats
    }
}

fn list_stats(list: &WaitList) -> ListStats {
    ListStats {
        accepted: list.accepted(),
        high_water: list.high_water(),
        overflows: list.overflows.load(Relaxed),
        backed_out: list.backed_out.load(Relaxed),
        wait_time: None,
    }
}
