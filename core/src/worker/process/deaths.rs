//! The ends of worker processes, and of the jobs that they had started.
//!
//! A worker is *killed* from the moment that the host gives up on it or hears that it is dying. Its
//! jobs end once its post-mortem has come, if they need one. Its place is free only when it is gone.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::channel::HostEnd;
use super::pump::Pump;
use super::seat::Stage;
use super::template::{Account, Order};
use crate::error::{Error, PostMortem, Status};
use crate::os::{Death, Time};
use crate::services::EventKind;
use crate::worker::Worker;
use crate::worker::docket::PATIENCE;

/// How long a template gets to follow an order to kill, before the jobs end with no post-mortem
/// and the order is given again.
const TIME_TO_KILL: Duration = Duration::from_millis(500);
/// How long a worker that has crashed gets to be gone, which includes dumping its core.
const TIME_TO_DIE: Duration = Duration::from_secs(60);
const RETRY_ORDER: Duration = Duration::from_millis(5);

/// How the jobs of a killed worker end.
pub struct Sentence {
    running: Error,
    deferred: Error,
}

impl Sentence {
    fn of_all(reason: &Error) -> Self {
        Self { running: reason.clone(), deferred: reason.clone() }
    }
}

/// How the other jobs of a worker end when it is killed over one that ended with `cause`.
pub fn killed_over(cause: &Error) -> Error {
    let what = "its worker was killed, since it did not respond after the end of another job";
    cause.recast(Status::WorkerCrash, what)
}

impl Pump {
    /// Kills a worker for its oldest flight, unless that has just been answered. One that defers
    /// its jobs first gets a while to respond.
    pub fn kill_job(&mut self, place: usize, reason: &Error) {
        let seat = &mut self.seats[place];
        let Some(oldest) = seat.flights.front().filter(|_| seat.defers) else {
            return self.doom(place, reason);
        };
        if seat.reprieve.as_ref().is_none_or(|(serial, ..)| *serial != oldest.serial) {
            let until = Time::now() + PATIENCE;
            seat.reprieve = Some((oldest.serial, until, reason.clone()));
            self.alarm.ring_by(until);
            seat.channel.tell_cancelled(0);
            oldest.request().inspect(|request| self.source.interrupt(request, reason));
        }
    }

    /// Kills a worker for its oldest flight, unless that has just been answered.
    pub fn doom(&mut self, place: usize, reason: &Error) {
        if self.seats[place].channel.doom_oldest() {
            self.execute(
                place,
                Sentence { running: reason.clone(), deferred: killed_over(reason) },
            );
        }
    }

    /// Kills a worker whatever it is doing. The jobs that it has finished stand.
    pub fn kill_at_work(&mut self, place: usize, reason: &Error) {
        self.seats[place].recall(&*self.source, 0);
        self.collect_from(place);
        while self.seats[place].has_job() && !self.seats[place].channel.doom_oldest() {
            self.collect_from(place);
        }
        self.kill(place, reason);
    }

    pub fn kill_for_operator(&mut self, worker: &Worker) {
        let Some(place) = self.place_of(worker.id) else { return self.source.retire(worker) };
        if self.seats[place].stage == Stage::Killed {
            return self.insist(place);
        }
        let what = format_args!("{} was killed by an operator", describe(worker));
        let death = Some(Death::Signal(libc::SIGKILL));
        self.kill_at_work(place, &Error::by_operator(what).with_death(death));
    }

    pub fn abandon(&mut self, reason: &Error) {
        for place in 0..self.seats.len() {
            self.seats[place].recall(&*self.source, 0);
            self.collect_from(place);
            let seat = &self.seats[place];
            if seat.deferred > 0 || (seat.has_job() && seat.channel.doom_oldest()) {
                self.kill(place, reason);
            }
            self.write_off(place, None);
        }
    }

    pub fn kill(&mut self, place: usize, reason: &Error) {
        self.execute(place, Sentence::of_all(reason));
    }

    fn execute(&mut self, place: usize, sentence: Sentence) {
        let seat = &self.seats[place];
        let has_jobs =
            !seat.flights.is_empty() || seat.deferred > 0 || seat.stage == Stage::Opening;
        let wants_stack =
            has_jobs && !matches!(sentence.running.status(), Status::Cancelled | Status::Shutdown);
        let cause = sentence.running.to_string();
        if !self.condemn(place, sentence) {
            return;
        }
        match self.link_of(place) {
            Some(link) if !link.is_serving => {
                link.cause_of_end = Some(cause);
                link.kill();
            }
            _ => self.order_kill(place, wants_stack),
        }
        if !wants_stack {
            self.write_off(place, None);
        }
    }

