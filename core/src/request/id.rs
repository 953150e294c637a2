//! Request ids. They are derived when asked for, so an id that nobody reads costs nothing.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use siphasher::sip128::SipHasher13;

use crate::error::{Error, Result};

/// A part's place in its queue: which wait list it entered, and as which arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Serial(pub u64);

impl Serial {
    /// For what is in no wait list: a worker's opening, a whole of several parts, a `wait_for`.
    pub(crate) const NONE: Self = Self(u64::MAX);
    const LIST_SHIFT: u32 = 56;

    pub(crate) fn new(list: usize, arrival: u64) -> Self {
        Self((list as u64) << Self::LIST_SHIFT | arrival)
    }

    /// From 0.
    pub(crate) fn list(self) -> usize {
        (self.0 >> Self::LIST_SHIFT) as usize
    }

    pub(crate) fn arrival(self) -> u64 {
        self.0 & ((1 << Self::LIST_SHIFT) - 1)
    }
}

/// A queue's secret, without which one id says nothing about another.
#[derive(Clone, Copy)]
pub struct IdKey(pub [u64; 2]);

impl IdKey {
    pub fn id(self, serial: Serial) -> Id {
        Id(SipHasher13::new_with_keys(self.0[0], self.0[1]).hash(&serial.0.to_le_bytes()).into())
    }
}

/// Shown as 32 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id(u128);

impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // The parser alone would allow a sign.
        let has_all_digits = text.len() == 32 && !text.starts_with('+');
        let id = u128::from_str_radix(text, 16).ok().filter(|_| has_all_digits);
        id.map(Self).ok_or_else(|| Error::invalid("an id is 32 hexadecimal digits"))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:032x}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_read_only_from_32_digits() {
        let text = Id(7).to_string();
        assert_eq!(text.parse::<Id>().unwrap(), Id(7));
        for wrong in [&text[1..], &text.replacen('0', "+", 1), &text.replacen('0', "g", 1)] {
            assert!(wrong.parse::<Id>().is_err(), "{wrong}");
        }
    }
}
