//! Deferred jobs, on the worker's side. The host's side is the [`Docket`](super::docket::Docket);
//! the two exchange the same news whether a call or a socket lies between them.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use foldhash::HashMap;

use super::Session;
use super::work::check_size;
use crate::error::{Error, Result, Status};
use crate::os::{self, Time};
use crate::port::{ToHost, ToWorker};
use crate::request::{Outcome, Serial};
use crate::sync::{Event, Mutex};

/// What differs between a thread and a process.
pub trait Outlet: Send + Sync {
    /// Sees to it that the host's news will be heard.
    fn listen(&self) -> Result<()> {
        Ok(())
    }

    fn report(&self, news: ToHost);

    /// Wakes the worker if it is waiting for a job.
    fn rouse(&self);
}

/// One worker's deferred jobs.
pub struct Deferrals {
    state: Mutex<State>,
    /// Falls only once the host has been told, so that the worker cannot leave before that.
    open: AtomicUsize,
    has_news: AtomicBool,
    changed: Event,
    outlet: Box<dyn Outlet>,
    epoch: u32,
}

#[derive(Default)]
struct State {
    is_cancelled: HashMap<Serial, bool>,
    /// The job whose handler has not returned, of which the host knows nothing yet, and its outcome
    /// if it has been finished already.
    in_hand: Option<(Serial, Option<Outcome>)>,
    max_payload: u64,
    told: Vec<Serial>,
    is_probed: bool,
    retires: bool,
}

/// A job that outlives its handler's call. Dropping it unfinished fails it.
pub struct Deferred {
    serial: Serial,
    deferrals: Option<Arc<Deferrals>>,
}

impl Deferrals {
    pub fn new(outlet: impl Outlet + 'static) -> Arc<Self> {
        let (state, open, has_news, changed) = Default::default();
        let (outlet, epoch) = (Box::new(outlet), os::fork_epoch());
        Arc::new(Self { state, open, has_news, changed, outlet, epoch })
    }

    pub fn open(self: &Arc<Self>, serial: Serial) -> Result<Deferred> {
        self.outlet.listen()?;
        let mut state = self.state.lock();
        state.is_cancelled.insert(serial, false);
        state.in_hand = Some((serial, None));
        self.open.fetch_add(1, SeqCst);
        Ok(Deferred { serial, deferrals: Some(self.clone()) })
    }

    /// Call it once the host has been told that the job in hand is deferred.
    pub fn hand_over(&self, max_payload: u64) {
        let mut state = self.state.lock();
        state.max_payload = max_payload;
        let in_hand = state.in_hand.take();
        drop(state);
        if let Some((serial, Some(outcome))) = in_hand {
            self.finish(serial, outcome);
        }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.open.load(SeqCst)
    }

    #[inline]
    pub fn has_news(&self) -> bool {
        self.has_news.load(SeqCst)
    }

    pub fn hear(&self, news: ToWorker) {
        self.announce(|state| match news {
            ToWorker::Probe => state.is_probed = true,
            ToWorker::Told(serial) => {
                state.is_cancelled.entry(serial).and_modify(|it| *it = true);
                state.told.push(serial);
            }
        });
    }

    /// For the worker's own thread, between jobs. Returns whether a deferred job has retired it.
    pub fn attend(&self, session: &mut dyn Session) -> bool {
        if !self.has_news() {
            session.attend(&[]);
            return false;
        }
        self.has_news.store(false, SeqCst);
        let mut state = self.state.lock();
        let (told, is_probed) = (mem::take(&mut state.told), mem::take(&mut state.is_probed));
        let retires = state.retires;
        drop(state);
        if is_probed {
            self.outlet.report(ToHost::Here);
        }
        session.attend(&told);
        retires
    }

    pub fn announce_retirement(&self) {
        self.outlet.report(ToHost::Retiring);
    }

    /// Sleeps until fewer than `limit` jobs are open, or there is news.
    pub fn wait_for_fewer_than(&self, limit: usize) {
        self.changed.wait_until(Time::NEVER, || self.count() < limit || self.has_news());
    }

    fn announce(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        if !self.has_news.swap(true, SeqCst) {
            self.changed.notify();
            self.outlet.rouse();
        }
    }

    fn finish(&self, serial: Serial, mut outcome: Outcome) {
        let mut state = self.state.lock();
        if let Some((_, early)) = state.in_hand.as_mut().filter(|(it, _)| *it == serial) {
            *early = Some(outcome);
            return;
        }
        state.is_cancelled.remove(&serial);
        let max_payload = state.max_payload;
        drop(state);
        check_size(&mut outcome, max_payload);
        self.outlet.report(ToHost::Finished(serial, outcome));
        self.open.fetch_sub(1, SeqCst);
        self.changed.notify();
    }
}

impl Deferred {
    /// What [`Session::attend`] knows it by.
    pub fn serial(&self) -> Serial {
        self.serial
    }

    /// As [`Job::is_cancelled`](super::Job::is_cancelled).
    pub fn is_cancelled(&self) -> bool {
        self.deferrals().is_none_or(|it| it.state.lock().is_cancelled[&self.serial])
    }

    /// Has the worker take no more jobs, and close after the last that it has open.
    pub fn retire(&self) {
        self.deferrals().inspect(|it| it.announce(|state| state.retires = true));
    }

    pub fn finish(mut self, outcome: Outcome) {
        if let Some(deferrals) = self.deferrals() {
            deferrals.finish(self.serial, outcome);
        }
        self.deferrals = None;
    }

    /// In a forked copy, the job is still the original's.
    fn deferrals(&self) -> Option<&Deferrals> {
        self.deferrals.as_deref().filter(|it| it.epoch == os::fork_epoch())
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        if let Some(deferrals) = self.deferrals() {
            let error = Error::new(Status::Failed, "the job was deferred and never finished");
            deferrals.finish(self.serial, Err(error));
        }
    }
}
