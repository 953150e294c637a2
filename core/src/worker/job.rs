//! A part, as its handler sees it.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::deferred::{Deferrals, Deferred};
use crate::error::{Error, Result};
use crate::request::{Dispatch, Id, IdKey, NamedPart, Payload, Serial, Share};

/// Where a job's input is.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub bytes: &'a [u8],
    /// Of the bytes alone. A payload speaks for itself.
    pub is_encoded: bool,
    pub payload: Option<&'a Payload>,
    pub share: Option<&'a Share>,
}

impl<'a> Input<'a> {
    #[inline]
    pub fn in_host(payload: &'a Payload) -> Self {
        let share = payload.downcast::<Share>();
        let payload = share.map_or(payload, |share| &share.input);
        Self { bytes: payload.bytes(), is_encoded: false, payload: Some(payload), share }
    }

    #[inline]
    pub fn of_bytes(bytes: &'a [u8]) -> Self {
        Self { bytes, is_encoded: false, payload: None, share: None }
    }
}

pub struct Job<'a> {
    input: Input<'a>,
    id: (IdKey, Serial),
    is_cancelled: &'a (dyn Fn() -> bool + Sync),
    /// `None` while a worker opens.
    deferrals: Option<&'a Arc<Deferrals>>,
    retires: AtomicBool,
    is_deferred: AtomicBool,
}

impl<'a> Job<'a> {
    #[inline]
    pub(super) fn new(
        input: Input<'a>,
        id: (IdKey, Serial),
        is_cancelled: &'a (dyn Fn() -> bool + Sync),
        deferrals: Option<&'a Arc<Deferrals>>,
    ) -> Self {
        Self {
            input,
            id,
            is_cancelled,
            deferrals,
            retires: false.into(),
            is_deferred: false.into(),
        }
    }

    #[inline]
    pub fn input(&self) -> &'a [u8] {
        self.input.bytes
    }

    /// The same, even if the input is in pieces.
    #[inline]
    pub fn gather_input(&self) -> Cow<'a, [u8]> {
        self.payload().map_or(self.input().into(), Payload::gather)
    }

    /// As [`Payload::is_encoded`].
    #[inline]
    pub fn is_input_encoded(&self) -> bool {
        self.input.payload.map_or(self.input.is_encoded, Payload::is_encoded)
    }

    /// The input as it was submitted. Only a thread worker has it.
    #[inline]
    pub fn payload(&self) -> Option<&'a Payload> {
        self.input.payload
    }

    /// Whether other jobs have, or have had, the same input.
    #[inline]
    pub fn is_input_shared(&self) -> bool {
        self.input.share.is_some()
    }

    /// Whether a worker process will read the outcome of this job in the host.
    #[inline]
    pub fn is_outcome_exported(&self) -> bool {
        self.input.share.is_some_and(|share| share.is_outcome_exported)
    }

    /// The parts that it comes after. They have ended.
    #[inline]
    pub fn earlier(&self) -> &'a [NamedPart] {
        self.input.share.map_or(&[], |share| &share.earlier)
    }

    /// That of a remote queue's job.
    pub fn dispatch(&self) -> Option<&'a Dispatch> {
        self.input.share?.dispatch.as_deref()
    }

    /// The id of its request.
    pub fn id(&self) -> Id {
        self.input.share.map_or_else(|| self.id.0.id(self.id.1), |share| share.id)
    }

    /// From 1. Each retry, after a crash or from the stalled list, adds one.
    pub fn attempt(&self) -> u32 {
        self.input.share.map_or(1, |share| share.attempt)
    }

    /// Whether the request has ended without this job, so that its outcome will be ignored.
    pub fn is_cancelled(&self) -> bool {
        (self.is_cancelled)()
    }

    /// Makes this job the worker's last.
    pub fn retire(&self) {
        self.retires.store(true, Relaxed);
    }

    /// Leaves the job open when its handler returns, so that the worker takes the next.
    pub fn defer(&self) -> Result<Deferred> {
        let deferrals = self.deferrals.filter(|_| !self.is_deferred());
        let not_now = || Error::invalid("only a handler can defer its job, and only once");
        let deferred = deferrals.ok_or_else(not_now)?.open(self.id.1)?;
        self.is_deferred.store(true, Relaxed);
        Ok(deferred)
    }

    #[inline]
    pub(super) fn retires(&self) -> bool {
        self.retires.load(Relaxed)
    }

    #[inline]
    pub fn is_deferred(&self) -> bool {
        self.is_deferred.load(Relaxed)
    }
}
