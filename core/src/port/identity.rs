//! Which scheduler an object stands for, in a worker process or a client.

use std::sync::Arc;

use super::{Client, Uplink};
use crate::error::Result;
use crate::os;

pub struct Identity {
    /// The same in the host and in its workers.
    pub address: String,
    kind: Kind,
}

enum Kind {
    /// Made in this fork epoch. A worker's forked copy of it stands for it.
    Original(u32),
    StandIn,
    /// Each forked copy is its own.
    Private,
    Client(Client),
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

    pub fn of_client(client: Client) -> Self {
        Self { address: String::new(), kind: Kind::Client(client) }
    }

    pub fn client(&self) -> Option<&Client> {
        if let Kind::Client(client) = &self.kind { Some(client) } else { None }
    }

    pub fn is_stand_in(&self) -> bool {
        matches!(self.kind, Kind::StandIn | Kind::Client(_))
    }

    /// Whether it is the real scheduler, or a copy of that which is no worker's.
    pub fn is_original(&self) -> bool {
        !self.is_stand_in() && self.in_worker().is_none()
    }

    /// The way to the real scheduler, if this is a client, or a worker process's stand-in or copy.
    pub fn uplink(&self) -> Result<Option<Arc<Uplink>>> {
        self.client().map_or_else(|| Ok(self.in_worker().cloned()), |it| it.uplink().map(Some))
    }

    fn in_worker(&self) -> Option<&'static Arc<Uplink>> {
        let is_own = match self.kind {
            Kind::Original(epoch) => epoch == os::fork_epoch(),
            Kind::Private => true,
            _ => false,
        };
        Uplink::current().filter(|_| !is_own)
    }
}
