//! Turning an outcome into Python's result or exception.

use pyo3::prelude::*;
use tymeac_core::{Outcome, Request, Status};

use crate::family::Family;
use crate::parcel::Parcel;
use crate::{codec, errors};

/// A result or an exception.
pub type Opened<T> = Result<T, T>;

/// Turns an outcome into Python's. An object from a thread is moved out of it.
#[inline]
pub fn open<'py>(py: Python<'py>, outcome: &Outcome) -> Opened<Bound<'py, PyAny>> {
    let opened = match outcome {
        Ok(output) => match output.downcast::<Parcel>().and_then(Parcel::take) {
            Some(result) => Ok(Ok(result.into_bound(py))),
            None => codec::decode_result(py, output.gather(), output.is_encoded()).map(Ok),
        },
        Err(error) => errors::to_exception(py, error).map(Err),
    };
    or_failure(py, opened)
}

/// As [`open`], but bytes on the heap are moved out too. An array can then live in them, and no
/// others are kept beside their value.
///
/// # Safety
/// Nothing else may be reading the outcome.
#[inline]
pub unsafe fn take<'py>(py: Python<'py>, outcome: &Outcome) -> Opened<Bound<'py, PyAny>> {
    let Some(output) = outcome.as_ref().ok().filter(|output| output.is_on_heap()) else {
        return open(py, outcome);
    };
    // SAFETY: the caller's promise.
    let bytes = unsafe { output.take_heap() };
    or_failure(py, codec::decode_result(py, bytes.into(), output.is_encoded()).map(Ok))
}

/// As [`open`], for a request that shares the work of another. A thread's result is read through
/// the `family` that all such requests have.
pub fn open_shared<'py>(
    py: Python<'py>,
    family: Option<&Family>,
    request: &Request,
    outcome: &Outcome,
) -> Opened<Bound<'py, PyAny>> {
    let is_the_works = matches!(request.status(), Status::Ok | Status::Failed);
    match (family, request.behind().filter(|_| is_the_works), request.parts()) {
        (Some(family), Some(work), []) => or_failure(py, family.read(py, work)),
        (.., []) => open(py, outcome),
        (.., parts) => Family::or_new(py, family).open(py, parts, outcome),
    }
}

/// A failure to open an outcome becomes the request's exception.
#[inline]
pub fn or_failure<'py>(
    py: Python<'py>,
    opened: PyResult<Opened<Bound<'py, PyAny>>>,
) -> Opened<Bound<'py, PyAny>> {
    opened.unwrap_or_else(|failure| Err(failure.into_value(py).into_bound(py).into_any()))
}

/// The object that a thread's outcome holds until it is opened.
pub fn parcel(outcome: &Outcome) -> Option<&Parcel> {
    match outcome {
        Ok(output) => output.downcast(),
        Err(error) => error.detail().filter(|_| error.status() == Status::Failed),
    }
}

pub fn has_parcel(outcome: &Outcome) -> bool {
    parcel(outcome).is_some()
}
