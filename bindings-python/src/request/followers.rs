//! Those who follow a request as they would a `Future`: its done-callbacks, and the waiters of
//! `concurrent.futures.wait` and `as_completed`.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString, PyTuple};

use super::RequestBase;
use crate::calling::{call, imported, or_unraisable};
use crate::coroutines;
use crate::errors::OrRaise;
use crate::gil::released;

type Request<'py> = Bound<'py, RequestBase>;

/// How long a request's reader waits for its callbacks: Python's switch interval.
const HEAD_START: Duration = Duration::from_millis(5);
/// For this much of that, it does not sleep.
const EAGERLY: Duration = Duration::from_micros(100);

/// How many callbacks have returned, and how many had when a reader last waited in vain. While these
/// are equal none waits, since the callbacks may be blocked by the reader itself.
static CALLED_BACK: AtomicU64 = AtomicU64::new(0);
static STALLED_AT: AtomicU64 = AtomicU64::new(u64::MAX);

thread_local! {
    /// Other callbacks may be in line behind what this thread is doing.
    static IS_FOLLOWING: Cell<bool> = const { Cell::new(false) };
}

fn as_follower<R>(action: impl FnOnce() -> R) -> R {
    let before = IS_FOLLOWING.replace(true);
    let result = action();
    IS_FOLLOWING.set(before);
    result
}

/// No Python code runs, and no object is dropped, while it is locked.
#[derive(Default)]
pub struct Followers(Mutex<State>);

#[derive(Default)]
struct State {
    /// They run one at a time and in order, on the thread that `is_calling_back`.
    callbacks: VecDeque<Py<PyAny>>,
    is_calling_back: bool,
    /// How many threads are trying to cancel it. If that succeeds, the callbacks are left to them.
    cancellers: usize,
    waiters: Vec<Py<PyAny>>,
    /// The request's end will be announced.
    is_watched: bool,
    /// How many have acquired `_condition`. Meanwhile `_state` stays as it is.
    holders: usize,
    /// Whether `_state` says that the request has ended.
    is_announced: bool,
}

/// Has `action` run on the callback pool when the request ends, or here if it has.
fn on_done(request: &Request<'_>, action: fn(&Request<'_>) -> PyResult<()>) -> PyResult<()> {
    let (py, ended) = (request.py(), request.clone().unbind());
    let job = coroutines::job_of_task(py)?.map(|(job, _)| job);
    let added = request.get().core()?.on_done(job, move |_| {
        or_unraisable(|py| action(&ended.into_bound(py)));
    });
    added.or_raise(py)
}

fn invoke(request: &Request<'_>, callback: Py<PyAny>) -> PyResult<()> {
    call(&request.getattr(intern!(request.py(), "_invoke"))?, (callback,)).map(drop)
}

pub fn add_callback(request: &Request<'_>, callback: Py<PyAny>) -> PyResult<()> {
    let py = request.py();
    // The one that `run_in_executor` adds needs no thread but that of its loop.
    let function = callback.bind(py);
    if function.is_instance_of::<PyFunction>()
        && function.getattr(intern!(py, "__name__"))?.is(intern!(py, "_call_set_state"))
        && call(imported!(py, "tymeac._awaiting", "chain")?, (request, &callback))?.is_truthy()?
    {
        return Ok(());
    }
    if request.get().done(py)? {
        return invoke(request, callback);
    }
    request.get().followers().state().callbacks.push_back(callback);
    on_done(request, |request| {
        request.get().followers().call_back(request, false);
        Ok(())
    })
}

impl Followers {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// If `cancel` ends the request, this thread runs the callbacks. It runs no others, since its
    /// caller may hold a lock that they take.
    pub fn calling_back_here<R>(
        &self,
        request: &Request<'_>,
        cancel: impl FnOnce() -> PyResult<R>,
    ) -> PyResult<R> {
        let core = request.get().core()?;
        if core.outcome().is_some() {
            return cancel();
        }
        self.state().cancellers += 1;
        let result = cancel();
        self.state().cancellers -= 1;
        if core.is_cancelled() {
            self.call_back(request, true);
        }
        result
    }

