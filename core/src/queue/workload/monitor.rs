//! Watching a queue's run times: for estimates, and to park its work while it is slow.

use std::sync::Weak;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::Workload;
use crate::os::Time;
use crate::queue::outlook::Outlook;
use crate::queue::run_times::{RunTimes, mean};
use crate::queue::slowness::Slowness;
use crate::queue::wait_list::WaitList;
use crate::queue::wait_lists::Entry;
use crate::request::{Request, Serial};
use crate::services::{Alarm, Event, EventKind};
use crate::sync::Mutex;
use crate::worker::{Running, Source};

pub struct Monitor {
    pub run_times: CachePadded<RunTimes>,
    is_slow: AtomicBool,
    /// Whether `State::drain` is there.
    is_draining: AtomicBool,
    state: Mutex<State>,
    /// It is set only under a `slow_threshold`, and while a job is running.
    pub alarm: Alarm,
}

#[derive(Default)]
struct State {
    slowness: Slowness,
    drain: Option<Drain>,
    /// For each wait list, the arrival after the last that was parked.
    parked_before: Vec<u64>,
    /// And the one after the last that was parked with no permit, being older than the option.
    strays_before: Vec<u64>,
}

/// The backlog of a queue that has recovered. New parts wait behind it, and would take up
/// `max_in_flight` just as if the queue were slow, so they are parked too. They are the next
/// backlog, if that is smaller: otherwise the queue is overloaded, and flow control is to apply.
struct Drain {
    /// For each wait list, the first arrival after it.
    before: Vec<u64>,
    size: u64,
}

impl Monitor {
    pub fn new(alarm: Alarm) -> Self {
        let (run_times, is_slow, is_draining, state) = Default::default();
        Self { run_times, is_slow, is_draining, state, alarm }
    }

    #[inline]
    pub fn is_slow(&self) -> bool {
        self.is_slow.load(SeqCst)
    }

    /// How often it has turned slow, and how often normal.
    pub fn turns(&self) -> (u64, u64) {
        self.state.lock().slowness.turns
    }

    /// Has it look at the queue's jobs within a small part of the threshold.
    #[inline]
    pub fn look_soon(&self, now: Time, threshold: Duration) {
        let pause = (threshold / 8).clamp(Duration::from_millis(1), Duration::from_secs(1));
        self.alarm.ring_by(now + pause);
    }
}

fn age(began: Option<Time>, now: Time) -> Duration {
    now.since(began.unwrap_or(now))
}

fn ages(running: &[Running], now: Time) -> Vec<Duration> {
    running.iter().map(|(_, began)| age(*began, now)).collect()
}

fn move_past(marks: &mut Vec<u64>, serial: Serial) {
    marks.resize(marks.len().max(serial.list() + 1), 0);
    marks[serial.list()] = marks[serial.list()].max(serial.arrival() + 1);
}

impl Workload {
    fn running(&self) -> Vec<Running> {
        let workers = self.roster.lock().unstuck();
        workers.iter().flat_map(|worker| worker.running()).collect()
    }

    pub fn mean_run_time(&self) -> Option<Duration> {
        mean(&self.monitor.run_times.since(0), &ages(&self.running(), Time::now()))
    }

    /// The time until a part ends.
    pub fn eta(&self, serial: Serial, entry: Entry) -> Option<Duration> {
        let (jobs, now) = (self.running(), Time::now());
        let running = ages(&jobs, now);
        let run_time = mean(&self.monitor.run_times.since(0), &running)?;
        let mostly_defers = self.mostly_defers();
        let lanes = self.roster.lock().lanes(&self.settings().options, mostly_defers);
        let delay = if let Entry::Held(delay) = entry { delay } else { Duration::ZERO };
        let outlook = Outlook { run_time, lanes, running };
        match jobs.iter().find(|(job, _)| *job == serial) {
            Some((_, began)) => Some(outlook.time_left(age(*began, now))),
            None if self.is_paused() => None,
            None => Some(
                outlook
                    .time_to_end(self.lists.ahead_of(serial, entry))
                    .max(delay.saturating_add(run_time)),
            ),
        }
    }

    /// Whether a part that entered now would be parked.
    #[inline]
    pub fn is_parking(&self) -> bool {
        self.monitor.is_slow() || (self.monitor.is_draining.load(SeqCst) && self.has_backlog())
    }

    #[cold]
    fn has_backlog(&self) -> bool {
        self.monitor
            .state
            .lock()
            .drain
            .as_ref()
            .is_some_and(|it| self.waiting_before(&it.before) > 0)
    }

