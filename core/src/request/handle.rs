//! What the holder of a request can do with it.

use std::any::Any;

use super::state::Phase;
use super::{Force, Id, Outcome, Request, Serial};
use crate::error::{Error, Result, Status};
use crate::os::Time;
use crate::sync::Spinner;

thread_local! {
    static SPINNER: Spinner = const { Spinner::new() };
}

impl Request {
    pub fn id(&self) -> Id {
        self.record().home.id_key().id(self.serial())
    }

    /// The outcome, if the job is over. Never blocks.
    #[inline]
    pub fn poll(&self) -> Result<Option<&Outcome>> {
        if self.outcome().is_none() {
            self.check_not_forked()?;
            self.record().home.collect();
        }
        Ok(self.outcome())
    }

    /// The outcome, or `None` once the deadline has passed.
    #[inline]
    pub fn wait(&self, deadline: Time) -> Result<Option<&Outcome>> {
        if self.poll()?.is_none() && !deadline.has_passed() {
            let has_ended = || !matches!(self.poll(), Ok(None));
            SPINNER.with(|spinner| spinner.wait(has_ended, || self.sleep(deadline)));
        }
        Ok(self.outcome())
    }

    fn sleep(&self, deadline: Time) {
        let record = self.record();
        if !record.state.has_listener() {
            record.home.sleep_nearby(self, deadline);
        }
        if self.outcome().is_none() {
            self.listen();
            record.state.sleep_until_ended(deadline);
        }
    }

    /// Whether its job has started and it has not ended.
    pub fn is_running(&self) -> bool {
        let record = self.record();
        matches!(self.poll(), Ok(None)) && self.is_taken() && record.home.has_started(self)
    }

    /// Withdraws the request if it is waiting, and with `force` ends it even if it is running.
    /// Returns whether it has now ended as cancelled.
    pub fn cancel(&self, force: bool) -> Result<bool> {
        if self.poll()?.is_none() {
            let reason = Error::new(Status::Cancelled, "the request was cancelled");
            let force = if force { Force::Kill } else { Force::None };
            self.record().home.stop(self, &reason, force);
            // Another thread may be a few instructions from publishing its own ending.
            if self.record().state.phase() == Phase::Ending {
                self.record().state.sleep_until_ended(Time::NEVER);
            }
        }
        Ok(self.is_cancelled())
    }

    pub fn is_cancelled(&self) -> bool {
        matches!(self.outcome(), Some(Err(error)) if error.status() == Status::Cancelled)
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
    pub fn on_done(&self, callback: impl FnOnce(&Self) + Send + 'static) -> Result<()> {
        if self.poll()?.is_some() {
            callback(self);
            return Ok(());
        }
        self.when_ended(|request| {
            let ended = request.clone();
            request.record().home.services().callbacks.run(Box::new(move || callback(&ended)));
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

    pub(crate) fn serial(&self) -> Serial {
        self.record().serial
    }

    pub(crate) fn is_post(&self) -> bool {
        self.record().is_post
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.record().state.phase() == Phase::Waiting
    }

    pub(crate) fn is_taken(&self) -> bool {
        self.record().state.phase() == Phase::Taken
    }

    fn listen(&self) {
        if self.outcome().is_none() && self.record().state.announce_listener() {
            self.record().home.listen(self);
        }
    }

    #[inline]
    fn check_not_forked(&self) -> Result<()> {
        if self.record().home.services().are_forked() { Err(Error::forked()) } else { Ok(()) }
    }
}
