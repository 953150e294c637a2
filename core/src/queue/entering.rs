//! A part's way into a queue: it reserves room, gets a record if it needs one, and is pushed.

use std::sync::Arc;

use super::Queue;
use super::growth::Arrival;
use crate::error::{Result, Status};
use crate::os::Time;
use crate::request::{Payload, Request, Role, Serial, Ticket};
use crate::worker::{Part, Settings, Source};

impl Queue {
    /// Finds room for a part, which must then enter, be held or back out. `None` if the lists are full.
    #[inline(always)]
    pub fn reserve(&self, priority: usize, settings: &Settings) -> Result<Option<Serial>> {
        match self.workload.reserve(priority, &settings.options)? {
            None => {
                // Parts that process workers have finished may still be taking up room.
                self.crew.catch_up();
                self.workload.reserve(priority, &settings.options)
            }
            reserved => Ok(reserved),
        }
    }

    /// Fails if it would refuse a request from this thread, room or no room.
    pub fn check_open(&self) -> Result<()> {
        self.workload.check_open()
    }

    /// Sleeps until [`Self::reserve`] is worth trying again, and returns false at the deadline.
    pub fn wait_for_room(&self, priority: usize, deadline: Time) -> bool {
        self.workload.room.wait_until(deadline, || {
            self.crew.collect();
            self.workload.may_admit(priority)
        })
    }

    pub fn back_out(&self, serial: Serial) {
        self.workload.back_out(serial);
    }

    /// Makes the record of a part that is about to [enter](Self::enter).
    #[inline]
    pub fn record(
        self: &Arc<Self>,
        serial: Serial,
        input: Payload,
        role: Role,
    ) -> (Request, Ticket) {
        match role {
            Role::Post => self.record_post(serial, input),
            _ => Request::new(self.clone(), serial, input, role),
        }
    }

    #[inline]
    pub fn enter(&self, ticket: Ticket, priority: usize, settings: &Settings) {
        let serial = ticket.request().serial();
        let part = Part { serial, input: Payload::default(), ticket: Some(ticket) };
        self.push(part, priority, settings, true);
    }

    /// A clock may end it while its job has the input, so it keeps its own for the stalled list.
    fn record_post(self: &Arc<Self>, serial: Serial, input: Payload) -> (Request, Ticket) {
        let (workload, input) = (self.workload.clone(), input.into_shared());
        let (post, ticket) = Request::new(self.clone(), serial, input.clone(), Role::Post);
        post.add_sink(Box::new(move |ended| {
            if let Some(Err(error)) = ended.outcome()
                && error.status() != Status::HandedOver
            {
                workload.stall(serial, input, ended.retries(), error.clone());
            }
        }));
        (post, ticket)
    }

    /// Whether the part's wait is to be timed, for which it needs a record.
    #[inline(always)]
    pub fn wants_stamp(&self, serial: Serial) -> bool {
        self.workload.lists.of(serial).stamping().is_due(serial.arrival())
    }

    /// Enters a post that nothing will refer to.
    #[inline(always)]
    pub fn enter_by_value(
        &self,
        serial: Serial,
        input: Payload,
        priority: usize,
        settings: &Settings,
    ) {
        // A clock that seizes its job takes a clone for the stalled list.
        let input = input.with_objects_shared();
        self.push(Part { serial, input, ticket: None }, priority, settings, true);
    }

    /// Makes the record of a part that keeps its room but does not start before [`Self::release`].
    pub fn hold(self: &Arc<Self>, serial: Serial, input: Payload, role: Role) -> (Request, Ticket) {
        self.workload.lists.of(serial).hold();
        Request::new(self.clone(), serial, input, role)
    }

    /// Call it once for each part that is held, even one that has been withdrawn.
    pub fn release(&self, ticket: Ticket, priority: usize, settings: &Settings, may_block: bool) {
        let (serial, is_waiting) = (ticket.request().serial(), ticket.request().is_waiting());
        self.workload.lists.of(serial).unhold(!is_waiting);
        if is_waiting {
            let part = Part { serial, input: Payload::default(), ticket: Some(ticket) };
            self.push(part, priority, settings, may_block);
        } else if self.workload.waiting() > 0 {
            // Between its withdrawal and now it hid one of them, for which no worker may have come.
            self.crew.nudge();
        }
    }

    #[inline(always)]
    fn push(&self, part: Part, priority: usize, settings: &Settings, may_block: bool) {
        let (serial, list, is_post) = (part.serial, part.serial.list(), part.ticket.is_none());
        if let Some(request) = part.request().filter(|_| self.wants_stamp(part.serial)) {
            request.set_entered(self.workload.lists.of(part.serial).stamp(part.serial.arrival()));
        }
        if list >= priority {
            self.workload.lists.count_overflow(priority);
        }
        self.workload.push(part);
        if may_block {
            self.crew.notify(serial, is_post)
        } else {
            self.crew.nudge()
        }
        let options = &settings.options;
        if options.has_threshold()
            && self.workload.weigh(Arrival { list, has_overflowed: list >= priority })
        {
            self.crew.nudge();
        }
    }
}
