//! The common storage: a map of bytes that all of a scheduler's workers share.

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::port::{Answer, StorageCommand};
use crate::request::{Payload, check_key};

#[derive(Default)]
pub struct Storage(BTreeMap<String, Payload>);

pub fn check_entry(key: &str, value: Option<&Payload>, max_payload: Option<u64>) -> Result<()> {
    check_key(key)?;
    match value.map(Payload::size).zip(max_payload) {
        Some((size, limit)) if size as u64 > limit => Err(Error::too_large("value", size, limit)),
        _ => Ok(()),
    }
}

impl Storage {
    /// Each command is atomic. The values hold no object of a binding's.
    pub fn obey(&mut self, command: StorageCommand, max_payload: Option<u64>) -> Result<Answer> {
        Ok(match command {
            StorageCommand::Keys => Answer::Names(self.0.keys().cloned().collect()),
            StorageCommand::Get { key } => Answer::Value(self.0.get(&key).cloned()),
            StorageCommand::Swap { key, new } => Answer::Value(self.swap(key, new, max_payload)?),
            StorageCommand::CompareAndSet { key, old, new } => {
                let is_as_expected = self.0.get(&key).map(|it| (it.is_encoded(), it.bytes()))
                    == old.as_ref().map(|it| (it.is_encoded(), it.bytes()));
                is_as_expected.then(|| self.swap(key, new, max_payload)).transpose()?;
                Answer::Flag(is_as_expected)
            }
            StorageCommand::Add { key, amount } => {
                let sum = self.number(&key)?.checked_add(amount).ok_or_else(|| {
                    Error::invalid(format_args!(
                        "adding {amount} to {key:?} would overflow 64 bits"
                    ))
                })?;
                self.swap(key, Some(Payload::copy_of(sum.to_string().as_bytes())?), None)?;
                Answer::Number(sum)
            }
        })
    }

    fn swap(
        &mut self,
        key: String,
        new: Option<Payload>,
        max_payload: Option<u64>,
    ) -> Result<Option<Payload>> {
        check_entry(&key, new.as_ref(), max_payload)?;
        Ok(match new {
            Some(value) => self.0.insert(key, value.into_shared()),
            None => self.0.remove(&key),
        })
    }

    /// A number is kept as decimal text.
    fn number(&self, key: &str) -> Result<i64> {
        let Some(value) = self.0.get(key) else { return Ok(0) };
        let number = str::from_utf8(value.bytes()).ok().and_then(|text| text.parse().ok());
        number.ok_or_else(|| {
            Error::invalid(format_args!("the value of {key:?} is not a whole number"))
        })
    }
}
