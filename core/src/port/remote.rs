//! A request of the host's, as the worker process or the client that made it sees it.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::uplink::{Reply, Uplink};
use super::{Accepted, Answer, Handle, Question, Up};
use crate::error::Error;
use crate::os::Time;
use crate::request::{
    Force, Hold, Home, Id, NamedPart, Outcome, Request, Role, Serial, Standing, Ticket, Watch,
    Watcher,
};
use crate::services::Services;

pub struct Remote {
    uplink: Arc<Uplink>,
    handle: Handle,
    id: Id,
    standing: Standing,
    queue: Option<Arc<str>>,
    parts: Vec<NamedPart>,
}

impl Remote {
    /// Leaves the tickets of the request and its parts in `tickets`, to be ended at the host's word.
    pub(super) fn accepted(
        uplink: &Arc<Uplink>,
        number: u64,
        Accepted { id, role, standing, queue, parts }: Accepted,
        tickets: &mut HashMap<Handle, Ticket>,
    ) -> Request {
        let mut make = |handle: Handle, role, queue, parts| {
            let standing = if handle.1.is_none() { standing } else { Standing::default() };
            let home =
                Arc::new(Self { uplink: uplink.clone(), handle, id, standing, queue, parts });
            let (request, ticket) = Request::taken(home, role);
            tickets.insert(handle, ticket);
            request
        };
        let has_agent = parts.last().is_some_and(|(_, role)| *role == Role::Agent);
        let role = if has_agent { Role::WithRemoteAgent } else { role };
        let parts = parts.into_iter().enumerate().map(|(place, (queue, role))| {
            let queue = Arc::<str>::from(queue);
            (queue.clone(), make((number, Some(place)), role, Some(queue), Vec::new()))
        });
        let parts = parts.collect();
        make((number, None), role, queue.map(Arc::from), parts)
    }

    pub fn ended(uplink: &Arc<Uplink>, id: Id, queue: Arc<str>, outcome: Outcome) -> Request {
        let handle = (uplink.next_number(), None);
        let (standing, parts) = Default::default();
        let home = Self { uplink: uplink.clone(), handle, id, standing, queue: Some(queue), parts };
        let (request, ticket) = Request::taken(Arc::new(home), Role::Ordinary);
        ticket.publish(outcome);
        request
    }
}

impl Home for Remote {
    fn services(&self) -> &Arc<Services> {
        &self.uplink.services
    }

    fn id(&self, _: Serial) -> Id {
        self.id
    }

    /// Only a cancel comes this way. The outcome, if there is one, arrives ahead of the reply.
    fn stop(&self, _: &Request, _: &Error, force: Force) {
        let cancel = Question::Cancel { request: self.handle, force: force == Force::Kill };
        // A lost connection ends the request too.
        let _ = self.uplink.put(cancel);
    }

    fn queue(&self) -> Option<&Arc<str>> {
        self.queue.as_ref()
    }

    fn parts(&self) -> &[NamedPart] {
        &self.parts
    }

    fn has_started(&self, _: &Request) -> bool {
        let reply = self.uplink.put(Question::IsRunning(self.handle));
        matches!(reply, Ok(Reply::Answer(Answer::Flag(true))))
    }

    fn eta(&self, _: &Request) -> Option<Duration> {
        match self.uplink.put(Question::Eta(self.handle)) {
            Ok(Reply::Answer(Answer::Span(eta))) => eta,
            _ => None,
        }
    }

    fn standing(&self) -> Standing {
        self.standing
    }

    fn collect(&self) {
        self.uplink.collect();
    }

    fn sleep_nearby(&self, request: &Request, deadline: Time) -> bool {
        self.uplink.read_until(deadline, || request.outcome().is_some());
        true
    }

    fn let_go(&self) {
        self.uplink.forget(self.handle);
    }

    fn listen(&self, request: &Request) {
        if let Err(error) = self.uplink.keep_reading()
            && let Some(ending) = request.interrupt()
        {
            ending.publish(Err(error));
        }
    }
}

/// The host keeps the real watch.
struct RemoteWatch {
    uplink: Arc<Uplink>,
    number: u64,
    handle: Handle,
    request: Request,
}

impl Watcher for Arc<Uplink> {
    fn watch(&self, request: &Request, hold: Hold) -> Option<Watch> {
        let remote: &Remote = (request.home() as &dyn Any).downcast_ref()?;
        if !Arc::ptr_eq(&remote.uplink, self) {
            return None;
        }
        let (uplink, handle) = (self.clone(), remote.handle);
        let running = Some(Serial(uplink.job.load(Relaxed))).filter(|job| *job != Serial::NONE);
        let hold = hold.or_running(running);
        let number = uplink.next_number();
        uplink.send(&Up::Watch { number, request: handle, hold }).ok()?;
        Some(Box::new(RemoteWatch { uplink, number, handle, request: request.clone() }))
    }
}

impl Drop for RemoteWatch {
    fn drop(&mut self) {
        if self.request.outcome().is_none() {
            // With no connection, there is no watch either.
            let _ = self.uplink.send(&Up::Unwatch { number: self.number, request: self.handle });
        }
    }
}
