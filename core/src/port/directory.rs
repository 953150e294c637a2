//! The names of this user's schedulers on this machine, and the first words on their sockets.
//!
//! A socket is `tymeac/USER/HASH/PID/START`: a hash of the scheduler's name, since that may be long,
//! and a start time with a random tail, so that no other user can take the name first.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::wire::{self, Inbox};
use crate::error::{Error, Result, Status, suggestion};
use crate::os::{self, Stream, Time, local};
use crate::sync::Patience;

/// Both sides must have the same. Add to it when a message changes.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+2");
const TIME_TO_GREET: Duration = Duration::from_secs(5);

/// It must stay as it is, so that any version can tell another.
#[derive(Serialize, Deserialize)]
struct Greeting {
    version: String,
    name: String,
}

/// A scheduler that is listening.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Listed {
    pub pid: u32,
    start: String,
    hash: String,
}

fn hash(name: &str) -> String {
    format!("{:016x}", SipHasher13::new().hash(name.as_bytes()))
}

fn prefix() -> String {
    format!("tymeac/{}/", local::user())
}

pub(crate) fn listen(name: &str) -> io::Result<local::Listener> {
    let start = format!("{:016x}{:016x}", Time::now().0, os::random_key()[0]);
    local::Listener::bind(&Listed { pid: std::process::id(), start, hash: hash(name) }.socket())
}

pub(crate) fn greet(stream: &Stream, name: &str) -> io::Result<()> {
    let greeting = Greeting { version: VERSION.to_owned(), name: name.to_owned() };
    stream.send_some(&wire::encode(&greeting)).map(drop)
}

/// By process, and the oldest of each first.
pub fn list() -> Result<Vec<Listed>> {
    let names =
        local::names(&prefix()).map_err(|it| Error::exhausted("the list of sockets", it))?;
    let parse = |name: &String| match name.split('/').collect::<Vec<_>>()[..] {
        [hash, pid, start] => {
            Some(Listed { pid: pid.parse().ok()?, start: start.into(), hash: hash.into() })
        }
        _ => None,
    };
    let mut listed: Vec<_> = names.iter().filter_map(parse).collect();
    listed.sort();
    listed.dedup();
    Ok(listed)
}

/// Connects to `NAME` or `NAME@PID`, and says which that was.
pub(crate) fn dial(wanted: &str, patience: &dyn Patience) -> Result<(Stream, String, u32)> {
    let (all, picked) = (list()?, wanted.rsplit_once('@'));
    let is_picked = |it: &Listed| {
        picked.is_some_and(|(name, pid)| it.hash == hash(name) && pid.parse() == Ok(it.pid))
    };
    let named = all.iter().filter(|it| it.hash == hash(wanted) || is_picked(it));
    // Another user's, or one that has just gone, is as good as none.
    let mut found: Vec<_> = named.rev().filter_map(|it| Some((it.connect()?, it.pid))).collect();
    found.dedup_by_key(|(_, pid)| *pid);
    if found.len() > 1 {
        let choices: Vec<_> = found.iter().map(|(_, pid)| format!("{wanted}@{pid}")).collect();
        return Err(Error::invalid(format_args!(
            "several processes have a scheduler {wanted:?}; name one of {choices:?}"
        )));
    }
    let Some((stream, pid)) = found.pop() else {
        let soon = Time::now() + Duration::from_millis(100);
        let names: Vec<_> = all.iter().filter_map(|it| it.name(soon, patience)?.ok()).collect();
        let nearest = suggestion(wanted, names.iter().map(String::as_str));
        let message = format_args!("no scheduler {wanted:?} of this user is running{nearest}");
        return Err(Error::new(Status::NotFound, message));
    };
    let name = hear_greeting(&stream, pid, Time::now() + TIME_TO_GREET, patience)?;
    Ok((stream, name, pid))
}

impl Listed {
    fn socket(&self) -> String {
        format!("{}{}/{}/{}", prefix(), self.hash, self.pid, self.start)
    }

    fn connect(&self) -> Option<Stream> {
        local::connect(&self.socket()).ok()
    }

    /// `None` if it is gone, or is another user's.
    pub fn name(&self, deadline: Time, patience: &dyn Patience) -> Option<Result<String>> {
        Some(hear_greeting(&self.connect()?, self.pid, deadline, patience))
    }
}

fn hear_greeting(
    stream: &Stream,
    pid: u32,
    deadline: Time,
    patience: &dyn Patience,
) -> Result<String> {
    let (mut inbox, mut heard) = (Inbox::default(), None::<Greeting>);
    patience.wait(deadline, &mut |until| {
        while inbox.read(stream, |greeting| heard = Some(greeting)).is_ok() && heard.is_none() {
            if until.has_passed() {
                return false;
            }
            os::wait_readable([stream.as_fd()], until);
        }
        true
    })?;
    match heard {
        Some(Greeting { version, name }) if version == VERSION => Ok(name),
        Some(Greeting { version, name }) => Err(Error::invalid(format_args!(
            "the scheduler {name:?} is of Tymeac {version:?}, and this is {VERSION}; use the same"
        ))),
        None => Err(Error::new(
            Status::ConnectionLost,
            format_args!(
                "process {pid} does not answer: it is stopped, or has too many clients or open files"
            ),
        )),
    }
}
