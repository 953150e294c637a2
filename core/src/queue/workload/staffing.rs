//! Keeping a queue's roster in step with its load and its clocks.

use std::sync::Weak;
use std::sync::atomic::Ordering::SeqCst;

use super::Workload;
use crate::options::QueueOptions;
use crate::os::Time;
use crate::queue::growth::Arrival;
use crate::queue::roster::Roster;
use crate::queue::wait_list::WaitList;
use crate::services::{Event, EventKind};
use crate::worker::Source;

impl Workload {
    /// Says whether a part that has just entered passes a threshold, so that a worker is wanted.
    pub fn weigh(&self, arrival: Arrival) -> bool {
        self.has_vacancy()
            && self.roster.lock().weigh(&self.settings().options, self.ready(), arrival)
    }

    /// Gives `places` that have just come free to a backlog that is past a threshold already.
    pub(super) fn weigh_backlog(&self, roster: &mut Roster, options: &QueueOptions, places: usize) {
        if !options.has_threshold() {
            return;
        }
        let ready = self.ready();
        let mut weigh =
            |list| roster.weigh(options, ready.clone(), Arrival { list, has_overflowed: false });
        for _ in 0..places {
            if !(0..ready.len()).filter(|it| ready[*it] > 0).any(&mut weigh) {
                return;
            }
        }
    }

    /// Call it when a worker may have become blocked, since that one no longer counts.
    pub fn reconsider_growth(&self) {
        if self.has_vacancy() && self.waiting() > 0 {
            self.alarm.ring_by(Time::PAST);
        }
    }

    fn ready(&self) -> Vec<u64> {
        self.lists.iter().map(WaitList::ready).collect()
    }

    pub fn dismiss(&self) {
        self.rearrange(|roster, _| roster.is_dismissed = true);
    }

    /// As [`Self::with_roster`], for a change after which each worker must ask whether it stays.
    pub fn rearrange<R>(&self, change: impl FnOnce(&mut Roster, &QueueOptions) -> R) -> R {
        self.with_roster(|roster, options, _| {
            self.revision.fetch_add(1, SeqCst);
            change(roster, options)
        })
    }

    /// Changes the roster, and acts on what follows from that.
    pub(super) fn with_roster<R>(
        &self,
        change: impl FnOnce(&mut Roster, &QueueOptions, Time) -> R,
    ) -> R {
        let mut roster = self.roster.lock();
        let (options, now) = (&self.settings().options, Time::now());
        // Outlives the lock: dropping an error may run a finalizer of the binding's.
        let _displaced = roster.failure.clone();
        let result = change(&mut roster, options, now);
        self.has_vacancy.store(roster.has_vacancy(options, now), SeqCst);
        let verdict = roster.verdict(options, now);
        let is_hopeless = verdict.is_some();
        if self.gate.set_unstaffed(verdict.clone()) && !roster.is_paused {
            self.services().callbacks.announce(match verdict {
                Some(cause) => self.event(EventKind::Disabled, "a queue is disabled", &cause),
                None => Event::of_queue(EventKind::Enabled, &self.name, "has a worker again"),
            });
        }
        self.alarm.ring_by(roster.next_change(options, now));
        drop(roster);
        if is_hopeless {
            self.wake_callers();
            self.turn_out_the_hopeless();
        }
        result
    }

    pub(super) fn time_has_passed(&self) {
        self.with_roster(|_, _, _| ());
        self.crew.get().and_then(Weak::upgrade).inspect(|crew| crew.review());
    }
}
