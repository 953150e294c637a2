//! The handler of a remote queue. It sends each job as a request, and defers it until the reply.

mod correspondence;

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use async_nats::HeaderMap;
use correspondence::{Correspondence, Letter};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tymeac_core::{
    Binding, Dispatch, Error, Event, Handler, JSON, Job, Outcome, Payload, Remote, Result, Serial,
    Session, Status, Time,
};

use crate::connection;
use crate::headers::{KEY, PRIORITY, TIMEOUT};
use crate::outcome::{json, with_parts};

/// Makes JSON of a binding's [encoded](Payload::is_encoded) value.
pub type AsJson = fn(&[u8]) -> Result<Vec<u8>>;

pub struct Courier {
    pub remote: Remote,
    /// For the outputs of the parts that a job comes after.
    pub as_json: Option<AsJson>,
}

impl Courier {
    pub fn new(remote: Remote) -> Self {
        Self { remote, as_json: None }
    }
}

/// Its workers run no code of the host's.
struct Unbound;

impl Binding for Unbound {
    fn announce(&self, _: &Event) {}
}

impl Handler for Courier {
    fn binding(&self) -> Arc<dyn Binding> {
        Arc::new(Unbound)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn open(&self, _: &Job<'_>) -> Result<Box<dyn Session + '_>> {
        let (runtime, remote) = (connection::runtime()?, self.remote.clone());
        let (letters, to_send) = unbounded_channel();
        let (report, opened) = mpsc::channel();
        let correspond = async move {
            match Correspondence::open(&remote).await {
                Ok((correspondence, replies)) => {
                    let _ = report.send(Ok(correspondence.clone()));
                    correspondence.run(to_send, replies).await;
                }
                Err(cause) => _ = report.send(Err(cause)),
            }
        };
        let thread = connection::spawn_thread(move || runtime.block_on(correspond))?;
        match opened.recv().expect("it reports first") {
            Ok(correspondence) => {
                Ok(Box::new(Run { courier: self, correspondence, letters, thread }))
            }
            Err(cause) => {
                let _ = thread.join();
                Err(cause)
            }
        }
    }
}

struct Run<'a> {
    courier: &'a Courier,
    correspondence: Arc<Correspondence>,
    letters: UnboundedSender<Letter>,
    thread: JoinHandle<()>,
}

impl Run<'_> {
    fn plain(&self, output: &Payload) -> Result<Vec<u8>> {
        match (output.is_encoded(), &*output.gather(), self.courier.as_json) {
            (false, plain, _) | (true, [JSON, plain @ ..], _) => Ok(plain.to_vec()),
            (true, encoded, Some(as_json)) => as_json(encoded),
            _ => Err(Error::invalid(
                "only a Python host can send a Python object on to a remote queue",
            )),
        }
    }

    fn send(&self, job: &Job<'_>) -> Result<()> {
        let dispatch = job.dispatch().expect("the queue is remote");
        let (mut headers, is_json) = (headers(dispatch), job.is_input_encoded());
        let mut body = match (is_json, &*job.gather_input()) {
            (false, plain) | (true, [JSON, plain @ ..]) => plain.to_vec(),
            _ => {
                return Err(Error::invalid(
                    "a remote queue takes bytes or JSON, and no other object",
                ));
            }
        };
        if !job.earlier().is_empty() {
            body = with_parts(body, job.earlier(), &mut headers, |it| self.plain(it))?;
        }
        let letter =
            self.correspondence.begin(job.defer()?, dispatch, is_json, (headers, body.into()));
        self.letters
            .send(letter)
            .map_err(|_| Error::new(Status::ConnectionLost, "its thread has ended"))
    }
}

fn headers(Dispatch { priority, deadline, key, stores }: &Dispatch) -> HeaderMap {
    let mut headers = HeaderMap::new();
    if let Some(priority) = priority {
        headers.insert(PRIORITY, priority.to_string());
    }
    // That of a durable post is for storing it.
    if *deadline != Time::NEVER && !stores {
        headers.insert(TIMEOUT, format!("{}us", deadline.since(Time::now()).as_micros()));
    }
    if let Some(key) = key {
        // A header would lose these, and two keys would then be one.
        let is_quoted = key.trim() != &**key || key.contains(['\r', '\n']) || key.starts_with('"');
        headers.insert(KEY, if is_quoted { json(key) } else { key.to_string() });
    }
    headers
}

impl Session for Run<'_> {
    fn run(&mut self, job: &Job<'_>, outcome: &mut Outcome) {
        *outcome = self.send(job).map(|()| Payload::default());
    }

    fn attend(&mut self, told: &[Serial]) {
        let cancels = told.iter().filter_map(|job| self.correspondence.give_up(*job));
        cancels.for_each(|cancel| _ = self.letters.send(cancel));
    }

    fn close(self: Box<Self>) {
        drop(self.letters);
        let _ = self.thread.join();
    }
}
