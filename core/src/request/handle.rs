//! What the holder of a request can do with it.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::state::Phase;
use super::{
    Companion, Force, Hold, Home, Id, NamedPart, Outcome, Permit, Request, Role, Serial, Stamp,
    Standing,
};
use crate::error::{Error, Result, Status};
use crate::os::Time;
use crate::sync::{Patience, with_spinner};

/// A handler that waits for less than this is only polling, and cannot be in a deadlock.
const LONGEST_POLL: Duration = Duration::from_millis(900);

impl Request {
    /// The parts of a request have its id.
    pub fn id(&self) -> Id {
        self.kin().map_or_else(|| self.home().id(self.serial()), |(id, _)| *id)
    }

    /// Its queue, unless it has several or none.
    pub fn queue(&self) -> Option<&Arc<str>> {
        self.home().queue()
    }

    /// Empty unless it has several. An agent is the last.
    pub fn parts(&self) -> &[NamedPart] {
        self.home().parts()
    }

    pub fn agent_among(parts: &[NamedPart]) -> Option<&Self> {
        parts.last().map(|(_, part)| part).filter(|part| part.is_agent())
    }

    pub fn is_agent(&self) -> bool {
        self.role() == Role::Agent
    }

    pub fn standing(&self) -> Standing {
        self.home().standing()
    }

    /// The work whose outcome it is to share, if that is in this process.
    #[inline]
    pub fn behind(&self) -> Option<&Self> {
        matches!(self.role(), Role::Holder | Role::Onlooker).then(|| self.home().behind())?
    }

    /// As [`Home::take_companion`].
    #[inline]
    pub fn take_companion(&self) -> Option<Arc<dyn Companion>> {
        self.behind().and_then(|_| self.home().take_companion())
    }

    /// An estimate of the time left, if there is anything to go by. Zero once it has ended.
    pub fn eta(&self) -> Result<Option<Duration>> {
        let eta = self.poll()?.is_none().then(|| self.home().eta(self)).flatten();
        Ok(self.outcome().map_or(eta, |_| Some(Duration::ZERO)))
    }

    /// The outcome, if the job is over. Never blocks.
    #[inline]
    pub fn poll(&self) -> Result<Option<&Outcome>> {
        if self.outcome().is_none() {
            self.check_not_forked()?;
            self.home().collect();
        }
        Ok(self.outcome())
    }

    /// The outcome, or `None` once the deadline has passed.
    #[inline]
    pub fn wait(
        &self,
        deadline: Time,
        patience: &(impl Patience + ?Sized),
    ) -> Result<Option<&Outcome>> {
        let has_ended = || !matches!(self.poll(), Ok(None));
        if self.poll()?.is_none()
            && !deadline.has_passed()
            && !(0..self.home().eager_polls()).any(|_| has_ended())
        {
            let mut watch = None;
            patience.wait(deadline, &mut |until| {
                let sleep = || {
                    if watch.is_none() && deadline.since(Time::now()) > LONGEST_POLL {
                        watch = self.watch(Hold::of_this_thread());
                    }
                    self.sleep(until);
                };
                with_spinner(|spinner| spinner.wait(has_ended, sleep)).is_none() || has_ended()
            })?;
        }
        Ok(self.outcome())
    }

    /// How long `delegate` or `fetch` waits for it: not at all if that looks to be in vain.
    pub fn patience(&self) -> Result<Duration> {
        let patience = self.standing().patience;
        let is_vain = patience.is_zero() || self.eta()? > Some(patience);
        Ok(if is_vain { Duration::ZERO } else { patience })
    }

    /// Waits for that long. This wait has an end of its own, so it is taken in polls, which are not
    /// mistaken for a deadlock.
    pub fn linger(&self, patience: &impl Patience) -> Result<()> {
        let deadline = Time::now() + self.patience()?;
        while self.wait(deadline.min(Time::now() + LONGEST_POLL), patience)?.is_none()
            && !deadline.has_passed()
        {}
        Ok(())
    }

    fn sleep(&self, deadline: Time) {
        let record = self.record();
        let has_slept = !record.state.has_listener() && record.home.sleep_nearby(self, deadline);
        if !has_slept && self.outcome().is_none() {
            self.listen();
            record.state.sleep_until_ended(deadline);
        }
    }

