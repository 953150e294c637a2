//! Python values as payloads: the objects themselves for a thread, bytes for a process.

mod plain;

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit, ffi};
use tymeac_core::{Foreign, Payload};

use crate::errors::{OrRaise, cannot};
use crate::gil::call;
use crate::imported;
use plain::{Reader, Writer};

/// The newest protocol under which a read-only array arrives writable.
const PROTOCOL: u8 = 4;
/// Every pickle starts with this byte, and nothing plain does.
const PICKLE: u8 = 0x80;

pub type Arguments<'py> = (Bound<'py, PyTuple>, Option<Bound<'py, PyDict>>);

/// A call on its way to a thread.
pub struct Call {
    pub args: Py<PyTuple>,
    pub kwargs: Option<Py<PyDict>>,
    pub context: Py<PyAny>,
}

impl Foreign for Call {}

/// A result or an exception on its way from a thread. Its reader takes it out.
pub struct Parcel(Mutex<Option<Py<PyAny>>>);

impl Foreign for Parcel {}

impl Parcel {
    pub fn new(value: Py<PyAny>) -> Self {
        Self(Mutex::new(Some(value)))
    }

    pub fn take(&self) -> Option<Py<PyAny>> {
        self.0.lock().ok()?.take()
    }

    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.try_lock().map_or(Ok(()), |value| visit.call(&*value))
    }

    pub fn peek<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        Some(self.0.lock().ok()?.as_ref()?.bind(py).clone())
    }
}

#[inline]
pub fn call_for_thread(
    args: &Bound<'_, PyTuple>,
    kwargs: Option<&Bound<'_, PyDict>>,
) -> PyResult<Payload> {
    // SAFETY: the thread is attached, and the call returns a new reference or null.
    let context = unsafe { Bound::from_owned_ptr_or_err(args.py(), ffi::PyContext_CopyCurrent()) }?;
    let kwargs = kwargs.map(|kwargs| kwargs.clone().unbind());
    Ok(Payload::foreign(Call { args: args.clone().unbind(), kwargs, context: context.unbind() }))
}

#[inline]
pub fn encode_call(
    args: &Bound<'_, PyTuple>,
    kwargs: Option<&Bound<'_, PyDict>>,
) -> PyResult<Payload> {
    let (py, mut writer) = (args.py(), Writer::default());
    if writer.write_call(args, kwargs).is_none() {
        writer = pickle((args, kwargs).into_pyobject(py)?.as_any(), "pickle the arguments")?;
    }
    writer.finish().or_raise(py)
}

#[inline]
pub fn decode_call<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Arguments<'py>> {
    match bytes.first() {
        Some(&PICKLE) => unpickle(py, bytes, "unpickle the arguments")?.extract(),
        _ => Reader::new(py, bytes).read_call(),
    }
}

#[inline]
pub fn encode_result(result: &Bound<'_, PyAny>) -> PyResult<Payload> {
    let mut writer = Writer::default();
    if writer.write(result).is_none() {
        writer = pickle(result, "pickle the result")?;
    }
    writer.finish().or_raise(result.py())
}

#[inline]
pub fn decode_result<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    match bytes.first() {
        Some(&PICKLE) => unpickle(py, bytes, "unpickle the result"),
        _ => Reader::new(py, bytes).read(),
    }
}

/// Plain pickle is quick, but also succeeds on things from a main script that the other side
/// cannot load by name.
fn pickle(value: &Bound<'_, PyAny>, what: &str) -> PyResult<Writer> {
    let py = value.py();
    let names_main = |pickled: &[u8]| memchr::memmem::find(pickled, b"_main__").is_some();
    let pickled = match call(imported!(py, "pickle", "dumps")?, (value, PROTOCOL)) {
        Ok(pickled) if !names_main(pickled.cast::<PyBytes>()?.as_bytes()) => pickled,
        Err(raised) if !raised.is_instance_of::<pyo3::exceptions::PyException>(py) => {
            return Err(raised);
        }
        _ => {
            let by_value = call(imported!(py, "tymeac._shipping", "dumps")?, (value,));
            by_value.map_err(|cause| cannot(py, what, cause))?
        }
    };
    let mut writer = Writer::default();
    writer.append(pickled.cast()?);
    Ok(writer)
}

fn unpickle<'py>(py: Python<'py>, bytes: &[u8], what: &str) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the view is read-only, and `loads` keeps no reference to its argument.
    let view = unsafe {
        let start = bytes.as_ptr().cast_mut().cast();
        let view = ffi::PyMemoryView_FromMemory(start, bytes.len() as isize, ffi::PyBUF_READ);
        Bound::from_owned_ptr_or_err(py, view)?
    };
    call(imported!(py, "pickle", "loads")?, (view,)).map_err(|cause| cannot(py, what, cause))
}
