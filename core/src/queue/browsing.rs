//! Looking at a queue's requests, and cancelling one by its id.

use super::Queue;
use crate::error::{Error, Result};
use crate::os::Time;
use crate::request::{Id, Request};
use crate::stats::{Running, Traffic, Waiting};
use crate::worker::Source;

impl Queue {
    /// Adds its first `limit` running jobs and waiting parts.
    pub fn browse(&self, limit: usize, traffic: &mut Traffic) {
        let (workload, now) = (&self.workload, Time::now());
        let mut running = Vec::new();
        for worker in workload.roster.lock().members() {
            running.extend(worker.running().into_iter().map(|job| (job, worker.clone())));
        }
        running.sort_by_key(|((_, began), _)| began.unwrap_or(now));
        let describe = running.into_iter().take(limit).map(|((serial, began), worker)| Running {
            id: worker.id_of(serial, workload.id_key()).to_string(),
            queue: self.name().to_string(),
            worker: worker.id,
            time: began.map(|began| now.since(began).as_secs_f64()),
        });
        traffic.running.extend(describe);
        if workload.lists.iter().any(|list| list.ready() > 0) {
            self.crew
                .with_none_ahead(&mut || traffic.waiting.extend(self.first_waiting(limit, now)));
        }
    }

    fn first_waiting(&self, limit: usize, now: Time) -> Vec<Waiting> {
        let (workload, mut found) = (&self.workload, Vec::<Waiting>::new());
        for (number, list) in workload.lists.iter().enumerate() {
            let (first, parked_before) = (found.len(), workload.parked_before(number));
            list.visit_first(limit - first, |part| {
                let stamp = part.request().and_then(Request::entered);
                found.push(Waiting {
                    id: part.id(workload.id_key()).to_string(),
                    queue: self.name().to_string(),
                    list: number + 1,
                    time: stamp.map(|stamp| stamp.age(now).as_secs_f64()),
                    is_parked: part.serial.arrival() < parked_before,
                    is_post: part.is_post(),
                });
            });
            let mut time = found[first..].iter().find_map(|it| it.time);
            for waiting in &mut found[first..] {
                time = waiting.time.or(time);
                waiting.time = time;
            }
        }
        found
    }

    /// Cancels its part of a request if that is waiting, or with `force` if it is running. `None` if
    /// it has no such part.
    pub fn cancel(&self, id: Id, force: bool) -> Result<Option<bool>> {
        let (workload, key) = (&self.workload, self.workload.id_key());
        let mut picked = None;
        if workload.lists.iter().any(|list| list.ready() > 0) {
            self.crew.with_none_ahead(&mut || {
                picked = workload.lists.iter().find_map(|list| list.pick(|it| it.id(key) == id));
            });
        }
        match picked {
            Some(Err(request)) => return request.cancel_for_all(force).map(Some),
            Some(Ok(mut post)) => {
                workload.lists.of(post.serial).release_out_of_turn(post.serial.arrival());
                workload.room.notify();
                workload.finish(None, &mut post, &mut Err(Error::cancelled().clone()));
                return Ok(Some(true));
            }
            None => {}
        }
        let workers = workload.roster.lock().members();
        let job = workers.iter().find_map(|worker| {
            worker.jobs().into_iter().find(|serial| worker.id_of(*serial, key) == id)
        });
        Ok(job.map(|serial| force && self.crew.cancel_job(serial, Error::cancelled())))
    }
}
