//! A limit on time, from the command line or the console.

use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;
use tymeac_core::{Error, Result, options};

/// A duration as the options have it, or none.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Limit(pub Option<Duration>);

impl TryFrom<String> for Limit {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl FromStr for Limit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        options::limit("it", text).map(Self)
    }
}
