//! Requests that go to another machine or have come from one, and durable posts.

use std::sync::Arc;

use super::admission::Terms;
use super::route::{Route, Step};
use super::{Function, Readers, begin, begin_keyed};
use crate::error::{Error, Result};
use crate::options::FunctionOptions;
use crate::os::Time;
use crate::request::{
    CallOptions, Dispatch, Force, Home, Id, NamedPart, Payload, Relay, Request, Role, Serial, Share,
};
use crate::services::Services;
use crate::sync::Patience;

impl Function {
    pub fn options(&self) -> Result<FunctionOptions> {
        self.route.load().as_ref().as_ref().map(|route| route.options.clone()).map_err(Error::clone)
    }

    pub fn has_parts(&self) -> bool {
        self.route.load().as_ref().as_ref().is_ok_and(|route| route.readers.several)
    }

    /// How many more requests would start at once. Below zero, how many are waiting.
    pub fn room(&self) -> i64 {
        let room = |route: &Arc<Route>| {
            let commons = route.commons();
            let permits = commons.flow.in_flight.room(commons.recount_unpermitted());
            route.steps.iter().map(|step| step.queue.room()).chain(permits.try_into()).min()
        };
        self.route.load().as_ref().as_ref().ok().and_then(room).unwrap_or(0)
    }

    /// A post that returns once it is stored.
    #[cold]
    pub(super) fn store(
        &self,
        input: impl FnOnce(Readers) -> Result<Payload>,
        options: &CallOptions,
        patience: &dyn Patience,
    ) -> Result<()> {
        let request =
            self.submit(input, &CallOptions { stores: true, ..options.clone() }, patience)?;
        let outcome = request.wait(Time::NEVER, patience)?.expect("there was no deadline");
        outcome.as_ref().map(drop).map_err(Error::clone)
    }

    /// For a request with a key or a relay, or one that stores.
    #[inline(never)]
    pub(super) fn submit_unusual(
        route: &Arc<Route>,
        input: impl FnOnce(Readers) -> Result<Payload>,
        options: &CallOptions,
        patience: &dyn Patience,
    ) -> Result<Request> {
        if options.stores && !route.is_one_remote_queue() {
            let remedy =
                "its posts are durable, which needs `tymeac serve --nats` or a remote queue";
            let depot = route
                .depot
                .as_ref()
                .ok_or_else(|| Error::invalid(remedy).in_function(&route.name))?;
            return depot.submit(input, options, patience);
        }
        if route.readers.several && options.relay.as_ref().is_some_and(|it| !it.earlier.is_empty())
        {
            let message = "it has several parts, so it cannot come after those of another function";
            return Err(Error::invalid(message).in_function(&route.name));
        }
        let is_post = options.relay.as_ref().is_some_and(|it| it.is_post);
        let role = if is_post { Role::Post } else { Role::Ordinary };
        let request = match options.key.is_some() && !options.stores {
            true => begin_keyed(
                route,
                input(route.readers.sharing())?,
                Role::Ordinary,
                options,
                patience,
            ),
            false => {
                begin(route, input(route.readers)?, (role, route.terms(options)), options, patience)
            }
        };
        Ok(request?.expect("it has a record"))
    }
}

impl Route {
    pub fn is_one_remote_queue(&self) -> bool {
        !self.readers.several && self.steps[0].queue.is_remote
    }

    /// What a remote queue is to pass on with a part.
    pub(super) fn dispatch(
        &self,
        step: &Step,
        terms: Terms,
        options: &CallOptions,
    ) -> Option<Box<Dispatch>> {
        let dispatch = || Dispatch {
            // Where the caller has not chosen, the server's own option holds.
            priority: (options.priority.is_some()
                || terms.priority != FunctionOptions::USUAL_PRIORITY)
                .then_some(terms.priority),
            // An agent runs however late it is.
            deadline: terms.expiry.filter(|_| !step.is_agent).map_or(Time::NEVER, |(_, due)| due),
            // Two functions may use one key for different work.
            key: options.key.clone().filter(|_| self.is_a_queues),
            stores: options.stores,
        };
        step.queue.is_remote.then(|| dispatch().into())
    }

    /// The input of a request of one part, with whatever else its job needs.
    pub(super) fn enclose(
        &self,
        serial: Serial,
        input: Payload,
        terms: Terms,
        options: &CallOptions,
    ) -> Payload {
        let (step, relay) = (&self.steps[0], options.relay.as_deref());
        if relay.is_none() && !step.queue.is_remote {
            return input;
        }
        let share = match input.downcast::<Share>() {
            Some(retry) => Share::new(retry.id, retry.attempt, retry.input.clone(), Vec::new()),
            None => {
                let id = step.queue.id(serial);
                let earlier =
                    relay.map(|it| earlier(it, id, step.queue.services())).unwrap_or_default();
                Share::new(id, options.attempt(), input.into_shared(), earlier)
            }
        };
        Payload::foreign(share.with_dispatch(self.dispatch(step, terms, options)))
    }
}

/// The home of a part that ended on another machine.
struct Elsewhere {
    services: Arc<Services>,
    id: Id,
    queue: Arc<str>,
}

impl Home for Elsewhere {
    fn services(&self) -> &Arc<Services> {
        &self.services
    }

    fn id(&self, _: Serial) -> Id {
        self.id
    }

    fn stop(&self, _: &Request, _: &Error, _: Force) {}

    fn queue(&self) -> Option<&Arc<str>> {
        Some(&self.queue)
    }
}

fn earlier(relay: &Relay, id: Id, services: &Arc<Services>) -> Vec<NamedPart> {
    let parts = relay.earlier.iter().map(|(queue, outcome)| {
        let home =
            Arc::new(Elsewhere { services: services.clone(), id, queue: queue.as_str().into() });
        let (part, ticket) = Request::taken(home.clone(), Role::Ordinary);
        ticket.publish(outcome.clone());
        (home.queue.clone(), part)
    });
    parts.collect()
}
