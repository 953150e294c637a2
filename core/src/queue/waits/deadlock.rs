//! Which of the handlers' waits can never end. It works on a picture, with no thread or clock.
//!
//! Every wait is first taken to be hopeless. One is let off when nothing that it needs is held up
//! by those that remain, which may let off others in turn.

use std::collections::HashMap;

use crate::request::{Hold, Serial};

/// A queue goes by its place in [`Picture::queues`].
pub struct Picture {
    pub queues: Vec<Staff>,
    /// Oldest first.
    pub waits: Vec<Wait>,
}

pub struct Staff {
    pub has_vacancy: bool,
    pub workers: Vec<Hands>,
}

pub struct Hands {
    pub running: Option<Serial>,
    /// That one, and those that are deferred.
    pub jobs: Vec<Serial>,
    pub takes_more: bool,
}

pub struct Wait {
    pub queue: usize,
    /// Its place in [`Staff::workers`].
    pub worker: usize,
    pub hold: Hold,
    /// All of them must be met.
    pub needs: Vec<Need>,
}

#[derive(Clone, Copy)]
pub enum Need {
    /// A worker of this queue must take a part.
    Worker(usize),
    /// This job must end.
    Job(usize, Serial),
    /// Somebody must send a notification, and only a handler still might.
    Notification,
}

/// What the hopeless waits hold up.
pub struct Blockage<'a> {
    picture: &'a Picture,
    is_hopeless: Vec<bool>,
    workers: HashMap<(usize, usize), isize>,
    /// The waits that surely hold up each job, and those that may.
    jobs: HashMap<(usize, Serial), (isize, isize)>,
}

impl Picture {
    pub fn blockage(&self) -> Blockage<'_> {
        self.blockage_without(|_| false)
    }

    /// The wait whose request should fail, if any is hopeless. Best is one that holds up what it
    /// needs itself, rather than one that merely waits behind a deadlock; then one that needs a
    /// part that has not started; then the newest.
    pub fn victim(&self) -> Option<usize> {
        let blockage = self.blockage();
        let mut hopeless: Vec<_> =
            (0..self.waits.len()).filter(|it| blockage.is_hopeless[*it]).collect();
        hopeless
            .sort_by_key(|it| self.waits[*it].needs.iter().any(|it| matches!(it, Need::Worker(_))));
        let is_in_own_way = |place: &&usize| {
            let wait = &self.waits[**place];
            let holder = |it: &Wait| (it.queue, it.worker, it.hold);
            let rest = self.blockage_without(|other| holder(other) == holder(wait));
            !wait.needs.iter().any(|need| rest.denies(*need, &mut HashMap::new()))
        };
        hopeless.iter().rev().find(is_in_own_way).or(hopeless.last()).copied()
    }

    fn blockage_without(&self, is_excused: impl Fn(&Wait) -> bool) -> Blockage<'_> {
        let (workers, jobs) = Default::default();
        let is_hopeless = vec![false; self.waits.len()];
        let mut blockage = Blockage { picture: self, is_hopeless, workers, jobs };
        for place in (0..self.waits.len()).filter(|place| !is_excused(&self.waits[*place])) {
            blockage.set(place, true);
        }
        while blockage.let_off() {}
        blockage
    }
}