    /// For a request that has ended.
    fn call_back(&self, request: &Request<'_>, is_canceller: bool) {
        let mut state = self.state();
        let is_cancelled = || request.get().core().is_ok_and(|core| core.is_cancelled());
        if state.is_calling_back || (!is_canceller && state.cancellers > 0 && is_cancelled()) {
            return;
        }
        state.is_calling_back = true;
        while let Some(callback) = state.callbacks.pop_front() {
            drop(state);
            let called = as_follower(|| invoke(request, callback));
            called.unwrap_or_else(|it| it.write_unraisable(request.py(), None));
            CALLED_BACK.fetch_add(1, Relaxed);
            state = self.state();
        }
        state.is_calling_back = false;
    }

    /// For a request that has ended. A standard future's callbacks run before its waiter has the GIL
    /// again, unless they are slow, and programs count on that.
    pub fn let_callbacks_run(&self, py: Python<'_>) {
        let is_behind = || {
            let state = self.state();
            state.is_calling_back || !state.callbacks.is_empty()
        };
        if !is_behind()
            || IS_FOLLOWING.get()
            || STALLED_AT.load(Relaxed) == CALLED_BACK.load(Relaxed)
        {
            return;
        }
        released(py, || {
            let began = Instant::now();
            while is_behind() {
                match began.elapsed() {
                    waited if waited < EAGERLY => thread::yield_now(),
                    waited if waited < HEAD_START => thread::sleep(EAGERLY),
                    _ => return STALLED_AT.store(CALLED_BACK.load(Relaxed), Relaxed),
                }
            }
        });
    }
}

/// Makes `_state` say so if the request has ended, and tells the waiters. While `_condition` is
/// held, that is left to the last holder.
fn announce(request: &Request<'_>) -> PyResult<()> {
    let (py, this) = (request.py(), request.get());
    if this.core()?.outcome().is_none() {
        return Ok(());
    }
    this.followers().let_callbacks_run(py);
    let mut state = this.followers().state();
    if state.holders > 0 {
        return Ok(());
    }
    state.is_announced = true;
    let waiters = std::mem::take(&mut state.waiters);
    drop(state);
    for waiter in waiters {
        let news = match this.cancelled()? {
            true => intern!(py, "add_cancelled"),
            false if this.read(py)?.is_ok() => intern!(py, "add_result"),
            false => intern!(py, "add_exception"),
        };
        call(&waiter.into_bound(py).getattr(news)?, (request,))?;
    }
    Ok(())
}

pub fn state<'py>(request: &Request<'py>) -> PyResult<&'py Bound<'py, PyString>> {
    let py = request.py();
    announce(request)?;
    let is_announced = request.get().followers().state().is_announced;
    Ok(match is_announced {
        false => intern!(py, "PENDING"),
        true if request.get().cancelled()? => intern!(py, "CANCELLED_AND_NOTIFIED"),
        true => intern!(py, "FINISHED"),
    })
}

/// A request's `_condition` and its `_waiters`. Acquiring it never blocks.
#[pyclass(frozen, module = "tymeac._native")]
pub struct Mirror(pub Py<RequestBase>);

#[pymethods]
impl Mirror {
    fn acquire(&self, py: Python<'_>) -> PyResult<()> {
        // Whoever reads the state takes this first, and must not find it behind `done()`.
        if self.0.get().done(py)? {
            announce(self.0.bind(py))?;
        }
        self.0.get().followers().state().holders += 1;
        Ok(())
    }

    fn release(&self, py: Python<'_>) -> PyResult<()> {
        let mut state = self.0.get().followers().state();
        state.holders = state.holders.saturating_sub(1);
        drop(state);
        announce(self.0.bind(py))
    }

    fn __enter__(&self, py: Python<'_>) -> PyResult<()> {
        self.acquire(py)
    }

    #[pyo3(signature = (*_error))]
    fn __exit__(&self, py: Python<'_>, _error: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.release(py)
    }

    fn append(&self, py: Python<'_>, waiter: &Bound<'_, PyAny>) -> PyResult<()> {
        let mut state = self.0.get().followers().state();
        if state.is_announced {
            return Ok(());
        }
        state.waiters.push(waiter.clone().unbind());
        let was_watched = std::mem::replace(&mut state.is_watched, true);
        drop(state);
        if was_watched {
            Ok(())
        } else {
            on_done(self.0.bind(py), |it| as_follower(|| announce(it)))
        }
    }

    fn remove(&self, waiter: &Bound<'_, PyAny>) {
        // The caller's reference outlives these.
        self.0.get().followers().state().waiters.retain(|it| !it.is(waiter));
    }
}
