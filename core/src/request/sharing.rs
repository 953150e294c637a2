//! An outcome with more than one reader.

use std::any::Any;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Foreign, Outcome, Payload, Request};
use crate::error::Error;

/// How a request stands to work that it may share with others.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Standing {
    /// Its parts are not its own to cancel.
    pub is_shared: bool,
    /// Its key was that of unfinished work, so it started none.
    pub is_duplicate: bool,
    /// It came from `delegate` or `fetch`.
    pub is_delegated: bool,
    /// The longest that this verb waits for it.
    pub patience: Duration,
}

/// What a binding needs in order to read its own objects out of one request's outcomes more than
/// once. It comes with the input, and is handed to each reader.
pub trait Companion: Any + Send + Sync {
    /// The outcome of a part that has ended, for a reader that needs bytes. It is called on the
    /// callback pool.
    fn export(&self, part: &Request) -> Outcome;
}

impl Request {
    /// Its outcome, for another request to end with. The output is not copied.
    pub fn share_outcome(&self) -> Option<Outcome> {
        let output = |_| Payload::foreign(OutputOf(self.clone()));
        Some(self.outcome()?.as_ref().map(output).map_err(Error::clone))
    }
}

struct OutputOf(Request);

impl OutputOf {
    fn output(&self) -> &Payload {
        self.0.outcome().and_then(|outcome| outcome.as_ref().ok()).expect("it has succeeded")
    }
}

impl Foreign for OutputOf {
    fn bytes(&self) -> &[u8] {
        self.output().bytes()
    }

    fn is_encoded(&self) -> bool {
        self.output().is_encoded()
    }

    fn size(&self) -> usize {
        self.output().size()
    }

    fn write_to(&self, write: &mut dyn FnMut(&[u8])) {
        self.output().write_to(write);
    }
}
