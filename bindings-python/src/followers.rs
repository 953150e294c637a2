//! Those who follow a request as they would a `Future`: its done-callbacks, and the waiters of
//! `concurrent.futures.wait` and `as_completed`.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString, PyTuple};

use crate::coroutines;
use crate::errors::OrRaise;
use crate::gil::call;
use crate::imported;
use crate::request::RequestBase;

type Request<'py> = Bound<'py, RequestBase>;

/// No Python code runs, and no object is dropped, while it is locked.
#[derive(Default)]
pub struct Followers(Mutex<State>);

#[derive(Default)]
struct State {
    /// They run one at a time and in order, on the thread that `is_calling_back`.
    callbacks: VecDeque<Py<PyAny>>,
    is_calling_back: bool,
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
        Python::try_attach(|py| {
            action(&ended.into_bound(py)).unwrap_or_else(|raised| raised.write_unraisable(py, None))
        });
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
    on_done(request, |request| request.get().followers().calling_back_here(request, || Ok(())))
}

impl Followers {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// If the request has ended after `action`, this thread runs the callbacks, unless another is.
    pub fn calling_back_here<R>(
        &self,
        request: &Request<'_>,
        action: impl FnOnce() -> PyResult<R>,
    ) -> PyResult<R> {
        if std::mem::replace(&mut self.state().is_calling_back, true) {
            return action();
        }
        let result = action();
        loop {
            let mut state = self.state();
            // Read under the lock: an end that comes later finds the turn free.
            let has_ended = request.get().core().is_ok_and(|core| core.outcome().is_some());
            let Some(callback) = state.callbacks.pop_front_if(|_| has_ended) else {
                state.is_calling_back = false;
                return result;
            };
            drop(state);
            invoke(request, callback).unwrap_or_else(|it| it.write_unraisable(request.py(), None));
        }
    }
}

/// Makes `_state` say so if the request has ended, and tells the waiters. While `_condition` is
/// held, that is left to the last holder.
fn announce(request: &Request<'_>) -> PyResult<()> {
    let (py, this) = (request.py(), request.get());
    let mut state = this.followers().state();
    if state.holders > 0 || this.core()?.outcome().is_none() {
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
        if was_watched { Ok(()) } else { on_done(self.0.bind(py), announce) }
    }

    fn remove(&self, waiter: &Bound<'_, PyAny>) {
        // The caller's reference outlives these.
        self.0.get().followers().state().waiters.retain(|it| !it.is(waiter));
    }
}
