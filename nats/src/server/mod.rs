//! Answering for a scheduler's functions, on a thread of its own.
//!
//! NATS gives each request to any one server of a queue group, busy or not. `sharing` makes up for
//! that, so a request waits only while no server has room for it.

mod book;
mod durable;
mod order;
mod sharing;
mod station;

use std::io::{self, Write};
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use async_nats::client::traits::Publisher;
use async_nats::message::OutboundMessage;
use async_nats::{Client, Event, Message, Subscriber};
use futures_util::StreamExt;
use order::Order;
use station::Station;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{JoinSet, LocalSet, spawn_local};
use tokio::time::{sleep, timeout};
use tymeac_core::{Remote, Result, Scheduler, printable};

use crate::connection::{self, lost, synchronise, unsent};
use crate::outcome::failure;

const QUEUE_GROUP: &str = "tymeac";
/// For what the broker has sent before it hears that no more is wanted.
const STRAGGLERS: Duration = Duration::from_millis(250);
/// How long each step of leaving waits for a broker that may be gone.
const FAREWELL: Duration = Duration::from_secs(3);

/// Dropping it sends the last replies, so shut the scheduler down first.
pub struct Server {
    /// A message has the thread withdraw, and dropping this has it end.
    steps: Option<UnboundedSender<()>>,
    done: mpsc::Receiver<Result<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// Returns once the `functions` of this named scheduler can be called.
    pub fn start(scheduler: Arc<Scheduler>, functions: Vec<String>, url: &str) -> Result<Self> {
        let (runtime, url) = (connection::runtime()?, url.to_owned());
        let (steps, steps_to_take) = unbounded_channel();
        let (report, done) = mpsc::channel();
        let serve = move || {
            let served = serve(&scheduler, &functions, &url, steps_to_take, &report);
            let _ = report.send(LocalSet::new().block_on(&runtime, served));
        };
        let thread = Some(connection::spawn_thread(serve)?);
        let server = Self { steps: Some(steps), done, thread };
        server.done.recv().expect("it reports first").map(|()| server)
    }

    /// Returns once it takes no more requests, and has those that were on their way.
    pub fn withdraw(&self) {
        self.steps.iter().for_each(|steps| _ = steps.send(()));
        let _ = self.done.recv();
    }

    /// Whether any request is still waiting for room in a scheduler of this process.
    pub fn is_holding() -> bool {
        book::HELD_BYTES.load(Relaxed) > 0
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.steps = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn log(news: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "tymeac: {}", printable(&news.to_string()));
}

/// For both connections. Each try to reconnect fails in the same words.
fn hear(event: Event) {
    static LAST: Mutex<Option<Event>> = Mutex::new(None);
    let last = LAST.lock().expect("no holder panics").replace(event.clone());
    if last.as_ref() != Some(&event) && !matches!(event, Event::Draining | Event::Closed) {
        log(format_args!("NATS: {event}"));
    }
}

async fn serve(
    scheduler: &Scheduler,
    functions: &[String],
    url: &str,
    mut steps: UnboundedReceiver<()>,
    report: &mpsc::Sender<Result<()>>,
) -> Result<()> {
    let name = scheduler.name().unwrap_or_default();
    let targets = functions.iter().map(|function| Remote::target(name, function));
    let targets = targets.collect::<Result<Vec<_>>>()?;
    let connect =
        |purpose| connection::connect(url, Path::new(""), format!("tymeac {name} {purpose}"), hear);
    let client = connect("replies").await?;
    let intake = connect("requests").await?;
    let (outbox, to_send) = unbounded_channel();
    spawn_local(send(client.clone(), to_send));

    let (mut stations, mut receivers) = (Vec::new(), JoinSet::new());
    for (function, target) in functions.iter().zip(targets) {
        let station = Station::open(scheduler, function, &target, client.clone(), outbox.clone())?;
        if station.is_durable {
            receivers
                .spawn_local(durable::pull(station.clone(), durable::consumer(&station).await?));
        }
        let subscribed = subscribe(&station, &intake, &mut receivers).await;
        subscribed.map_err(|cause| lost("cannot subscribe", cause))?;
        stations.push(station);
    }
    tokio::join!(synchronise(&intake), synchronise(&client));
    stations.iter().for_each(|station| station.greet_peers());
    let _ = report.send(Ok(()));

    steps.recv().await;
    stations.iter().for_each(|station| station.stop_helping());
    let _ = timeout(FAREWELL, tokio::spawn(drain(intake))).await;
    let _ = timeout(FAREWELL, receivers.join_all()).await;
    stations.iter().for_each(|station| station.admit_all(true));
    let _ = report.send(Ok(()));

    while steps.recv().await.is_some() {}
    let last_replies = async {
        stations.iter().for_each(|station| station.admit_all(false));
        while !stations.iter().all(|station| station.is_empty()) {
            sleep(Duration::from_millis(1)).await;
        }
        // When this comes back, the broker has all that went before it.
        let (subject, payload) = (client.new_inbox(), Default::default());
        let mut echo = client.subscribe(subject.clone()).await.ok()?;
        outbox
            .send(OutboundMessage { subject: subject.into(), payload, reply: None, headers: None })
            .ok()?;
        echo.next().await
    };
    let _ = timeout(FAREWELL, last_replies).await;
    Ok(())
}

/// Whatever brings work comes by `intake`.
async fn subscribe(
    station: &Rc<Station>,
    intake: &Client,
    receivers: &mut JoinSet<()>,
) -> Result<(), async_nats::SubscribeError> {
    let each = |messages: Subscriber, action: fn(&Rc<Station>, Message)| {
        let station = station.clone();
        async move { messages.for_each(async |message| action(&station, message)).await }
    };
    let (subjects, client) = (&station.subjects, &station.client);
    let calls = intake.queue_subscribe(subjects.calls.clone(), QUEUE_GROUP.into()).await?;
    receivers.spawn_local(each(calls, |station, message| station.receive(Order::called(message))));
    receivers
        .spawn_local(each(intake.subscribe(station.peers.door.clone()).await?, Station::take_over));
    spawn_local(each(client.subscribe(subjects.cancels.clone()).await?, |it, message| {
        spawn_local(it.clone().cancel(message));
    }));
    spawn_local(each(client.subscribe(subjects.backlogs.clone()).await?, |it, message| {
        it.hear_of_backlog(message)
    }));
    spawn_local(each(client.subscribe(station.peers.offers.clone()).await?, Station::hand_over));
    Ok(())
}

/// The client forgets a draining subscription the next time that it looks at its socket, without
/// waiting for the broker to agree. So nothing else uses this connection, and nothing may run
/// until the broker has had time to send the rest. It must be a task of the runtime's own, whose turn
/// then comes before the client's.
async fn drain(intake: Client) {
    if intake.drain().await.is_ok() && intake.flush().await.is_ok() {
        thread::sleep(STRAGGLERS);
    }
}

async fn send(client: Client, mut messages: UnboundedReceiver<OutboundMessage>) {
    while let Some(message) = messages.recv().await {
        let (subject, size) = (message.subject.clone(), message.payload.len());
        if let Err(cause) = client.publish_message(message).await {
            let (headers, body) = failure(&unsent(&client, "output", size, &cause));
            let _ = client.publish_with_headers(subject, headers, body).await;
        }
    }
}
