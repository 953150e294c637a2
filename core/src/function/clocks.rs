//! A request's own clocks: the caller's `timeout` and the queue's `wait_timeout`.

use std::time::Duration;

use super::{Expiry, Route};
use crate::error::{Error, Status};
use crate::os::Time;
use crate::request::{Force, Home, Request};

#[inline]
pub fn start(route: &Route, request: &Request, expiry: Expiry) {
    if let Some((timeout, due)) = expiry {
        stop_at(due, route, request, Force::Tell, ("end within its timeout", timeout));
    }
    if let Some(limit) = route.settings.options.wait_timeout {
        let due = Time::now() + limit;
        stop_at(due, route, request, Force::None, ("start within wait_timeout", limit));
    }
}

fn stop_at(
    due: Time,
    route: &Route,
    request: &Request,
    force: Force,
    (missed, limit): (&'static str, Duration),
) {
    let timers = route.queue.services().timers.clone();
    let (queue, expiring) = (route.queue.clone(), request.clone());
    let key = timers.at(due, move || {
        let limit = humantime::format_duration(limit);
        let message = format_args!("the request did not {missed} ({limit})");
        queue.stop(&expiring, &Error::new(Status::RequestTimeout, message), force);
    });
    request.add_sink(Box::new(move |_| timers.cancel(key)));
}
