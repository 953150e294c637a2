//! The requests that one worker has open, and its thread's work for them.
//!
//! A server says each second which requests it has in hand. One that is neither named nor answered for
//! [`SILENT_LOOKS`] is lost, whatever became of it, its server, the broker or the way between.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_nats::client::traits::Publisher;
use async_nats::connection::State;
use async_nats::jetstream::publish::PublishAck;
use async_nats::jetstream::response::Response;
use async_nats::message::OutboundMessage;
use async_nats::{Client, Event, Message, StatusCode, Subscriber};
use futures_util::StreamExt;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, timeout};
use tymeac_core::{
    Deferred, Dispatch, Error, JSON, Outcome, Payload, Remote, Result, Serial, Status, Time,
};

use crate::connection::{self, lost, unsent};
use crate::headers::PULSE;
use crate::outcome::{Reply, of_reply};
use crate::subjects::Subjects;

const LOOK: Duration = Duration::from_millis(250);
/// Looks are counted, not time, so that a caller which was suspended first reads what has come.
const SILENT_LOOKS: u32 = 16;
/// While replies are quick, the thread stays awake this long for the next, and for the next letter.
const SPIN: Duration = Duration::from_micros(250);
const AWAIT_BROKER: Duration = Duration::from_millis(10);

pub struct Correspondence {
    client: Client,
    subjects: Subjects,
    /// A reply comes to this and a number.
    inbox: String,
    pulses: String,
    open: Mutex<Open>,
    has_begun: Notify,
    was_quick: AtomicBool,
    /// The broker's last, such as a lack of permission.
    complaint: Arc<Mutex<String>>,
}

#[derive(Default)]
struct Open {
    issued: u64,
    requests: HashMap<u64, Sent>,
    numbers: HashMap<Serial, u64>,
}

struct Sent {
    job: Deferred,
    deadline: Time,
    is_json: bool,
    stores: bool,
    began: Time,
    silent_looks: u32,
}

/// With the number of its request, unless it is a cancel.
pub type Letter = (Option<u64>, OutboundMessage);

impl Open {
    fn take(&mut self, number: u64) -> Option<Sent> {
        self.requests.remove(&number).inspect(|sent| _ = self.numbers.remove(&sent.job.serial()))
    }
}

impl Correspondence {
    pub async fn open(Remote { url, target, folder }: &Remote) -> Result<(Arc<Self>, Subscriber)> {
        let complaint = Arc::<Mutex<String>>::default();
        let latest = complaint.clone();
        let hear = move |event| {
            if let Event::ServerError(error) = event {
                *latest.lock().expect("no holder panics") = format!(" (NATS last said: {error})");
            }
        };
        let client =
            connection::connect(url, folder, format!("tymeac caller of {target}"), hear).await?;
        let inbox = client.new_inbox() + ".";
        let replies = client
            .subscribe(format!("{inbox}*"))
            .await
            .map_err(|it| lost("cannot subscribe", it))?;
        let this = Self {
            client,
            subjects: Subjects::of(target),
            pulses: format!("{inbox}pulse"),
            inbox,
            open: Mutex::default(),
            has_begun: Notify::new(),
            was_quick: AtomicBool::new(false),
            complaint,
        };
        Ok((Arc::new(this), replies))
    }

