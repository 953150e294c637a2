//! Which scheduler of the host an object in a worker process stands for.

use super::Uplink;
use crate::os;

pub struct Identity {
    /// The same in the host and in its workers.
    pub address: String,
    /// The fork epoch in which it was made, unless it was made to stand in.
    born: Option<u32>,
}

impl Identity {
    /// With an address that no other scheduler has.
    pub fn unique() -> Self {
        let [high, low] = os::random_key();
        Self { address: format!("{high:016x}{low:016x}"), born: Some(os::fork_epoch()) }
    }

    pub fn standing_for(address: &str) -> Self {
        Self { address: address.to_owned(), born: None }
    }

    pub fn is_stand_in(&self) -> bool {
        self.born.is_none()
    }

    /// The way to the real scheduler, if this is a worker process's stand-in or forked copy.
    pub fn uplink(&self) -> Option<&'static Uplink> {
        Uplink::current().filter(|_| self.born != Some(os::fork_epoch()))
    }
}
