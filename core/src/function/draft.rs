//! A request that has its room and its records, and is yet to enter its wait lists.

use std::sync::{Arc, Weak};

use super::admission::{Room, Terms};
use super::clocks;
use super::join::{Again, Hearers, Join};
use super::route::Route;
use crate::request::{CallOptions, Payload, Request, Role, Ticket};

#[must_use]
pub struct Draft<'a> {
    pub request: Request,
    route: &'a Route,
    priority: usize,
    parts: Parts,
}

enum Parts {
    One(Ticket),
    Several(Arc<Join>),
}

impl<'a> Draft<'a> {
    /// It has a part for the route's first queue alone if that is all that `room` and `again` have.
    pub fn new(
        route: &'a Arc<Route>,
        room: Room,
        input: Payload,
        (role, terms): (Role, Terms),
        options: &CallOptions,
        again: Option<Again<'_>>,
    ) -> Self {
        let (request, parts) = if room.serials.len() > 1 || again.is_some() {
            let (join, whole) = Join::new(route, room, input, (role, terms), options, again);
            (whole, Parts::Several(join))
        } else {
            let input = route.enclose(room.serials[0], input, terms, options);
            let (request, ticket) = route.steps[0].queue.record(room.serials[0], input, role);
            room.permit.into_iter().for_each(|permit| request.set_permit(permit.into()));
            (!route.is_a_queues).then(|| request.count_in_queue(route.steps[0].queue.others()));
            (request, Parts::One(ticket))
        };
        if !route.is_a_queues || again.is_some() {
            request.count_in_function(&route.lobby.account);
        }
        Self { request, route, priority: terms.priority, parts }
    }

    pub fn set_hearers(&self, hearers: Weak<dyn Hearers>) {
        if let Parts::Several(join) = &self.parts {
            join.hearers.get_or_init(|| hearers);
        }
    }

    /// It starts no clock for the caller's `timeout`.
    pub fn start(self) -> Request {
        match self.parts {
            Parts::Several(join) => join.start(),
            Parts::One(ticket) => {
                let step = &self.route.steps[0];
                step.queue.enter(ticket, self.priority, &step.settings);
                step.queue.park_if_slow(&self.request);
                clocks::start_wait_timeout(&self.request, &step.settings);
            }
        }
        self.request
    }
}
