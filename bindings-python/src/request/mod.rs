//! The native half of `tymeac.Request`.

mod awaiting;
mod followers;
pub mod opening;
mod parts;

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyDict, PyString};
use pyo3::{PyTraverseError, PyVisit};
use tymeac_core::{Hold, Outcome, Payload, Request, Status, Time};

use crate::calling::{call, call_slice, imported};
use crate::codec::{self, Packed};
use crate::coroutines;
use crate::errors::OrRaise;
use crate::family::Family;
use crate::gil::Interruptible;
use crate::pool::Pool;
pub use awaiting::{Mailbox, Watch};
use followers::{Followers, Mirror};
use opening::{Opened, open, open_shared, or_failure, parcel, take};

fn deadline(timeout: Option<f64>) -> PyResult<Time> {
    match timeout {
        Some(seconds) if seconds.is_nan() => Err(PyValueError::new_err("timeout is not a number")),
        _ => Ok(Time::after(timeout.and_then(|it| Duration::try_from_secs_f64(it.max(0.0)).ok()))),
    }
}

#[pyclass(frozen, subclass, generic, module = "tymeac._native")]
pub struct RequestBase {
    core: Slot,
    opened: OnceLock<Opened<Py<PyAny>>>,
    family: OnceLock<Family>,
    followers: OnceLock<Arc<Followers>>,
    is_retracted: AtomicBool,
    /// It came from `submit`. So if it has one part, nothing else will read its output.
    is_submitted: AtomicBool,
    /// Held while such an output is taken and decoded.
    taking: Mutex<()>,
    /// Whether it came from an executor of threads, or of processes.
    is_of_pool: [AtomicBool; 2],
}

/// Like a `OnceLock`, without the locked instructions that only a second writer would call for.
#[derive(Default)]
struct Slot(AtomicPtr<()>);

impl Slot {
    /// Only [`RequestBase::wrap`] calls it, once, for an object that it has just made.
    #[inline]
    fn fill(&self, request: Request) {
        self.0.store(request.into_raw(), Release);
    }

    #[inline]
    fn get(&self) -> Option<&Request> {
        let is_filled = !self.0.load(Acquire).is_null();
        // SAFETY: a `Request` is its pointer, and this one is never written again.
        is_filled.then(|| unsafe { &*self.0.as_ptr().cast() })
    }
}

impl Drop for Slot {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it came from `into_raw`.
        drop(NonNull::new(*self.0.get_mut()).map(|raw| unsafe { Request::from_raw(raw) }));
    }
}

impl Drop for RequestBase {
    #[inline]
    fn drop(&mut self) {
        self.core.get().inspect(|request| request.let_go());
    }
}

