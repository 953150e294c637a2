//! The waits of handlers, and the check that ends a deadlock among them. All of a process's
//! schedulers keep them in one map, since a cycle may pass through several.
//!
//! The check runs on the timers' thread, a little after a wait has begun, so a nested request that
//! is served soon costs an entry in a map. While the map is locked no wait begins or ends, and a
//! worker that it shows as blocked stays so until its request ends.

mod deadlock;
mod survey;

use std::collections::{BTreeMap, HashMap};
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;

use super::workload::Workload;
use crate::error::{Error, Status};
use crate::os::{self, Time};
use crate::request::{Force, Hold, Request, Role, Watch};
use crate::services::{Alarm, Timers, weakly};
use crate::sync::Mutex;
use crate::worker::{Source, Worker};
use deadlock::Need;
use survey::picture;

/// The pause before a check doubles while no wait begins: a deadlock then takes a rarer cause,
/// such as a change of options.
const FIRST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// However many waits there are, checking them takes no more than one part in this of the time.
const REST_PER_CHECK: u32 = 20;
/// How long a job must have had a wait that only may hold it up, for that to count.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(1);

/// One scheduler's part in it: the check runs while one of its own workers waits.
pub struct Waits {
    list: Arc<Mutex<List>>,
    alarm: Alarm,
}

#[derive(Default)]
struct List {
    entries: BTreeMap<u64, Arc<Entry>>,
    issued: u64,
    last_begun: Time,
    /// Until then, the unsure waits of these queues' workers get no benefit of the doubt.
    proven: (Time, Vec<Weak<Workload>>),
    rests_until: Time,
}

struct Entry {
    queue: Arc<Workload>,
    worker: Arc<Worker>,
    request: Request,
    hold: Hold,
    began: Time,
}

struct Watched {
    list: Arc<Mutex<List>>,
    number: u64,
    epoch: u32,
}

impl List {
    /// A forked copy starts afresh, since it may find the lock held for ever.
    fn of_this_process() -> Arc<Mutex<Self>> {
        static LIST: ArcSwapOption<(u32, Weak<Mutex<List>>)> = ArcSwapOption::const_empty();
        loop {
            let known = LIST.load();
            let ours = known.as_ref().filter(|known| known.0 == os::fork_epoch());
            if let Some(list) = ours.and_then(|known| known.1.upgrade()) {
                return list;
            }
            let new = Arc::default();
            let offered = Arc::new((os::fork_epoch(), Arc::downgrade(&new)));
            let found = LIST.compare_and_swap(&known, Some(offered));
            if found.as_ref().map(Arc::as_ptr) == known.as_ref().map(Arc::as_ptr) {
                return new;
            }
        }
    }

    /// The wait to fail, with the names of the queues that it needs.
    fn find_victim(&mut self, now: Time) -> Option<(Arc<Entry>, Vec<Arc<str>>)> {
        let by_address =
            self.entries.values().map(|entry| (Arc::as_ptr(&entry.queue), &entry.queue));
        let queues: Vec<_> = HashMap::<_, _>::from_iter(by_address).into_values().collect();
        queues.iter().for_each(|queue| queue.reconsider_growth());
        let counted = self.entries.values().filter(|entry| self.counts(entry, now));
        let (picture, entries) = picture(counted.collect(), &queues, false);
        let place = picture.victim()?;
        let needed = picture.waits[place].needs.iter().filter_map(|need| match need {
            Need::Worker(queue) | Need::Job(queue, _) => Some(queues[*queue].name.clone()),
            Need::Notification => None,
        });
        let victim = (entries[place].clone(), needed.collect());
        // Once a recursion has been found too deep, each of its branches need not prove it afresh.
        // A verdict that rests on such a proof does not renew it.
        if !victim.0.is_sure() && self.proven.0 <= now {
            let unsure = entries.iter().filter(|entry| !entry.is_sure());
            let mut proven: Vec<_> = unsure.map(|entry| Arc::downgrade(&entry.queue)).collect();
            proven.dedup_by_key(|queue| queue.as_ptr());
            self.proven = (now + BENEFIT_OF_DOUBT, proven);
        }
        Some(victim)
    }