impl Blockage<'_> {
    /// Whether no worker of the queue will take another part.
    pub fn blocks_queue(&self, queue: usize) -> bool {
        let Staff { has_vacancy, workers } = &self.picture.queues[queue];
        let is_blocked = |(place, hands): (usize, &Hands)| {
            self.workers.get(&(queue, place)).is_some_and(|waits| *waits > 0)
                || (!hands.takes_more
                    && !hands.jobs.is_empty()
                    && hands.jobs.iter().all(|job| self.may_block_job(queue, *job)))
        };
        !has_vacancy && workers.iter().enumerate().all(is_blocked)
    }

    pub fn may_block_job(&self, queue: usize, job: Serial) -> bool {
        self.jobs.get(&(queue, job)).is_some_and(|(surely, maybe)| surely + maybe > 0)
    }

    /// `queues` remembers answers, which stay true for a round at worst.
    fn denies(&self, need: Need, queues: &mut HashMap<usize, bool>) -> bool {
        match need {
            Need::Worker(queue) => *queues.entry(queue).or_insert_with(|| self.blocks_queue(queue)),
            Need::Job(queue, job) => self.jobs.get(&(queue, job)).is_some_and(|it| it.0 > 0),
            Need::Notification => true,
        }
    }

    /// Newest first, so that a chain of nested requests unravels in one round.
    fn let_off(&mut self) -> bool {
        let (mut any, mut queues) = (false, HashMap::new());
        for (place, wait) in self.picture.waits.iter().enumerate().rev() {
            if self.is_hopeless[place] && !wait.needs.iter().any(|it| self.denies(*it, &mut queues))
            {
                self.set(place, false);
                any = true;
            }
        }
        any
    }

    fn set(&mut self, place: usize, is_hopeless: bool) {
        self.is_hopeless[place] = is_hopeless;
        let change = if is_hopeless { 1 } else { -1 };
        let Wait { queue, worker, hold, .. } = self.picture.waits[place];
        let hands = &self.picture.queues[queue].workers[worker];
        match hold {
            Hold::Worker | Hold::EventLoop => {
                *self.workers.entry((queue, worker)).or_default() += change;
                let jobs =
                    if hold == Hold::EventLoop { &hands.jobs } else { hands.running.as_slice() };
                for job in jobs {
                    self.jobs.entry((queue, *job)).or_default().0 += change;
                }
            }
            Hold::Maybe(Some(job)) if hands.takes_more => {
                self.jobs.entry((queue, job)).or_default().1 += change
            }
            // A worker that is full gets no benefit of the doubt: recursion by `gather` ends there.
            Hold::Job(job) | Hold::Maybe(Some(job)) => {
                self.jobs.entry((queue, job)).or_default().0 += change
            }
            Hold::Maybe(None) => {
                for job in &hands.jobs {
                    self.jobs.entry((queue, *job)).or_default().1 += change;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Full queues with these numbers of workers. Each worker runs the job of its own number.
    fn picture(workers: &[u64], waits: &[(usize, usize, Hold, Need)]) -> Picture {
        let hands =
            |job| Hands { running: Some(Serial(job)), jobs: vec![Serial(job)], takes_more: true };
        let staff =
            |count: &u64| Staff { has_vacancy: false, workers: (0..*count).map(hands).collect() };
        let wait = |&(queue, worker, hold, need)| Wait { queue, worker, hold, needs: vec![need] };
        Picture {
            queues: workers.iter().map(staff).collect(),
            waits: waits.iter().map(wait).collect(),
        }
    }

    #[test]
    fn a_queue_is_blocked_only_when_every_worker_is_and_no_place_is_left() {
        let waits = [0, 1].map(|worker| (0, worker, Hold::Worker, Need::Worker(0)));
        assert_eq!(picture(&[2], &waits[..1]).victim(), None);
        let mut both = picture(&[2], &waits);
        assert_eq!(both.victim(), Some(1));
        both.queues[0].has_vacancy = true;
        assert_eq!(both.victim(), None);
    }

    #[test]
    fn a_chain_that_ends_in_a_working_job_is_no_deadlock() {
        let waits =
            [(0, 0, Hold::Worker, Need::Worker(1)), (1, 0, Hold::Worker, Need::Job(2, Serial(0)))];
        assert_eq!(picture(&[1, 1, 1], &waits).victim(), None);
    }

    #[test]
    fn the_victim_is_a_waiting_part_in_the_cycle() {
        let waits = [
            (1, 0, Hold::Worker, Need::Worker(0)),
            (0, 0, Hold::Worker, Need::Job(1, Serial(0))),
            (2, 0, Hold::Worker, Need::Worker(0)),
        ];
        assert_eq!(picture(&[1, 1, 1], &waits).victim(), Some(0));
    }

    #[test]
    fn deferred_jobs_block_a_worker_only_when_it_takes_no_more() {
        for hold in [Hold::Job(Serial(0)), Hold::Maybe(Some(Serial(0)))] {
            let mut picture = picture(&[1], &[(0, 0, hold, Need::Worker(0))]);
            assert_eq!(picture.victim(), None);
            picture.queues[0].workers[0].takes_more = false;
            assert_eq!(picture.victim(), Some(0));
        }
    }

    #[test]
    fn a_blocked_worker_holds_up_its_deferred_jobs_only_if_it_runs_them() {
        for (hold, victim) in [(Hold::EventLoop, Some(1)), (Hold::Worker, None)] {
            let waits =
                [(0, 0, Hold::Worker, Need::Job(1, Serial(7))), (1, 0, hold, Need::Worker(0))];
            let mut picture = picture(&[1, 1], &waits);
            picture.queues[1].workers[0].jobs.push(Serial(7));
            assert_eq!(picture.victim(), victim);
        }
    }

    #[test]
    fn a_job_is_not_taken_to_wait_for_what_a_task_of_its_does() {
        for (hold, victim) in
            [(Hold::Job(Serial(0)), Some(1)), (Hold::Maybe(Some(Serial(0))), None)]
        {
            let waits =
                [(0, 0, Hold::Worker, Need::Job(1, Serial(0))), (1, 0, hold, Need::Worker(0))];
            assert_eq!(picture(&[1, 1], &waits).victim(), victim);
        }
    }
}
