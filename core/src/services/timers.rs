//! Actions at set times. They run on one thread, so they are brief and run no user code.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use super::{IS_SERVICE, SMALL_STACK};
use crate::error::{Error, Result};
use crate::os::{self, Thread, Time};
use crate::sync::{Event, Mutex};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerKey {
    due: Time,
    number: u64,
}

#[derive(Default)]
pub struct Timers {
    agenda: Mutex<Agenda>,
    changed: Event,
}

#[derive(Default)]
struct Agenda {
    entries: BTreeMap<TimerKey, Box<dyn FnOnce() + Send>>,
    issued: u64,
    /// The thread looks at the entries again no later than this.
    next_look: Time,
    thread: Option<Thread>,
    stopped: bool,
}

impl Timers {
    /// Starts the thread. Done before the first entry is needed, so that adding one cannot fail.
    pub fn start(self: &Arc<Self>) -> Result<()> {
        let mut agenda = self.agenda.lock();
        if agenda.thread.is_none() && !agenda.stopped {
            let timers = self.clone();
            let thread = os::spawn_thread("tymeac-timers", SMALL_STACK, move || timers.serve());
            agenda.thread = Some(thread.map_err(|cause| Error::exhausted("a thread", cause))?);
        }
        Ok(())
    }

    pub fn at(&self, due: Time, action: impl FnOnce() + Send + 'static) -> TimerKey {
        let mut agenda = self.agenda.lock();
        agenda.issued += 1;
        let key = TimerKey { due, number: agenda.issued };
        if !agenda.stopped {
            agenda.entries.insert(key, Box::new(action));
        }
        if due < agenda.next_look {
            agenda.next_look = due;
            drop(agenda);
            self.changed.notify();
        }
        key
    }

    /// Has no effect on an action that has begun.
    pub fn cancel(&self, key: TimerKey) {
        let action = self.agenda.lock().entries.remove(&key);
        drop(action);
    }

    pub fn stop(&self) {
        let mut agenda = self.agenda.lock();
        agenda.stopped = true;
        agenda.next_look = Time::PAST;
        let (thread, entries) = (agenda.thread.take(), mem::take(&mut agenda.entries));
        drop((agenda, entries));
        self.changed.notify();
        thread.into_iter().for_each(Thread::join);
    }

    fn serve(&self) {
        IS_SERVICE.set(true);
        loop {
            let mut agenda = self.agenda.lock();
            if agenda.stopped {
                return;
            }
            let due = agenda.entries.first_key_value().map_or(Time::NEVER, |(key, _)| key.due);
            if due.has_passed() {
                let (_, action) = agenda.entries.pop_first().expect("one is due");
                drop(agenda);
                action();
            } else {
                agenda.next_look = due;
                drop(agenda);
                self.changed.wait_until(due, || self.agenda.lock().next_look < due);
            }
        }
    }
}
