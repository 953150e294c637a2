//! `tymeac.job()`. The object is made only for a handler that asks.

use std::cell::{Cell, OnceCell};
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use tymeac_core::{Id, Job as CoreJob};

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
        if let Some(shown) = self.shown.get() {
            *shown.get().link() = Link::Over { was_cancelled: self.job.is_cancelled() };
        }
    }
}

/// The job that the calling handler is running.
#[pyfunction]
pub fn job(py: Python<'_>) -> PyResult<Py<Job>> {
    // SAFETY: the pointer is set only while its frame is on this thread's stack, below this call.
    let frame = unsafe { CURRENT.get().as_ref() }.ok_or_else(|| {
        PyRuntimeError::new_err("job() works only in a handler, on its own thread")
    })?;
    if let Some(shown) = frame.shown.get() {
        return Ok(shown.clone_ref(py));
    }
    let job = Job {
        id: frame.job.id(),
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
    Over { was_cancelled: bool },
}

/// A request, as its handler sees it.
#[pyclass(frozen, module = "tymeac")]
pub struct Job {
    id: Id,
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
}

#[pymethods]
impl Job {
    /// The id of the request.
    #[getter]
    fn id(&self) -> String {
        self.id.to_string()
    }

    /// Which run of the request this is. No request runs twice.
    #[getter]
    fn attempt(&self) -> u32 {
        1
    }

    /// Whether the request has ended without this job, so that its result will be ignored.
    #[getter]
    fn cancelled(&self) -> bool {
        match *self.link() {
            Link::Running(job) => job.is_cancelled(),
            Link::Over { was_cancelled } => was_cancelled,
        }
    }

    /// The scheduler that the queue belongs to.
    #[getter]
    fn scheduler(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        crate::gil::call(self.find_scheduler.bind(py), ()).map(Bound::unbind)
    }

    /// Makes this job the worker's last.
    fn retire(&self) -> PyResult<()> {
        match *self.link() {
            Link::Running(job) => job.retire(),
            Link::Over { .. } => return Err(PyRuntimeError::new_err("the job is over")),
        }
        Ok(())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.state)?;
        visit.call(&self.find_scheduler)
    }
}
