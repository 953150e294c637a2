//! Tymeac over NATS: a [`Server`] answers for a scheduler's functions, and a [`Courier`] is the handler
//! of a remote queue. `docs/nats.md` has the subjects and the headers.

mod connection;
mod courier;
mod headers;
mod outcome;
mod server;
mod subjects;

pub use courier::{AsJson, Courier};
pub use server::Server;
