//! Process workers. A template forks them, and each has a channel to the host, whose pump carries
//! parts to them and replies back.

mod channel;
mod child;
mod clocks;
mod deaths;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod link;
mod pump;
mod seat;
mod spare;
mod staffing;
mod template;
mod templates;
mod uplinks;

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};

use arc_swap::ArcSwapOption;
pub use link::{Launcher, Recipe};
pub use template::run_template;

use super::{Crew, Isolation, Source, Worker};
use crate::error::{Error, Result};
use crate::os::{Doorbell, Time};
use crate::port::ToWorker;
use crate::request::{Force, Request, Serial};
use crate::sync::{Baton, without_finalizers};
use link::Link;
use pump::{POSTS_PER_TURN, Pump};

pub struct Processes {
    /// Whoever needs the pump turned does it, or has it done by the thread that is at it.
    pump: Baton<Pump>,
    calls: Arc<Calls>,
    source: Arc<dyn Source>,
}

/// What calls for a turn of the pump, and can be reached without holding it.
pub struct Calls {
    /// Has the reactor's thread turn the pump. Workers ring it too. It closes with the crew, which
    /// requests may keep alive for much longer.
    doorbell: ArcSwapOption<Doorbell>,
    /// Unfinished requests for which somebody waits without turning the pump.
    listeners: AtomicUsize,
    /// The pump has workers or templates for the reactor's thread to start.
    has_recruits: AtomicBool,
    /// The alarm has rung. The timers' thread does not wait for a pump that is copying gigabytes.
    is_review_due: AtomicBool,
    /// No part from a later wait list than this is with a worker. Raised before one is taken.
    last_list_sent: AtomicUsize,
    /// Posts are coming in a burst, and most leave the pump to a later one, to a worker's ring or to
    /// the patrol. A poster pushes and then reads this; a turn clears it and then looks at the lists.
    is_coasting: AtomicBool,
}

impl Calls {
    fn doorbell(&self) -> io::Result<Arc<Doorbell>> {
        self.doorbell.load_full().ok_or_else(|| io::Error::other("the scheduler has shut down"))
    }

    #[cold]
    fn ring(&self) {
        self.doorbell.load().as_ref().inspect(|doorbell| _ = doorbell.ring());
    }
}

impl Processes {
    pub fn new(source: Arc<dyn Source>, launcher: Launcher) -> Result<Arc<Self>> {
        let exhausted = |cause| Error::exhausted("a template for the workers", cause);
        let doorbell = Arc::new(Doorbell::new().map_err(exhausted)?);
        let link = launcher.fork_now(&doorbell, &source.settings()).map_err(exhausted)?;
        let calls = Arc::new(Calls {
            doorbell: Some(doorbell).into(),
            listeners: 0.into(),
            has_recruits: false.into(),
            is_review_due: false.into(),
            last_list_sent: 0.into(),
            is_coasting: false.into(),
        });
        Ok(Arc::new_cyclic(|this: &Weak<Self>| {
            let pump = Pump::new(source.clone(), launcher, link, this.clone(), calls.clone());
            Self { pump: Baton::new(pump), calls, source }
        }))
    }

    /// Has the pump turned. Never blocks.
    #[inline]
    fn turn(&self) {
        self.ask_for(|pump, _| pump.turn());
    }

    #[inline]
    fn ask_for(&self, chore: impl Fn(&mut Pump, bool)) {
        if !without_finalizers(|| self.pump.ask(chore)) {
            self.calls.ring();
        }
    }

    /// Waits for the pump, does something with it, and turns it.
    fn with_pump<R>(&self, action: impl FnOnce(&mut Pump) -> R) -> R {
        let (result, is_settled) =
            without_finalizers(|| self.pump.take(action, |pump, _| pump.turn()));
        if !is_settled {
            self.calls.ring();
        }
        result
    }

    fn alarm_rang(&self) {
        self.calls.is_review_due.store(true, SeqCst);
        self.turn();
    }
}

impl Crew for Processes {
    #[inline]
    fn notify(&self, part: Serial, is_post: bool) {
        if part.list() < self.calls.last_list_sent.load(SeqCst) {
            // Once its submitter returns, nothing that it outranks may start. That cannot be left
            // to a holder of the pump who may have lost its core.
            self.catch_up();
        } else if !is_post {
            self.turn();
        } else if part.arrival().is_multiple_of(POSTS_PER_TURN)
            || !self.calls.is_coasting.load(SeqCst)
        {
            self.ask_for(
                |pump, is_for_others| {
                    if is_for_others { pump.turn() } else { pump.turn_for_post() }
                },
            );
        }
    }

    fn nudge(&self) {
        self.turn();
    }

    fn review(&self) {
        self.with_pump(|pump| {
            // The limit may be new, and an idle worker's next job should not be the one to suffer.
            pump.weighing_at = Time::PAST;
            pump.review();
            // One that is at `max_deferred` sleeps elsewhere than on its channel.
            let deferring = pump.seats.iter().filter(|seat| seat.deferred > 0);
            deferring.for_each(|seat| seat.line.tell(ToWorker::Probe));
        });
    }

    fn stop(&self, request: &Request, reason: &Error, force: Force) {
        self.with_pump(|pump| pump.stop(request, reason, force));
    }

    fn cancel_job(&self, serial: Serial, reason: &Error) -> bool {
        self.with_pump(|pump| pump.cancel_job(serial, reason))
    }

    fn ask_for_stack(&self, worker: &Worker) -> Result<Arc<OnceLock<String>>> {
        Ok(self.with_pump(|pump| pump.ask_for_stack(worker)))
    }

    fn abandon(&self, reason: &Error) {
        self.with_pump(|pump| pump.abandon(reason));
    }

    fn with_none_ahead(&self, action: &mut dyn FnMut()) {
        self.with_pump(|pump| {
            pump.collect();
            pump.seats.iter_mut().for_each(|seat| seat.recall(&*self.source, 0));
            action();
        });
    }

    fn kill(&self, worker: &Worker) {
        self.with_pump(|pump| pump.kill_for_operator(worker));
    }

    fn load(&self, generation: u64, code: &Isolation) {
        if let Isolation::Process(launcher) = code {
            self.with_pump(|pump| pump.add_template(generation, launcher.clone()));
        }
    }

    fn has_loaded(&self, generation: u64) -> Option<Result<()>> {
        self.with_pump(|pump| pump.has_loaded(generation))
    }

    fn disband(&self) {
        self.with_pump(Pump::disband).into_iter().for_each(Link::close);
        self.calls.doorbell.store(None);
    }

    fn has_started(&self, request: &Request) -> bool {
        self.with_pump(|pump| {
            match pump.find(request) {
                Some((seat, flight)) => pump.seats[seat].channel.is_claimed(flight),
                // It has been deferred, unless it has been recalled or has ended.
                None => request.is_taken(),
            }
        })
    }

    fn catch_up(&self) {
        self.with_pump(|_| ());
    }

    fn collect(&self) {
        self.turn();
    }

    fn sleep_nearby(&self, request: &Request, deadline: Time) {
        let perch = self.with_pump(|pump| match pump.find(request)? {
            (seat, 0) => Some(pump.seats[seat].channel.perch()),
            _ => None,
        });
        if let Some(perch) = perch {
            perch.sleep(request, deadline);
            self.turn();
        }
    }

    fn listen(&self, request: &Request) {
        self.calls.listeners.fetch_add(1, SeqCst);
        let calls = self.calls.clone();
        request.add_sink(Box::new(move |_| _ = calls.listeners.fetch_sub(1, SeqCst)));
        self.turn();
    }
}
