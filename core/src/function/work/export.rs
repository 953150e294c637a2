//! Shared work whose outcome is a binding's objects, for a plugin or another process.
//!
//! Such a reader may come after the job has run, so the bytes are made only then, on the callback
//! pool. It gets a copy of the request that ends once they have been.

use std::sync::Arc;
use std::time::Duration;

use crate::error::{Error, Status};
use crate::request::{
    Companion, Force, Home, Id, NamedPart, Outcome, Request, Role, Serial, Ticket,
};
use crate::services::Services;
use crate::sync::Mutex;

/// The home of the copy of a request, or of a part.
struct Copied {
    original: Request,
    parts: Vec<NamedPart>,
}

struct Exporter {
    companion: Arc<dyn Companion>,
    /// The whole is the last.
    copies: Vec<(Request, Mutex<Option<Ticket>>)>,
}

pub fn of(original: &Request, companion: &Arc<dyn Companion>) -> Request {
    let mut copies = Vec::new();
    let mut copy = |original: &Request, parts| {
        let role = if original.is_agent() { Role::Agent } else { Role::Ordinary };
        let (copy, ticket) =
            Request::taken(Arc::new(Copied { original: original.clone(), parts }), role);
        copies.push((copy.clone(), Mutex::new(Some(ticket))));
        copy
    };
    let parts = original.parts().iter();
    let parts = parts.map(|(queue, part)| (queue.clone(), copy(part, Vec::new()))).collect();
    let whole = copy(original, parts);
    let exporter = Arc::new(Exporter { companion: companion.clone(), copies });
    for request in original.parts().iter().map(|(_, part)| part).chain([original]) {
        let exporter = exporter.clone();
        request.add_sink(Box::new(move |ended| {
            ended.home().services().callbacks.run(Box::new(move || exporter.catch_up()));
        }));
    }
    whole
}

impl Exporter {
    /// Two threads may be at it, and export the same outcome. Each ends the parts before the whole.
    fn catch_up(&self) {
        let has_ended = |copy: &Request| original_of(copy).outcome().is_some();
        // Asked from the whole backward, so that no part which it waited for is missed.
        let due: Vec<_> = self.copies.iter().rev().filter(|(copy, _)| has_ended(copy)).collect();
        for (copy, ticket) in due.into_iter().rev().filter(|(copy, _)| copy.outcome().is_none()) {
            let outcome = self.outcome(copy);
            let mut ticket = ticket.lock();
            ticket.take().map(|ticket| ticket.publish(outcome));
        }
    }

    fn outcome(&self, copy: &Request) -> Outcome {
        let original = original_of(copy);
        if copy.parts().is_empty() {
            return self.companion.export(original);
        }
        let is_the_agents = matches!(original.status(), Status::Ok | Status::Failed);
        let source = Request::agent_among(copy.parts()).filter(|_| is_the_agents);
        source.unwrap_or(original).share_outcome().expect("it has ended")
    }
}

fn original_of(copy: &Request) -> &Request {
    copy.home().behind().expect("it is a copy")
}

impl Home for Copied {
    fn services(&self) -> &Arc<Services> {
        self.original.home().services()
    }

    fn id(&self, _: Serial) -> Id {
        self.original.id()
    }

    fn stop(&self, _: &Request, reason: &Error, force: Force) {
        self.original.stop(reason, force);
    }

    fn queue(&self) -> Option<&Arc<str>> {
        self.original.queue()
    }

    fn parts(&self) -> &[NamedPart] {
        &self.parts
    }

    fn has_started(&self, _: &Request) -> bool {
        self.original.is_running()
    }

    fn eta(&self, _: &Request) -> Option<Duration> {
        self.original.eta().ok()?
    }

    fn behind(&self) -> Option<&Request> {
        Some(&self.original)
    }

    fn listen(&self, _: &Request) {
        self.original.listen();
    }
}
