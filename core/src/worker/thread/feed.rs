//! One thread worker's dealings with its queue.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::Threads;
use super::desk::Desk;
use super::idle::Bed;
use crate::error::{Error, Result};
use crate::os::Time;
use crate::request::{IdKey, Outcome, Payload, Serial, Watcher};
use crate::sync::Spinner;
use crate::worker::deferred::Deferrals;
use crate::worker::job::Input;
use crate::worker::pacer::Pacer;
use crate::worker::sampler::{Sampler, TINY_JOB, time_since};
use crate::worker::work::{Feed, Limits, Step};
use crate::worker::{Job, Lookout, Part, Settings};

/// The least time between a worker's looks at whether its deferred jobs have been finished.
const SOON: Duration = Duration::from_millis(100);

pub struct ThreadFeed<'a> {
    crew: &'a Threads,
    desk: Arc<Desk>,
    bed: Arc<Bed>,
    spinner: Spinner,
    pacer: Pacer,
    sampler: Sampler,
    id_key: IdKey,
    settings: Arc<Settings>,
    /// The revision of `settings`, at which this worker was last found to be needed.
    revision: u64,
    is_searching: bool,
    /// A lookout has left the search with the desk.
    has_left_search: bool,
    /// When it first slept since its last job.
    idle_since: Option<Time>,
    retires: bool,
    failure: Option<Error>,
}

impl<'a> ThreadFeed<'a> {
    pub fn new(crew: &'a Threads, desk: Arc<Desk>) -> Self {
        Self {
            crew,
            desk,
            bed: Arc::default(),
            spinner: Spinner::new(),
            pacer: Pacer::default(),
            sampler: Sampler::default(),
            id_key: crew.source.id_key(),
            settings: crew.source.settings(),
            revision: u64::MAX,
            is_searching: false,
            has_left_search: false,
            idle_since: None,
            retires: false,
            failure: None,
        }
    }

    /// Why the worker could not open.
    pub fn into_failure(self) -> Option<Error> {
        self.failure
    }

    #[inline]
    fn start_searching(&mut self) {
        if !self.is_searching {
            self.is_searching = true;
            self.crew.idle.start_searching();
        }
    }

    #[inline]
    fn stop_searching(&mut self) {
        if mem::take(&mut self.is_searching) {
            self.crew.stop_searching();
        }
    }

    #[inline]
    fn resume_search(&mut self) {
        if self.has_left_search {
            (self.is_searching, self.has_left_search) = (self.desk.resume_search(), false);
        }
    }

    #[cold]
    fn untake(&self, taken: &mut Option<Part>) -> Step {
        taken.take().into_iter().for_each(|part| self.crew.source.give_back(part, true));
        Step::Empty
    }

    #[cold]
    fn hand_over(&self, serial: Serial, part: Option<Part>, deadline: Time) {
        self.desk.docket.admit(serial, part, self.desk.worker.began(), deadline);
        self.desk.worker.set_job(None, None);
        self.desk.deferrals.hand_over(self.settings.max_payload);
    }

    #[inline]
    fn keep_up_to_date(&mut self) {
        let source = &self.crew.source;
        let revision = source.revision();
        if revision != self.revision {
            self.revision = revision;
            self.settings = source.settings();
            self.retires = self.retires || source.must_retire(&self.desk.worker, false);
        }
    }
}

