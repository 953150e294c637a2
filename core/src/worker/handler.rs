//! What a binding implements to have its code run by workers.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::Result;
use crate::request::{Id, IdKey, Outcome, Payload, Serial};

/// A queue's code. Each worker makes its own [`Session`] from it.
pub trait Handler: Send + Sync {
    /// Runs a worker's whole life, for a handler that must prepare the thread first.
    fn enter(&self, life: &mut dyn FnMut()) {
        life();
    }

    /// The job's input is the queue's `config`.
    fn open(&self, job: &Job<'_>) -> Result<Box<dyn Session + '_>>;

    /// Does in a template what its workers would otherwise each do in [`Self::open`].
    fn preload(&self) -> Result<()> {
        Ok(())
    }

    /// Forks a worker from a template, for a runtime that must be told. `fork` returns true in
    /// the child.
    fn around_fork(&self, fork: &mut dyn FnMut() -> bool) {
        fork();
    }
}

/// One worker's use of a handler. It stays on one thread.
pub trait Session {
    /// `outcome` starts as an empty success. It is written in place, since moving it back through
    /// each layer would cost as much as all else that a short job needs.
    fn run(&mut self, job: &Job<'_>, outcome: &mut Outcome);

    /// Calls `wait`, which blocks until there is work. The place to let go of an interpreter.
    fn while_waiting(&mut self, wait: &mut (dyn FnMut() + Send)) {
        wait();
    }

    fn close(self: Box<Self>);
}

/// A part, as its handler sees it.
pub struct Job<'a> {
    input: &'a [u8],
    payload: Option<&'a Payload>,
    id: (IdKey, Serial),
    is_cancelled: &'a (dyn Fn() -> bool + Sync),
    retires: AtomicBool,
}

impl<'a> Job<'a> {
    #[inline]
    pub(super) fn new(
        input: &'a [u8],
        payload: Option<&'a Payload>,
        id: (IdKey, Serial),
        is_cancelled: &'a (dyn Fn() -> bool + Sync),
    ) -> Self {
        Self { input, payload, id, is_cancelled, retires: AtomicBool::new(false) }
    }

    /// The job that [`Handler::open`] gets.
    pub(super) fn opening(config: &'a [u8], key: IdKey) -> Self {
        Self::new(config, None, (key, Serial::OPENING), &|| false)
    }

    #[inline]
    pub fn input(&self) -> &'a [u8] {
        self.input
    }

    /// The input as it was submitted. Only a thread worker has it.
    pub fn payload(&self) -> Option<&'a Payload> {
        self.payload
    }

    pub fn id(&self) -> Id {
        self.id.0.id(self.id.1)
    }

    /// Whether the request has ended without this job, so that its outcome will be ignored.
    pub fn is_cancelled(&self) -> bool {
        (self.is_cancelled)()
    }

    /// Makes this job the worker's last.
    pub fn retire(&self) {
        self.retires.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn retires(&self) -> bool {
        self.retires.load(Relaxed)
    }
}
