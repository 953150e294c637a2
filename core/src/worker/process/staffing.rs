//! The pump's dealings with the template: starting workers, ending them, and hearing of deaths.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::Processes;
use super::channel::HostEnd;
use super::link::Link;
use super::nursery::{Order, Report};
use super::pump::Pump;
use super::seat::{Seat, Stage};
use super::uplinks::Member;
use crate::error::{Death, Error, Status};
use crate::os::{Received, Stream, Time};
use crate::port::Line;
use crate::request::{Outcome, Payload, Serial};
use crate::services::weakly;
use crate::worker::docket::Docket;
use crate::worker::{Part, Worker};

const RETRY_ORDER: Duration = Duration::from_millis(5);

impl Pump {
    /// Takes the places that the queue offers. The reactor's thread fills them.
    #[cold]
    pub fn recruit(&mut self) {
        let free = self.seats.iter().filter(|seat| seat.is_free()).count();
        while let Some(worker) = self.source.recruit(free) {
            match self.watch_doorbell() {
                Ok(()) => {
                    self.recruits.push(worker);
                    self.calls.has_recruits.store(true, SeqCst);
                    self.calls.ring();
                }
                Err(cause) => self.source.left(&worker, Some(Error::exhausted("a thread", cause))),
            }
        }
    }

    pub fn watch_doorbell(&mut self) -> io::Result<()> {
        if self.doorbell_watched.is_none() {
            let turn = |crew: &Processes| match crew.calls.has_recruits.swap(false, SeqCst) {
                true => crew.with_pump(Self::start_recruits),
                false => crew.turn(),
            };
            let (reactor, doorbell) = (&self.source.services().reactor, self.calls.doorbell()?);
            self.doorbell_watched =
                Some(reactor.watch(doorbell.as_fd(), weakly(&self.crew, turn))?);
        }
        Ok(())
    }

    /// Only for the reactor's thread: a template that is loading dies with the one that ran it.
    fn start_recruits(&mut self) {
        for worker in std::mem::take(&mut self.recruits) {
            if let Err(cause) = self.start(worker.clone()) {
                let error = format_args!("cannot have the template fork a worker: {cause}");
                self.source.left(&worker, Some(Error::new(Status::Startup, error)));
            }
        }
    }

    fn start(&mut self, worker: Arc<Worker>) -> io::Result<()> {
        let link = match &mut self.link {
            Some(link) => link,
            none => none.insert(self.launcher.launch(&*self.calls.doorbell()?, &self.settings)?),
        };
        let services = self.source.services();
        if link.watched.is_none() {
            let attend = |crew: &Processes| crew.with_pump(Self::attend_to_template);
            link.watched =
                Some(services.reactor.watch(link.socket.as_fd(), weakly(&self.crew, attend))?);
        }
        let member = Member { crew: self.crew.clone(), worker: worker.clone() };
        let ((ours, theirs), served) = (Stream::pair()?, member.clone());
        let line = Line::new(ours, services, move |line| served.serve(line))?;
        let options = &self.settings.options;
        let mut channel = HostEnd::new(self.source.id_key(), (&*self.settings).into())?;
        let config = Payload::from(options.config.clone().into_bytes());
        channel.offer(&Part { serial: Serial::NONE, input: config, ticket: None }, false)?;
        let order = Order::Fork { worker: worker.id, stack_size: options.stack_size };
        match link.socket.try_send(&order, &[channel.file(), theirs.as_fd()]) {
            // A template that has ended is about to be heard of, with the reason.
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => return Err(cause),
            _ => {}
        }
        let deadline = Time::after(options.open_timeout);
        self.alarm.ring_by(deadline);
        let docket =
            Docket::new(self.source.clone(), worker.clone(), (member, Arc::downgrade(&line)));
        self.seats.push(Seat::new(worker, channel, line, docket, deadline));
        Ok(())
    }

    pub fn opened(&mut self, place: usize, reply: &Outcome) {
        // A caller may collect this reply before the reactor has read the template's report, so
        // the reply has the pid too. That is only ever shown.
        self.link.iter_mut().for_each(|link| link.is_serving = true);
        let seat = &mut self.seats[place];
        match reply.as_ref().map(|pid| pid.bytes().try_into()) {
            Ok(pid) => seat.worker.pid.store(pid.map_or(0, u32::from_ne_bytes), Relaxed),
            Err(failure) => {
                (seat.stage, seat.failure) = (Stage::Leaving, Some(failure.clone()));
                return;
            }
        }
        (seat.stage, seat.deadline) = (Stage::Open, Time::NEVER);
        self.source.opened(&seat.worker);
        self.alarm.ring_by(Time::after(self.settings.options.idle_timeout));
        if self.source.must_retire(&seat.worker, false) {
            self.dismiss(place);
        }
        self.recruit();
    }

