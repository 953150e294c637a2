//! A worker process's dealings with the host.

use std::time::Duration;

use super::channel::{Fault, WorkerEnd};
use crate::error::{Error, Result};
use crate::os::{self, Time};
use crate::request::{Outcome, Payload};
use crate::sync::Spinner;
use crate::worker::Job;
use crate::worker::pacer::{BATCH, Pacer};
use crate::worker::work::{Feed, Limits, Step};

/// Reading the clock twice would double the cost of a job this short, so few of them are timed.
const TINY_JOB: Duration = Duration::from_micros(2);
const TINY_JOBS_PER_SAMPLE: u32 = 16;

/// `EX_SOFTWARE`: the exit status of a worker that cannot go on.
pub const BROKEN: i32 = 70;

pub struct ChildFeed {
    channel: WorkerEnd,
    spinner: Spinner,
    pacer: Pacer,
    jobs_until_sample: u32,
    epoch: u32,
}

impl ChildFeed {
    pub fn new(channel: WorkerEnd) -> Self {
        Self {
            channel,
            spinner: Spinner::new(),
            pacer: Pacer::default(),
            jobs_until_sample: 0,
            epoch: os::fork_epoch(),
        }
    }

    #[inline]
    fn answer(&mut self, outcome: &Outcome, took: Duration, is_last: bool) {
        os::process::exit_if_forked_since(self.epoch);
        self.channel.answer(outcome, took, is_last).unwrap_or_else(|fault| give_up(fault));
    }
}

impl Feed for ChildFeed {
    fn open<S>(&mut self, open: impl FnOnce(&Job<'_>) -> Result<S>) -> Option<S> {
        if !self.channel.claim() {
            return None;
        }
        let opened = self.channel.read(open).and_then(|opened| opened);
        let outcome = opened
            .as_ref()
            .map_err(Error::clone)
            .and(Payload::copy_of(&std::process::id().to_ne_bytes()));
        self.answer(&outcome, Duration::ZERO, opened.is_err());
        opened.ok()
    }

    #[inline]
    fn limits(&mut self) -> Limits {
        self.channel.limits()
    }

    #[inline]
    fn next(&mut self, run: impl FnOnce(&Job<'_>, &mut Outcome)) -> Step {
        if self.channel.is_dismissed() {
            return Step::Retire;
        }
        if !self.channel.claim() {
            return Step::Empty;
        }
        let is_post = self.channel.is_post();
        let began = (self.jobs_until_sample == 0).then(Time::now);
        let (mut outcome, mut retires) = (Ok(Payload::default()), false);
        let read = self.channel.read(|job| {
            run(job, &mut outcome);
            retires = job.retires();
        });
        if let Err(error) = read {
            outcome = Err(error);
        }
        let took = began.map(|began| Time::now().since(began).max(Duration::from_nanos(1)));
        self.jobs_until_sample = match took {
            Some(took) if took < TINY_JOB => TINY_JOBS_PER_SAMPLE,
            _ => self.jobs_until_sample.saturating_sub(1),
        };
        self.answer(&outcome, took.unwrap_or_default(), retires);
        if is_post {
            self.pacer.after_post(|| self.channel.offers(BATCH));
        }
        if retires { Step::Retire } else { Step::Ran }
    }

    fn wait(&mut self) {
        let channel = std::cell::RefCell::new(&mut self.channel);
        let has_news = || channel.borrow().has_offer() || channel.borrow().is_dismissed();
        if let Some(Err(fault)) = self.spinner.wait(has_news, || channel.borrow_mut().sleep()) {
            give_up(fault);
        }
    }

    fn close(&mut self, close: impl FnOnce()) {
        close();
    }
}

#[cold]
fn give_up(fault: Fault) -> ! {
    if let Fault::Broken(cause) = fault {
        eprintln!("tymeac: worker {} cannot go on: {cause}", std::process::id());
    }
    os::process::exit_now(BROKEN)
}
