//! A request's own clocks: the caller's `timeout` and the queue's `wait_timeout`.

use std::time::Duration;

use super::admission::Terms;
use crate::error::{Error, Status};
use crate::os::Time;
use crate::request::{Force, Request};
use crate::worker::Settings;

#[inline]
pub fn start_timeout(request: &Request, terms: Terms) {
    if let Some((timeout, due)) = terms.expiry {
        request.stop_at(due, Force::Tell, move || expired("end within its timeout", timeout));
    }
}

/// Call it when the part is ready to start.
#[inline]
pub fn start_wait_timeout(part: &Request, settings: &Settings) {
    if let Some(limit) = settings.options.wait_timeout {
        part.stop_at(Time::now() + limit, Force::None, move || {
            expired("start within wait_timeout", limit)
        });
    }
}

fn expired(missed: &str, limit: Duration) -> Error {
    let limit = humantime::format_duration(limit);
    Error::new(Status::RequestTimeout, format_args!("the request did not {missed} ({limit})"))
}