    /// Whether a job of it has started and it has not ended.
    pub fn is_running(&self) -> bool {
        matches!(self.poll(), Ok(None)) && self.is_taken() && self.home().has_started(self)
    }

    /// Withdraws the parts that are waiting, and with `force` ends those that are running too.
    /// Returns whether the request has now ended as cancelled.
    pub fn cancel(&self, force: bool) -> Result<bool> {
        let is_a_shared_part =
            self.record().extras.get().is_some_and(|it| it.is_shared.load(Relaxed));
        if is_a_shared_part && self.poll().is_ok() {
            return Ok(self.is_cancelled());
        }
        self.cancel_for_all(force)
    }

    pub(crate) fn cancel_for_all(&self, force: bool) -> Result<bool> {
        if (self.poll()?.is_none() && !self.is_agent()) || (force && self.standing().is_shared) {
            self.stop(Error::cancelled(), if force { Force::Kill } else { Force::None });
        } else if force {
            // A plain cancel has ended the whole and left some of them running.
            self.parts().iter().try_for_each(|(_, part)| part.cancel_for_all(true).map(drop))?;
        }
        Ok(self.is_cancelled())
    }

    /// For a part of work that has a key. One holder must not cancel it for the others.
    pub(crate) fn mark_as_shared(&self) {
        self.record().extras().is_shared.store(true, Relaxed);
    }

    /// Withdraws a request of one part for another server, if it has not started and is no duplicate.
    pub fn recall(&self) -> bool {
        if self.may_move() && !self.is_running() {
            self.stop(&Error::new(Status::HandedOver, "another server has it"), Force::None);
        }
        self.status() == Status::HandedOver
    }

    /// Whether it has ended for the lack of one, and could run on another server.
    pub fn found_no_worker(&self) -> bool {
        self.may_move() && matches!(self.status(), Status::Startup | Status::NoWorker)
    }

    /// One that has crashed would have all its `retries` again.
    fn may_move(&self) -> bool {
        let mut layers = std::iter::successors(Some(self), |it| it.home().behind());
        self.parts().is_empty()
            && !self.standing().is_duplicate
            && layers.all(|it| it.retries() == 0)
    }

    pub(crate) fn stop(&self, reason: &Error, force: Force) {
        self.home().stop(self, reason, force);
        // Another thread may be a few instructions from publishing its own ending.
        if self.record().state.phase() == Phase::Ending {
            self.record().state.sleep_until_ended(Time::NEVER);
        }
    }

    /// Stops the request when `due` has passed, unless it has ended by then.
    pub(crate) fn stop_at(
        &self,
        due: Time,
        force: Force,
        reason: impl FnOnce() -> Error + Send + 'static,
    ) {
        let (timers, expiring) = (self.home().services().timers.clone(), self.clone());
        let key = timers.at(due, move || expiring.home().stop(&expiring, &reason(), force));
        self.record().extras().clocks.fetch_add(1, Relaxed);
        self.add_sink(Box::new(move |_| timers.cancel(key)));
    }

    pub fn is_cancelled(&self) -> bool {
        self.status() == Status::Cancelled
    }

    pub fn status(&self) -> Status {
        match self.outcome() {
            None => Status::Pending,
            Some(outcome) => outcome.as_ref().map_or_else(Error::status, |_| Status::Ok),
        }
    }

    /// Call it when its holder is done with it.
    #[inline]
    pub fn let_go(&self) {
        let is_minded =
            matches!(self.role(), Role::WaitFor | Role::WithRemoteAgent | Role::Onlooker);
        if is_minded
            && self.outcome().is_none()
            && !self.has_callback()
            && self.check_not_forked().is_ok()
        {
            self.home().let_go();
        }
    }

    /// Runs `action` on the thread that ends the request, or here if it has ended. It must not
    /// block, run user code, or make or cancel a request.
    pub fn when_ended(&self, action: impl FnOnce(&Self) + Send + 'static) -> Result<()> {
        if self.outcome().is_none() {
            self.check_not_forked()?;
        }
        self.add_sink(Box::new(action));
        self.listen();
        Ok(())
    }