impl RequestBase {
    /// Makes the object first, so that an accepted request is never lost for lack of one.
    #[inline]
    pub fn wrap<'py>(
        py: Python<'py>,
        submit: impl FnOnce() -> PyResult<(Request, Option<Family>)>,
    ) -> PyResult<Bound<'py, Self>> {
        let wrapper = call_slice(imported!(py, "tymeac._request", "Request")?, &[], None)?
            .cast_into::<Self>()?;
        let (request, family) = submit()?;
        let family =
            if request.behind().is_some() { Family::of_holder(py, &request) } else { family };
        family.map(|family| wrapper.get().family.set(family));
        wrapper.get().core.fill(request);
        Ok(wrapper)
    }

    /// As [`Self::wrap`], for a request that is new.
    #[inline]
    pub fn submitted<'py>(
        py: Python<'py>,
        pool: Option<Pool>,
        submit: impl FnOnce() -> PyResult<(Request, Option<Family>)>,
    ) -> PyResult<Bound<'py, Self>> {
        let wrapper = Self::wrap(py, submit)?;
        wrapper.get().is_submitted.store(true, Relaxed);
        pool.inspect(|pool| wrapper.get().is_of_pool[*pool as usize].store(true, Relaxed));
        Ok(wrapper)
    }

    fn pool(&self) -> Option<Pool> {
        [Pool::Threads, Pool::Processes]
            .into_iter()
            .find(|it| self.is_of_pool[*it as usize].load(Relaxed))
    }

    fn followers(&self) -> &Arc<Followers> {
        self.followers.get_or_init(Arc::default)
    }

    #[inline]
    pub fn core(&self) -> PyResult<&Request> {
        self.core.get().ok_or_else(|| PyTypeError::new_err("a Request comes from Function.submit"))
    }

    /// Waits as a `Future` does, and opens the outcome once.
    #[inline]
    fn opened(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<&Opened<Py<PyAny>>> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let request = self.core()?;
        let Some(outcome) = request.wait(deadline(timeout)?, &Interruptible(py)).or_raise(py)?
        else {
            let error = imported!(py, "concurrent.futures", "TimeoutError")?;
            return Err(PyErr::from_value(call(error, ("the request has not ended yet",))?));
        };
        self.followers.get().inspect(|followers| followers.let_callbacks_run(py));
        let parts = request.parts();
        let is_sole_reader = parts.is_empty() && self.is_submitted.load(Relaxed);
        if is_sole_reader && outcome.as_ref().is_ok_and(Payload::is_on_heap) {
            return Ok(self.take_output(py, outcome));
        }
        let is_shared = request.behind().is_some();
        let open = || {
            let opened = match (parts, outcome, self.pool()) {
                ([], Err(error), Some(pool)) if error.status() != Status::Failed => {
                    or_failure(py, pool.exception(py, error).map(Err))
                }
                ([], ..) if is_shared => open_shared(py, self.family.get(), request, outcome),
                ([], ..) => open(py, outcome),
                (parts, ..) => self.family(py).open(py, parts, outcome),
            };
            opened.map(Bound::unbind).map_err(Bound::unbind)
        };
        // Moving runs no Python code, so other readers can wait for it with the GIL held. Decoding
        // may, and can safely be done twice.
        let decoded = (parcel(outcome).is_none() || !parts.is_empty() || is_shared).then(open);
        Ok(self.opened.get_or_init(|| decoded.unwrap_or_else(open)))
    }

    fn take_output(&self, py: Python<'_>, outcome: &Outcome) -> &Opened<Py<PyAny>> {
        let _taking = self.taking.lock_py_attached(py);
        if let Some(opened) = self.opened.get() {
            return opened;
        }
        // SAFETY: this object is the only reader, and it reads under the lock.
        let opened = unsafe { take(py, outcome) };
        self.opened.get_or_init(|| opened.map(Bound::unbind).map_err(Bound::unbind))
    }

    /// For a request that has ended.
    pub fn read<'py>(&self, py: Python<'py>) -> PyResult<Opened<Bound<'py, PyAny>>> {
        let bind = |object: &Py<PyAny>| object.bind(py).clone();
        Ok(self.opened(py, None)?.as_ref().map(bind).map_err(bind))
    }

    fn family(&self, py: Python<'_>) -> &Family {
        // Made outside the cell, since an allocation may start a collection.
        let new = self.family.get().is_none().then(|| Family::new(py));
        self.family.get_or_init(|| new.expect("it was empty"))
    }
}

#[pymethods]
impl RequestBase {
    #[new]
    fn new() -> Self {
        Self {
            core: Slot::default(),
            opened: OnceLock::new(),
            family: OnceLock::new(),
            followers: OnceLock::new(),
            is_retracted: false.into(),
            is_submitted: false.into(),
            taking: Mutex::new(()),
            is_of_pool: Default::default(),
        }
    }

    /// The request's id, which its handler sees as `job().id`.
    #[getter]
    fn id(&self) -> PyResult<String> {
        Ok(self.core()?.id().to_string())
    }

    /// Whether it started no work, since its key was that of an unfinished request.
    #[getter]
    fn duplicate(&self) -> PyResult<bool> {
        Ok(self.core()?.standing().is_duplicate)
    }

    /// An estimate of the seconds until it ends, from the work ahead, the workers and recent run
    /// times. None if a queue of its function has finished no job yet, or is paused.
    fn eta(&self, py: Python<'_>) -> PyResult<Option<f64>> {
        Ok(self.core()?.eta().or_raise(py)?.map(|eta| eta.as_secs_f64()))
    }

    fn _is_delegated(&self) -> PyResult<bool> {
        Ok(self.core()?.standing().is_delegated)
    }

    /// How many seconds `delegate` waits for it.
    fn _patience(&self, py: Python<'_>) -> PyResult<f64> {
        Ok(self.core()?.patience().or_raise(py)?.as_secs_f64())
    }

    /// Its parts by queue, the agent included. Each is a request that can be read once it has ended.
    #[getter]
    fn parts<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyDict>> {
        let (py, request) = (slf.py(), slf.get().core()?);
        let parts = slf.get().family(py).by_queue(py, request.parts())?;
        request.queue().map(|queue| parts.set_item(&**queue, slf)).transpose()?;
        Ok(parts)
    }

