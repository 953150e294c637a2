//! News of a scheduler's health, for its binding's log.

use std::ffi::CStr;

use crate::error::Error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    /// A worker process has died or been killed, and its jobs' requests say so too.
    Crash,
    /// Something has gone wrong with a worker, and no request will say so.
    Fault,
    Slow,
    Normal,
    Disabled,
    Enabled,
    Stalled,
}

impl EventKind {
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Crash | Self::Fault => c"crash",
            Self::Slow => c"slow",
            Self::Normal => c"normal",
            Self::Disabled => c"disabled",
            Self::Enabled => c"enabled",
            Self::Stalled => c"stalled",
        }
    }

    /// Whether callers hear of it in any case, so that a program with no log need not print it.
    pub fn is_told_to_callers(self) -> bool {
        matches!(self, Self::Crash | Self::Disabled | Self::Enabled)
    }
}

pub struct Event {
    pub kind: EventKind,
    /// Or the function, for a stalled request of several parts.
    pub queue: String,
    what: String,
    pub error: Option<Error>,
}

impl Event {
    pub fn about(kind: EventKind, queue: &str, what: &str, error: Error) -> Self {
        Self { kind, queue: queue.to_owned(), what: what.to_owned(), error: Some(error) }
    }

    pub fn of_queue(kind: EventKind, queue: &str, news: &str) -> Self {
        Self { kind, queue: queue.to_owned(), what: format!("queue {queue:?} {news}"), error: None }
    }

    /// It has nothing that a terminal would obey.
    pub fn message(&self) -> String {
        match &self.error {
            Some(error) => format!("{}: {}", self.what, error.to_printable()),
            None => self.what.clone(),
        }
    }
}
