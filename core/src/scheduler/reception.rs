//! The socket of a named scheduler, and the threads that serve its clients.
//!
//! Each client has a thread, so one that is slow, or asks for something slow, holds up nothing else.
//! A thread that is about to wait first hands the client's other questions to a new one.

use std::cell::Cell;
use std::collections::{HashSet, VecDeque};
use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::original::Original;
use crate::error::{Error, Result, Status};
use crate::os::local::Listener;
use crate::os::{self, Stream, Thread, Time};
use crate::port::{Answer, Command, Errand, Line, Message, Port, directory};
use crate::request::Request;
use crate::services::{Alarm, SMALL_STACK, Services, Watched, weakly};
use crate::sync::{Mutex, Patience, poll};

const MAX_THREADS: usize = 1024;
/// How long clients get to read their last outcomes.
const COURTESY: Duration = Duration::from_secs(1);
/// How often a thread that waits for a client looks whether that still wants it to.
const LOOK: Duration = Duration::from_millis(20);

pub struct Reception {
    this: Weak<Self>,
    name: String,
    scheduler: Weak<Original>,
    services: Arc<Services>,
    state: Mutex<State>,
    /// For clients that came when there was no descriptor, of whom nothing tells again.
    retry: Alarm,
}

#[derive(Default)]
struct State {
    /// `None` once it has closed.
    door: Option<(Watched, Listener)>,
    threads: Vec<(Thread, Weak<Visit>)>,
}

struct Visit {
    line: Arc<Line>,
    unanswered: Mutex<VecDeque<Message>>,
    /// The questions that threads are waiting on, unless the client has withdrawn them.
    awaited: Mutex<HashSet<u64>>,
}

impl Reception {
    pub fn open(
        name: &str,
        scheduler: Weak<Original>,
        services: &Arc<Services>,
    ) -> Result<Arc<Self>> {
        let reception = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            name: name.to_owned(),
            scheduler,
            services: services.clone(),
            state: Mutex::default(),
            retry: Alarm::new(&services.timers, weakly(this, Self::admit)),
        });
        let mut state = reception.state.lock();
        let door = directory::listen(name).and_then(|listener| {
            let admit = weakly(&reception.this, Self::admit);
            Ok((services.reactor.watch(listener.as_fd(), admit)?, listener))
        });
        let remedy = "a socket, which setting listen to false does without";
        state.door = Some(door.map_err(|cause| Error::exhausted(remedy, cause))?);
        drop(state);
        Ok(reception)
    }

    /// One that cannot be served is hung up on, and says so itself.
    fn admit(&self) {
        let next = || Some(self.state.lock().door.as_ref()?.1.accept());
        while let Some(accepted) = next() {
            match accepted {
                Ok(stream) => _ = stream.map(|it| self.receive(it)),
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => return,
                Err(_) => return self.retry.ring_by(Time::now() + LOOK),
            }
        }
    }

    fn receive(&self, stream: Stream) -> io::Result<()> {
        let line = Line::to_client(stream, &self.services)?;
        let (unanswered, awaited) = Default::default();
        self.attend(Arc::new(Visit { line: line.clone(), unanswered, awaited }))?;
        line.greet(&self.name)
    }

    fn attend(&self, visit: Arc<Visit>) -> io::Result<()> {
        let (mut state, watched) = (self.state.lock(), Arc::downgrade(&visit));
        state.threads.retain_mut(|(thread, _)| !thread.has_ended());
        let this = self.this.upgrade().filter(|_| state.door.is_some());
        let this =
            this.filter(|_| state.threads.len() < MAX_THREADS).ok_or(io::ErrorKind::Other)?;
        let (question, has_handed_over) = Default::default();
        let serve = move || Attendant { reception: this, visit, question, has_handed_over }.serve();
        state.threads.push((os::spawn_thread("tymeac-client", SMALL_STACK, serve)?, watched));
        Ok(())
    }

    /// Call it once nothing is left to end.
    pub fn close(&self, patience: &dyn Patience) -> Result<()> {
        self.state.lock().door = None;
        let visits = || {
            let state = self.state.lock();
            state.threads.iter().filter_map(|(_, visit)| visit.upgrade()).collect::<Vec<_>>()
        };
        poll(patience, Time::now() + COURTESY, || !visits().iter().any(|it| it.line.has_unsent()))?;
        visits().iter().for_each(|visit| visit.line.cut());
        let have_ended = || {
            let threads = &mut self.state.lock().threads;
            threads.retain_mut(|(thread, _)| !thread.has_ended());
            threads.is_empty()
        };
        poll(patience, Time::NEVER, have_ended).map(drop)
    }
}

/// One thread, at work for one client.
struct Attendant {
    reception: Arc<Reception>,
    visit: Arc<Visit>,
    /// The number of the one in hand.
    question: Cell<u64>,
    has_handed_over: Cell<bool>,
}

impl Attendant {
    fn serve(&self) {
        let Visit { line, unanswered, awaited } = &*self.visit;
        while !self.has_handed_over.get() {
            let next = unanswered.lock().pop_front();
            if let Some(message) = next {
                message.withdraws().map(|number| awaited.lock().remove(&number));
                let Some(number) = message.asks() else { continue };
                self.question.set(number);
                line.answer(message, self);
                awaited.lock().remove(&number);
            } else if let Some(messages) = line.receive() {
                unanswered.lock().extend(messages);
            } else {
                line.cut();
                return line.close();
            }
        }
    }

    fn scheduler(&self) -> Result<Arc<Original>> {
        self.reception.scheduler.upgrade().ok_or_else(Error::shut_down)
    }

    fn hand_over(&self) {
        if !self.has_handed_over.get() {
            self.visit.awaited.lock().insert(self.question.get());
            self.has_handed_over.set(self.reception.attend(self.visit.clone()).is_ok());
        }
    }
}

impl Patience for Attendant {
    fn wait(&self, deadline: Time, nap: &mut (dyn FnMut(Time) -> bool + Send)) -> Result<bool> {
        self.hand_over();
        while !nap(deadline.min(Time::now() + LOOK)) {
            if deadline.has_passed() {
                return Ok(false);
            }
            if self.visit.line.is_closed()
                || !self.visit.awaited.lock().contains(&self.question.get())
            {
                return Err(Error::new(Status::ConnectionLost, "the client has given up"));
            }
        }
        Ok(true)
    }
}

/// A client reaches this scheduler alone, whatever address it gives.
impl Port for Attendant {
    fn ask(&self, _: &str, command: Command) -> Result<Answer> {
        let scheduler = self.scheduler()?;
        match command {
            Command::Reload { queue, library } => {
                self.hand_over();
                let (binding, address) =
                    (&self.reception.services.callbacks.binding, &scheduler.identity.address);
                binding.reload(address, &queue, library.as_deref().map(AsRef::as_ref))?;
                Ok(Answer::Done)
            }
            Command::Shutdown(grace) => scheduler.shut_down_aside(grace).map(|()| Answer::Done),
            Command::Post { ref function, ref input, .. } if !input.is_encoded() => {
                scheduler.declarations()?.check_plain_input(function)?;
                scheduler.obey(command, self)
            }
            command => scheduler.obey(command, self),
        }
    }

    fn begin(&self, _: &str, errand: Errand) -> Result<Request> {
        let scheduler = self.scheduler()?;
        if let Errand::Submit { function, input, .. } | Errand::Delegate { function, input, .. } =
            &errand
            && !input.is_encoded()
        {
            scheduler.declarations()?.check_plain_input(function)?;
        }
        scheduler.begin(errand, self)
    }
}
