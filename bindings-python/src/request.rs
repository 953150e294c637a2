//! The native half of `tymeac.Request`.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit, intern};
use tymeac_core::{Outcome, Patience, Request, Status, Time};

use crate::codec::{self, Parcel};
use crate::errors::{self, OrRaise};
use crate::gil::{Interruptible, call};
use crate::imported;

/// A result or an exception.
type Opened<T> = Result<T, T>;

/// The outcome, or `None` at the deadline.
#[inline]
pub fn wait<'r>(
    py: Python<'_>,
    request: &'r Request,
    deadline: Time,
) -> PyResult<Option<&'r Outcome>> {
    if request.poll().or_raise(py)?.is_none() && !deadline.has_passed() {
        let has_ended = &mut |until| !matches!(request.wait(until), Ok(None));
        Interruptible(py).wait(deadline, has_ended).or_raise(py)?;
    }
    Ok(request.outcome())
}

/// Turns an outcome into Python's. An object from a thread is moved out of it.
#[inline]
pub fn open<'py>(py: Python<'py>, outcome: &Outcome) -> Opened<Bound<'py, PyAny>> {
    let opened = match outcome {
        Ok(output) => match output.downcast::<Parcel>().and_then(Parcel::take) {
            Some(result) => Ok(Ok(result.into_bound(py))),
            None => codec::decode_result(py, output.bytes()).map(Ok),
        },
        Err(error) => errors::to_exception(py, error).map(Err),
    };
    opened.unwrap_or_else(|failure| Err(failure.into_value(py).into_bound(py).into_any()))
}

/// The object that a thread's outcome holds until it is opened.
fn parcel(outcome: &Outcome) -> Option<&Parcel> {
    match outcome {
        Ok(output) => output.downcast(),
        Err(error) => error.detail().filter(|_| error.status() == Status::Failed),
    }
}

fn deadline(timeout: Option<f64>) -> PyResult<Time> {
    match timeout {
        Some(seconds) if seconds.is_nan() => Err(PyValueError::new_err("timeout is not a number")),
        _ => Ok(Time::after(timeout.and_then(|it| Duration::try_from_secs_f64(it.max(0.0)).ok()))),
    }
}

#[pyclass(frozen, subclass, generic, module = "tymeac._native")]
pub struct RequestBase {
    core: OnceLock<Request>,
    opened: OnceLock<Opened<Py<PyAny>>>,
}

impl RequestBase {
    /// Makes the object first, so that an accepted request is never lost for lack of one.
    #[inline]
    pub fn wrap<'py>(
        py: Python<'py>,
        submit: impl FnOnce() -> PyResult<Request>,
    ) -> PyResult<Bound<'py, Self>> {
        let wrapper =
            call(imported!(py, "tymeac._request", "Request")?, ())?.cast_into::<Self>()?;
        let request = submit()?;
        wrapper.get().core.get_or_init(|| request);
        Ok(wrapper)
    }

    #[inline]
    fn core(&self) -> PyResult<&Request> {
        self.core.get().ok_or_else(|| PyTypeError::new_err("a Request comes from Function.submit"))
    }

    /// Waits as a `Future` does, and opens the outcome once.
    #[inline]
    fn opened(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<&Opened<Py<PyAny>>> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let Some(outcome) = wait(py, self.core()?, deadline(timeout)?)? else {
            let error = imported!(py, "concurrent.futures", "TimeoutError")?;
            return Err(PyErr::from_value(call(error, ("the request has not ended yet",))?));
        };
        let open = || open(py, outcome).map(Bound::unbind).map_err(Bound::unbind);
        // Moving runs no Python code, so other readers can wait for it with the GIL held. Decoding
        // may, and can safely be done twice.
        let decoded = parcel(outcome).is_none().then(open);
        Ok(self.opened.get_or_init(|| decoded.unwrap_or_else(open)))
    }
}

#[pymethods]
impl RequestBase {
    #[new]
    fn new() -> Self {
        Self { core: OnceLock::new(), opened: OnceLock::new() }
    }

    /// The request's id, which its handler sees as `job().id`.
    #[getter]
    fn id(&self) -> PyResult<String> {
        Ok(self.core()?.id().to_string())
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
        Ok(wait(py, self.core()?, deadline(timeout)?)?.is_some())
    }

    /// Whether the request has ended.
    fn done(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.core()?.poll().or_raise(py)?.is_some())
    }

    /// Whether its job has started and it has not ended.
    fn running(&self) -> PyResult<bool> {
        Ok(self.core()?.is_running())
    }

    /// Whether it has ended by a cancel.
    fn cancelled(&self) -> PyResult<bool> {
        Ok(self.core()?.is_cancelled())
    }

    /// Withdraws the request if it is waiting. With `force` it also ends one that is running: a
    /// worker process is killed, and a thread sees `job().cancelled`. Returns `cancelled()`.
    #[pyo3(signature = (force = false))]
    fn cancel(&self, py: Python<'_>, force: bool) -> PyResult<bool> {
        self.core()?.cancel(force).or_raise(py)
    }

    /// Has `fn(request)` called when the request ends: on the scheduler's callback pool, or at
    /// once if it has ended already.
    fn add_done_callback(slf: &Bound<'_, Self>, r#fn: Py<PyAny>) -> PyResult<()> {
        let request = slf.clone().unbind();
        let invoke = move |py: Python<'_>| {
            let invoke = request.bind(py).getattr(intern!(py, "_invoke"))?;
            call(&invoke, (r#fn,)).map(drop)
        };
        let added = slf.get().core()?.on_done(move |_| {
            Python::try_attach(|py| {
                invoke(py).unwrap_or_else(|raised| raised.write_unraisable(py, None))
            });
        });
        added.or_raise(slf.py())
    }

    fn _deliver_to(&self, py: Python<'_>, mailbox: &Mailbox, token: u64) -> PyResult<()> {
        let mailbox = Arc::downgrade(&mailbox.0);
        let deliver =
            move |_: &Request| _ = mailbox.upgrade().map(|mailbox| mailbox.deliver(token));
        self.core()?.when_ended(deliver).or_raise(py)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let unread = self.core.get().and_then(Request::outcome).and_then(parcel);
        unread.map_or(Ok(()), |parcel| parcel.traverse(visit))?;
        visit.call(self.opened.get().map(|(Ok(object) | Err(object))| object))
    }
}

/// Where an event loop learns which of the requests that it awaits have ended.
#[pyclass(frozen, module = "tymeac._native")]
pub struct Mailbox(Arc<tymeac_core::Mailbox<u64>>);

#[pymethods]
impl Mailbox {
    #[new]
    fn new(py: Python<'_>) -> PyResult<Self> {
        Ok(Self(Arc::new(tymeac_core::Mailbox::new().or_raise(py)?)))
    }

    fn fileno(&self) -> i32 {
        self.0.fd()
    }

    fn drain(&self) -> Vec<u64> {
        std::iter::from_fn(|| self.0.next()).collect()
    }
}
