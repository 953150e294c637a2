//! Drawing the picture of waits and workers in which a deadlock is looked for.

use std::collections::HashMap;
use std::sync::Arc;

use super::Entry;
use super::deadlock::{Hands, Need, Picture, Staff, Wait};
use crate::queue::workload::Workload;
use crate::request::{Request, Role};
use crate::worker::{Source, Worker};

/// Queues by the address of their name, which their parts share and no other scheduler's queue has.
type Places = HashMap<*const u8, usize>;

/// The waits of the workers of `queues`, each with its entry. What they need of other queues is
/// left out, since those have no blocked worker.
pub(super) fn picture<'a>(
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
        let options = &queue.settings().options;
        let (workers, places) = {
            let roster = queue.roster.lock();
            (roster.members(), roster.places(options))
        };
        seats.extend(workers.iter().enumerate().map(|(seat, it)| (Arc::as_ptr(it), (place, seat))));
        let hands = |it: &Arc<Worker>| Hands {
            running: it.job(),
            jobs: it.jobs(),
            takes_more: it.takes_more(options),
        };
        Staff { has_vacancy: workers.len() < places, workers: workers.iter().map(hands).collect() }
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
        if let Some(work) = part.home().behind() {
            parts.push(work);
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
