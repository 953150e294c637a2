//! A worker's way up to its queue.

use std::sync::Arc;
use std::time::Duration;

use super::Worker;
use crate::error::{Error, Status};
use crate::options::QueueOptions;
use crate::os::Time;
use crate::port::Port;
use crate::request::{
    Allowance, Hold, Id, IdKey, Outcome, Payload, Request, Role, Serial, Share, Stamp, Ticket,
    Watch,
};
use crate::services::{EventKind, Services};

/// The options in force for a queue.
pub struct Settings {
    pub options: QueueOptions,
    pub max_payload: u64,
    pub max_bytes: Allowance,
    pub is_paused: bool,
}

impl Settings {
    pub(super) fn run_timeout_error(&self) -> Error {
        let limit = humantime::format_duration(self.options.run_timeout.unwrap_or_default());
        Error::new(
            Status::RunTimeout,
            format_args!("the job ran for longer than run_timeout ({limit})"),
        )
    }

    pub fn open_timeout_error(&self) -> Error {
        let limit = humantime::format_duration(self.options.open_timeout.unwrap_or_default());
        Error::new(Status::Startup, format_args!("opening took longer than open_timeout ({limit})"))
    }
}

/// A part in a wait list, or on its way from there to a worker.
pub struct Part {
    pub serial: Serial,
    /// While it waits, the input of a part with a ticket is in its record.
    pub input: Payload,
    /// `None` for a post that travels by value, with no record.
    pub ticket: Option<Ticket>,
}

impl Part {
    pub fn is_post(&self) -> bool {
        self.request().is_none_or(|request| request.role() == Role::Post)
    }

    /// Its id, if that does not follow from its serial. Ask once it has been taken.
    #[inline]
    pub fn shared_id(&self) -> Option<Id> {
        self.input.downcast::<Share>().map(|share| share.id)
    }

    pub fn id(&self, key: IdKey) -> Id {
        self.shared_id()
            .or_else(|| self.request().map(Request::id))
            .unwrap_or_else(|| key.id(self.serial))
    }

    /// Tells the queue how long it has waited, if that is known.
    #[inline]
    pub(super) fn note_wait(&self, source: &dyn Source) {
        self.request().and_then(Request::entered).inspect(|it| source.note_wait(self.serial, *it));
    }

    pub fn request(&self) -> Option<&Request> {
        self.ticket.as_ref().map(Ticket::request)
    }
}

/// Where workers take parts, end them, and report on themselves. The queue implements it once,
/// for both isolations. It never calls back into the crew.
pub trait Source: Send + Sync {
    fn services(&self) -> &Arc<Services>;

    fn port(&self) -> &dyn Port;

    fn id_key(&self) -> IdKey;

    fn settings(&self) -> Arc<Settings>;

    /// Changes with the settings, and when workers are to leave.
    fn revision(&self) -> u64;

    /// Then no part counts as waiting, and one that is taken must be given back.
    fn is_paused(&self) -> bool;

    /// The first wait list that has an entry.
    fn first_waiting(&self) -> Option<usize>;

    /// How many parts are ready to start, and have not.
    fn waiting(&self) -> u64;

    /// The oldest part of the first wait list. It takes up room until [`Self::release_room`].
    fn take(&self) -> Option<Part>;

    fn release_room(&self, serial: Serial);

    /// Whether a caller is waiting for room.
    fn is_room_awaited(&self) -> bool;

    /// Returns a part that has not started to its old place.
    fn give_back(&self, part: Part, holds_room: bool);

    /// Ends a request with `reason` if it is in a wait list, and says whether it was.
    fn withdraw(&self, request: &Request, reason: &Error) -> bool;

    /// Ends a part with what became of its job, unless it has ended already or is to be tried
    /// again. It moves out of both what it needs, which for a post that succeeded is nothing. Only
    /// the one thread that keeps a `worker`'s tally names it.
    fn finish(&self, worker: Option<&Worker>, part: &mut Part, outcome: &mut Outcome);

    /// Ends a request that has been taken, ahead of its job, unless it has ended already.
    fn interrupt(&self, request: &Request, reason: &Error);

    /// Under a `slow_threshold`, call it once a worker shows a new job.
    fn note_start(&self, began: Time, slow_threshold: Duration);

    /// A job that was timed has ended. It stands for `weight` of them.
    fn note_run(&self, took: Duration, weight: u64);

    /// A part that has a stamp is about to start.
    fn note_wait(&self, serial: Serial, entered: Stamp);

    /// Logs what has happened to a worker.
    fn report(&self, kind: EventKind, what: &str, error: &Error);

    /// Notes that a worker waits for a request.
    fn watch(&self, worker: &Arc<Worker>, request: &Request, hold: Hold) -> Option<Watch>;

    /// A cheap test of whether [`Self::recruit`] is worth calling.
    fn has_vacancy(&self) -> bool;

    /// A place for a new worker, if one is needed beside the `idle` ones. The crew owes a
    /// [`Self::left`] for it.
    fn recruit(&self, idle: usize) -> Option<Arc<Worker>>;

    fn opened(&self, worker: &Worker);

    /// Whether the worker is to retire: there are too many, or it `has_idled` and is not needed.
    fn must_retire(&self, worker: &Worker, has_idled: bool) -> bool;

    /// A thread has outstayed a limit and this is why, or it has come back.
    fn set_stuck(&self, worker: &Worker, cause: Option<Error>);

    /// Frees the place of a thread that is still at work. It is to leave if it ever returns.
    fn give_up(&self, worker: &Worker, cause: &Error);

    /// Makes [`Self::must_retire`] true of the worker.
    fn retire(&self, worker: &Worker);

    /// Whether the crew must keep the code of this generation.
    fn uses(&self, generation: u64) -> bool;

    /// Frees the worker's place. `failure` is why it could not open.
    fn left(&self, worker: &Worker, failure: Option<Error>);
}
