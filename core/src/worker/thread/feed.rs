//! One thread worker's dealings with its queue.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Threads;
use super::desk::{Desk, Stage};
use super::idle::Bed;
use crate::error::{Error, Result};
use crate::os::Time;
use crate::request::{IdKey, Outcome, Payload};
use crate::sync::Spinner;
use crate::worker::pacer::Pacer;
use crate::worker::work::{Feed, Limits, Step};
use crate::worker::{Job, Settings};

pub struct ThreadFeed<'a> {
    crew: &'a Threads,
    desk: Arc<Desk>,
    bed: Arc<Bed>,
    spinner: Spinner,
    pacer: Pacer,
    id_key: IdKey,
    settings: Arc<Settings>,
    /// The revision of `settings`, at which this worker was last found to be needed.
    revision: u64,
    is_searching: bool,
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
            id_key: crew.source.id_key(),
            settings: crew.source.settings(),
            revision: u64::MAX,
            is_searching: false,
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
        if std::mem::take(&mut self.is_searching) && self.crew.idle.stop_searching() {
            self.crew.notify_if_waiting();
        }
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
    fn open<S>(&mut self, open: impl FnOnce(&Job<'_>) -> Result<S>) -> Option<S> {
        let options = &self.settings.options;
        let job = Job::opening(options.config.as_bytes(), self.id_key);
        let (opened, _) = self.desk.run(None, options.open_timeout, || open(&job));
        let session = opened.map_err(|cause| self.failure = Some(cause)).ok()?;
        self.desk.enter(Stage::Working);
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
        if self.retires {
            return Step::Retire;
        }
        let Some(part) = &mut source.take() else { return Step::Empty };
        source.release_room(part.serial);
        self.stop_searching();
        self.idle_since = None;

        let (desk, request) = (&*self.desk, part.request());
        let is_cancelled = || desk.is_seized() || request.is_some_and(|it| !it.is_taken());
        let id = (self.id_key, part.serial);
        let job = Job::new(part.input.bytes(), Some(&part.input), id, &is_cancelled);
        desk.worker.is_busy.store(true, Relaxed);
        let mut outcome = Ok(Payload::default());
        let limit = self.settings.options.run_timeout;
        let ((), is_ours) = desk.run(request, limit, || run(&job, &mut outcome));
        desk.worker.is_busy.store(false, Relaxed);
        self.retires = job.retires();

        // The caller may be back with its next request at once, and should find this worker idle.
        let is_post = part.is_post();
        if !is_post && !self.retires && source.first_waiting().is_none() {
            self.start_searching();
        }
        if is_ours {
            source.finish(&self.desk.worker, part, &mut outcome);
        }
        if is_post {
            self.pacer.after_post(|| source.waiting() as usize);
        }
        Step::Ran
    }

    fn wait(&mut self) {
        self.start_searching();
        let Self { crew, revision, .. } = *self;
        let has_work =
            || crew.source.first_waiting().is_some() || crew.source.revision() != revision;
        self.spinner.wait(has_work, || {
            let since = *self.idle_since.get_or_insert_with(Time::now);
            let deadline = since + self.settings.options.idle_timeout;
            crew.idle.sleep(&self.bed, deadline, has_work);
            if deadline.has_passed() && !has_work() {
                self.retires = crew.source.must_retire(&self.desk.worker, true);
                if !self.retires {
                    crew.idle.sleep(&self.bed, Time::NEVER, has_work);
                }
            }
        });
    }

    fn close(&mut self, close: impl FnOnce()) {
        self.stop_searching();
        self.crew.notify_if_waiting();
        self.desk.enter(Stage::Closing);
        self.desk.run(None, self.settings.options.open_timeout, close);
    }
}
