//! What must be true of the parts, whatever their workers do.

use std::collections::HashMap;

use crate::error::Status;
use crate::request::{Request, Serial};
use crate::stats::QueueStats;

pub struct Audit {
    requests: Vec<Request>,
    /// How often each part has been started or withdrawn.
    departures: HashMap<Serial, usize>,
    retries: usize,
    /// No worker has done anything mad.
    pub is_sane: bool,
    /// A worker has made a message look offered, or look like another.
    pub has_forgery: bool,
}

/// Each byte of an honest output.
pub fn mark_of(serial: Serial) -> u8 {
    serial.0 as u8 | 0x80
}

impl Audit {
    pub fn new(retries: usize) -> Self {
        let (requests, departures) = Default::default();
        Self { requests, departures, retries, is_sane: true, has_forgery: false }
    }

    pub fn note(&mut self, request: Request) {
        self.requests.push(request);
    }

    /// One of the oldest few that have not ended, since those are with the workers.
    pub fn pending(&self, choice: usize) -> Option<Request> {
        let pending = self.requests.iter().filter(|request| request.outcome().is_none());
        pending.take(choice % 8 + 1).last().cloned()
    }

    pub fn note_departure(&mut self, serial: Serial) {
        if serial != Serial::NONE && !self.has_forgery {
            let departures = self.departures.entry(serial).or_default();
            *departures += 1;
            assert!(*departures <= 1 + self.retries, "{serial:?} was both recalled and started");
        }
    }

    /// For a queue that has been disbanded. Returns how each request ended.
    pub fn close(self, stats: &QueueStats) -> Vec<Status> {
        assert_eq!(stats.completed + stats.failed, stats.accepted, "not every part ended once");
        assert!(stats.waiting.iter().all(|depth| *depth == 0), "room is still taken");
        assert!(stats.workers.is_empty(), "a worker still has its place");
        for request in &self.requests {
            match request.outcome().expect("a request never ended") {
                Ok(output) if self.is_sane => {
                    let honest = vec![mark_of(request.serial()); output.size()];
                    assert!(output.bytes() == honest, "a request got another's output");
                }
                Ok(_) => {}
                Err(error) => assert!(!matches!(error.status(), Status::Ok | Status::Pending)),
            }
        }
        self.requests.iter().map(Request::status).collect()
    }
}
