//! Forking a pump's workers. One *spare* is forked ahead of need, with its channel and its uplink,
//! so that replacing a worker takes only a wake-up. It has no place in the queue until it opens.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use super::channel::HostEnd;
use super::pump::Pump;
use super::template::Order;
use crate::os::{Stream, Time};

/// The next spare is forked this long after a worker has opened, so as not to slow its first job.
const DELAY: Duration = Duration::from_millis(3);

/// A template's child, as the template knows it.
#[derive(Clone, Copy, Default)]
pub struct Child {
    pub number: u64,
    /// `None` until the template has said.
    pub pid: Option<u32>,
}

pub struct Spare {
    pub child: Child,
    pub channel: HostEnd,
    pub uplink: Stream,
    stack_size: u64,
}

impl Pump {
    /// The template must be running.
    pub fn take_spare(&mut self, generation: u64) -> io::Result<Spare> {
        let stack_size = self.settings.options.stack_size;
        match self.template(generation).and_then(|template| template.spare.take()) {
            Some(spare) if spare.stack_size == stack_size => return Ok(spare),
            Some(mut outdated) => {
                outdated.channel.dismiss();
                outdated.channel.wake();
            }
            None => {}
        }
        self.fork(generation)
    }

    pub fn want_spare(&mut self, generation: u64) {
        self.spare_due = (Time::now() + DELAY, generation);
        self.alarm.ring_by(self.spare_due.0);
    }

    /// Returns when to call it again. If there can be no spare, that comes up when one is needed.
    pub fn provide_spare(&mut self, now: Time) -> Time {
        let (due, generation) = self.spare_due;
        if due <= now {
            self.spare_due.0 = Time::NEVER;
            if self.template(generation).is_some_and(|template| template.spare.is_none()) {
                let spare = self.fork(generation).ok();
                self.template(generation).expect("it was found").spare = spare;
            }
        }
        self.spare_due.0
    }

    fn fork(&mut self, generation: u64) -> io::Result<Spare> {
        self.children += 1;
        let (number, stack_size) = (self.children, self.settings.options.stack_size);
        let (channel, (uplink, theirs)) =
            (HostEnd::new(self.source.id_key(), &self.settings)?, Stream::pair()?);
        let link = self.template(generation).and_then(|template| template.link.as_ref());
        let link = link.ok_or_else(|| io::Error::other("its template has ended"))?;
        match link
            .socket
            .try_send(&Order::Fork { child: number, stack_size }, &[channel.file(), theirs.as_fd()])
        {
            // A template that has ended is about to be heard of, with the reason.
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(cause),
            _ => Ok(Spare { child: Child { number, pid: None }, channel, uplink, stack_size }),
        }
    }
}
