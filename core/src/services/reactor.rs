//! The thread that answers doorbells and templates when no caller is there to do it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use super::SMALL_STACK;
use crate::os::{self, Doorbell, Poller, Thread};
use crate::sync::Mutex;

/// The token of the doorbell that ends the thread.
const STOP: u64 = u64::MAX;

#[derive(Default)]
pub struct Reactor(Mutex<Option<(Arc<Shared>, Thread)>>);

struct Shared {
    poller: Poller,
    stop: Doorbell,
    actions: Mutex<Vec<Arc<dyn Fn() + Send + Sync>>>,
}

/// Names an action of the reactor's.
#[derive(Clone, Copy)]
pub struct Token(u64);

impl Reactor {
    /// Keeps `action`, which is brief and runs no user code, until the reactor stops.
    pub fn register(&self, action: impl Fn() + Send + Sync + 'static) -> io::Result<Token> {
        let shared = self.start()?;
        let mut actions = shared.actions.lock();
        actions.push(Arc::new(action));
        Ok(Token(actions.len() as u64 - 1))
    }

    /// Runs an action whenever something is written to `fd`, or it ends.
    pub fn watch(&self, fd: BorrowedFd<'_>, action: Token) -> io::Result<()> {
        self.start()?.poller.watch(fd, action.0)
    }

    pub fn stop(&self) {
        let running = self.0.lock().take();
        if let Some((shared, thread)) = running {
            shared.stop.ring();
            let _ = thread.join();
        }
    }

    fn start(&self) -> io::Result<Arc<Shared>> {
        let mut running = self.0.lock();
        if let Some((shared, _)) = &*running {
            return Ok(shared.clone());
        }
        let (poller, stop) = (Poller::new()?, Doorbell::new()?);
        poller.watch(stop.as_fd(), STOP)?;
        let shared = Arc::new(Shared { poller, stop, actions: Mutex::default() });
        let served = shared.clone();
        let thread = os::spawn_thread("tymeac-pump", SMALL_STACK, move || served.serve())?;
        *running = Some((shared.clone(), thread));
        Ok(shared)
    }
}

impl Shared {
    fn serve(&self) {
        let mut stopped = false;
        while !stopped {
            self.poller.wait(|token| {
                if token == STOP {
                    stopped = true;
                } else {
                    let action = self.actions.lock()[token as usize].clone();
                    action();
                }
            });
        }
    }
}
