//! Thread workers. They take parts straight from the wait lists.

mod desk;
mod feed;
mod idle;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};

use crossbeam_utils::CachePadded;

use super::work::work;
use super::{Crew, Handler, Isolation, Source, Worker};
use crate::error::{Error, Result};
use crate::os::{self, Thread};
use crate::port::ToWorker;
use crate::request::{Force, Request, Serial};
use crate::sync::{Mutex, without_finalizers};
use desk::Desk;
pub use desk::StuckThread;
use feed::ThreadFeed;
use idle::Idle;

pub struct Threads {
    this: Weak<Self>,
    source: Arc<dyn Source>,
    /// By generation.
    handlers: Mutex<BTreeMap<u64, Arc<dyn Handler>>>,
    idle: CachePadded<Idle>,
    /// A desk is gone once its worker has left; the thread then ends within moments.
    threads: Mutex<Vec<(Thread, Weak<Desk>)>>,
}

impl Threads {
    pub fn new(source: Arc<dyn Source>, handler: Arc<dyn Handler>) -> Arc<Self> {
        let (idle, threads) = Default::default();
        let handlers = Mutex::new([(0, handler)].into());
        Arc::new_cyclic(|this| Self { this: this.clone(), source, handlers, idle, threads })
    }

    #[cold]
    fn hire(&self) {
        while let Some(worker) = self.source.recruit(self.idle.count()) {
            worker.pid.store(std::process::id(), Relaxed);
            if let Err(cause) = self.spawn(worker.clone()) {
                self.source.left(&worker, Some(Error::exhausted("a thread", cause)));
            }
        }
    }

    fn spawn(&self, worker: Arc<Worker>) -> std::io::Result<()> {
        let crew = self.this.upgrade().expect("it is in use");
        let handler = self.handlers.lock().get(&worker.generation).cloned();
        let handler = handler.ok_or_else(|| std::io::Error::other("its code has been replaced"))?;
        let desk = Desk::new(self, worker.clone());
        let watched = Arc::downgrade(&desk);
        let stack_size = self.source.settings().options.stack_size as usize;
        // Held across the spawn, so that `disband` finds the thread however soon it leaves.
        let mut threads = self.threads.lock();
        threads.retain_mut(|(thread, _)| !thread.has_ended());
        let thread = os::spawn_thread("tymeac-worker", stack_size, move || {
            desk.thread.store(os::this_thread(), Relaxed);
            let mut feed = ThreadFeed::new(&crew, desk);
            crew.source.services().as_handler(|| work(&*handler, &mut feed));
            crew.source.left(&worker, feed.into_failure());
            crew.notify_if_waiting();
            crew.hire();
        })?;
        threads.push((thread, watched));
        Ok(())
    }

    fn desks(&self) -> Vec<Arc<Desk>> {
        self.threads.lock().iter().filter_map(|(_, desk)| desk.upgrade()).collect()
    }

    #[inline]
    fn stop_searching(&self) {
        if self.idle.stop_searching() {
            self.notify_if_waiting();
        }
    }

    fn notify_if_waiting(&self) {
        if self.source.first_waiting().is_some() {
            self.nudge();
        }
    }
}

impl Crew for Threads {
    #[inline]
    fn notify(&self, _part: Serial, _is_post: bool) {
        self.nudge();
    }

    #[inline]
    fn nudge(&self) {
        if !self.idle.ensure_searcher() && self.source.has_vacancy() {
            self.hire();
        }
    }

    fn review(&self) {
        self.idle.wake_all();
        // One that is at `max_deferred` sleeps elsewhere.
        let deferring = self.desks().into_iter().filter(|desk| desk.deferrals.count() > 0);
        deferring.for_each(|desk| desk.deferrals.hear(ToWorker::Probe));
        self.hire();
    }

    fn stop(&self, request: &Request, reason: &Error, force: Force) {
        if force != Force::None {
            self.source.interrupt(request, reason);
            self.desks().iter().any(|desk| desk.docket.stop(request.serial(), reason, force));
        }
    }

    fn cancel_job(&self, serial: Serial, reason: &Error) -> bool {
        let cancel = |desk: &Arc<Desk>| {
            desk.docket.stop(serial, reason, Force::Kill) || desk.cancel(serial, reason)
        };
        without_finalizers(|| self.desks().iter().any(cancel))
    }

    fn ask_for_stack(&self, worker: &Worker) -> Result<Arc<OnceLock<String>>> {
        let desk = self.desks().into_iter().find(|desk| desk.worker.id == worker.id);
        let binding = &self.source.services().callbacks.binding;
        let stack = desk.and_then(|desk| binding.stack_of(desk.thread.load(Relaxed)));
        stack.filter(|it| !it.is_empty()).map(|stack| Arc::new(stack.into())).ok_or_else(|| {
            Error::invalid(format_args!(
                "worker {} is a thread that is not in Python code, and the library takes none of \
                 its host's signals; try gdb -p {}",
                worker.id,
                std::process::id()
            ))
        })
    }

    fn abandon(&self, reason: &Error) {
        without_finalizers(|| self.desks().iter().for_each(|desk| desk.abandon(reason)));
    }

    fn abandon_the_stuck(&self, reason: &dyn Fn() -> Error) {
        let stuck = self.desks().into_iter().filter(|desk| desk.docket.is_unresponsive());
        stuck.for_each(|desk| desk.docket.stop_all(&reason()));
    }

    fn kill(&self, worker: &Worker) {
        let desk = self.desks().into_iter().find(|desk| desk.worker.id == worker.id);
        let message = format_args!("an operator gave up on the thread of worker {}", worker.id);
        let reason = Error::by_operator(message);
        self.source.retire(worker);
        without_finalizers(|| desk.inspect(|desk| desk.evict(&reason)));
    }

    fn load(&self, generation: u64, code: &Isolation) {
        let mut handlers = self.handlers.lock();
        handlers.retain(|generation, _| self.source.uses(*generation));
        if let Isolation::Thread(handler) = code {
            handlers.insert(generation, handler.clone());
        }
    }

    fn disband(&self) {
        self.desks().iter().for_each(|desk| desk.mark_if_outlasting());
        let has_left = |(_, desk): &mut (Thread, Weak<Desk>)| desk.strong_count() == 0;
        let left: Vec<_> = self.threads.lock().extract_if(.., has_left).collect();
        left.into_iter().for_each(|(thread, _)| thread.join());
    }
}
