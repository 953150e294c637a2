//! A pump's templates: launching them, hearing their reports, and ending those that a reload has
//! left without workers.

use std::ffi::CString;
use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::Processes;
use super::channel::HostEnd;
use super::link::{Launcher, Link};
use super::pump::Pump;
use super::seat::Stage;
use super::spare::Spare;
use super::template::{Order, Report};
use crate::error::{Error, Result, Status};
use crate::os::{Received, process};
use crate::services::weakly;
use crate::worker::Worker;

/// One generation of a queue's code, and its template if that is running.
pub struct Template {
    pub generation: u64,
    launcher: Launcher,
    /// As it was for the caller. The reactor's thread comes later, and could meet a `setenv`.
    environment: Vec<CString>,
    pub link: Option<Link>,
    pub spare: Option<Spare>,
    /// A reload waits for it to load, and it has not been launched.
    is_candidate: bool,
    /// Why the last one ended, or could not be launched.
    failure: Option<Error>,
}

impl Template {
    pub fn new(generation: u64, launcher: Launcher, link: Option<Link>) -> Self {
        let environment = process::environment();
        Self {
            generation,
            launcher,
            environment,
            link,
            spare: None,
            is_candidate: false,
            failure: None,
        }
    }

    /// Its spare ends with it.
    pub fn take_link(&mut self) -> Option<Link> {
        self.spare = None;
        self.link.take()
    }
}

impl Pump {
    pub fn add_template(&mut self, generation: u64, launcher: Launcher) {
        let failure = self.call_reactor().err().map(|cause| Error::exhausted("a thread", cause));
        self.templates.push(Template {
            is_candidate: true,
            failure,
            ..Template::new(generation, launcher, None)
        });
    }

    pub fn has_loaded(&mut self, generation: u64) -> Option<Result<()>> {
        let Template { link, failure, .. } = self.template(generation)?;
        failure.clone().map(Err).or(link.as_ref().filter(|link| link.is_serving).map(|_| Ok(())))
    }

    pub fn link_of(&mut self, place: usize) -> Option<&mut Link> {
        self.template(self.seats[place].worker.generation)?.link.as_mut()
    }

    pub fn template(&mut self, generation: u64) -> Option<&mut Template> {
        self.templates.iter_mut().find(|template| template.generation == generation)
    }

    pub fn ask_for_stack(&mut self, worker: &Worker) -> Arc<OnceLock<String>> {
        let mut ask = || {
            let place = self.place_of(worker.id)?;
            let order = Order::Glance { child: self.seats[place].child.number };
            self.link_of(place).filter(|it| it.is_serving)?.socket.try_send(&order, &[]).ok()?;
            let answer = Arc::<OnceLock<_>>::default();
            self.seats[place].askers.push(answer.clone());
            Some(answer)
        };
        ask().unwrap_or_else(|| Arc::new(String::new().into()))
    }

    pub fn launch_candidate(&mut self) {
        if let Some(last) = self.templates.last_mut().filter(|last| last.is_candidate) {
            last.is_candidate = false;
            let generation = last.generation;
            let failure =
                self.launch(generation).err().map(|cause| Error::new(Status::Startup, cause));
            self.template(generation).expect("it was found").failure = failure;
        }
    }

    /// Does nothing if the template is running and watched.
    pub fn launch(&mut self, generation: u64) -> io::Result<()> {
        let template = self.templates.iter_mut().find(|template| template.generation == generation);
        let Template { link, launcher, environment, .. } =
            template.ok_or_else(|| io::Error::other("its code has been replaced"))?;
        let link = match link {
            Some(link) => link,
            none => none.insert(launcher.launch(
                &*self.calls.doorbell()?,
                environment,
                &self.settings,
            )?),
        };
        if link.watched.is_none() {
            let attend = |crew: &Processes| crew.with_pump(Self::attend_to_templates);
            let reactor = &self.source.services().reactor;
            link.watched = Some(reactor.watch(link.socket.as_fd(), weakly(&self.crew, attend))?);
        }
        Ok(())
    }

