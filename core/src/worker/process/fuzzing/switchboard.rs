//! The port behind the puppets' uplinks. It leads to their own queue, and to a real scheduler.

use std::any::Any;
use std::sync::{Arc, OnceLock, Weak};

use crate::port::{Answer, Command, Errand, Port};
use crate::queue::Queue;
use crate::request::Role;
use crate::*;

#[derive(Default)]
pub struct Switchboard {
    pub rigged: Arc<OnceLock<Weak<Queue>>>,
    /// Started on first use. The request is the way to its port.
    scheduler: OnceLock<(Request, Scheduler)>,
}

impl Switchboard {
    fn port(&self) -> &dyn Port {
        let (request, _) = self.scheduler.get_or_init(|| start().unwrap());
        let queue: &Queue = (request.home() as &dyn Any).downcast_ref().unwrap();
        &*queue.commons().port
    }
}

fn start() -> Result<(Request, Scheduler)> {
    let scheduler = Scheduler::new(None, Some(""), Echo)?;
    for queue in ["echo", "paused"] {
        scheduler.add_queue(queue, Isolation::Thread(Arc::new(Echo)), &[])?;
    }
    scheduler.add_function("both", &["echo", "paused"], &[], &[])?;
    scheduler.start()?;
    scheduler.set_paused("paused", true)?;
    let (function, options) = (scheduler.lookup("paused")?, CallOptions::default());
    let request = function.submit(|_| Ok(Payload::default()), &options, &Uninterrupted)?;
    request.cancel(false)?;
    Ok((request, scheduler))
}

impl Port for Switchboard {
    fn ask(&self, address: &str, command: Command) -> Result<Answer> {
        match &command {
            // A worker may well ask for thousands of threads, but the fuzzer has no time for that.
            Command::Set { options, .. } if options.iter().any(|it| it.0 == "min_workers") => {
                Ok(Answer::Done)
            }
            _ => self.port().ask(address, command),
        }
    }

    fn begin(&self, address: &str, errand: Errand) -> Result<Request> {
        match errand {
            Errand::Submit { function, input, .. } if function == "rigged" => {
                let queue = self.rigged.get().and_then(Weak::upgrade).unwrap();
                let settings = queue.settings();
                let serial = queue.reserve(1, &settings)?;
                let serial = serial.ok_or_else(|| Error::new(Status::WaitListFull, ""))?;
                let (request, ticket) = queue.record(serial, input, Role::Ordinary);
                queue.enter(ticket, 1, &settings);
                Ok(request)
            }
            errand => self.port().begin(address, errand),
        }
    }
}

/// It fails on an input of one byte, so that posts can stall.
pub struct Echo;

impl Binding for Echo {
    fn announce(&self, _: &crate::services::Event) {}
}

impl Handler for Echo {
    fn binding(&self) -> Arc<dyn Binding> {
        Arc::new(Self)
    }

    fn open(&self, _: &Job<'_>) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(Self))
    }
}

impl Session for Echo {
    fn run(&mut self, job: &Job<'_>, outcome: &mut Outcome) {
        *outcome = match job.input() {
            [_] => Err(Error::new(Status::Failed, "one byte")),
            input => Payload::copy_of(input),
        };
    }

    fn close(self: Box<Self>) {}
}
