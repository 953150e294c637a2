//! A worker process's way to the schedulers of its host.
//!
//! A thread that waits for the host reads the socket itself, or sleeps while another does. Only
//! when an outcome is wanted with nobody waiting for it does the uplink start a thread of its own.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::time::Duration;

use super::journal::Unhandled;
use super::remote::Remote;
use super::wire::{self, Inbox};
use super::{Answer, Command, Down, Errand, Handle, Question, ToHost, ToWorker, Up};
use crate::error::{Error, Result, Status};
use crate::os::{self, Stream, Time};
use crate::request::{Id, Outcome, Request, Serial, Ticket};
use crate::services::{Binding, SMALL_STACK, Services};
use crate::sync::{Event, Mutex, with_spinner};

/// A worker that starts process queues of its own passes this on to their workers, which replace it.
static INSTALLED: AtomicPtr<Uplink> = AtomicPtr::new(ptr::null_mut());

pub struct Uplink {
    stream: Stream,
    /// For the callbacks of this process's requests.
    pub(super) services: Arc<Services>,
    sending: Mutex<()>,
    issued: AtomicU64,
    /// Whoever sets this reads the socket.
    is_read: AtomicBool,
    inbox: Mutex<Inbox>,
    /// The reader has delivered something, or stepped down.
    turn: Event,
    pending: Mutex<Pending>,
    has_reader: Mutex<bool>,
    is_lost: AtomicBool,
    pub(super) unhandled: Unhandled,
    /// The job that the worker is running. The host may hear of a wait after it has moved on.
    pub job: AtomicU64,
    hear: Box<dyn Fn(ToWorker) + Send + Sync>,
}

#[derive(Default)]
struct Pending {
    replies: HashMap<u64, Result<Reply>>,
    requests: HashMap<Handle, Ticket>,
}

pub(super) enum Reply {
    Answer(Answer),
    Request(Request),
}

fn lost() -> Error {
    Error::new(Status::ConnectionLost, "this worker has lost its connection to the host")
}

