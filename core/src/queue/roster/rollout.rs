//! The rules of a reload. One worker tries the new code. If it opens, that code is in force, and the
//! old workers are replaced one at a time. No step takes a place beyond `max_workers`.

use super::{Member, Roster};
use crate::error::{Error, Result, Status};
use crate::options::QueueOptions;
use crate::worker::Worker;

#[derive(Default)]
pub(super) struct Rollout {
    /// The newest generation that has been given out.
    candidate: u64,
    step: Step,
    /// An old worker has been told to leave, and nobody has been recruited since.
    pub owes_successor: bool,
    /// The id of the last that was.
    successor: u64,
}

#[derive(Default)]
enum Step {
    #[default]
    None,
    Loading,
    /// The next recruit tries the candidate.
    FindingPlace,
    Trying,
    Failed(Error),
    Replacing,
}

impl Rollout {
    pub fn wants_trial(&self) -> bool {
        matches!(self.step, Step::FindingPlace)
    }

    pub fn is_on_trial(&self) -> bool {
        matches!(self.step, Step::Trying)
    }
}

impl Roster {
    /// Returns the generation of the new code. Only one rollout may be under way.
    pub fn begin_rollout(&mut self) -> u64 {
        self.rollout.step = Step::Loading;
        self.rollout.candidate += 1;
        self.rollout.candidate
    }

    /// Takes the next step if it is due, once the new code has loaded. Says how the rollout has
    /// ended, if it has.
    pub fn advance_rollout(&mut self, options: &QueueOptions) -> Option<Result<()>> {
        let generation = self.generation;
        let is_any = |test: &dyn Fn(&Member) -> bool| {
            self.members.iter().any(|member| member.stuck.is_none() && test(member))
        };
        match &self.rollout.step {
            Step::Failed(cause) => return Some(Err(cause.clone())),
            Step::None | Step::Trying => {}
            Step::Loading => self.rollout.step = Step::FindingPlace,
            Step::FindingPlace => {
                let must_make_room =
                    self.members.len() >= self.places(options) && !is_any(&|it| it.is_leaving);
                if must_make_room && !self.retire_one_of(|_| true) {
                    let message = "every place is held by a stuck thread; kill one first";
                    return Some(Err(Error::new(Status::NoWorker, message)));
                }
            }
            Step::Replacing => {
                let is_owed = self.rollout.owes_successor
                    && self.failures == 0
                    && self.members.len() < self.places(options);
                let is_old = |member: &Member| member.worker.generation != generation;
                let is_coming =
                    |member: &Member| member.worker.id == self.rollout.successor && !member.is_open;
                if !is_owed && !is_any(&|it| is_coming(it) || (it.is_leaving && is_old(it))) {
                    self.rollout.owes_successor = self.retire_one_of(is_old);
                    return (!self.rollout.owes_successor).then_some(Ok(()));
                }
            }
        }
        None
    }

    /// Call it however a rollout has ended. Says whether the new code is in force.
    pub fn end_rollout(&mut self) -> bool {
        (self.rollout.step, self.rollout.owes_successor) = (Step::None, false);
        for member in &mut self.members {
            member.is_leaving |= member.worker.generation != self.generation;
        }
        self.generation == self.rollout.candidate
    }

    /// Whether a worker runs the code of this generation, or may yet.
    pub fn uses(&self, generation: u64) -> bool {
        generation == self.generation
            || (generation == self.rollout.candidate && !matches!(self.rollout.step, Step::None))
            || self.members.iter().any(|member| member.worker.generation == generation)
    }

    /// The generation of a worker that is being recruited.
    pub(super) fn next_generation(&mut self) -> u64 {
        if std::mem::take(&mut self.rollout.owes_successor) {
            self.rollout.successor = self.recruited;
        }
        if !self.rollout.wants_trial() {
            return self.generation;
        }
        self.rollout.step = Step::Trying;
        self.rollout.candidate
    }

    /// Does nothing unless the worker is trying the new code.
    pub(super) fn end_trial(&mut self, worker: &Worker, opening: Result<()>) {
        if self.rollout.is_on_trial() && worker.generation == self.rollout.candidate {
            self.generation = opening.as_ref().map_or(self.generation, |()| worker.generation);
            self.rollout.step = opening.map_or_else(Step::Failed, |()| Step::Replacing);
        }
    }

    /// Prefers one that has no job. False if there is none but those that are stuck.
    fn retire_one_of(&mut self, test: impl Fn(&Member) -> bool) -> bool {
        let able = self.members.iter_mut().filter(|it| it.stuck.is_none() && test(it));
        able.min_by_key(|it| it.worker.is_busy()).map(|it| it.is_leaving = true).is_some()
    }
}
