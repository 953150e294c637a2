//! A line to a worker process, which also brings its waits, its log and news of its deferred jobs.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use super::Line;
use crate::os::Stream;
use crate::port::{Down, Port, ToHost, ToWorker, Up};
use crate::request::{Payload, Watcher};
use crate::services::{Reactor, Services};

/// After this many reads the reactor turns to others before it reads on.
const READS_PER_TURN: usize = 16;
/// More than a socket holds. A child of a dead worker may still be writing to it.
const LAST_READS: usize = 1024;

impl Line {
    /// The reactor calls `attend` when the line needs [`Self::serve`].
    pub fn new(
        stream: Stream,
        services: &Arc<Services>,
        attend: impl Fn(&Arc<Self>) + Send + Sync + 'static,
    ) -> io::Result<Arc<Self>> {
        Self::watched(stream, services, true, attend)
    }

    /// Does what the worker has asked for, and returns the news of its deferred jobs. Fails, and
    /// cuts the line, if it talks nonsense.
    pub fn serve(
        self: &Arc<Self>,
        port: &dyn Port,
        watcher: &dyn Watcher,
    ) -> io::Result<Vec<ToHost>> {
        let (messages, has_more) = self.read(READS_PER_TURN).inspect_err(|_| self.stream.cut())?;
        Reactor::expect_more();
        let mut news = Vec::new();
        for message in messages {
            match message {
                Up::Question(number, question) => {
                    self.services.as_handler(|| self.reply(number, question, port));
                }
                Up::Watch { number, request: handle, hold } => {
                    let watch = self.find(handle).and_then(|request| watcher.watch(&request, hold));
                    if let (Some(watch), Some(open)) =
                        (watch, self.outbox.lock().open.get_mut(&handle))
                    {
                        open.watches.insert(number, watch);
                    }
                }
                Up::Unwatch { number, request } => {
                    self.outbox.lock().open.get_mut(&request).map(|it| it.watches.remove(&number));
                }
                Up::Deferred(item) => news.push(item),
                Up::Log(record) => self.log(record),
                Up::Withdraw(_) => {}
            }
        }
        let mut outbox = self.outbox.lock();
        self.flush(&mut outbox);
        if has_more {
            // Asking for room has the reactor come back, though nothing new may arrive.
            outbox.awaits_room = true;
            self.watched.for_room(self.stream.as_fd(), true);
        }
        Ok(news)
    }

    /// Logs what a dead worker had sent, and returns the news of its deferred jobs.
    pub fn last_words(self: &Arc<Self>) -> Vec<ToHost> {
        let mut news = Vec::new();
        for message in self.read(LAST_READS).unwrap_or_default().0 {
            match message {
                Up::Deferred(item) => news.push(item),
                Up::Log(record) => self.log(record),
                _ => {}
            }
        }
        news
    }

    fn log(self: &Arc<Self>, record: Payload) {
        let line = Arc::downgrade(self);
        self.journal.add(record, &self.services.callbacks, move |records| {
            line.upgrade()
                .inspect(|line| line.send(&mut line.outbox.lock(), &Down::Logged(records)));
        });
    }

    pub fn tell(&self, news: ToWorker) {
        self.send(&mut self.outbox.lock(), &Down::Deferred(news));
    }

    /// Also says whether more may have arrived.
    fn read(&self, reads: usize) -> io::Result<(Vec<Up>, bool)> {
        let (mut inbox, mut messages) = (self.inbox.lock(), Vec::new());
        for _ in 0..reads {
            match inbox.read(&self.stream, |message| messages.push(message)) {
                Ok(true) => {}
                Err(cause) if cause.kind() == io::ErrorKind::InvalidData => return Err(cause),
                // The end of the stream is no news: the template reports a death.
                Ok(false) | Err(_) => return Ok((messages, false)),
            }
        }
        Ok((messages, true))
    }
}