impl Uplink {
    /// Makes this process a worker. `hear` gets the host's news of deferred jobs.
    pub fn install(
        stream: Stream,
        binding: Arc<dyn Binding>,
        hear: impl Fn(ToWorker) + Send + Sync + 'static,
    ) -> &'static Self {
        os::process::count_forks();
        let (sending, issued, is_read, inbox, turn, pending, has_reader, is_lost) =
            Default::default();
        let (services, hear) = (Services::new(binding), Box::new(hear));
        let uplink = Self {
            stream,
            services,
            sending,
            issued,
            is_read,
            inbox,
            turn,
            pending,
            has_reader,
            is_lost,
            unhandled: Unhandled::default(),
            job: Serial::NONE.0.into(),
            hear,
        };
        let uplink = &*Box::leak(Box::new(uplink));
        INSTALLED.store(ptr::from_ref(uplink).cast_mut(), SeqCst);
        uplink
    }

    /// The uplink, if this process is a worker and not a forked copy of one.
    pub fn current() -> Option<&'static Self> {
        // SAFETY: it is null, or was leaked by `install`.
        unsafe { INSTALLED.load(SeqCst).as_ref() }.filter(|uplink| !uplink.services.are_forked())
    }

    pub fn ask(&'static self, address: &str, command: Command) -> Result<Answer> {
        match self.put(Question::Ask(address.to_owned(), command))? {
            Reply::Answer(answer) => Ok(answer),
            Reply::Request(_) => unreachable!("a command makes no request"),
        }
    }

    pub fn begin(&'static self, address: &str, errand: Errand) -> Result<Request> {
        match self.put(Question::Begin(address.to_owned(), errand))? {
            Reply::Request(request) => Ok(request),
            Reply::Answer(_) => unreachable!("an errand makes a request"),
        }
    }

    pub fn report(&self, news: ToHost) -> Result<()> {
        self.send(&Up::Deferred(news))
    }

    /// A part that ended in the host, for a job that comes after it.
    pub fn ended(&'static self, id: Id, queue: &Arc<str>, outcome: Outcome) -> Request {
        Remote::ended(self, id, queue.clone(), outcome)
    }

    /// Sees to it that whatever the host sends from now on is read at once.
    pub fn keep_reading(&'static self) -> Result<()> {
        let mut has_reader = self.has_reader.lock();
        if !*has_reader {
            self.services.timers.start()?;
            let read = || self.read_until(Time::NEVER, || false);
            os::spawn_thread("tymeac-uplink", SMALL_STACK, read)
                .map_err(|cause| Error::exhausted("a thread", cause))?;
            *has_reader = true;
        }
        Ok(())
    }

    /// Waits for the callbacks of the requests that have ended in the host by now.
    pub fn run_due_callbacks(&'static self) {
        let has_listened = *self.has_reader.lock();
        if has_listened && self.put(Question::Ping).is_ok() {
            while !self.services.callbacks.wind_down() {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }

    pub(super) fn put(&'static self, question: Question) -> Result<Reply> {
        let number = self.next_number();
        self.send(&Up::Question(number, question))?;
        let is_answered = || self.pending.lock().replies.contains_key(&number);
        let has_come = || {
            self.collect();
            is_answered()
        };
        with_spinner(|spinner| {
            spinner.wait_for_descriptor(has_come, || self.read_until(Time::NEVER, is_answered))
        });
        self.pending.lock().replies.remove(&number).unwrap_or_else(|| Err(lost()))
    }

    /// It is a question, so that a notification that follows it cannot go to the request.
    pub(super) fn forget(&'static self, request: Handle) {
        // A lost connection has made the host let go too.
        let _ = self.put(Question::LetGo(request));
        let ticket = self.pending.lock().requests.remove(&request);
        // Its sinks may refer to it.
        ticket.map(|ticket| ticket.publish(Err(Error::let_go())));
    }

    pub(super) fn next_number(&self) -> u64 {
        self.issued.fetch_add(1, Relaxed)
    }

    pub(super) fn send(&self, message: &Up) -> Result<()> {
        if self.services.are_forked() {
            return Err(Error::forked());
        }
        let frame = wire::encode(message);
        let _sending = self.sending.lock();
        self.stream.send_all(&frame).map_err(|_| lost())
    }

    /// Reads what has arrived, unless another thread is at it.
    pub(super) fn collect(&'static self) {
        self.as_reader(|| ());
    }

    pub(super) fn read_until(&'static self, deadline: Time, is_done: impl Fn() -> bool) {
        let is_over = || is_done() || self.is_lost.load(SeqCst);
        while !is_over() && !deadline.has_passed() {
            let has_read = self.as_reader(|| {
                // Asked again as the reader: until now another may have delivered.
                if !is_over() {
                    os::wait_readable([self.stream.as_fd()], deadline);
                }
            });
            if !has_read {
                self.turn.wait_until(deadline, || is_over() || !self.is_read.load(SeqCst));
            }
        }
    }

    /// Calls `first` and then reads. False if another thread is the reader.
    fn as_reader(&'static self, first: impl FnOnce()) -> bool {
        if self.is_read.load(SeqCst) || self.is_read.swap(true, SeqCst) {
            return false;
        }
        first();
        if self.inbox.lock().read(&self.stream, |message| self.deliver(message)).is_err() {
            self.is_lost.store(true, SeqCst);
            let requests = std::mem::take(&mut self.pending.lock().requests);
            requests.into_values().for_each(|ticket| _ = ticket.publish(Err(lost())));
        }
        self.is_read.store(false, SeqCst);
        self.turn.notify();
        true
    }

    fn deliver(&'static self, message: Down) {
        match message {
            Down::Answer(number, answer) => {
                self.pending.lock().replies.insert(number, answer.map(Reply::Answer));
            }
            Down::Accepted(number, accepted) => {
                let mut pending = self.pending.lock();
                let request = Remote::accepted(self, number, accepted, &mut pending.requests);
                pending.replies.insert(number, Ok(Reply::Request(request)));
            }
            Down::Ended(handle, outcome) => {
                let ticket = self.pending.lock().requests.remove(&handle);
                ticket.map(|ticket| ticket.publish(outcome));
            }
            Down::Logged(records) => _ = self.unhandled.0.fetch_sub(records, Relaxed),
            Down::Deferred(news) => (self.hear)(news),
        }
    }
}
