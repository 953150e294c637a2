//! A line to a client, which only asks questions.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use super::Line;
use crate::os::{self, Stream, Time};
use crate::port::{Port, Up, directory};
use crate::services::Services;
use crate::sync::with_spinner;

/// A client that has this much to read is not heard until it has.
const MAX_UNSENT: usize = 16 << 20;

/// From a client.
pub struct Message(Up);

impl Message {
    /// Its number, if it is a question.
    pub fn asks(&self) -> Option<u64> {
        if let Up::Question(number, _) = self.0 { Some(number) } else { None }
    }

    pub fn withdraws(&self) -> Option<u64> {
        if let Up::Withdraw(number) = self.0 { Some(number) } else { None }
    }
}

impl Line {
    /// The client's own thread is to [`Self::receive`]. The reactor only sends what is left.
    pub fn to_client(stream: Stream, services: &Arc<Services>) -> io::Result<Arc<Self>> {
        Self::watched(stream, services, false, |line| line.flush(&mut line.outbox.lock()))
    }

    /// Waits for a client's next questions, unless it has too many answers to read first. `None` once
    /// it has gone, or talks nonsense.
    pub fn receive(&self) -> Option<Vec<Message>> {
        while self.outbox.lock().unsent > MAX_UNSENT {
            std::thread::sleep(Duration::from_millis(1));
            self.flush(&mut self.outbox.lock());
        }
        let (mut inbox, mut messages) = (self.inbox.lock(), Vec::new());
        let mut read = || {
            inbox.read(&self.stream, |it| messages.push(Message(it))).map(|_| !messages.is_empty())
        };
        let mut last = Ok(false);
        while matches!(last, Ok(false)) {
            let has_come = || {
                last = read();
                !matches!(last, Ok(false))
            };
            let sleep = || os::wait_readable([self.stream.as_fd()], Time::NEVER);
            with_spinner(|spinner| spinner.wait_for_descriptor(has_come, sleep));
        }
        last.ok().map(|_| messages)
    }

    /// A client has no jobs to wait in, and no log.
    pub fn answer(self: &Arc<Self>, Message(message): Message, port: &dyn Port) {
        if let Up::Question(number, question) = message {
            self.reply(number, question, port);
        }
    }

    pub fn greet(&self, name: &str) -> io::Result<()> {
        directory::greet(&self.stream, name)
    }
}
