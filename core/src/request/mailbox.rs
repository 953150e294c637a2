//! Where ended requests are left for an event loop.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, RawFd};

use crate::error::{Error, Result};
use crate::os::Doorbell;
use crate::sync::Mutex;

/// Items in the order of their delivery, and a descriptor that is readable while there are any.
pub struct Mailbox<T> {
    doorbell: Doorbell,
    contents: Mutex<Contents<T>>,
}

struct Contents<T> {
    items: BTreeMap<u64, T>,
    delivered: u64,
}

impl<T> Mailbox<T> {
    pub fn new() -> Result<Self> {
        Ok(Self {
            doorbell: Doorbell::new().map_err(|cause| Error::exhausted("a descriptor", cause))?,
            contents: Mutex::new(Contents { items: BTreeMap::new(), delivered: 0 }),
        })
    }

    pub fn fd(&self) -> RawFd {
        self.doorbell.as_fd().as_raw_fd()
    }

    /// Returns a receipt for [`Self::retract`].
    pub fn deliver(&self, item: T) -> u64 {
        let mut contents = self.contents.lock();
        contents.delivered += 1;
        let receipt = contents.delivered;
        contents.items.insert(receipt, item);
        if contents.items.len() == 1 {
            self.doorbell.ring();
        }
        receipt
    }

    pub fn next(&self) -> Option<T> {
        self.remove(|items| Some(items.pop_first()?.1))
    }

    pub fn retract(&self, receipt: u64) -> Option<T> {
        self.remove(|items| items.remove(&receipt))
    }

    fn remove(&self, pick: impl FnOnce(&mut BTreeMap<u64, T>) -> Option<T>) -> Option<T> {
        let mut contents = self.contents.lock();
        let item = pick(&mut contents.items)?;
        if contents.items.is_empty() {
            self.doorbell.clear();
        }
        Some(item)
    }
}
