//! A worker process's dealings with the host.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::channel::{Fault, Rouser, Verdict, WorkerEnd};
use super::template::Recorder;
use crate::error::{Error, Result};
use crate::os::{self, Stream, Time};
use crate::port::{ToHost, Uplink};
use crate::request::{Outcome, Payload, Watcher};
use crate::sync::Spinner;
use crate::worker::deferred::{Deferrals, Outlet};
use crate::worker::pacer::{BATCH, Pacer};
use crate::worker::sampler::{Sampler, TINY_JOB, time_since};
use crate::worker::work::{Feed, Limits, Step};
use crate::worker::{Handler, Job};

/// Looking for output is a system call. After a tiny job it is made only if the worker has just
/// started or woken, or has had output within this many jobs.
const JOBS_CHECKED_AFTER_OUTPUT: u32 = 64;
/// A template that has a processor passes standard error on within this.
const PROMPT_RELAY: Duration = Duration::from_micros(200);

/// `EX_SOFTWARE`: the exit status of a worker that cannot go on.
pub const BROKEN: i32 = 70;

pub struct ChildFeed {
    channel: WorkerEnd,
    uplink: &'static Arc<Uplink>,
    recorder: &'static Recorder,
    deferrals: Arc<Deferrals>,
    spinner: Spinner,
    pacer: Pacer,
    sampler: Sampler,
    is_output_slow: bool,
    /// How many more jobs are checked for output, however tiny.
    jobs_to_check: u32,
    /// How loading went, if the template had left that to it.
    loading: Result<()>,
    epoch: u32,
}

impl ChildFeed {
    pub fn new(
        channel: WorkerEnd,
        uplink: Stream,
        recorder: &'static Recorder,
        handler: &dyn Handler,
    ) -> Self {
        let deferrals = Deferrals::new(channel.rouser());
        let listener = deferrals.clone();
        let hear = move |news| listener.hear(news);
        let uplink = Uplink::new(uplink, "the host".into(), handler.binding(), hear).install();
        Self {
            channel,
            uplink,
            loading: Ok(()),
            jobs_to_check: 2,
            recorder,
            deferrals,
            spinner: Spinner::new(),
            pacer: Pacer::default(),
            sampler: Sampler::default(),
            is_output_slow: false,
            epoch: os::fork_epoch(),
        }
    }

    pub fn load(&mut self, handler: &dyn Handler) {
        self.loading = handler.preload();
        self.channel.set_first_memory(os::private_memory("self").unwrap_or(0));
    }

    /// A spare sleeps here until it is asked to open, and ends here if it is not to be.
    pub fn await_need(&mut self) {
        while !self.channel.has_news() {
            self.channel.sleep(|| false).unwrap_or_else(|fault| give_up(fault));
        }
        if self.channel.is_dismissed() {
            os::process::exit_now(0);
        }
    }

    /// Lets what a job has printed or logged come out before its caller hears of its end. A host
    /// that has not kept up is not waited for again until it has.
    fn await_output(&mut self) {
        let is_pending = || !self.uplink.is_log_handled() || self.recorder.has_unrelayed();
        self.jobs_to_check = self.jobs_to_check.saturating_sub(1);
        if !is_pending() {
            self.is_output_slow = false;
        } else if !self.is_output_slow {
            let (began, patience) = (Time::now(), self.channel.courtesy());
            self.uplink.await_log(0, patience);
            while self.recorder.has_unrelayed() && !(began + patience).has_passed() {
                match (began + PROMPT_RELAY).has_passed() {
                    true => thread::sleep(PROMPT_RELAY),
                    false => thread::yield_now(),
                }
            }
            self.is_output_slow = is_pending();
            self.jobs_to_check = JOBS_CHECKED_AFTER_OUTPUT;
        }
    }

    #[inline]
    fn answer(&mut self, outcome: &Outcome, verdict: Verdict) {
        self.channel.answer(outcome, verdict).unwrap_or_else(|fault| give_up(fault));
    }
}

impl Outlet for Rouser {
    fn listen(&self) -> Result<()> {
        Uplink::current().ok_or_else(Error::forked)?.keep_reading()
    }

    fn report(&self, news: ToHost) {
        if let Some(Err(cause)) = Uplink::current().map(|uplink| uplink.report(news)) {
            give_up(Fault::Broken(std::io::Error::other(cause)));
        }
    }

    fn rouse(&self) {
        self.wake();
    }
}

impl Feed for ChildFeed {
    fn deferrals(&self) -> &Arc<Deferrals> {
        &self.deferrals
    }

    fn watcher(&self) -> Arc<dyn Watcher> {
        Arc::new(self.uplink.clone())
    }

    fn open<S>(&mut self, open: impl FnOnce(&Job<'_>) -> Result<S>) -> Option<S> {
        if !self.channel.claim() {
            return None;
        }
        let opened =
            self.loading.clone().and_then(|()| self.channel.read(self.uplink, None, open)?);
        let outcome = opened
            .as_ref()
            .map_err(Error::clone)
            .and(Payload::copy_of(&std::process::id().to_ne_bytes()));
        os::process::exit_if_forked_since(self.epoch);
        self.await_output();
        self.answer(&outcome, Verdict { is_last: opened.is_err(), ..Verdict::default() });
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
        if self.deferrals.count() == 0 {
            self.recorder.begin_job();
        }
        let began = (self.sampler.is_due() || self.channel.is_timed()).then(Time::now);
        let (mut outcome, mut verdict) = (Ok(Payload::default()), Verdict::default());
        let read = self.channel.read(self.uplink, Some(&self.deferrals), |job| {
            run(job, &mut outcome);
            (verdict.is_last, verdict.is_deferred) = (job.retires(), job.is_deferred());
        });
        if let Err(error) = read {
            outcome = Err(error);
        }
        if let Some(took) = began.map(time_since) {
            self.sampler.note(took, Duration::from_secs(1), if took < TINY_JOB { 16 } else { 0 });
            verdict.took = took;
        }
        os::process::exit_if_forked_since(self.epoch);
        if self.recorder.has_written() {
            self.jobs_to_check = JOBS_CHECKED_AFTER_OUTPUT;
        }
        if verdict.took >= TINY_JOB || self.jobs_to_check > 0 || self.uplink.has_logged() {
            self.await_output();
        }
        self.answer(&outcome, verdict);
        if verdict.is_deferred {
            self.deferrals.hand_over(self.channel.limits().max_payload);
        } else if is_post {
            self.pacer.after_post(|| self.channel.offers(BATCH));
        }
        if verdict.is_last { Step::Retire } else { Step::Ran }
    }

    fn wait(&mut self) {
        let channel = std::cell::RefCell::new(&mut self.channel);
        let is_roused = || self.deferrals.has_news();
        let has_news = || channel.borrow().has_news() || is_roused();
        match self.spinner.wait(has_news, || channel.borrow_mut().sleep(is_roused)) {
            Some(Err(fault)) => give_up(fault),
            Some(Ok(())) => {
                self.jobs_to_check = self.jobs_to_check.max(1);
                self.sampler.reset();
            }
            None => {}
        }
    }

    fn step_aside(&mut self) {
        self.channel.ring_if_uncollected().unwrap_or_else(|fault| give_up(fault));
    }

    fn settle(&mut self) {
        self.uplink.run_due_callbacks();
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
