//! The thread that answers doorbells, templates and uplinks when no caller is there to do it.

use std::cell::Cell;
use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Weak};

use super::{IS_SERVICE, SMALL_STACK};
use crate::os::{self, Doorbell, Poller, Thread, Time};
use crate::sync::{Mutex, Spinner};

/// The token of the doorbell that ends the thread.
const STOP: u64 = 0;

thread_local! {
    static EXPECTS_MORE: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub struct Reactor(Mutex<Option<(Arc<Shared>, Thread)>>);

struct Shared {
    poller: Poller,
    stop: Doorbell,
    actions: Mutex<Actions>,
}

#[derive(Default)]
struct Actions {
    by_token: HashMap<u64, Arc<dyn Fn() + Send + Sync>>,
    issued: u64,
}

/// The reactor keeps an action for as long as this lives.
pub struct Watched {
    reactor: Weak<Shared>,
    token: u64,
    for_input: bool,
}

impl Reactor {
    /// Runs `action`, which is brief and runs no user code, whenever something is written to `fd`,
    /// or it ends.
    pub fn watch(
        &self,
        fd: BorrowedFd<'_>,
        action: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<Watched> {
        self.watch_if(fd, true, action)
    }

    /// Unless it is `for_input`, only [`Watched::for_room`] has the action run.
    pub fn watch_if(
        &self,
        fd: BorrowedFd<'_>,
        for_input: bool,
        action: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<Watched> {
        let shared = self.start()?;
        let mut actions = shared.actions.lock();
        actions.issued += 1;
        let token = actions.issued;
        shared.poller.watch(fd, token, for_input)?;
        actions.by_token.insert(token, Arc::new(action));
        Ok(Watched { reactor: Arc::downgrade(&shared), token, for_input })
    }

    /// For an action: another is likely to follow soon, so the thread had better stay awake.
    pub fn expect_more() {
        EXPECTS_MORE.set(true);
    }

    pub fn stop(&self) {
        let running = self.0.lock().take();
        if let Some((shared, thread)) = running {
            shared.stop.ring();
            thread.join();
        }
    }

    fn start(&self) -> io::Result<Arc<Shared>> {
        let mut running = self.0.lock();
        if let Some((shared, _)) = &*running {
            return Ok(shared.clone());
        }
        let (poller, stop) = (Poller::new()?, Doorbell::new()?);
        poller.watch(stop.as_fd(), STOP, true)?;
        let shared = Arc::new(Shared { poller, stop, actions: Mutex::default() });
        let served = shared.clone();
        let thread = os::spawn_thread("tymeac-pump", SMALL_STACK, move || served.serve())?;
        *running = Some((shared.clone(), thread));
        Ok(shared)
    }
}

impl Shared {
    fn serve(&self) {
        IS_SERVICE.set(true);
        let (stopped, spinner) = (Cell::new(false), Spinner::new());
        let poll = |deadline| {
            self.poller.wait(deadline, |token| {
                stopped.set(stopped.get() || token == STOP);
                let action = self.actions.lock().by_token.get(&token).cloned();
                action.inspect(|action| action());
            })
        };
        while !stopped.get() {
            if EXPECTS_MORE.replace(false) {
                spinner.wait_for_descriptor(|| poll(Time::PAST), || poll(Time::NEVER));
            } else {
                poll(Time::NEVER);
            }
        }
    }
}

impl Watched {
    /// Says whether the action also runs when there is room to write to `fd`, the one it watches.
    /// If that is wanted and there is room now, it runs soon.
    pub fn for_room(&self, fd: BorrowedFd<'_>, is_wanted: bool) {
        if let Some(reactor) = self.reactor.upgrade() {
            // It fails only for a descriptor that is not watched.
            let _ = reactor.poller.watch_for_room(fd, self.token, self.for_input, is_wanted);
        }
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        if let Some(reactor) = self.reactor.upgrade() {
            let action = reactor.actions.lock().by_token.remove(&self.token);
            drop(action);
        }
    }
}
