//! The waits of handlers, and the check that ends a deadlock among them. All of a process's
//! schedulers keep them in one map, since a cycle may pass through several.
//!
//! The check runs on the timers' thread, a little after a wait has begun, so a nested request that
//! is served soon costs an entry in a map. While the map is locked no wait begins or ends, and a
//! worker that it shows as blocked stays so until its request ends.

use std::collections::{BTreeMap, HashMap};
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;

use super::deadlock::{Hands, Need, Picture, Staff, Wait};
use super::workload::Workload;
use crate::error::{Error, Status};
use crate::os::{self, Time};
use crate::request::{Force, Hold, Request, Role, Watch};
use crate::services::{Alarm, Timers, weakly};
use crate::sync::Mutex;
use crate::worker::{Source, Worker};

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

/// Queues by the address of their name, which their parts share and no other scheduler's queue has.
type Places = HashMap<*const u8, usize>;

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
        let mut queues: Vec<_> = list.entries.values().map(|entry| &entry.queue).collect();
        queues.dedup_by_key(|queue| Arc::as_ptr(queue));
        queues.sort_by_key(|queue| Arc::as_ptr(queue));
        queues.dedup_by_key(|queue| Arc::as_ptr(queue));
        if !queues.iter().any(|queue| ptr::eq(&*queue.commons.waits, self)) {
            return;
        }
        queues.iter().for_each(|queue| queue.reconsider_growth());
        // Once a recursion has been found too deep, each of its branches need not prove it afresh.
        let (until, proven) = &list.proven;
        let is_proven = |entry: &Entry| {
            now < *until && proven.iter().any(|it| it.as_ptr() == Arc::as_ptr(&entry.queue))
        };
        let is_full = |entry: &Entry| !entry.worker.takes_more(&entry.queue.settings().options);
        let counts = |entry: &&Arc<Entry>| {
            let is_old = is_proven(entry) || entry.began + BENEFIT_OF_DOUBT <= now;
            entry.is_sure() || (entry.hold != Hold::Maybe(None) && is_old && is_full(entry))
        };
        let (picture, entries) =
            picture(list.entries.values().filter(counts).collect(), &queues, false);
        let victim = picture.victim().map(|place| {
            let names = picture.waits[place].needs.iter().filter_map(|need| match need {
                Need::Worker(queue) | Need::Job(queue, _) => Some(queues[*queue].name.clone()),
                Need::Notification => None,
            });
            (entries[place].clone(), names.collect::<Vec<_>>())
        });
        let is_full =
            |(_, staff): &(_, &Staff)| staff.workers.iter().any(|hands| !hands.takes_more);
        let full = queues
            .iter()
            .zip(&picture.queues)
            .filter(is_full)
            .map(|(it, _)| Arc::downgrade(it))
            .collect();
        let done = Time::now();
        let pause = if let Some((entry, _)) = &victim {
            // A verdict that rests on a proof does not renew it.
            if !entry.is_sure() && list.proven.0 <= now {
                list.proven = (done + BENEFIT_OF_DOUBT, full);
            }
            list.rests_until = done + done.since(now);
            FIRST_PAUSE / 4
        } else {
            list.rests_until = done + done.since(now) * REST_PER_CHECK;
            now.since(list.last_begun).clamp(FIRST_PAUSE, LONGEST_PAUSE)
        };
        let due = list.rests_until.max(done + pause);
        drop(list);
        self.alarm.ring_by(due);
        if let Some((entry, needed)) = victim {
            entry.fail(&needed);
        }
    }
}

/// The waits of the workers of `queues`, each with its entry. What they need of other queues is
/// left out, since those have no blocked worker.
fn picture<'a>(
    entries: Vec<&'a Arc<Entry>>,
    queues: &[&Arc<Workload>],
    with_notifications: bool,
) -> (Picture, Vec<&'a Arc<Entry>>) {
    let places: Places =
        queues.iter().enumerate().map(|(place, queue)| (queue.name.as_ptr(), place)).collect();
    // Read before the rosters: a part that was waiting then has been taken by a worker that is
    // on them, or by one that has left a vacancy.
    let needs: Vec<_> =
        entries.iter().map(|entry| needs_of(&entry.request, &places, with_notifications)).collect();
    let mut seats = HashMap::new();
    let staff = queues.iter().enumerate().map(|(place, queue)| {
        let (workers, options) = (queue.roster.lock().members(), &queue.settings().options);
        seats.extend(workers.iter().enumerate().map(|(seat, it)| (Arc::as_ptr(it), (place, seat))));
        let hands =
            |it: &Arc<Worker>| Hands { jobs: it.jobs(), takes_more: it.takes_more(options) };
        Staff {
            has_vacancy: workers.len() < options.max_workers,
            workers: workers.iter().map(hands).collect(),
        }
    });
    let queues = staff.collect();
    let waits = entries.into_iter().zip(needs).filter_map(|(entry, needs)| {
        let &(queue, worker) = seats.get(&Arc::as_ptr(&entry.worker))?;
        Some((Wait { queue, worker, hold: entry.hold, needs }, entry))
    });
    let (waits, entries) = waits.unzip();
    (Picture { queues, waits }, entries)
}

fn needs_of(request: &Request, places: &Places, with_notifications: bool) -> Vec<Need> {
    let (mut parts, mut needs) = (vec![request], Vec::new());
    let mut next = 0;
    while let Some(part) = parts.get(next).copied() {
        next += 1;
        if part.outcome().is_some() {
            continue;
        }
        for other in part.parts().iter().map(|(_, it)| it).chain(part.earlier()) {
            if !parts.contains(&other) {
                parts.push(other);
            }
        }
        needs.extend(match part.queue().and_then(|name| places.get(&name.as_ptr())) {
            Some(queue) if part.is_waiting() => Some(Need::Worker(*queue)),
            Some(queue) => part.is_taken().then(|| Need::Job(*queue, part.serial())),
            None => {
                (with_notifications && part.role() == Role::WaitFor).then_some(Need::Notification)
            }
        });
    }
    needs
}

impl Entry {
    fn is_sure(&self) -> bool {
        !matches!(self.hold, Hold::Maybe(_))
    }

    fn counter(&self) -> &AtomicUsize {
        if self.hold == Hold::Worker {
            &self.worker.blocking_waits
        } else {
            &self.worker.other_waits
        }
    }

    fn fail(&self, needed: &[Arc<str>]) {
        let (option, remedy) = match self.hold {
            Hold::Worker => ("max_workers", "or have the handler post or defer instead of waiting"),
            _ => (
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