    /// Has a worker close after the jobs that it has started.
    pub fn dismiss(&mut self, place: usize) {
        let seat = &mut self.seats[place];
        seat.stage = Stage::Leaving;
        seat.recall(&*self.source, 0);
        seat.channel.dismiss();
        seat.worker.is_closing.store(true, SeqCst);
        if seat.flights.is_empty() && seat.deferred == 0 && seat.deadline == Time::NEVER {
            seat.deadline = Time::after(self.settings.options.open_timeout);
            self.alarm.ring_by(seat.deadline);
        }
    }

    /// Ends the worker's started jobs now. Its place is free only once it is dead.
    pub fn kill(&mut self, place: usize, reason: &Error) {
        self.write_off(place, reason);
        let Some(link) = &mut self.link else { return };
        let order = Order::Kill { worker: self.seats[place].worker.id };
        if !link.is_serving {
            link.cause_of_end = Some(reason.to_string());
            link.kill();
        } else if link.socket.try_send(&order, &[]).is_err() {
            // The template is behind with its orders. The deadline brings us back here.
            self.seats[place].deadline = Time::now() + RETRY_ORDER;
            self.alarm.ring_by(self.seats[place].deadline);
        }
    }

    fn write_off(&mut self, place: usize, reason: &Error) {
        let seat = &mut self.seats[place];
        if seat.stage == Stage::Opening {
            seat.failure = Some(reason.clone());
        }
        (seat.stage, seat.deadline) = (Stage::Killed, Time::NEVER);
        // First, so that whoever hears of the death finds its `wait_for`s gone.
        seat.line.close();
        seat.recall(&*self.source, 0);
        while !seat.flights.is_empty() {
            seat.land(&*self.source, &mut Err(reason.clone()));
        }
        seat.docket.stop_all(reason);
    }

    fn attend_to_template(&mut self) {
        self.read_reports();
        self.recruit();
        self.start_recruits();
    }

    fn read_reports(&mut self) {
        while let Some(link) = &mut self.link {
            match link.socket.receive() {
                Received::Nothing => return,
                Received::End => self.template_ended(),
                Received::Message(Report::Broken { cause }, _) => link.cause_of_end = Some(cause),
                Received::Message(Report::Forked { worker, pid }, _) => {
                    link.is_serving = true;
                    self.place_of(worker)
                        .inspect(|it| self.seats[*it].worker.pid.store(pid, Relaxed));
                }
                Received::Message(Report::CannotFork { worker, cause }, _) => {
                    self.place_of(worker).inspect(|place| {
                        self.bury(*place, &Error::exhausted("a process", &cause));
                    });
                }
                Received::Message(Report::Died { worker, death }, _) => {
                    self.place_of(worker).inspect(|place| {
                        let pid = self.seats[*place].worker.pid.load(Relaxed);
                        let what = format_args!("worker {worker} (pid {pid}) {death}");
                        self.bury(*place, &crash(what, Some(death)));
                    });
                }
            }
        }
    }

    /// Its workers have died with it.
    fn template_ended(&mut self) {
        let Some(mut link) = self.link.take() else { return };
        let error = match (link.cause_of_end.take(), link.reap()) {
            (Some(cause), _) => crash(cause, None),
            (None, Some(death)) => {
                crash(format_args!("the workers' template {death}"), Some(death))
            }
            (None, None) => crash("the workers' template died", None),
        };
        self.bury_all(&error);
    }

    fn bury_all(&mut self, error: &Error) {
        while let Some(last) = self.seats.len().checked_sub(1) {
            self.bury(last, error);
        }
    }

    /// Blames `error` on the jobs that the dead worker had started and not answered.
    fn bury(&mut self, place: usize, error: &Error) {
        // Recalled first, so that a worker that is only dying claims nothing more.
        self.seats[place].recall(&*self.source, 0);
        self.collect_from(place);
        if self.seats[place].deferred > 0 {
            self.hear(place, self.seats[place].line.last_words());
        }
        self.write_off(place, error);
        let seat = self.seats.remove(place);
        self.source.left(&seat.worker, seat.failure);
    }

    /// Gives up all workers, and returns the template for the caller to close.
    pub fn disband(&mut self) -> Option<Link> {
        let link = self.link.take();
        self.bury_all(&Error::new(Status::Shutdown, "the scheduler shut down"));
        self.recruits.drain(..).for_each(|worker| self.source.left(&worker, None));
        link
    }

    pub fn place_of(&self, worker: u64) -> Option<usize> {
        self.seats.iter().position(|seat| seat.worker.id == worker)
    }
}

fn crash(what: impl std::fmt::Display, death: Option<Death>) -> Error {
    Error::new(Status::WorkerCrash, what).with_death(death)
}