    /// Waits for the result and returns it, or raises the request's exception.
    #[pyo3(signature = (timeout = None))]
    fn result(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Py<PyAny>> {
        match self.opened(py, timeout)? {
            Ok(result) => Ok(result.clone_ref(py)),
            Err(exception) => Err(PyErr::from_value(exception.bind(py).clone())),
        }
    }

    /// Waits for the request and returns its exception, or None. Raises if it was cancelled.
    #[pyo3(signature = (timeout = None))]
    fn exception(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Option<Py<PyAny>>> {
        let exception = self.opened(py, timeout)?.as_ref().err().map(|it| it.clone_ref(py));
        if self.cancelled()? { self.result(py, None).map(Some) } else { Ok(exception) }
    }

    /// Waits until the request has ended or `timeout` has passed, and says whether it has ended.
    #[pyo3(signature = (timeout = None))]
    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<bool> {
        Ok(self.core()?.wait(deadline(timeout)?, &Interruptible(py)).or_raise(py)?.is_some())
    }

    /// Whether the request has ended.
    pub fn done(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.core()?.poll().or_raise(py)?.is_some())
    }

    /// Whether its job has started and it has not ended.
    fn running(&self) -> PyResult<bool> {
        Ok(self.core()?.is_running())
    }

    /// Whether it has ended by a cancel.
    pub fn cancelled(&self) -> PyResult<bool> {
        Ok(self.core()?.is_cancelled() || self.is_retracted.load(Relaxed))
    }

    /// Withdraws the request if it is waiting. With `force` it also ends one that is running: a
    /// worker process is killed, and a thread sees `job().cancelled`. One of several parts ends as
    /// soon as this has ended any of them. Returns `cancelled()`.
    #[pyo3(signature = (force = false))]
    fn cancel(slf: &Bound<'_, Self>, force: bool) -> PyResult<bool> {
        let (py, this) = (slf.py(), slf.get());
        let cancel = || this.core()?.cancel(force).or_raise(py);
        match this.followers.get().filter(|_| this.pool().is_some()) {
            Some(followers) => followers.calling_back_here(slf, cancel),
            None => cancel(),
        }
    }

    /// Has `fn(request)` called when the request ends: on the scheduler's callback pool, or at
    /// once if it has ended already.
    fn add_done_callback(slf: &Bound<'_, Self>, r#fn: Py<PyAny>) -> PyResult<()> {
        followers::add_callback(slf, r#fn)
    }

    // `concurrent.futures.wait` and `as_completed` follow a future by these three.

    #[getter]
    fn _condition(slf: Bound<'_, Self>) -> Mirror {
        Mirror(slf.unbind())
    }

    #[getter]
    fn _waiters(slf: Bound<'_, Self>) -> Mirror {
        Mirror(slf.unbind())
    }

    #[getter]
    fn _state<'py>(slf: &Bound<'py, Self>) -> PyResult<&'py Bound<'py, PyString>> {
        followers::state(slf)
    }

    fn _deliver_to(&self, py: Python<'_>, mailbox: &Mailbox, token: u64) -> PyResult<()> {
        let mailbox = Arc::downgrade(&mailbox.0);
        let deliver =
            move |_: &Request| _ = mailbox.upgrade().map(|mailbox| mailbox.deliver(token));
        self.core()?.when_ended(deliver).or_raise(py)
    }

    /// Makes one that has succeeded, and has not been read, cancelled instead. Returns its output.
    fn _retract<'py>(&self, py: Python<'py>) -> PyResult<Option<Packed<'py>>> {
        let outcome = self.core()?.outcome().filter(|_| !self.is_submitted.load(Relaxed));
        let Some(Ok(output)) = outcome else { return Ok(None) };
        let cancelled = call(imported!(py, "concurrent.futures", "CancelledError")?, ())?;
        let is_retracted = self.opened.set(Err(cancelled.unbind())).is_ok();
        self.is_retracted.fetch_or(is_retracted, Relaxed);
        Ok(is_retracted.then(|| codec::pack(py, output)))
    }

    /// Says that the present task awaits it, if that is a handler's.
    fn _watch(&self, py: Python<'_>) -> PyResult<Option<Watch>> {
        let hold = match coroutines::job_of_task(py)? {
            Some((job, true)) => Hold::Job(job),
            other => Hold::Maybe(other.map(|(job, _)| job)),
        };
        Ok(self.core()?.watch(hold).map(|watch| Watch(Some(watch))))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.family.get().map_or(Ok(()), |family| family.traverse(visit))?;
        // An agent's outcome is that of the whole too, so neither is its only owner. A holder's is
        // its work's.
        let is_owner =
            |it: &&Request| it.parts().is_empty() && !it.is_agent() && it.behind().is_none();
        let owner = self.core.get().filter(is_owner);
        let unread = owner.and_then(Request::outcome).and_then(parcel);
        unread.map_or(Ok(()), |parcel| parcel.traverse(visit))?;
        visit.call(self.opened.get().map(|(Ok(object) | Err(object))| object))
    }
}
