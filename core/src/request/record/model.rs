//! loom's check of the state word, and of the rules for the record's cells that rest on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use loom::thread;

use super::*;
use crate::error::{Error, Status};
use crate::os::Time;
use crate::request::Force;
use crate::services::Services;

/// The record alone never turns to its queue.
struct Nowhere;

impl Home for Nowhere {
    fn services(&self) -> &Arc<Services> {
        unreachable!()
    }
    fn id(&self, _: Serial) -> Id {
        unreachable!()
    }
    fn stop(&self, _: &Request, _: &Error, _: Force) {
        unreachable!()
    }
}

/// Runs a model on a new request, and checks that its record is freed exactly once.
fn check(model: fn(Request, Ticket)) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound = Some(3);
    checker.check(move || {
        let home = Arc::new(Nowhere);
        let (callers, lists) =
            Request::new(home.clone(), Serial(0), b"in".to_vec().into(), Role::Ordinary);
        model(callers, lists);
        assert_eq!(Arc::strong_count(&home), 1);
    });
}

/// Echoes the input. Says whether the job ran, and whether its outcome counted.
fn work(mut ticket: Ticket) -> (bool, bool) {
    let mut input = Payload::default();
    if !ticket.take(&mut input) {
        return (false, false);
    }
    (true, ticket.end().map(|ending| ending.publish(Ok(input))).is_some())
}

fn withdraw(request: &Request) -> Option<Ending> {
    request.withdraw(&mut Payload::default())
}

fn cancel(ending: Option<Ending>) -> bool {
    ending.map(|ending| ending.publish(Err(Error::new(Status::Cancelled, "")))).is_some()
}

fn wait(request: &Request) -> Option<&[u8]> {
    request.record().state.sleep_until_ended(Time::NEVER);
    request.outcome().expect("it has ended").as_ref().ok().map(Payload::bytes)
}

#[test]
fn a_sleeping_caller_is_woken_and_sees_the_outcome() {
    check(|callers, lists| {
        let worker = thread::spawn(|| work(lists));
        assert_eq!(wait(&callers), Some(&b"in"[..]));
        drop(callers);
        worker.join().unwrap();
    });
}

#[test]
fn a_caller_may_let_go_at_any_moment() {
    check(|callers, lists| {
        let worker = thread::spawn(|| work(lists));
        drop(callers);
        assert_eq!(worker.join().unwrap(), (true, true));
    });
}

#[test]
fn a_withdrawn_request_never_runs() {
    check(|callers, lists| {
        let worker = thread::spawn(|| work(lists));
        let is_withdrawn = cancel(withdraw(&callers));
        assert_eq!(wait(&callers).is_none(), is_withdrawn);
        assert_eq!(worker.join().unwrap(), (!is_withdrawn, !is_withdrawn));
    });
}

#[test]
fn a_clock_a_cancel_and_a_worker_end_a_request_once_between_them() {
    check(|callers, lists| {
        let stop = |request: &Request| cancel(withdraw(request).or_else(|| request.interrupt()));
        let clocks = callers.clone();
        let clock = thread::spawn(move || stop(&clocks));
        let worker = thread::spawn(|| work(lists));
        let winners = [stop(&callers), clock.join().unwrap(), worker.join().unwrap().1];
        assert_eq!(winners.iter().filter(|won| **won).count(), 1);
        assert_eq!(wait(&callers).is_some(), winners[2]);
    });
}

#[test]
fn a_request_that_is_given_back_keeps_its_input_or_is_withdrawn() {
    check(|callers, mut lists| {
        let mut input = Payload::default();
        assert!(lists.take(&mut input));
        let pump = thread::spawn(move || {
            assert!(lists.give_back(&mut input));
            work(lists)
        });
        let is_withdrawn = cancel(withdraw(&callers));
        assert_eq!(wait(&callers), (!is_withdrawn).then_some(&b"in"[..]));
        pump.join().unwrap();
    });
}

#[test]
fn a_sink_runs_once_whenever_it_is_added() {
    check(|callers, lists| {
        let worker = thread::spawn(|| work(lists));
        let runs = Arc::new(AtomicUsize::new(0));
        let counted = runs.clone();
        callers.add_sink(Box::new(move |request| {
            assert!(request.outcome().is_some());
            counted.fetch_add(1, SeqCst);
        }));
        worker.join().unwrap();
        assert_eq!(runs.load(SeqCst), 1);
    });
}
