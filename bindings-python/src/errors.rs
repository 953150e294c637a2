//! Exceptions on their way into the core's errors, and out again.

use std::ffi::CStr;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tymeac_core::{Death, Error, PostMortem, Status, StuckThread};

use crate::calling::{call, imported};
use crate::parcel::Parcel;

/// An exception that stays in this process.
pub fn from_python(py: Python<'_>, raised: PyErr) -> Error {
    let error = Error::new(Status::Failed, &raised);
    error.with_detail(Parcel::new(raised.into_value(py).into_any(), None))
}

/// An exception as words for an operator, under the status that it was made from if it was.
pub fn without_objects(py: Python<'_>, raised: &PyErr) -> Error {
    let name = imported!(py, "tymeac._errors", "status_of")
        .and_then(|status_of| call(status_of, (raised.value(py),))?.extract::<String>());
    match Status::named(&name.unwrap_or_default()) {
        Some(status) => Error::new(status, raised.value(py)),
        None => Error::new(Status::Failed, raised),
    }
}

/// An exception in a form that can go to another process.
pub fn encode(py: Python<'_>, raised: &PyErr) -> Vec<u8> {
    let dump = imported!(py, "tymeac._shipping", "dump_exception");
    let encoded = dump.and_then(|dump| {
        call(dump, (raised.clone_ref(py).into_value(py),))?
            .extract::<Bound<PyBytes>>()
            .map_err(PyErr::from)
    });
    encoded.map(|bytes| bytes.as_bytes().to_vec()).unwrap_or_default()
}

/// Says which value could not cross to or from a worker, and why.
pub fn cannot(py: Python<'_>, what: &str, cause: PyErr) -> PyErr {
    if !cause.is_instance_of::<pyo3::exceptions::PyException>(py) {
        return cause;
    }
    let error = PyTypeError::new_err(format!("cannot {what}: {cause}"));
    error.set_cause(py, Some(cause));
    error
}

/// What a standard executor raises in place of an error from [`cannot`].
pub fn standard_cause(py: Python<'_>, raised: PyErr) -> PyErr {
    let unwrap = imported!(py, "tymeac._errors", "standard_cause");
    unwrap
        .and_then(|unwrap| call(unwrap, (raised.into_value(py),)))
        .map_or_else(|it| it, PyErr::from_value)
}

/// The exception for an error. A handler's own is moved out of it, so ask once.
pub fn to_exception<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    let own = error.detail::<Parcel>().filter(|_| error.status() == Status::Failed);
    own.and_then(Parcel::take).map_or_else(|| peek_exception(py, error), |it| Ok(it.into_bound(py)))
}

/// As [`to_exception`], but it leaves the error as it is.
pub fn peek_exception<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    let is_the_handlers = error.status() == Status::Failed;
    let raised = match (error.detail::<Parcel>(), error.encoded_detail()) {
        (Some(parcel), _) => parcel.peek(py),
        (None, []) => None,
        (None, encoded) => {
            Some(call(imported!(py, "tymeac._shipping", "load_exception")?, (encoded,))?)
        }
    };
    match raised {
        Some(raised) if is_the_handlers => Ok(raised),
        cause => {
            let (name, death) = (error.status().to_string(), error.death());
            let text = |text: &CStr| text.to_string_lossy().into_owned();
            let PostMortem { stack, stderr } = error.post_mortem().cloned().unwrap_or_default();
            let facts = (
                error.code(),
                death.and_then(Death::signal),
                death.and_then(Death::exit_code),
                text(&stack),
                text(&stderr),
            );
            let stuck = error.detail().and_then(StuckThread::id);
            call(
                imported!(py, "tymeac._errors", "make")?,
                (name, text(error.message()), cause, facts, stuck),
            )
        }
    }
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T, Error> {
    #[inline]
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| {
            to_exception(py, &error).map_or_else(|failure| failure, PyErr::from_value)
        })
    }
}