    /// Runs `callback` on the scheduler's callback pool when the request ends, or here if it has.
    /// One that a handler sets goes on with that handler's work, so a shutdown admits its requests.
    /// `job` is that handler's, if it has been deferred.
    pub fn on_done(
        &self,
        job: Option<Serial>,
        callback: impl FnOnce(&Self) + Send + 'static,
    ) -> Result<()> {
        if self.poll()?.is_some() {
            callback(self);
            return Ok(());
        }
        self.record().extras().has_callback.store(true, Relaxed);
        let is_a_handlers = self.home().services().employs_this_thread();
        let watch = self.watch(Hold::Maybe(job));
        self.when_ended(move |request| {
            drop(watch);
            let ended = request.clone();
            request.home().services().callbacks.run(Box::new(move || match is_a_handlers {
                true => ended.home().services().as_handler(|| callback(&ended)),
                false => callback(&ended),
            }));
        })
    }

    /// As [`Self::on_done`], for native code. In a host with an interpreter, it runs without that.
    pub fn on_done_natively(&self, callback: impl Fn(&Self) + Send + Sync + 'static) -> Result<()> {
        self.on_done(None, move |ended| {
            ended.home().services().callbacks.outside_binding(&mut || callback(ended));
        })
    }

    /// Keeps a value of the binding's with the request. Only the first one counts.
    pub fn attach(&self, value: impl Any + Send + Sync) {
        let _ = self.record().extras().attachment.set(Box::new(value));
    }

    #[inline]
    pub fn attachment<T: Any>(&self) -> Option<&T> {
        self.record().extras.get()?.attachment.get()?.downcast_ref()
    }

    /// Makes it a part of the request `id`.
    pub(crate) fn set_kin(&self, id: Id, earlier: Vec<Self>) {
        let _ = self.record().extras().kin.set((id, earlier));
    }

    /// Call it before the request can end, and for a part after [`Self::set_kin`].
    pub(crate) fn set_permit(&self, permit: Arc<Permit>) {
        let _ = self.record().extras().permit.set(permit);
    }

    pub(crate) fn permit(&self) -> Option<&Permit> {
        self.record().extras.get()?.permit.get().map(|permit| &**permit)
    }

    /// The parts that this one comes after.
    pub(crate) fn earlier(&self) -> &[Self] {
        self.kin().map_or(&[], |(_, earlier)| earlier)
    }

    fn kin(&self) -> Option<&(Id, Vec<Self>)> {
        self.record().extras.get()?.kin.get()
    }

    /// Whether anyone could hear of its end: it has a reference beside its ticket and its clocks.
    pub(crate) fn has_audience(&self) -> bool {
        let clocks = self.record().extras.get().map_or(0, |extras| extras.clocks.load(Relaxed));
        self.record().state.references() > 1 + clocks || self.has_callback()
    }

    pub(crate) fn has_callback(&self) -> bool {
        self.record().extras.get().is_some_and(|extras| extras.has_callback.load(Relaxed))
    }

    #[inline]
    pub(crate) fn home(&self) -> &dyn Home {
        &*self.record().home
    }

    #[inline]
    pub(crate) fn entered(&self) -> Option<Stamp> {
        Some(Stamp(self.record().entered.load(Relaxed))).filter(|stamp| stamp.0 != 0)
    }

    pub(crate) fn set_entered(&self, stamp: Stamp) {
        self.record().entered.store(stamp.0, Relaxed);
    }

    pub(crate) fn serial(&self) -> Serial {
        self.record().serial
    }

    #[inline]
    pub(crate) fn role(&self) -> Role {
        self.record().role
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.record().state.phase() == Phase::Waiting
    }

    pub(crate) fn is_taken(&self) -> bool {
        self.record().state.phase() == Phase::Taken
    }

    pub(crate) fn listen(&self) {
        if self.outcome().is_none() && self.record().state.announce_listener() {
            self.home().listen(self);
        }
    }

    #[inline]
    fn check_not_forked(&self) -> Result<()> {
        if self.home().services().are_forked() { Err(Error::forked()) } else { Ok(()) }
    }
}
