//! `tymeac.job()`. The object is made only for a handler that asks.

use std::cell::{Cell, OnceCell};
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use tymeac_core::{
    Deferred, Error, Id, Job as CoreJob, Payload, Serial, exit_if_forked_since, fork_epoch,
};

use crate::calling::{call, imported};
use crate::reply::Reply;

/// What `job()` needs, on the stack of the thread that runs the job.
struct Frame<'a, 'py> {
    job: &'a CoreJob<'a>,
    state: &'a Bound<'py, PyAny>,
    find_scheduler: &'a Bound<'py, PyAny>,
    shown: OnceCell<Py<Job>>,
}

thread_local! {
    static CURRENT: Cell<*const Frame<'static, 'static>> = const { Cell::new(ptr::null()) };
}

/// Makes `job` this thread's while `run` runs.
#[inline]
pub fn with_job<'py, R>(
    job: &CoreJob<'_>,
    state: &Bound<'py, PyAny>,
    find_scheduler: &Bound<'py, PyAny>,
    run: impl FnOnce() -> R,
) -> R {
    let frame = Frame { job, state, find_scheduler, shown: OnceCell::new() };
    CURRENT.set(ptr::from_ref(&frame).cast());
    run()
}

impl Drop for Frame<'_, '_> {
    #[inline]
    fn drop(&mut self) {
        CURRENT.set(ptr::null());
        if let Some(mut link) = self.shown.get().map(|shown| shown.get().link())
            && let Link::Running(_) = *link
        {
            *link = Link::Over { was_cancelled: self.job.is_cancelled() };
        }
    }
}

/// The job that the calling handler is running.
#[pyfunction]
pub fn job(py: Python<'_>) -> PyResult<Py<Job>> {
    // SAFETY: the pointer is set only while its frame is on this thread's stack, below this call.
    let Some(frame) = (unsafe { CURRENT.get().as_ref() }) else {
        return Ok(call(imported!(py, "tymeac._running_job", "job_of_task")?, ())?
            .cast_into()?
            .unbind());
    };
    if let Some(shown) = frame.shown.get() {
        return Ok(shown.clone_ref(py));
    }
    let job = Job {
        id: frame.job.id(),
        epoch: fork_epoch(),
        attempt: frame.job.attempt(),
        state: frame.state.clone().unbind(),
        find_scheduler: frame.find_scheduler.clone().unbind(),
        link: Mutex::new(Link::Running(frame.job)),
    };
    let job = Py::new(py, job)?;
    Ok(frame.shown.get_or_init(|| job).clone_ref(py))
}

/// The reference outlives its job in name only: the frame replaces it, under the lock, first.
enum Link {
    Running(&'static CoreJob<'static>),
    Deferred(Deferred, Reply),
    Over { was_cancelled: bool },
}

/// A request, as its handler sees it.
#[pyclass(frozen, module = "tymeac")]
pub struct Job {
    id: Id,
    epoch: u32,
    /// Which run of the request this is, from 1. Each retry, after a crash or of a stall, adds one.
    #[pyo3(get)]
    attempt: u32,
    /// What this worker's `open()` returned, or None.
    #[pyo3(get)]
    state: Py<PyAny>,
    find_scheduler: Py<PyAny>,
    link: Mutex<Link>,
}

impl Job {
    fn link(&self) -> MutexGuard<'_, Link> {
        self.link.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn defer(&self, reply: Reply) -> Result<Serial, Error> {
        let mut link = self.link();
        let Link::Running(job) = *link else { return Err(Error::invalid("the job is over")) };
        let deferred = job.defer()?;
        let serial = deferred.serial();
        *link = Link::Deferred(deferred, reply);
        Ok(serial)
    }

    /// Ends a deferred job.
    pub fn finish(&self, py: Python<'_>, ran: PyResult<Bound<'_, PyAny>>) -> PyResult<()> {
        exit_if_forked_since(self.epoch);
        let mut link = self.link();
        let Link::Deferred(deferred, _) = &*link else { return Err(over()) };
        let was_cancelled = deferred.is_cancelled();
        let before = std::mem::replace(&mut *link, Link::Over { was_cancelled });
        drop(link);
        if let Link::Deferred(deferred, reply) = before {
            // Nobody will read the outcome of one that has been cancelled.
            deferred.finish(if was_cancelled {
                Ok(Payload::default())
            } else {
                reply.outcome(py, ran)
            });
        }
        Ok(())
    }
}

fn over() -> PyErr {
    PyRuntimeError::new_err("the job is over")
}

#[pymethods]
impl Job {
    /// The id of the request.
    #[getter]
    fn id(&self) -> String {
        self.id.to_string()
    }

    /// Whether the request has ended without this job, so that its result will be ignored.
    #[getter]
    fn cancelled(&self) -> bool {
        match &*self.link() {
            Link::Running(job) => job.is_cancelled(),
            Link::Deferred(job, _) => job.is_cancelled(),
            Link::Over { was_cancelled } => *was_cancelled,
        }
    }

    /// The scheduler that the queue belongs to.
    #[getter]
    fn scheduler(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        call(self.find_scheduler.bind(py), ()).map(Bound::unbind)
    }

    /// Has the worker take no more jobs, and close after those that it has.
    fn retire(&self) -> PyResult<()> {
        match &*self.link() {
            Link::Running(job) => job.retire(),
            Link::Deferred(job, _) => job.retire(),
            Link::Over { .. } => return Err(over()),
        }
        Ok(())
    }

    fn _return(&self, result: Bound<'_, PyAny>) -> PyResult<()> {
        self.finish(result.py(), Ok(result))
    }

    fn _raise(&self, error: Bound<'_, PyAny>) -> PyResult<()> {
        self.finish(error.py(), Err(PyErr::from_value(error)))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.state)?;
        visit.call(&self.find_scheduler)
    }
}