    fn lock(&self) -> MutexGuard<'_, Open> {
        self.open.lock().expect("no holder panics")
    }

    fn reply_to(&self, number: u64) -> String {
        format!("{}{number}", self.inbox)
    }

    pub fn begin(
        &self,
        job: Deferred,
        dispatch: &Dispatch,
        is_json: bool,
        (mut headers, payload): Reply,
    ) -> Letter {
        let Dispatch { deadline, stores, .. } = *dispatch;
        let mut open = self.lock();
        open.issued += 1;
        let number = open.issued;
        open.numbers.insert(job.serial(), number);
        let began = Time::now();
        open.requests
            .insert(number, Sent { job, deadline, is_json, stores, began, silent_looks: 0 });
        drop(open);
        let subject = if stores { &self.subjects.posts } else { &self.subjects.calls }.clone();
        if !stores {
            headers.insert(PULSE, self.pulses.as_str());
        }
        let (reply, headers) = (Some(self.reply_to(number).into()), Some(headers));
        (Some(number), OutboundMessage { subject, payload, reply, headers })
    }

    /// For a job whose request has ended without it. A server has a clock of its own for a timeout.
    pub fn give_up(&self, job: Serial) -> Option<Letter> {
        let mut open = self.lock();
        let number = *open.numbers.get(&job)?;
        let sent = open.take(number)?;
        drop(open);
        let (subject, payload) = (self.subjects.cancels.clone(), self.reply_to(number).into());
        let cancel = OutboundMessage { subject, payload, reply: None, headers: None };
        (!sent.deadline.has_passed() && !sent.stores).then_some((None, cancel))
    }

    fn finish(&self, number: u64, outcome: impl FnOnce(&Sent) -> Outcome) {
        let Some(sent) = self.lock().take(number) else { return };
        self.was_quick.store(!(sent.began + 2 * SPIN).has_passed(), Relaxed);
        let outcome = outcome(&sent).map_err(|it| it.recast(it.status(), &self.subjects.target));
        sent.job.finish(outcome);
    }

    /// Until there can be no more letters.
    pub async fn run(&self, letters: UnboundedReceiver<Letter>, replies: Subscriber) {
        tokio::select! {
            biased;
            () = replies.for_each(async |message| self.receive(&message)) => {}
            () = self.send(letters) => {}
            () = self.watch() => {}
        }
        // For the last cancels.
        let _ = timeout(LOOK, self.client.flush()).await;
    }

    async fn send(&self, mut letters: UnboundedReceiver<Letter>) {
        while let Some((number, message)) = letters.recv().await {
            self.has_begun.notify_one();
            let is_open = |number| self.lock().requests.contains_key(&number);
            let is_connected = || self.client.connection_state() == State::Connected;
            // The client would keep it, and send it long after its caller had been told of the loss.
            while !is_connected() && number.is_some_and(is_open) {
                sleep(AWAIT_BROKER).await;
            }
            if !number.map_or_else(is_connected, is_open) {
                continue;
            }
            let size = message.payload.len();
            let sent = timeout(LOOK * SILENT_LOOKS, self.client.publish_message(message)).await;
            if let (Some(number), Ok(Err(cause))) = (number, sent) {
                self.finish(number, |_| Err(unsent(&self.client, "input", size, &cause)));
            }
            let until = if self.was_quick.load(Relaxed) { Time::now() + SPIN } else { Time::PAST };
            while letters.is_empty() && !until.has_passed() {
                tokio::task::yield_now().await;
                std::thread::yield_now();
            }
        }
    }

    fn receive(&self, message: &Message) {
        if let Some(number) =
            message.subject.strip_prefix(&self.inbox).and_then(|it| it.parse().ok())
        {
            return self.finish(number, |sent| outcome(message, sent));
        }
        let (named, mut open) = (String::from_utf8_lossy(&message.payload), self.lock());
        for number in named.lines().filter_map(|line| line.parse().ok()) {
            open.requests.entry(number).and_modify(|sent| sent.silent_looks = 0);
        }
    }

    async fn watch(&self) {
        loop {
            while self.lock().requests.is_empty() {
                self.has_begun.notified().await;
            }
            sleep(LOOK).await;
            let is_lost = |(number, sent): (&u64, &mut Sent)| {
                sent.silent_looks += 1;
                (sent.silent_looks > SILENT_LOOKS).then_some(*number)
            };
            let numbers: Vec<_> = self.lock().requests.iter_mut().filter_map(is_lost).collect();
            numbers.into_iter().for_each(|number| self.finish(number, |_| Err(self.silence())));
        }
    }

    fn silence(&self) -> Error {
        let cause = match self.client.connection_state() {
            State::Connected => "its server has fallen silent",
            _ => "the connection to NATS is lost",
        };
        let complaint = self.complaint.lock().expect("no holder panics");
        lost(cause, format_args!("the request may have run{complaint}"))
    }
}

fn outcome(message: &Message, sent: &Sent) -> Outcome {
    let unheard = |message| Err(Error::new(Status::NoWorker, message));
    match (message.status == Some(StatusCode::NO_RESPONDERS), sent.stores) {
        (true, false) => unheard("no server has this function; run `tymeac serve FILE --nats URL`"),
        (true, true) => unheard("no stream takes its posts; serve it once with durable = true"),
        (false, true) => match serde_json::from_slice(&message.payload) {
            Ok(Response::<PublishAck>::Ok(_)) => Ok(Payload::default()),
            Ok(Response::Err { error }) => Err(Error::new(
                Status::Overloaded,
                format_args!("JetStream refused the post: {error}"),
            )),
            Err(cause) => Err(lost("the answer is not JetStream's", cause)),
        },
        (false, false) if sent.is_json => {
            Payload::copy_as(&[&[JSON], of_reply(message)?].concat(), true)
        }
        (false, false) => Payload::copy_of(of_reply(message)?),
    }
}