    /// The reactor hears of each one's end, and it is forgotten then.
    pub fn dismiss_unused_templates(&mut self) {
        if self.templates.len() > 1 {
            self.templates.retain(|Template { generation, link, .. }| {
                self.source.uses(*generation)
                    || link.as_ref().inspect(|link| link.dismiss()).is_some()
            });
        }
    }

    fn attend_to_templates(&mut self) {
        // Unmapping their channels can wait until their successors are on the way.
        let mut departed = Vec::new();
        (0..self.templates.len()).for_each(|place| self.read_reports(place, &mut departed));
        self.dismiss_unused_templates();
        self.recruit();
        self.start_recruits();
    }

    fn read_reports(&mut self, which: usize, departed: &mut Vec<HostEnd>) {
        while let Template { link: Some(link), launcher, .. } = &mut self.templates[which] {
            match link.socket.receive() {
                Received::Nothing => return,
                Received::End => self.template_ended(which),
                Received::Message(Report::Broken { cause }, _) => link.cause_of_end = Some(cause),
                Received::Message(Report::Loaded, _) => {
                    link.is_serving = true;
                    launcher.note_loading(true);
                }
                Received::Message(Report::Forked { child, pid }, _) => {
                    self.note_pid(which, child, pid)
                }
                Received::Message(Report::Stack { child, stack }, _) => {
                    let seat = self.seats.iter_mut().filter(|seat| seat.child.number == child);
                    seat.flat_map(|seat| seat.askers.drain(..))
                        .for_each(|it| _ = it.set(stack.clone()));
                }
                Received::Message(Report::Dying { child, account }, _) => {
                    if let Some(place) = self.hear_of_end(which, child) {
                        self.mourn(place, account);
                    }
                }
                Received::Message(Report::CannotFork { child, cause }, _) => {
                    let error = Error::exhausted("a process", &cause);
                    self.hear_of_end(which, child).map(|place| self.bury(place, &error));
                }
                Received::Message(Report::Gone { child }, _) => {
                    let error = Error::new(Status::WorkerCrash, "the worker is gone");
                    departed.extend(
                        self.hear_of_end(which, child).map(|place| self.bury(place, &error)),
                    );
                }
            }
        }
    }

    fn note_pid(&mut self, which: usize, number: u64, pid: u32) {
        if let Some(seat) = self.seats.iter_mut().find(|seat| seat.child.number == number) {
            seat.worker.pid.store(pid, Relaxed);
            seat.child.pid = Some(pid);
        } else if let Some(spare) =
            self.templates[which].spare.as_mut().filter(|it| it.child.number == number)
        {
            spare.child.pid = Some(pid);
        }
    }

    /// The child's seat, if it has one. A spare is just forgotten.
    fn hear_of_end(&mut self, which: usize, number: u64) -> Option<usize> {
        self.templates[which].spare.take_if(|spare| spare.child.number == number);
        self.seats.iter().position(|seat| seat.child.number == number)
    }

    /// Its workers have died with it, and have left their descendants to nobody.
    fn template_ended(&mut self, which: usize) {
        let Some(mut link) = self.templates[which].take_link() else { return };
        let Template { generation, launcher, failure, .. } = &mut self.templates[which];
        launcher.note_loading(link.is_serving);
        let when = if link.is_serving { "" } else { " as it loaded the handler" };
        let (what, death) = match (link.cause_of_end.take(), link.reap()) {
            (Some(cause), _) => (cause, None),
            (None, Some(death)) => (format!("the workers' template {death}{when}"), Some(death)),
            (None, None) => ("the workers' template died".to_owned(), None),
        };
        let error = failure.insert(Error::new(Status::WorkerCrash, what).with_death(death)).clone();
        let generation = *generation;
        // It is one failure to open, however many were opening.
        let own = self.seats.iter().filter(|seat| seat.worker.generation == generation);
        let opening = own.filter(|seat| seat.stage == Stage::Opening || seat.failure.is_some());
        opening.skip(1).for_each(|seat| seat.worker.is_excused.store(true, Relaxed));
        while let Some(place) = self.seats.iter().rposition(|it| it.worker.generation == generation)
        {
            self.seats[place].child.pid.inspect(|pid| process::kill_group(*pid));
            self.bury(place, &error);
        }
    }
}