    /// An unsure wait counts only if it has lasted, and its worker takes no more jobs.
    fn counts(&self, entry: &Entry, now: Time) -> bool {
        let (until, proven) = &self.proven;
        let is_proven =
            || now < *until && proven.iter().any(|it| it.as_ptr() == Arc::as_ptr(&entry.queue));
        entry.is_sure()
            || (entry.hold != Hold::Maybe(None)
                && (entry.began + BENEFIT_OF_DOUBT <= now || is_proven())
                && !entry.worker.takes_more(&entry.queue.settings().options))
    }
}

impl Waits {
    pub fn new(timers: &Arc<Timers>) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            list: List::of_this_process(),
            alarm: Alarm::new(timers, weakly(this, Self::check)),
        })
    }

    pub(super) fn begin(
        &self,
        queue: Arc<Workload>,
        worker: &Arc<Worker>,
        request: &Request,
        hold: Hold,
    ) -> Watch {
        let (worker, request, now) = (worker.clone(), request.clone(), Time::now());
        let entry = Arc::new(Entry { queue, worker, request, hold, began: now });
        entry.counter().fetch_add(1, SeqCst);
        entry.queue.reconsider_growth();
        let mut list = self.list.lock();
        (list.issued, list.last_begun) = (list.issued + 1, now);
        let number = list.issued;
        list.entries.insert(number, entry);
        let due = list.rests_until.max(now + FIRST_PAUSE);
        drop(list);
        self.alarm.ring_by(due);
        Box::new(Watched { list: self.list.clone(), number, epoch: os::fork_epoch() })
    }

    /// Whether every unfinished part of `queues` waits, in the end, for a notification.
    pub(super) fn all_wait_for_notifications(
        &self,
        queues: &[&Arc<Workload>],
        surely: bool,
    ) -> bool {
        let list = self.list.lock();
        let entries = list.entries.values().filter(|entry| !surely || entry.is_sure());
        let (picture, _) = picture(entries.collect(), queues, true);
        let blockage = picture.blockage();
        queues.iter().enumerate().all(|(place, queue)| {
            let jobs = picture.queues[place].workers.iter().flat_map(|hands| &hands.jobs);
            let blocked = jobs.filter(|job| blockage.may_block_job(place, **job)).count();
            queue.started_parts() <= blocked as u64
                && (queue.waiting() == 0 || blockage.blocks_queue(place))
        })
    }

    fn check(&self) {
        let (now, mut list) = (Time::now(), self.list.lock());
        // A wait for a notification is in no deadlock, and should not keep waking an idle scheduler.
        let is_to_check = |entry: &Arc<Entry>| {
            ptr::eq(&*entry.queue.commons.waits, self) && entry.request.role() != Role::WaitFor
        };
        if !list.entries.values().any(is_to_check) {
            return;
        }
        let victim = list.find_victim(now);
        let done = Time::now();
        let (rest, pause) = match victim {
            Some(_) => (1, FIRST_PAUSE / 4),
            None => (REST_PER_CHECK, now.since(list.last_begun).clamp(FIRST_PAUSE, LONGEST_PAUSE)),
        };
        list.rests_until = done + done.since(now) * rest;
        let due = list.rests_until.max(done + pause);
        drop(list);
        self.alarm.ring_by(due);
        if let Some((entry, needed)) = victim {
            entry.fail(&needed);
        }
    }
}

impl Entry {
    fn is_sure(&self) -> bool {
        !matches!(self.hold, Hold::Maybe(_))
    }

    fn counter(&self) -> &AtomicUsize {
        if self.hold.blocks_worker() {
            &self.worker.blocking_waits
        } else {
            &self.worker.other_waits
        }
    }

    fn fail(&self, needed: &[Arc<str>]) {
        let (option, remedy) = match self.hold.blocks_worker() {
            true => ("max_workers", "or have the handler post or defer instead of waiting"),
            false => (
                "max_workers, max_deferred or recycle_after",
                "or have the handler post instead of waiting",
            ),
        };
        let message = format_args!(
            "a handler of queue {:?} waited for this request, and the workers of {needed:?} that might \
             serve it are all waiting too; raise {option}, {remedy}",
            self.queue.name,
        );
        // A lone part that has started just now is no longer hopeless.
        let force = if self.request.is_waiting() { Force::None } else { Force::Tell };
        self.request.stop(&Error::new(Status::Deadlock, message), force);
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        // In a forked copy the lock may be held for ever.
        if self.epoch == os::fork_epoch() {
            let entry = self.list.lock().entries.remove(&self.number);
            entry.inspect(|entry| _ = entry.counter().fetch_sub(1, SeqCst));
        }
    }
}
