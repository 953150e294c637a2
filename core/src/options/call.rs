//! The options of one request.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{FunctionOptions, unknown};
use crate::error::Result;

/// What one request does differently from its function.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct CallOptions {
    /// From 1.
    pub priority: Option<usize>,
    /// `Some(None)` lifts the function's own.
    pub timeout: Option<Option<Duration>>,
    /// If the function waits when it is full, then so does a handler or a callback that finds no room
    /// in `max_bytes`, and an input that is larger than all of that goes in alone.
    #[serde(skip)]
    pub insists: bool,
}

impl CallOptions {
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
}
