//! The options of one request.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Payload;
use crate::error::{Error, Result};
use crate::options::{FunctionOptions, unknown};

/// The longest key: of a request, of a notification, or in the common storage.
const MAX_KEY: usize = 4096;

pub fn check_key(key: &str) -> Result<()> {
    if key.len() > MAX_KEY || key.contains('\0') {
        return Err(Error::invalid(format_args!(
            "a key must be at most {MAX_KEY} bytes long, with no NUL"
        )));
    }
    Ok(())
}

/// What one request does differently from its function.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CallOptions {
    /// From 1.
    pub priority: Option<usize>,
    /// `Some(None)` lifts the function's own.
    pub timeout: Option<Option<Duration>>,
    /// Requests to one function with the same key are the same work.
    pub key: Option<Box<str>>,
    /// If the function waits when it is full, then so does a handler or a callback that finds no room
    /// in `max_bytes`, and an input that is larger than all of that goes in alone.
    #[serde(skip)]
    pub insists: bool,
    /// It is a durable post, and ends when it has been stored.
    pub stores: bool,
    #[serde(skip)]
    pub relay: Option<Arc<Relay>>,
}

/// What a request brings from another machine.
pub struct Relay {
    pub attempt: u32,
    /// Its failure is stalled. It is submitted all the same, so that it can be watched and recalled.
    pub is_post: bool,
    /// The queues of the parts that it comes after, and how those ended.
    pub earlier: Vec<(String, Result<Payload>)>,
}

impl CallOptions {
    #[inline(always)]
    pub(crate) fn is_unusual(&self) -> bool {
        self.key.is_some() | self.relay.is_some() | self.stores
    }

    pub(crate) fn attempt(&self) -> u32 {
        self.relay.as_ref().map_or(1, |relay| relay.attempt)
    }

    /// Sets `priority` or `timeout` from text, as the options table reads them.
    pub fn set(&mut self, option: &str, value: &str) -> Result<()> {
        let mut parsed = FunctionOptions::default();
        parsed.set(option, value)?;
        match option {
            "priority" => self.priority = Some(parsed.priority),
            "timeout" => self.timeout = Some(parsed.timeout),
            _ => return Err(unknown(option, "request")),
        }
        Ok(())
    }

    /// An empty key is far more often a missing value than a name, and would merge unrelated work.
    pub fn set_key(&mut self, key: Option<&str>) -> Result<()> {
        if key == Some("") {
            return Err(Error::invalid("the key of a request cannot be empty"));
        }
        key.map(check_key).transpose()?;
        self.key = key.map(Box::from);
        Ok(())
    }
}
