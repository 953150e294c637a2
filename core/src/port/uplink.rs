//! A worker process's way to the schedulers of its host, or a client's to a scheduler elsewhere.
//!
//! A thread that waits for the host reads the socket itself, or sleeps while another does. Only
//! when an outcome is wanted with nobody waiting for it does the uplink start a thread of its own.

use std::collections::{HashMap, HashSet};
use std::os::fd::AsFd;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::time::Duration;

use arc_swap::ArcSwapOption;

use super::journal::Unhandled;
use super::remote::Remote;
use super::wire::{self, Inbox};
use super::{Answer, Command, Down, Errand, Handle, Question, ToHost, ToWorker, Up};
use crate::error::{Error, Result, Status};
use crate::os::{self, Stream, Thread, Time};
use crate::request::{Id, Outcome, Request, Role, Serial, Ticket};
use crate::services::{Binding, SMALL_STACK, Services};
use crate::sync::{Event, Mutex, Patience, Uninterrupted, with_spinner};

/// A worker that starts process queues of its own passes this on to their workers, which replace it.
static INSTALLED: AtomicPtr<Arc<Uplink>> = AtomicPtr::new(ptr::null_mut());

const READ_MEANWHILE: Duration = Duration::from_millis(1);

pub struct Uplink {
    /// `None` once it is lost, though requests may refer to it for long.
    stream: ArcSwapOption<Stream>,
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
    reader: Mutex<Option<Thread>>,
    /// What it leads to, in words.
    peer: String,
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
    /// Questions whose askers were interrupted.
    abandoned: HashSet<u64>,
}

impl Pending {
    fn hear(&mut self, number: u64, reply: Result<Reply>) {
        if !self.abandoned.remove(&number) {
            self.replies.insert(number, reply);
        }
    }
}

pub(super) enum Reply {
    Answer(Answer),
    Request(Request),
}

impl Uplink {
    /// `hear` gets the host's news of deferred jobs.
    pub fn new(
        stream: Stream,
        peer: String,
        binding: Arc<dyn Binding>,
        hear: impl Fn(ToWorker) + Send + Sync + 'static,
    ) -> Arc<Self> {
        os::process::count_forks();
        let (sending, issued, is_read, inbox, turn, pending, reader, is_lost) = Default::default();
        Arc::new(Self {
            stream: ArcSwapOption::from_pointee(stream),
            services: Services::new(binding),
            sending,
            issued,
            is_read,
            inbox,
            turn,
            pending,
            reader,
            peer,
            is_lost,
            unhandled: Unhandled::default(),
            job: Serial::NONE.0.into(),
            hear: Box::new(hear),
        })
    }

