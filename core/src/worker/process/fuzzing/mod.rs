//! The fuzzer's driver: a real queue and pump, against workers that mix honest steps with madness.
//!
//! A script chooses each step of the host and of its workers, and one thread takes them all. It
//! stands in for the template, the reactor and the timers too, so nothing is forked and no step
//! waits. `make fuzz` looks for a script that makes the host panic, hang, read out of bounds,
//! allocate whatever a length claims, or fail the [`Audit`].

mod audit;
mod rig;
mod switchboard;

use std::time::Duration;

use super::channel::{Verdict, WorkerEnd};
use super::template::Account;
use crate::error::{Error, PostMortem, Status};
use crate::os::{Death, Time};
use crate::port::{ToHost, babbler};
use crate::request::{Force, Home, Outcome, Payload, Role, Serial};
use crate::script::Script;
use audit::Audit;
use rig::{Puppet, Rig};

/// Enough to go round a channel's slots twice.
const MAX_REQUESTS: u64 = 600;
const RUN_LENGTHS: [usize; 8] = [1, 1, 1, 1, 2, 3, 9, 270];

/// Returns how each request ended.
pub fn play(script: &[u8]) -> Vec<Status> {
    let script = &mut Script(script);
    let retries = script.pick(&[0, 0, 0, 1]);
    let (mut rig, mut audit) = (Rig::new(retries), Audit::new(retries));
    while !script.is_over() {
        rig.seat_recruits();
        match script.below(8) {
            0 => submit(&rig, &mut audit, script),
            1 | 2 => step_host(&mut rig, &mut audit, script),
            _ if rig.puppets.is_empty() => {}
            _ => {
                let which = script.below(rig.puppets.len());
                step_worker(&mut rig, which, &mut audit, script);
            }
        }
    }
    rig.queue.disband();
    audit.close(&rig.queue.stats())
}

fn submit(rig: &Rig, audit: &mut Audit, script: &mut Script<'_>) {
    let (settings, count) = (rig.queue.settings(), script.pick(&RUN_LENGTHS));
    let (size, priority) = (script.pick(&WorkerEnd::SIZES), script.pick(&[2, 2, 1]));
    // A long run is kept cheap: each post that fails is reported on another thread.
    let (size, is_post) = if count < 10 { (size, script.flag()) } else { (0, false) };
    for _ in (rig.queue.accepted()..MAX_REQUESTS).take(count) {
        let Ok(Some(serial)) = rig.queue.reserve(priority, &settings) else { return };
        let input = vec![0; size].into();
        match is_post {
            true => rig.queue.enter_by_value(serial, input, priority, &settings),
            false => {
                let (request, ticket) = rig.queue.record(serial, input, Role::Ordinary);
                rig.queue.enter(ticket, priority, &settings);
                audit.note(request);
            }
        }
    }
}

fn step_host(rig: &mut Rig, audit: &mut Audit, script: &mut Script<'_>) {
    match (script.below(16), audit.pending(script.byte().into())) {
        (0 | 1, _) => rig.queue.start(),
        (2..5, _) => rig.let_time_pass(script),
        (5 | 6, _) => rig.change_an_option(script),
        (7, Some(request)) => {
            if request.cancel(false).unwrap() {
                audit.note_departure(request.serial());
            }
        }
        (8, Some(request)) => _ = request.cancel(true).unwrap(),
        (9, Some(request)) => request.stop(&Error::new(Status::RequestTimeout, ""), Force::Tell),
        (10, Some(request)) => _ = request.is_running(),
        (11, Some(request)) => request.listen(),
        (12, Some(request)) => _ = rig.queue.sleep_nearby(&request, Time::PAST),
        (13, _) if script.below(8) == 0 => {
            rig.crew.with_pump(|pump| pump.abandon(&Error::abandoned()));
        }
        _ => rig.queue.catch_up(),
    }
}

fn step_worker(rig: &mut Rig, which: usize, audit: &mut Audit, script: &mut Script<'_>) {
    let puppet = &mut rig.puppets[which];
    match script.below(32) {
        0..9 => work(rig, which, audit, script),
        9 | 10 => claim(puppet, audit),
        11 => match puppet.deferred.pop() {
            Some(serial) => puppet.uplink.report(ToHost::Finished(serial, outcome(serial, script))),
            None => puppet.uplink.report(ToHost::Here),
        },
        12..17 => {
            audit.is_sane = false;
            audit.has_forgery |= puppet.channel.scribble(script);
        }
        17..25 => {
            audit.is_sane = false;
            puppet.uplink.babble(script);
            if script.below(4) > 0 {
                puppet.serve();
            }
        }
        25..28 => puppet.serve(),
        28 => puppet.uplink.listen(),
        29 => rig.with_seat(which, |pump, place| {
            pump.kill_for_operator(&pump.seats[place].worker.clone());
        }),
        30 => rig.with_seat(which, |pump, place| {
            let (death, circumstance) = (Death::Exit(1), String::new());
            pump.mourn(place, Account { death, circumstance, post_mortem: PostMortem::default() });
        }),
        _ => rig.bury(which),
    }
}

fn claim(puppet: &mut Puppet, audit: &mut Audit) {
    if puppet.job.is_none() && puppet.channel.claim() {
        audit.note_departure(*puppet.job.insert(puppet.channel.serial()));
    }
}

/// A run of honest jobs. The pump turns whenever the worker runs dry.
fn work(rig: &mut Rig, which: usize, audit: &mut Audit, script: &mut Script<'_>) {
    let (puppet, count) = (&mut rig.puppets[which], script.pick(&RUN_LENGTHS));
    let took = Duration::from_nanos(script.pick(&[100, 100, 0, 100_000, 10_000_000]));
    let verdict =
        Verdict { took, is_last: script.below(16) == 1, is_deferred: script.below(4) == 1 };
    for done in 0..count {
        claim(puppet, audit);
        if puppet.job.is_none() {
            rig.queue.catch_up();
            claim(puppet, audit);
        }
        let Some(serial) = puppet.job.take() else { return };
        let outcome = if done < 3 { outcome(serial, script) } else { Ok(Payload::default()) };
        if puppet.channel.answer(&outcome, verdict).is_err() {
            return;
        }
        puppet.deferred.extend(verdict.is_deferred.then_some(serial));
    }
}

fn outcome(serial: Serial, script: &mut Script<'_>) -> Outcome {
    match script.below(16) {
        1 => Err(babbler::error(script)),
        _ => Ok(vec![audit::mark_of(serial); script.pick(&WorkerEnd::SIZES)].into()),
    }
}

#[test]
fn the_host_outlasts_mad_workers() {
    let mut endings = Vec::new();
    for seed in 0..1000 {
        println!("seed {seed}");
        let mut script = [0; 1000];
        fastrand::Rng::with_seed(seed).fill(&mut script);
        endings.extend(play(&script));
    }
    use Status::*;
    for status in [Ok, Failed, WorkerCrash, RunTimeout, Cancelled, Shutdown] {
        assert!(endings.contains(&status), "no script led to {status:?}");
    }
}
