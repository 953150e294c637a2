//! Starting a pump's workers, and dismissing them.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::Processes;
use super::link::Link;
use super::pump::Pump;
use super::seat::{Seat, Stage};
use super::spare::Spare;
use super::templates::Template;
use super::uplinks::Member;
use crate::error::{Error, Status};
use crate::os::Time;
use crate::port::Line;
use crate::request::{Outcome, Payload, Serial};
use crate::services::weakly;
use crate::worker::docket::Docket;
use crate::worker::{Part, Worker};

impl Pump {
    /// Takes the places that the queue offers. The reactor's thread fills them.
    #[cold]
    pub fn recruit(&mut self) {
        let free = self.seats.iter().filter(|seat| seat.is_free()).count();
        while let Some(worker) = self.source.recruit(free) {
            match self.call_reactor() {
                Ok(()) => self.recruits.push(worker),
                Err(cause) => self.source.left(&worker, Some(Error::exhausted("a thread", cause))),
            }
        }
    }

    /// Has [`Self::start_recruits`] called soon.
    pub fn call_reactor(&mut self) -> io::Result<()> {
        self.watch_doorbell()?;
        self.calls.has_recruits.store(true, SeqCst);
        self.calls.ring();
        Ok(())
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
    pub fn start_recruits(&mut self) {
        self.launch_candidate();
        for worker in std::mem::take(&mut self.recruits) {
            if let Err(cause) = self.start(worker.clone()) {
                let error = format_args!("cannot start a worker: {cause}");
                self.source.left(&worker, Some(Error::new(Status::Startup, error)));
            }
        }
    }

    fn start(&mut self, worker: Arc<Worker>) -> io::Result<()> {
        self.launch(worker.generation)?;
        let Spare { child, mut channel, uplink, .. } = self.take_spare(worker.generation)?;
        let member = Member { crew: self.crew.clone(), worker: worker.clone() };
        let (served, options) = (member.clone(), &self.settings.options);
        let config = Payload::from(options.config.clone().into_bytes());
        channel.set_limits(&self.settings);
        let line = Line::new(uplink, self.source.services(), move |line| served.serve(line))
            .and_then(|line| {
                channel
                    .offer(&Part { serial: Serial::NONE, input: config, ticket: None }, false)
                    .map(|()| line)
            });
        // With no seat, nothing else would end the child.
        let line = line.inspect_err(|_| channel.dismiss());
        channel.wake();
        let line = line?;
        worker.pid.store(child.pid.unwrap_or(0), Relaxed);
        let docket =
            Docket::new(self.source.clone(), worker.clone(), (member, Arc::downgrade(&line)));
        let seat = Seat::new(worker, child, channel, line, docket, options);
        self.alarm.ring_by(seat.deadline);
        self.seats.push(seat);
        self.weigh_soon();
        Ok(())
    }

    pub fn opened(&mut self, place: usize, reply: &Outcome) {
        // A caller may collect this reply before the reactor has read the template's report, so
        // the reply has the pid too. That is only ever shown.
        self.link_of(place).into_iter().for_each(|link| link.is_serving = true);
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
        self.want_spare(self.seats[place].worker.generation);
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
            // Its death must be reported, even if somebody has stopped the template.
            self.link_of(place).inspect(|link| link.wake());
        }
    }

    /// Gives up all workers, and returns the templates for the caller to close.
    pub fn disband(&mut self) -> Vec<Link> {
        let links = self.templates.iter_mut().filter_map(Template::take_link).collect();
        while let Some(last) = self.seats.len().checked_sub(1) {
            self.bury(last, &Error::new(Status::Shutdown, "the scheduler shut down"));
        }
        self.recruits.drain(..).for_each(|worker| self.source.left(&worker, None));
        links
    }

    pub fn place_of(&self, worker: u64) -> Option<usize> {
        self.seats.iter().position(|seat| seat.worker.id == worker)
    }
}