    #[cold]
    pub fn park(&self, part: &Request) {
        part.permit().inspect(|permit| permit.park());
        let (serial, mut state) = (part.serial(), self.monitor.state.lock());
        move_past(&mut state.parked_before, serial);
        if part.permit().is_none() {
            move_past(&mut state.strays_before, serial);
        }
    }

    /// The waiting parts that are parked.
    pub fn parked(&self) -> u64 {
        match self.monitor.is_slow() {
            true => self.lists.iter().map(WaitList::ready).sum(),
            false => self.waiting_before(&self.monitor.state.lock().parked_before),
        }
    }

    /// The first arrival of a wait list that is not parked.
    pub fn parked_before(&self, list: usize) -> u64 {
        let before = self.monitor.state.lock().parked_before.get(list).copied();
        if self.monitor.is_slow() { u64::MAX } else { before.unwrap_or(0) }
    }

    /// Those of them whose requests the flow does not count as parked.
    pub fn strays(&self) -> u64 {
        self.waiting_before(&self.monitor.state.lock().strays_before)
    }

    fn waiting_before(&self, arrivals: &[u64]) -> u64 {
        let marks = self.lists.iter().zip(arrivals).filter(|(_, arrival)| **arrival > 0);
        marks.map(|(list, arrival)| list.ahead_of(*arrival)).sum()
    }

    /// For the timers' thread.
    pub(super) fn judge_pace(&self) {
        let Some(crew) = self.crew.get().and_then(Weak::upgrade) else { return };
        crew.collect();
        let (threshold, now) = (self.settings().options.slow_threshold, Time::now());
        if threshold.is_some() {
            // Some may be older than the option.
            self.roster.lock().unstuck().iter().for_each(|worker| worker.time_job(now));
        }
        let running = ages(&self.running(), now);
        let mut state = self.monitor.state.lock();
        let reason = match threshold {
            None => state.slowness.turn(false).then(|| "it has no slow_threshold".to_owned()),
            Some(threshold) => {
                let mean = state.slowness.judge(threshold, &self.monitor.run_times, &running, now);
                mean.map(|mean| {
                    format!("its jobs take {mean:.1?}; slow_threshold is {threshold:?}")
                })
            }
        };
        let is_slow = state.slowness.is_slow;
        drop(state);
        if let Some(threshold) = threshold.filter(|_| !running.is_empty()) {
            self.monitor.look_soon(now, threshold);
        }
        if let Some(reason) = &reason {
            let (kind, news) = match is_slow {
                true => (EventKind::Slow, format!("has turned slow: {reason}")),
                false => (EventKind::Normal, format!("is normal again: {reason}")),
            };
            self.services().callbacks.announce(Event::of_queue(kind, &self.name, &news));
            self.rearrange(|roster, options| {
                roster.is_slow = is_slow;
                self.weigh_backlog(roster, options, options.max_workers);
            });
        }
        let has_next_backlog = self.follow_drain(threshold.is_some() && !is_slow, reason.is_some());
        self.monitor.is_slow.store(is_slow, SeqCst);
        if has_next_backlog || (is_slow && reason.is_some()) {
            crew.with_none_ahead(&mut || self.park_all());
            self.wake_callers();
        }
        if reason.is_some() {
            crew.review();
        }
    }

    /// Says whether what is waiting now has become the backlog to drain.
    fn follow_drain(&self, may_drain: bool, has_turned: bool) -> bool {
        let mut state = self.monitor.state.lock();
        let before: Vec<_> = self.lists.iter().map(WaitList::arrivals).collect();
        let size = self.lists.iter().map(WaitList::ready).sum();
        let is_next = may_drain
            && size > 0
            && match &state.drain {
                Some(drain) if self.waiting_before(&drain.before) > 0 => return false,
                Some(drain) => size < drain.size - drain.size / 10,
                None => has_turned,
            };
        if is_next || has_turned {
            state.parked_before.clone_from(&before);
        }
        state.drain = is_next.then_some(Drain { before, size });
        self.monitor.is_draining.store(is_next, SeqCst);
        is_next
    }

    /// A submitter pushes its part and then reads the flag, so one of us parks it.
    fn park_all(&self) {
        for list in self.lists.iter() {
            let mut last_stray = None;
            list.visit(|part| match part.request().and_then(Request::permit) {
                Some(permit) => permit.park(),
                None => last_stray = last_stray.max(Some(part.serial)),
            });
            if let Some(serial) = last_stray {
                move_past(&mut self.monitor.state.lock().strays_before, serial);
            }
        }
    }
}
