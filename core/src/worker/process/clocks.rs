//! The pump's clocks. One alarm serves them all, and none is read per job.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use bytesize::ByteSize;

use super::deaths::describe;
use super::pump::Pump;
use super::seat::Stage;
use crate::error::{Error, Status};
use crate::os::{self, Time};

/// While parts are sent ahead, the pump is turned at least this often, and those that wait behind
/// a job that has outlasted a whole patrol are recalled.
const PATROL: Duration = Duration::from_millis(2);
/// Under a `run_timeout`, a worker that does not even claim its job gets at least this long.
const MIN_TIME_TO_CLAIM: Duration = Duration::from_secs(1);
/// How often a worker that is at work is weighed against `memory_limit`.
const WEIGHING: Duration = Duration::from_millis(10);
/// How soon to look again at a worker that is between two states.
const SOON: Duration = Duration::from_millis(100);

impl Pump {
    /// Call it after sending parts.
    #[inline]
    pub fn start_clocks(&mut self, any_ahead: bool) {
        if any_ahead && self.patrol_at == Time::NEVER {
            self.patrol_at = Time::now() + PATROL;
            self.alarm.ring_by(self.patrol_at);
        }
        if self.settings.options.run_timeout.is_some() && !self.watches_run_time {
            self.watches_run_time = true;
            self.alarm.ring_by(Time::after(self.settings.options.run_timeout));
        }
        self.weigh_soon();
    }

    #[inline]
    pub fn weigh_soon(&mut self) {
        if self.settings.options.memory_limit.is_some() && self.weighing_at == Time::NEVER {
            self.weighing_at = Time::now() + WEIGHING;
            self.alarm.ring_by(self.weighing_at);
        }
    }

    /// Acts on changed settings and on every deadline that has passed, and sets the alarm.
    pub fn review(&mut self) {
        self.settings = self.source.settings();
        // A failure comes up again, and is reported, when a worker is needed.
        let _ = self.watch_doorbell();
        self.collect();
        let now = Time::now();
        if self.patrol_at <= now {
            self.patrol(now);
        }
        if self.weighing_at <= now {
            self.weighing_at = Time::NEVER;
            (0..self.seats.len()).for_each(|place| self.weigh(place));
        }
        if self.seats.iter().any(|seat| seat.worker.is_busy() || seat.stage == Stage::Opening) {
            self.weigh_soon();
        }
        self.watches_run_time = false;
        let mut due = self.patrol_at.min(self.weighing_at).min(self.provide_spare(now));
        for place in (0..self.seats.len()).rev() {
            if self.settings.is_paused {
                self.seats[place].recall(&*self.source, 0);
            }
            self.seats[place].channel.set_limits(&self.settings);
            self.seats[place].slow_threshold = self.settings.options.slow_threshold;
            self.seats[place].count_places(&*self.source, &self.settings);
            due = due.min(self.check_stage(place, now));
            due = due.min(self.check_run_time(place, now));
            due = due.min(self.check_reprieve(place, now));
            due = due.min(self.check_channel_memory(place, now));
        }
        if self.seats.iter().all(|seat| seat.flights.is_empty()) {
            self.calls.last_list_sent.store(0, SeqCst);
        }
        self.alarm.ring_by(due);
        self.dismiss_unused_templates();
        self.recruit();
    }

    /// A worker that is too heavy between jobs just retires, and may finish closing.
    fn weigh(&mut self, place: usize) {
        let seat = &mut self.seats[place];
        seat.first_memory = seat.first_memory.or(seat.channel.first_memory());
        let (Some(pid), Some(at_first), Some(limit)) =
            (seat.child.pid, seat.first_memory, self.settings.options.memory_limit)
        else {
            return;
        };
        let growth = os::private_memory(pid).unwrap_or(0).saturating_sub(at_first);
        if growth <= limit || seat.stage == Stage::Killed {
            return;
        }
        if seat.stage != Stage::Opening && !seat.worker.is_busy() {
            return self.dismiss(place);
        }
        let (worker, growth, limit) = (describe(&seat.worker), ByteSize(growth), ByteSize(limit));
        let message =
            format_args!("{worker} grew by {growth}, which is past memory_limit ({limit})");
        self.kill_at_work(place, &Error::new(Status::MemoryLimit, message));
    }

