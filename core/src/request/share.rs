//! The input of a job that needs more than the request's own: one part of several, a retry, or one
//! that crosses machines.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::{Foreign, Id, NamedPart, Outcome, Payload, Request};
use crate::error::{Error, Result};
use crate::os::Time;

pub struct Share {
    pub id: Id,
    /// From 1.
    pub attempt: u32,
    /// How many of the attempts before this one were made again by `retries`.
    pub crashes: u32,
    pub input: Payload,
    /// The parts that it comes after. They have ended by the time that it starts.
    pub earlier: Vec<NamedPart>,
    /// A worker process will read its outcome.
    pub is_outcome_exported: bool,
    pub dispatch: Option<Box<Dispatch>>,
    /// What goes to a process ahead of the input.
    preface: OnceLock<Vec<u8>>,
}

/// What a remote queue passes on of a request.
#[derive(Clone, Serialize, Deserialize)]
pub struct Dispatch {
    pub priority: Option<usize>,
    pub deadline: Time,
    pub key: Option<Box<str>>,
    /// As in [`CallOptions`](crate::CallOptions).
    pub stores: bool,
}

impl Share {
    pub fn new(id: Id, attempt: u32, input: Payload, earlier: Vec<NamedPart>) -> Self {
        Self {
            id,
            attempt,
            crashes: 0,
            input,
            earlier,
            is_outcome_exported: false,
            dispatch: None,
            preface: OnceLock::new(),
        }
    }

    /// The input for the next attempt at a job whose worker has crashed.
    pub fn after_crash(input: Payload, id: impl FnOnce() -> Id) -> Self {
        match input.downcast::<Self>() {
            Some(last) => Self {
                crashes: last.crashes + 1,
                dispatch: last.dispatch.clone(),
                ..Self::new(last.id, last.attempt + 1, last.input.clone(), last.earlier.clone())
            },
            None => Self { crashes: 1, ..Self::new(id(), 2, input.into_shared(), Vec::new()) },
        }
    }

    pub fn exporting_outcome(self, is_outcome_exported: bool) -> Self {
        Self { is_outcome_exported, ..self }
    }

    pub fn with_dispatch(self, dispatch: Option<Box<Dispatch>>) -> Self {
        Self { dispatch, ..self }
    }

    /// Reads what [`Foreign::write_to`] wrote, but leaves the input where it is. `ended` makes a
    /// request of an earlier part's outcome.
    pub fn read(
        bytes: &[u8],
        ended: impl Fn(Id, &Arc<str>, Outcome) -> Request,
    ) -> Result<(Self, &[u8])> {
        let ((id, attempt, dispatch, earlier), input): ((_, _, _, Vec<(&str, Outcome)>), _) =
            postcard::take_from_bytes(bytes)
                .map_err(|cause| Error::exhausted("memory for the earlier parts", cause))?;
        let part = |(queue, outcome)| {
            let queue = Arc::from(queue);
            let request = ended(id, &queue, outcome);
            (queue, request)
        };
        let earlier = earlier.into_iter().map(part).collect();
        Ok((Self::new(id, attempt, Payload::default(), earlier).with_dispatch(dispatch), input))
    }

    fn preface(&self) -> &[u8] {
        self.preface.get_or_init(|| {
            let earlier =
                self.earlier.iter().filter_map(|(queue, it)| Some((&**queue, it.outcome()?)));
            let preface = (self.id, self.attempt, &self.dispatch, earlier.collect::<Vec<_>>());
            postcard::to_stdvec(&preface).expect("every length is known")
        })
    }
}

impl Foreign for Share {
    fn has_objects(&self) -> bool {
        self.input.has_objects()
    }

    fn is_encoded(&self) -> bool {
        self.input.is_encoded()
    }

    fn size(&self) -> usize {
        self.preface().len() + self.input.size()
    }

    fn write_to(&self, write: &mut dyn FnMut(&[u8])) {
        write(self.preface());
        self.input.write_to(write);
    }
}