impl Feed for ThreadFeed<'_> {
    fn deferrals(&self) -> &Arc<Deferrals> {
        &self.desk.deferrals
    }

    fn watcher(&self) -> Arc<dyn Watcher> {
        self.desk.clone()
    }

    fn open<S>(&mut self, open: impl FnOnce(&Job<'_>) -> Result<S>) -> Option<S> {
        let options = &self.settings.options;
        let config = Input::of_bytes(options.config.as_bytes());
        let job = Job::new(config, (self.id_key, Serial::NONE), &|| false, None);
        let (opened, _) = self.desk.run(None, Time::after(options.open_timeout), || open(&job));
        let session = opened.map_err(|cause| self.failure = Some(cause)).ok()?;
        self.desk.opened();
        self.start_searching();
        self.crew.source.opened(&self.desk.worker);
        self.crew.hire();
        Some(session)
    }

    #[inline]
    fn limits(&mut self) -> Limits {
        self.keep_up_to_date();
        Limits::from(&*self.settings)
    }

    #[inline]
    fn next(&mut self, run: impl FnOnce(&Job<'_>, &mut Outcome)) -> Step {
        let source = &*self.crew.source;
        self.resume_search();
        if self.retires {
            return Step::Retire;
        }
        if self.settings.is_paused {
            return Step::Empty;
        }
        let mut taken = source.take();
        // The part may have been submitted after a pause that came just now.
        if source.is_paused() {
            return self.untake(&mut taken);
        }
        let Some(part) = &mut taken else { return Step::Empty };
        let is_sampled = self.sampler.is_due();
        let began = (is_sampled || self.settings.options.times_every_job()).then(Time::now);
        self.desk.worker.set_job(Some(part), began);
        part.note_wait(source);
        if let Some((began, threshold)) = began.zip(self.settings.options.slow_threshold) {
            source.note_start(began, threshold);
        }
        source.release_room(part.serial);
        self.stop_searching();
        self.idle_since = None;

        let (desk, request) = (&*self.desk, part.request());
        let is_cancelled = || desk.is_seized() || request.is_some_and(|it| !it.is_taken());
        let id = (self.id_key, part.serial);
        let job = Job::new(Input::in_host(&part.input), id, &is_cancelled, Some(&desk.deferrals));
        let mut outcome = Ok(Payload::default());
        let deadline = began.map_or(Time::NEVER, |at| at + self.settings.options.run_timeout);
        let ((), is_ours) = desk.run(Some(part), deadline, || run(&job, &mut outcome));
        self.retires = job.retires();
        let is_monitored = self.settings.options.slow_threshold.is_some();
        let took = began.filter(|_| is_sampled || is_monitored).map(time_since);
        // The monitor must see a long job, wherever it comes.
        let took = took.filter(|took| is_sampled || *took >= 10 * TINY_JOB);
        let sample = took.map(|took| (took, self.sampler.note(took, 10 * TINY_JOB, 127)));
        if job.is_deferred() {
            self.hand_over(part.serial, taken.filter(|_| is_ours), deadline);
            return Step::Ran;
        }
        sample.filter(|_| is_ours).inspect(|(took, weight)| source.note_run(*took, *weight));
        desk.worker.set_job(None, None);

        // The caller may be back with its next request at once, and should find this worker idle.
        let is_post = part.is_post();
        if !is_post && !self.retires && source.first_waiting().is_none() {
            self.start_searching();
        }
        if is_ours {
            source.finish(Some(&self.desk.worker), part, &mut outcome);
        }
        if is_post {
            self.pacer.after_post(|| source.waiting() as usize);
        }
        Step::Ran
    }

    fn wait(&mut self) {
        self.start_searching();
        let (Self { crew, revision, .. }, desk) = (&*self, &*self.desk);
        let has_work = || {
            crew.source.first_waiting().is_some()
                || crew.source.revision() != *revision
                || desk.deferrals.has_news()
        };
        let (mut idle_since, idle_timeout) = (self.idle_since, self.settings.options.idle_timeout);
        let retires = self.spinner.wait(has_work, || {
            let Some(empty_since) = desk.docket.empty_since() else {
                let look_again = Time::after(idle_timeout.map(|limit| limit.max(SOON)));
                crew.idle.sleep(&self.bed, look_again, has_work);
                return false;
            };
            let deadline =
                empty_since.max(*idle_since.get_or_insert_with(Time::now)) + idle_timeout;
            crew.idle.sleep(&self.bed, deadline, has_work);
            let has_idled = deadline.has_passed() && !has_work();
            let retires = has_idled && crew.source.must_retire(&desk.worker, true);
            if has_idled && !retires {
                crew.idle.sleep(&self.bed, Time::NEVER, has_work);
            }
            retires
        });
        retires.inspect(|_| self.sampler.reset());
        (self.idle_since, self.retires) = (idle_since, retires == Some(true));
        if Lookout::is_this_thread() {
            (self.is_searching, self.has_left_search) = (false, true);
            self.desk.leave_search();
        }
    }

    fn step_aside(&mut self) {
        self.resume_search();
        self.stop_searching();
        self.crew.notify_if_waiting();
    }

    fn close(&mut self, close: impl FnOnce()) {
        self.desk.run(None, Time::after(self.settings.options.open_timeout), close);
    }
}