    /// For a killed worker whose deadline has passed.
    pub fn insist(&mut self, place: usize) {
        self.write_off(place, None);
        self.link_of(place).inspect(|link| link.wake());
        self.order_kill(place, false);
    }

    fn order_kill(&mut self, place: usize, wants_stack: bool) {
        let order = Order::Kill { child: self.seats[place].child.number, wants_stack };
        // It fails if the template is behind with its orders.
        let is_sent =
            self.link_of(place).is_none_or(|link| link.socket.try_send(&order, &[]).is_ok());
        self.seats[place].deadline = Time::now() + if is_sent { TIME_TO_KILL } else { RETRY_ORDER };
        self.alarm.ring_by(self.seats[place].deadline);
    }

    /// Takes back what the worker has not started. False if it has been killed already.
    fn condemn(&mut self, place: usize, sentence: Sentence) -> bool {
        let seat = &mut self.seats[place];
        if seat.stage == Stage::Killed {
            return false;
        }
        if seat.stage == Stage::Opening {
            seat.failure = Some(sentence.running.clone());
        }
        (seat.stage, seat.deadline, seat.sentence) = (Stage::Killed, Time::NEVER, Some(sentence));
        // One that was closing may have ended in peace.
        seat.worker.has_died.fetch_or(!seat.worker.is_closing.load(Relaxed), Relaxed);
        // First, so that whoever hears of the death finds its `wait_for`s gone.
        seat.line.close();
        seat.recall(&*self.source, 0);
        true
    }

    /// Ends the jobs of a killed worker, unless that has been done.
    fn write_off(&mut self, place: usize, post_mortem: Option<PostMortem>) {
        let (seat, post_mortem) = (&mut self.seats[place], post_mortem.map(Arc::new));
        let Some(Sentence { running, deferred }) = seat.sentence.take() else { return };
        let explained = |error: Error| error.with_post_mortem(post_mortem.clone());
        // One that has said why it could not open needs no more words.
        seat.failure = seat
            .failure
            .take()
            .map(|it| if it.status() == Status::Failed { it } else { explained(it) });
        let running = explained(running);
        if running.status() == Status::RunTimeout && !seat.flights.is_empty() {
            let limit = self.settings.options.run_timeout.unwrap_or_default();
            self.source.note_run(seat.time_at_work().max(limit), 1);
        }
        let is_asked_for = matches!(running.status(), Status::Cancelled | Status::Shutdown);
        if !is_asked_for && (!seat.flights.is_empty() || seat.deferred > 0) {
            self.source.report(EventKind::Crash, "a worker is lost", &running);
        }
        while !seat.flights.is_empty() {
            seat.worker.is_excused.store(true, Relaxed);
            seat.land(&*self.source, &mut Err(running.clone()));
        }
        seat.docket.stop_all(&explained(deferred));
    }

    /// Hears a template's account of a worker.
    pub fn mourn(&mut self, place: usize, Account { death, circumstance, post_mortem }: Account) {
        let what = format_args!("{} {death}{circumstance}", describe(&self.seats[place].worker));
        let error = Error::new(Status::WorkerCrash, what).with_death(Some(death));
        let is_news = self.blame(place, &error)
            && !matches!(death, Death::Exit(0) | Death::Signal(libc::SIGKILL));
        let seat = &self.seats[place];
        if is_news && seat.flights.is_empty() && seat.deferred == 0 && seat.failure.is_none() {
            self.source.report(
                EventKind::Fault,
                "a worker died outside any job",
                &error.with_post_mortem(Some(post_mortem.clone().into())),
            );
        }
        self.write_off(place, Some(post_mortem));
        let deadline = &mut self.seats[place].deadline;
        *deadline = (*deadline).min(Time::now() + TIME_TO_DIE);
        self.alarm.ring_by(*deadline);
    }

    /// Frees the place of a worker that is gone. `error` is for the jobs that have not ended yet.
    pub fn bury(&mut self, place: usize, error: &Error) -> HostEnd {
        self.blame(place, error);
        self.write_off(place, None);
        let seat = self.seats.remove(place);
        self.source.left(&seat.worker, seat.failure);
        seat.channel
    }

    /// `error` will end the jobs that it has not answered. False if it has been killed already.
    fn blame(&mut self, place: usize, error: &Error) -> bool {
        // Recalled first, so that a worker that is only dying claims nothing more.
        self.seats[place].recall(&*self.source, 0);
        self.collect_from(place);
        let news = self.seats[place].line.last_words();
        self.hear(place, news);
        self.condemn(place, Sentence::of_all(error))
    }
}

pub fn describe(worker: &Worker) -> String {
    format!("worker {} (pid {})", worker.id, worker.pid.load(Relaxed))
}
