//! The error table: every way in which a request can be refused or end.

use std::ffi::CStr;
use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! statuses {
    ($($variant:ident = $code:literal, $name:literal, $meaning:literal;)*) => {
        /// How a request, or a call of the interface, ended. The numbers are part of the C ABI.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Status {
            $(#[doc = $meaning] $variant = $code,)*
        }

        impl Status {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The C name without its prefix.
            pub fn name(self) -> &'static CStr {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)* }
            }
        }
    };
}

statuses! {
    Ok = 0, c"OK", "Success.";
    Pending = 1, c"PENDING", "Not an error: it has not ended yet.";
    WaitListFull = 2, c"WAIT_LIST_FULL", "No wait list of this priority or a later one has room.";
    NoWorker = 3, c"NO_WORKER", "The queue is disabled, or all of its workers are stuck.";
    Overloaded = 4, c"OVERLOADED", "There is no memory, thread or descriptor to spare for it, or max_in_flight, max_bytes or max_kept is reached.";
    Shutdown = 5, c"SHUTDOWN", "The scheduler is shutting down, or has shut down.";
    TooLarge = 6, c"TOO_LARGE", "The input or the output is larger than max_payload.";
    Failed = 7, c"FAILED", "The handler said that it failed, or one of several parts failed.";
    RequestTimeout = 8, c"REQUEST_TIMEOUT", "The request's timeout, or the queue's wait_timeout, passed.";
    RunTimeout = 9, c"RUN_TIMEOUT", "The handler ran for longer than the queue's run_timeout.";
    WorkerCrash = 10, c"WORKER_CRASH", "The worker process died during the job, or an operator ended the worker.";
    MemoryLimit = 11, c"MEMORY_LIMIT", "The worker process outgrew the queue's memory_limit.";
    Startup = 12, c"STARTUP", "No worker could be opened.";
    Cancelled = 13, c"CANCELLED", "The request was cancelled.";
    Skipped = 14, c"SKIPPED", "A part that this one came after failed.";
    ConnectionLost = 15, c"CONNECTION_LOST", "A scheduler elsewhere went away; the request may have run.";
    Deadlock = 16, c"DEADLOCK", "A handler waited for it, and every worker that might serve it was blocked too.";
    Forked = 17, c"FORKED", "The scheduler was used in a forked copy of its host.";
    NotFound = 18, c"NOT_FOUND", "Nothing has that name or id.";
    Invalid = 19, c"INVALID", "A wrong argument, or calls in a wrong order.";
    HandedOver = 20, c"HANDED_OVER", "Only in statistics: it was waiting, and went to another server that had room.";
}

impl Status {
    /// Undoes [`Self::name`].
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|status| status.name().to_bytes() == name.as_bytes())
    }

    /// Whether a request that was refused so might be taken later, or elsewhere.
    pub fn is_a_lack_of_room(self) -> bool {
        use Status::*;
        matches!(self, WaitListFull | NoWorker | Overloaded | Shutdown | Startup)
    }
}

/// As its [name](Status::name).
impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name().to_string_lossy())
    }
}
