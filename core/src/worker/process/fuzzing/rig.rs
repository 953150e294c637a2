//! A process queue with no template and no clocks, whose workers are puppets in this process.

use std::os::fd::AsFd;
use std::sync::{Arc, LazyLock};

use super::super::channel::{HostEnd, WorkerEnd};
use super::super::pump::Pump;
use super::super::seat::Seat;
use super::super::uplinks::Member;
use super::super::{Launcher, Processes};
use super::switchboard::{Echo, Switchboard};
use crate::error::{Error, Status};
use crate::options::QueueOptions;
use crate::os::{Doorbell, Stream, Time};
use crate::port::Line;
use crate::port::babbler::Babbler;
use crate::queue::{Commons, Queue};
use crate::request::{Allowance, Payload, Serial};
use crate::script::Script;
use crate::services::Services;
use crate::worker::docket::Docket;
use crate::worker::{Part, Settings, Worker};

/// Far below the allocation at which `make fuzz` cries foul.
const MAX_PAYLOAD: u64 = 1 << 20;

/// Shared by all runs, since threads are slow to start.
static SERVICES: LazyLock<Arc<Services>> = LazyLock::new(|| {
    let services = Services::new(Arc::new(Echo));
    services.timers.stop();
    services
});

pub struct Rig {
    pub queue: Arc<Queue>,
    pub crew: Arc<Processes>,
    pub puppets: Vec<Puppet>,
}

/// A worker. It can act until it is buried, even if it has been killed.
pub struct Puppet {
    pub channel: WorkerEnd,
    pub uplink: Babbler,
    /// What it has claimed and not answered.
    pub job: Option<Serial>,
    pub deferred: Vec<Serial>,
    member: Member,
    line: Arc<Line>,
}

impl Puppet {
    /// Has the host attend to its uplink, as the reactor would.
    pub fn serve(&self) {
        self.member.serve(&self.line);
    }
}

impl Rig {
    pub fn new(retries: usize) -> Self {
        let options = QueueOptions { min_workers: 1, retries, ..QueueOptions::default() };
        let switchboard = Switchboard::default();
        let rigged = switchboard.rigged.clone();
        let commons = Commons::new(SERVICES.clone(), switchboard, &Arc::default());
        let launcher = Launcher::Command { command: Vec::new(), recipe: Arc::new(Vec::new()) };
        let settings = Settings::rigged(options, MAX_PAYLOAD, false);
        let (queue, crew) =
            Queue::rigged(settings, commons, |source| Processes::new(source, launcher).unwrap());
        rigged.get_or_init(|| Arc::downgrade(&queue));
        // The pump takes this for the reactor's watch on its doorbell, which so goes unanswered.
        let decoy = SERVICES.reactor.watch(Doorbell::new().unwrap().as_fd(), || ()).unwrap();
        crew.with_pump(|pump| pump.doorbell_watched = Some(decoy));
        queue.start();
        Self { queue, crew, puppets: Vec::new() }
    }

    pub fn seat_recruits(&mut self) {
        // Only this thread holds the pump, and a turn here would hide those that a script omits.
        let seat_all = |pump: &mut Pump| {
            let recruits = std::mem::take(&mut pump.recruits);
            self.puppets.extend(recruits.into_iter().map(|worker| seat(pump, worker)));
        };
        let _ = self.crew.pump.take(seat_all, |_, _| ());
    }

    pub fn with_seat(&self, which: usize, action: impl FnOnce(&mut Pump, usize)) {
        let id = self.puppets[which].member.worker.id;
        self.crew.with_pump(|pump| action(pump, pump.place_of(id).expect("it is not buried")));
    }

    pub fn bury(&mut self, which: usize) {
        let gone = Error::new(Status::WorkerCrash, "the worker is gone");
        self.with_seat(which, |pump, place| drop(pump.bury(place, &gone)));
        self.puppets.remove(which);
    }

    /// Makes one kind of deadline pass, wherever it is set.
    pub fn let_time_pass(&self, script: &mut Script<'_>) {
        let pass = |due: &mut Time| *due = if *due == Time::NEVER { *due } else { Time::PAST };
        let kind = script.below(6);
        self.crew.with_pump(|pump| {
            for seat in &mut pump.seats {
                match kind {
                    0 => pass(&mut seat.deadline),
                    1 => pass(&mut seat.channel.release_at),
                    2 => seat.reprieve.iter_mut().for_each(|(_, until, _)| pass(until)),
                    3 => seat.seen.iter_mut().for_each(|(_, since)| pass(since)),
                    _ => pass(&mut pump.patrol_at),
                }
            }
            pump.review();
        });
    }

    pub fn change_an_option(&self, script: &mut Script<'_>) {
        let (option, value) = script.pick(&[
            ("run_timeout", "1ns"),
            ("run_timeout", "10s"),
            ("run_timeout", "none"),
            ("idle_timeout", "1ns"),
            ("max_workers", "1"),
            ("max_workers", "3"),
            ("min_workers", "0"),
            ("max_deferred", "1"),
            ("max_deferred", "4"),
            ("capacity", "4"),
        ]);
        let mut options = self.queue.settings().options.clone();
        assert!(options.set(option, value).unwrap());
        self.queue.apply(Settings::rigged(options, MAX_PAYLOAD, script.below(8) == 1));
    }
}

impl Settings {
    pub fn rigged(options: QueueOptions, max_payload: u64, is_paused: bool) -> Arc<Self> {
        let max_bytes = Allowance { budget: Arc::default(), limit: u64::MAX };
        Arc::new(Self { options, max_payload, max_bytes, is_paused })
    }
}

/// As the pump starts a worker, but with no order to a template.
fn seat(pump: &mut Pump, worker: Arc<Worker>) -> Puppet {
    let member = Member { crew: pump.crew.clone(), worker: worker.clone() };
    let (ours, theirs) = Stream::pair().unwrap();
    let line = Line::new(ours, &SERVICES, |_| ()).unwrap();
    let mut host_end = HostEnd::new(pump.source.id_key(), &pump.settings).unwrap();
    let opening = Part { serial: Serial::NONE, input: Payload::default(), ticket: None };
    host_end.offer(&opening, false).unwrap();
    let file = host_end.file().try_clone_to_owned().unwrap();
    let channel = WorkerEnd::new(file.into(), Doorbell::new().unwrap()).unwrap();
    let minder = (member.clone(), Arc::downgrade(&line));
    let docket = Docket::new(pump.source.clone(), worker.clone(), minder);
    pump.seats.push(Seat::new(
        worker,
        Default::default(),
        host_end,
        line.clone(),
        docket,
        &pump.settings.options,
    ));
    Puppet { channel, uplink: Babbler::new(theirs), job: None, deferred: Vec::new(), member, line }
}
