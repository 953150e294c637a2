//! Which scheduler of the host an object in a worker process stands for.

use super::Uplink;
use crate::os;

pub struct Identity {
    /// The same in the host and in its workers.
    pub address: String,
    kind: Kind,
}

#[derive(PartialEq)]
enum Kind {
    /// Made in this fork epoch. A worker's forked copy of it stands for it.
    Original(u32),
    StandIn,
    /// Each forked copy is its own.
    Private,
}

impl Identity {
    /// With an address that no other scheduler has.
    pub fn unique() -> Self {
        let [high, low] = os::random_key();
        Self { address: format!("{high:016x}{low:016x}"), kind: Kind::Original(os::fork_epoch()) }
    }

    pub fn standing_for(address: &str) -> Self {
        Self { address: address.to_owned(), kind: Kind::StandIn }
    }

    pub fn private() -> Self {
        Self { address: String::new(), kind: Kind::Private }
    }

    pub fn is_stand_in(&self) -> bool {
        self.kind == Kind::StandIn
    }

    /// The way to the real scheduler, if this is a worker process's stand-in or forked copy.
    pub fn uplink(&self) -> Option<&'static Uplink> {
        let is_own = self.kind == Kind::Private || self.kind == Kind::Original(os::fork_epoch());
        Uplink::current().filter(|_| !is_own)
    }
}