    /// Makes this process a worker.
    pub fn install(self: Arc<Self>) -> &'static Arc<Self> {
        let uplink = &*Box::leak(Box::new(self));
        INSTALLED.store(ptr::from_ref(uplink).cast_mut(), SeqCst);
        uplink
    }

    /// The uplink, if this process is a worker and not a forked copy of one.
    pub fn current() -> Option<&'static Arc<Self>> {
        // SAFETY: it is null, or was leaked by `install`.
        unsafe { INSTALLED.load(SeqCst).as_ref() }.filter(|uplink| !uplink.services.are_forked())
    }

    /// Whether it is of this process, and its other end is there.
    pub fn is_usable(self: &Arc<Self>) -> bool {
        !self.services.are_forked() && {
            self.collect();
            !self.is_lost.load(SeqCst)
        }
    }

    /// Whether it is owed an outcome. A notification may never come, and the host keeps what is
    /// delegated.
    pub fn has_requests(self: &Arc<Self>) -> bool {
        let is_owed = |((_, part), ticket): (&Handle, &Ticket)| {
            let request = ticket.request();
            let is_kept = request.standing().is_delegated && !request.has_callback();
            part.is_none() && request.role() != Role::WaitFor && !is_kept
        };
        self.is_usable() && self.pending.lock().requests.iter().any(is_owed)
    }

    /// Ends its requests as lost. Call it until it returns true: then it has no thread left.
    pub fn close(self: &Arc<Self>) -> bool {
        if self.services.are_forked() {
            return true;
        }
        self.stream.load().iter().for_each(|stream| stream.cut());
        self.read_until(Time::NEVER, || false);
        let reader = self.reader.lock().take();
        reader.into_iter().filter(|it| !it.is_this_one()).for_each(Thread::join);
        let has_wound_down = self.services.callbacks.wind_down();
        if has_wound_down {
            self.services.timers.stop();
        }
        has_wound_down
    }

    fn lost(&self) -> Error {
        Error::new(Status::ConnectionLost, format_args!("the connection to {} is lost", self.peer))
    }

    pub fn ask(
        self: &Arc<Self>,
        address: &str,
        command: Command,
        patience: &dyn Patience,
    ) -> Result<Answer> {
        match self.put_with(Question::Ask(address.to_owned(), command), patience)? {
            Reply::Answer(answer) => Ok(answer),
            Reply::Request(_) => unreachable!("a command makes no request"),
        }
    }

    pub fn begin(
        self: &Arc<Self>,
        address: &str,
        errand: Errand,
        patience: &dyn Patience,
    ) -> Result<Request> {
        match self.put_with(Question::Begin(address.to_owned(), errand), patience)? {
            Reply::Request(request) => Ok(request),
            Reply::Answer(_) => unreachable!("an errand makes a request"),
        }
    }

    pub fn report(self: &Arc<Self>, news: ToHost) -> Result<()> {
        self.send(&Up::Deferred(news))
    }

    /// A part that ended in the host, for a job that comes after it.
    pub fn ended(self: &Arc<Self>, id: Id, queue: &Arc<str>, outcome: Outcome) -> Request {
        Remote::ended(self, id, queue.clone(), outcome)
    }

    /// Sees to it that whatever the host sends from now on is read at once.
    pub fn keep_reading(self: &Arc<Self>) -> Result<()> {
        let mut reader = self.reader.lock();
        if reader.is_none() && !self.is_lost.load(SeqCst) {
            self.services.timers.start()?;
            let this = self.clone();
            let read = move || this.read_until(Time::NEVER, || false);
            let thread = os::spawn_thread("tymeac-uplink", SMALL_STACK, read);
            *reader = Some(thread.map_err(|cause| Error::exhausted("a thread", cause))?);
        }
        Ok(())
    }

    /// Waits for the callbacks of the requests that have ended in the host by now.
    pub fn run_due_callbacks(self: &Arc<Self>) {
        let has_listened = self.reader.lock().is_some();
        if has_listened && self.put(Question::Ping).is_ok() {
            while !self.services.callbacks.wind_down() {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }

    pub(super) fn put(self: &Arc<Self>, question: Question) -> Result<Reply> {
        self.put_with(question, &Uninterrupted)
    }

    /// A prompt reply is waited for without `patience`, which may cost as much.
    fn put_with(self: &Arc<Self>, question: Question, patience: &dyn Patience) -> Result<Reply> {
        let number = self.next_number();
        self.send(&Up::Question(number, question))?;
        let is_answered =
            || self.pending.lock().replies.contains_key(&number) || self.is_lost.load(SeqCst);
        let has_come = || {
            self.collect();
            is_answered()
        };
        let nap = &mut |until| {
            self.read_until(until, is_answered);
            is_answered()
        };
        let sleep = || patience.wait(Time::NEVER, nap);
        let waited = with_spinner(|spinner| spinner.wait_for_descriptor(has_come, sleep));
        let mut pending = self.pending.lock();
        let reply = pending.replies.remove(&number);
        match waited {
            Some(Err(interruption)) => {
                if reply.is_none() {
                    pending.abandoned.insert(number);
                }
                drop(pending);
                // A lost connection ends the wait too.
                let _ = self.send(&Up::Withdraw(number));
                Err(interruption)
            }
            _ => reply.unwrap_or_else(|| Err(self.lost())),
        }
    }

    /// It is a question, so that a notification that follows it cannot go to the request.
    pub(super) fn forget(self: &Arc<Self>, request: Handle) {
        // A lost connection has made the host let go too.
        let _ = self.put(Question::LetGo(request));
        let ticket = self.pending.lock().requests.remove(&request);
        // Its sinks may refer to it.
        ticket.map(|ticket| ticket.publish(Err(Error::let_go())));
    }

    pub(super) fn next_number(&self) -> u64 {
        self.issued.fetch_add(1, Relaxed)
    }

    pub(super) fn send(self: &Arc<Self>, message: &Up) -> Result<()> {
        if self.services.are_forked() {
            return Err(Error::forked());
        }
        let frame = wire::encode(message);
        let _sending = self.sending.lock();
        let stream = self.stream.load_full().ok_or_else(|| self.lost())?;
        let mut rest = &frame[..];
        loop {
            rest = &rest[stream.send_some(rest).map_err(|_| self.lost())?..];
            if rest.is_empty() {
                return Ok(());
            }
            // The other end may read no more until this one has.
            os::wait_for_any(&[], Some(stream.as_fd()), Time::now() + READ_MEANWHILE);
            self.collect();
        }
    }

    /// Reads what has arrived, unless another thread is at it.
    pub(super) fn collect(self: &Arc<Self>) {
        self.as_reader(|_| ());
    }

    pub(super) fn read_until(self: &Arc<Self>, deadline: Time, is_done: impl Fn() -> bool) {
        let is_over = || is_done() || self.is_lost.load(SeqCst);
        while !is_over() && !deadline.has_passed() {
            let has_read = self.as_reader(|stream| {
                // Asked again as the reader: until now another may have delivered.
                if !is_over() {
                    os::wait_readable([stream.as_fd()], deadline);
                }
            });
            if !has_read {
                self.turn.wait_until(deadline, || is_over() || !self.is_read.load(SeqCst));
            }
        }
    }

    /// Calls `first` and then reads. False if another thread is the reader.
    fn as_reader(self: &Arc<Self>, first: impl FnOnce(&Stream)) -> bool {
        if self.is_read.load(SeqCst) || self.is_read.swap(true, SeqCst) {
            return false;
        }
        let read = |stream: Arc<Stream>| {
            first(&stream);
            self.inbox.lock().read(&stream, |message| self.deliver(message))
        };
        if self.stream.load_full().map(read).is_some_and(|it| it.is_err()) {
            self.stream.store(None);
            self.is_lost.store(true, SeqCst);
            let requests = std::mem::take(&mut self.pending.lock().requests);
            requests.into_values().for_each(|ticket| _ = ticket.publish(Err(self.lost())));
        }
        self.is_read.store(false, SeqCst);
        self.turn.notify();
        true
    }

    fn deliver(self: &Arc<Self>, message: Down) {
        match message {
            Down::Answer(number, answer) => {
                self.pending.lock().hear(number, answer.map(Reply::Answer));
            }
            Down::Accepted(number, accepted) => {
                let mut pending = self.pending.lock();
                let request = Remote::accepted(self, number, accepted, &mut pending.requests);
                pending.hear(number, Ok(Reply::Request(request)));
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
