//! The host's end of an uplink. What it sends waits in memory, so it never waits for the other end.
//!
//! A worker's line is read by the reactor (`worker`), and a client's by a thread of its own (`client`).
//! Their questions get the same `answers`.

mod answers;
mod client;
mod worker;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock, Weak};

pub use client::Message;

use super::journal::Journal;
use super::wire::{self, Inbox};
use super::{Down, Handle};
use crate::os::Stream;
use crate::request::{Outcome, Request, Watch};
use crate::services::{Services, Watched};
use crate::sync::Mutex;

pub struct Line {
    stream: Stream,
    watched: Watched,
    services: Arc<Services>,
    inbox: Mutex<Inbox>,
    outbox: Mutex<Outbox>,
    journal: Arc<Journal>,
}

#[derive(Default)]
struct Outbox {
    frames: VecDeque<Vec<u8>>,
    /// How much of the first has gone.
    sent: usize,
    /// The size of them all.
    unsent: usize,
    awaits_room: bool,
    is_closed: bool,
    /// The other end's requests whose outcomes have not been sent.
    open: HashMap<Handle, Open>,
}

struct Open {
    request: Request,
    watches: HashMap<u64, Watch>,
}

impl Line {
    fn watched(
        stream: Stream,
        services: &Arc<Services>,
        for_input: bool,
        attend: impl Fn(&Arc<Self>) + Send + Sync + 'static,
    ) -> io::Result<Arc<Self>> {
        // The reactor needs the action before there is a line for it to attend to.
        let this = Arc::new(OnceLock::<Weak<Self>>::new());
        let found = this.clone();
        let action = move || _ = found.get().and_then(Weak::upgrade).inspect(&attend);
        let watched = services.reactor.watch_if(stream.as_fd(), for_input, action)?;
        let (inbox, outbox, journal) = Default::default();
        let line =
            Arc::new(Self { stream, watched, services: services.clone(), inbox, outbox, journal });
        this.get_or_init(|| Arc::downgrade(&line));
        Ok(line)
    }

    pub fn has_unsent(&self) -> bool {
        self.outbox.lock().unsent > 0
    }

    pub fn is_closed(&self) -> bool {
        self.outbox.lock().is_closed
    }

    pub fn cut(&self) {
        self.stream.cut();
    }

    /// For a worker or a client that is gone, or about to be: lets go of its requests.
    pub fn close(&self) {
        let mut outbox = self.outbox.lock();
        outbox.is_closed = true;
        let open = std::mem::take(&mut outbox.open);
        drop(outbox);
        open.values().for_each(|open| open.request.let_go());
    }

    fn send(&self, outbox: &mut Outbox, message: &Down<&Outcome>) {
        let frame = wire::encode(message);
        outbox.unsent += frame.len();
        outbox.frames.push_back(frame);
        if outbox.frames.len() == 1 {
            self.flush(outbox);
        }
    }

    fn flush(&self, outbox: &mut Outbox) {
        while let Some(frame) = outbox.frames.front() {
            let rest = &frame[outbox.sent..];
            // What a dead worker cannot take is dropped.
            let sent = self.stream.send_some(rest).unwrap_or(rest.len());
            if sent < rest.len() {
                outbox.sent += sent;
                break;
            }
            outbox.unsent -= outbox.frames.pop_front().map_or(0, |frame| frame.len());
            outbox.sent = 0;
        }
        let awaits_room = !outbox.frames.is_empty();
        if std::mem::replace(&mut outbox.awaits_room, awaits_room) != awaits_room {
            self.watched.for_room(self.stream.as_fd(), awaits_room);
        }
    }
}
