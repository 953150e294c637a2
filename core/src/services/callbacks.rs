//! The pool that runs completion callbacks: one thread, and more while callbacks block.

use std::cell::Cell;
use std::collections::VecDeque;
use std::path::Path;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use super::{Event, Timers};
use crate::error::{Error, Result};
use crate::os::{self, Thread, Time};
use crate::sync::{self, Mutex, Patience, Uninterrupted};

/// When no callback has begun for this long, the running ones are taken to be blocked.
const BLOCKED: Duration = Duration::from_millis(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const STACK: usize = 8 << 20;

pub type Callback = Box<dyn FnOnce() + Send>;

/// What a binding does on the threads that run its code.
pub trait Binding: Send + Sync {
    /// It is called on the callback pool.
    fn announce(&self, event: &Event);

    /// For an operator: gives a queue of the scheduler at `address` new code.
    fn reload(&self, _address: &str, _queue: &str, _library: Option<&Path>) -> Result<()> {
        Err(Error::invalid("its host cannot reload it"))
    }

    /// For an operator: where a thread of the host is, by its `pthread_t`, if the binding can tell.
    fn stack_of(&self, _thread: u64) -> Option<String> {
        None
    }

    /// Handles what a worker process gave to [`log_to_host`](crate::log_to_host).
    fn log(&self, _record: &[u8]) {}

    /// For a client's thread that waits for a prompt answer: as [`Patience::wait`].
    fn wait(&self, deadline: Time, nap: &mut (dyn FnMut(Time) -> bool + Send)) -> Result<bool> {
        Uninterrupted.wait(deadline, nap)
    }

    /// Runs a thread's whole life, for a binding that must prepare the thread first.
    fn enter(&self, life: &mut dyn FnMut()) {
        life();
    }

    /// Calls `wait`, which blocks until there is a callback. The place to let go of an interpreter.
    fn while_waiting(&self, wait: &mut (dyn FnMut() + Send)) {
        wait();
    }
}

pub struct Callbacks {
    pub binding: Arc<dyn Binding>,
    pool: Mutex<Pool>,
    work: sync::Event,
    timers: Arc<Timers>,
}

#[derive(Default)]
struct Pool {
    waiting: VecDeque<Callback>,
    begun: u64,
    threads: Vec<Thread>,
    alive: usize,
    busy: usize,
    is_watched: bool,
    stopping: bool,
}

thread_local! {
    static MEMBER_OF: Cell<*const Callbacks> = const { Cell::new(ptr::null()) };
}

impl Callbacks {
    pub fn new(timers: Arc<Timers>, binding: Arc<dyn Binding>) -> Arc<Self> {
        Arc::new(Self { binding, pool: Mutex::default(), work: sync::Event::default(), timers })
    }

    pub fn run(self: &Arc<Self>, callback: Callback) {
        let mut pool = self.pool.lock();
        pool.waiting.push_back(callback);
        if pool.alive == 0 {
            self.add_thread(&mut pool);
        }
        self.watch(&mut pool);
        // A thread that is running callbacks will come to this one, which keeps them in order.
        let must_wake = pool.busy == 0 && pool.waiting.len() == 1;
        drop(pool);
        if must_wake {
            self.work.notify();
        }
    }

    pub fn announce(self: &Arc<Self>, event: Event) {
        let binding = self.binding.clone();
        self.run(Box::new(move || binding.announce(&event)));
    }

    /// For a callback that is not the binding's own code, and must not hold its interpreter.
    pub fn outside_binding(&self, action: &mut (dyn FnMut() + Send)) {
        if self.include_this_thread() { self.binding.while_waiting(action) } else { action() }
    }

    pub fn include_this_thread(&self) -> bool {
        ptr::eq(MEMBER_OF.get(), self)
    }

    /// Lets the threads end once nothing is waiting. Returns true when all have, this one aside.
    pub fn wind_down(&self) -> bool {
        let mut pool = self.pool.lock();
        pool.stopping = true;
        self.work.notify();
        let own = usize::from(self.include_this_thread());
        if pool.alive > own || !pool.waiting.is_empty() {
            return false;
        }
        let threads = std::mem::take(&mut pool.threads);
        drop(pool);
        threads.into_iter().filter(|thread| !thread.is_this_one()).for_each(Thread::join);
        true
    }

    /// If the system has no thread to give, the watch tries again.
    fn add_thread(self: &Arc<Self>, pool: &mut Pool) {
        pool.threads.retain_mut(|thread| !thread.has_ended());
        let callbacks = self.clone();
        let life = move || callbacks.binding.enter(&mut || callbacks.serve());
        if let Ok(thread) = os::spawn_thread("tymeac-callback", STACK, life) {
            pool.threads.push(thread);
            pool.alive += 1;
        }
    }

    /// While callbacks wait behind others, checks that they get their turn.
    fn watch(self: &Arc<Self>, pool: &mut Pool) {
        let unserved = pool.waiting.len() + pool.busy > pool.alive.min(1);
        if pool.is_watched || pool.waiting.is_empty() || !unserved {
            return;
        }
        pool.is_watched = true;
        let (callbacks, begun) = (self.clone(), pool.begun);
        self.timers.at(Time::now() + BLOCKED, move || {
            let mut pool = callbacks.pool.lock();
            pool.is_watched = false;
            if pool.begun == begun && pool.busy == pool.alive && !pool.waiting.is_empty() {
                callbacks.add_thread(&mut pool);
            }
            callbacks.work.notify();
            callbacks.watch(&mut pool);
        });
    }

    fn serve(&self) {
        MEMBER_OF.set(self);
        let mut pool = self.pool.lock();
        let mut timed_out = false;
        loop {
            if let Some(callback) = pool.waiting.pop_front() {
                pool.begun += 1;
                pool.busy += 1;
                drop(pool);
                let epoch = os::fork_epoch();
                callback();
                os::process::exit_if_forked_since(epoch);
                pool = self.pool.lock();
                pool.busy -= 1;
                timed_out = false;
            } else if pool.stopping || timed_out {
                pool.alive -= 1;
                return;
            } else {
                drop(pool);
                self.binding.while_waiting(&mut || {
                    timed_out = !self.work.wait_until(Time::now() + IDLE_TIMEOUT, || {
                        let pool = self.pool.lock();
                        pool.stopping || !pool.waiting.is_empty()
                    });
                });
                pool = self.pool.lock();
            }
        }
    }
}
