//! The host's end of an uplink. It never waits for the worker or the client.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::journal::Journal;
use super::wire::{self, Inbox};
use super::{Accepted, Annex, Answer, Down, Handle, Port, Question, ToHost, ToWorker, Up};
use crate::error::Result;
use crate::os::{self, Stream, Time};
use crate::request::{Outcome, Payload, Request, Watch, Watcher};
use crate::services::{Reactor, Services, Watched};
use crate::sync::{Mutex, with_spinner};

/// After this many reads the reactor turns to others before it reads on.
const READS_PER_TURN: usize = 16;
/// More than a socket holds. A child of a dead worker may still be writing to it.
const LAST_READS: usize = 1024;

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
    /// The worker's requests whose outcomes have not been sent.
    open: HashMap<Handle, Open>,
}

struct Open {
    request: Request,
    watches: HashMap<u64, Watch>,
}

impl Line {
    /// For a worker. The reactor calls `attend` when the line needs [`Self::serve`].
    pub fn new(
        stream: Stream,
        services: &Arc<Services>,
        attend: impl Fn(&Arc<Self>) + Send + Sync + 'static,
    ) -> io::Result<Arc<Self>> {
        Self::watched(stream, services, true, attend)
    }

    /// For a client, whose own thread is to [`Self::receive`]. The reactor only sends what is left.
    pub fn to_client(stream: Stream, services: &Arc<Services>) -> io::Result<Arc<Self>> {
        Self::watched(stream, services, false, |line| line.flush(&mut line.outbox.lock()))
    }

    fn watched(
        stream: Stream,
        services: &Arc<Services>,
        for_input: bool,
        attend: impl Fn(&Arc<Self>) + Send + Sync + 'static,
    ) -> io::Result<Arc<Self>> {
        let this = Arc::new(std::sync::OnceLock::<Weak<Self>>::new());
        let found = this.clone();
        let action = move || _ = found.get().and_then(Weak::upgrade).inspect(&attend);
        let watched = services.reactor.watch_if(stream.as_fd(), for_input, action)?;
        let (inbox, outbox, journal) = Default::default();
        let line =
            Arc::new(Self { stream, watched, services: services.clone(), inbox, outbox, journal });
        this.get_or_init(|| Arc::downgrade(&line));
        Ok(line)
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
            outbox.awaits_room = true;
            self.watched.for_room(self.stream.as_fd(), true);
        }
        Ok(news)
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
        super::directory::greet(&self.stream, name)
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

    /// For a worker or a client that is gone, or about to be: lets go of its requests.
    pub fn close(&self) {
        let mut outbox = self.outbox.lock();
        outbox.is_closed = true;
        let open = std::mem::take(&mut outbox.open);
        drop(outbox);
        open.values().for_each(|open| open.request.let_go());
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

    fn reply(self: &Arc<Self>, number: u64, question: Question, port: &dyn Port) {
        let answer = match question {
            Question::Ask(address, command) => port.ask(&address, command),
            Question::Begin(address, errand) => match port.begin(&address, errand) {
                Ok(request) => return self.accept(number, &request),
                Err(refusal) => Err(refusal),
            },
            Question::Cancel { request, force } => self.cancel(request, force),
            Question::LetGo(request) => {
                let open = self.outbox.lock().open.remove(&request);
                open.inspect(|open| open.request.let_go());
                Ok(Answer::Done)
            }
            Question::Annex(number) => Ok(Answer::Value(Annex::contents_of(number))),
            Question::Eta(request) => {
                self.find(request).map_or(Ok(None), |it| it.eta()).map(Answer::Span)
            }
            Question::Ping => Ok(Answer::Done),
            Question::IsRunning(request) => {
                Ok(Answer::Flag(self.find(request).is_some_and(|it| it.is_running())))
            }
        };
        self.send(&mut self.outbox.lock(), &Down::Answer(number, answer));
    }

    fn accept(self: &Arc<Self>, number: u64, request: &Request) {
        let accepted = Accepted {
            id: request.id(),
            role: request.role(),
            standing: request.standing(),
            queue: request.queue().map(ToString::to_string),
            parts: request
                .parts()
                .iter()
                .map(|(queue, it)| (queue.to_string(), it.role()))
                .collect(),
        };
        let mut outbox = self.outbox.lock();
        if outbox.is_closed {
            drop(outbox);
            return request.let_go();
        }
        for (handle, request) in with_parts((number, None), request) {
            outbox.open.insert(handle, Open { request: request.clone(), watches: HashMap::new() });
        }
        self.send(&mut outbox, &Down::Accepted(number, accepted));
        drop(outbox);
        for (handle, request) in with_parts((number, None), request) {
            let line = Arc::downgrade(self);
            request.add_sink(Box::new(move |ended| {
                line.upgrade().inspect(|line| line.send_outcomes(handle, ended));
            }));
            request.listen();
        }
    }

    fn cancel(&self, handle: Handle, force: bool) -> Result<Answer> {
        if let Some(request) = self.find(handle) {
            request.cancel(force)?;
            self.send_outcomes(handle, &request);
        }
        Ok(Answer::Done)
    }

    /// The parts go first, so that whoever sees the whole end can read them.
    fn send_outcomes(&self, handle: Handle, request: &Request) {
        let mut outbox = self.outbox.lock();
        for (handle, request) in with_parts(handle, request) {
            if let Some(outcome) = request.outcome()
                && outbox.open.remove(&handle).is_some()
            {
                self.send(&mut outbox, &Down::Ended(handle, outcome));
            }
        }
    }

    fn find(&self, handle: Handle) -> Option<Request> {
        self.outbox.lock().open.get(&handle).map(|open| open.request.clone())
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

/// The parts of a request, and then the request itself.
fn with_parts(handle: Handle, request: &Request) -> impl Iterator<Item = (Handle, &Request)> {
    let parts = request.parts().iter().enumerate();
    parts.map(move |(place, (_, part))| ((handle.0, Some(place)), part)).chain([(handle, request)])
}