    fn patrol(&mut self, now: Time) {
        self.patrol_at = Time::NEVER;
        for seat in &mut self.seats {
            if !std::mem::take(&mut seat.is_lively) && !seat.flights.is_empty() {
                seat.relieve(&*self.source);
                if seat.may_be_away() {
                    seat.mark_away(&*self.source, &self.settings);
                }
            }
            if seat.list_ahead().is_some() || seat.may_be_away() {
                self.patrol_at = now + PATROL;
            }
        }
    }

    /// Opening, idling, closing and dying. Like the other checks, it returns when to check again.
    fn check_stage(&mut self, place: usize, now: Time) -> Time {
        let seat = &self.seats[place];
        if seat.deadline <= now {
            match seat.stage {
                Stage::Killed => self.insist(place),
                _ => self.kill(place, &self.settings.open_timeout_error()),
            }
            return self.seats[place].deadline;
        }
        if seat.stage != Stage::Open {
            return seat.deadline;
        }
        let asleep_since = seat.channel.idle_since().filter(|_| seat.is_free());
        let idle_since = asleep_since.zip(seat.docket.empty_since()).map(|(a, b)| a.max(b));
        let expiry = idle_since.unwrap_or(now).min(now) + self.settings.options.idle_timeout;
        let has_idled = idle_since.is_some() && expiry <= now;
        if self.source.must_retire(&seat.worker, has_idled) {
            self.dismiss(place);
            return Time::NEVER;
        }
        // One that is needed for `min_workers` is looked at again when another has opened.
        if has_idled {
            Time::NEVER
        } else if idle_since.is_some() {
            expiry
        } else {
            expiry.max(now + SOON)
        }
    }

    fn check_run_time(&mut self, place: usize, now: Time) -> Time {
        let seat = &mut self.seats[place];
        let Some(limit) = self.settings.options.run_timeout.filter(|_| seat.has_job()) else {
            return Time::NEVER;
        };
        // The worker's word is taken once, so it cannot put its deadline off.
        let is_claimed = seat.channel.is_claimed(0);
        let began = seat.channel.began().filter(|_| is_claimed).map_or(now, |at| at.min(now));
        let seen = seat.seen.filter(|(was_claimed, _)| *was_claimed == is_claimed);
        let (_, since) = *seat.seen.insert(seen.unwrap_or((is_claimed, began)));
        let expiry = since + if is_claimed { limit } else { limit.max(MIN_TIME_TO_CLAIM) };
        if expiry <= now {
            let error = self.settings.run_timeout_error();
            if is_claimed {
                self.kill_job(place, &error);
            } else {
                seat.recall(&*self.source, 0);
                if seat.defers {
                    seat.mark_away(&*self.source, &self.settings);
                } else if seat.flights.is_empty() {
                    self.kill(place, &error);
                }
            }
        }
        self.watches_run_time = true;
        // The next job may begin at any moment.
        let is_over = !self.seats[place].has_job() || self.seats[place].reprieve.is_some();
        if is_over && expiry <= now { now + limit } else { expiry.min(now + limit) }
    }

    fn check_reprieve(&mut self, place: usize, now: Time) -> Time {
        let seat = &mut self.seats[place];
        let oldest = seat.flights.front().map(|part| part.serial);
        match seat.reprieve.take().filter(|(serial, ..)| Some(*serial) == oldest) {
            Some((_, until, reason)) if until <= now => self.doom(place, &reason),
            Some(reprieve) => return seat.reprieve.insert(reprieve).1,
            None => {}
        }
        Time::NEVER
    }

    fn check_channel_memory(&mut self, place: usize, now: Time) -> Time {
        let seat = &mut self.seats[place];
        if seat.channel.release_at <= now {
            if seat.stage == Stage::Open && seat.flights.is_empty() {
                seat.channel.release_memory();
            } else {
                seat.channel.release_at = now + SOON;
            }
        }
        seat.channel.release_at
    }
}
