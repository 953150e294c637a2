//! What a host and a template say to each other. A child goes by a number that the host gives it:
//! only its parent knows that a pid is still its own.

use std::io;

use serde::{Deserialize, Serialize};

use crate::error::PostMortem;
use crate::os::{Death, Socket};

/// From the host.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Comes with the worker's channel and its uplink.
    Fork {
        child: u64,
        stack_size: u64,
    },
    Kill {
        child: u64,
        wants_stack: bool,
    },
    /// Asks where it is, and lets it go on.
    Glance {
        child: u64,
    },
}

/// To the host.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// The template follows orders from now on.
    Loaded,
    Forked {
        child: u64,
        pid: u32,
    },
    CannotFork {
        child: u64,
        cause: String,
    },
    /// Empty if it gave no answer.
    Stack {
        child: u64,
        stack: String,
    },
    /// It is past saving. A large process may take tens of milliseconds more to be `Gone`.
    Dying {
        child: u64,
        account: Account,
    },
    Gone {
        child: u64,
    },
    /// The template's last words.
    Broken {
        cause: String,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Account {
    pub death: Death,
    /// What more is known of it, to follow the death in a sentence.
    pub circumstance: String,
    pub post_mortem: PostMortem,
}

impl Report {
    /// Keeps the start of a long cause, so that it fits a message.
    pub fn broken(cause: &io::Error) -> Self {
        Self::Broken { cause: cause.to_string().chars().take(Socket::MAX_MESSAGE / 5).collect() }
    }
}
