//! Python values as payloads: the objects themselves for a thread, and encoded for a process. A
//! lone `bytes` that a plugin may read goes as it is.

mod plain;

use std::fmt::Display;
use std::sync::Mutex;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyMemoryView, PyTuple};
use pyo3::{PyTraverseError, PyVisit, ffi};
use tymeac_core::{Finalized, Foreign, Payload, Readers};

use crate::errors::{self, OrRaise, cannot};
use crate::gil::call;
use crate::imported;
use crate::parts::Family;
use plain::{Reader, Writer};

/// The newest protocol under which a read-only array arrives writable.
const PROTOCOL: u8 = 4;
/// Every pickle starts with this byte, and nothing plain does.
const PICKLE: u8 = 0x80;

pub type Arguments<'py> = (Bound<'py, PyTuple>, Option<Bound<'py, PyDict>>);

/// A call on its way to a thread.
pub struct Call {
    pub objects: Finalized<Objects>,
    /// For the parts that run in processes.
    encoded: Option<Box<Payload>>,
}

pub struct Objects {
    pub args: Py<PyTuple>,
    pub kwargs: Option<Py<PyDict>>,
    pub context: Py<PyAny>,
    pub family: Option<Family>,
}

/// An object that has its bytes with it if a process needs them.
macro_rules! encoded_if_need_be {
    ($object:ty) => {
        impl Foreign for $object {
            fn has_objects(&self) -> bool {
                true
            }

            fn bytes(&self) -> &[u8] {
                self.encoded.as_deref().map_or(&[], Payload::bytes)
            }

            fn is_encoded(&self) -> bool {
                self.encoded.as_deref().is_none_or(Payload::is_encoded)
            }

            fn size(&self) -> usize {
                self.encoded.as_deref().map_or(0, Payload::size)
            }

            fn write_to(&self, write: &mut dyn FnMut(&[u8])) {
                self.encoded.as_ref().inspect(|encoded| encoded.write_to(write));
            }
        }
    };
}

encoded_if_need_be!(Call);
encoded_if_need_be!(Parcel);

/// A result or an exception on its way from a thread. Its reader takes it out.
pub struct Parcel {
    value: Finalized<Mutex<Option<Py<PyAny>>>>,
    encoded: Option<Box<Payload>>,
    /// As large as a call, so that each thread's allocator reuses the one that it frees for the one
    /// that it makes. That saves a sixth of a round trip.
    _padding: [usize; 2],
}

const _: () = assert!(size_of::<Parcel>() == size_of::<Call>());

impl Parcel {
    pub fn new(value: Py<PyAny>, encoded: Option<Box<Payload>>) -> Self {
        Self { value: Mutex::new(Some(value)).into(), encoded, _padding: [0; 2] }
    }

    pub fn take(&self) -> Option<Py<PyAny>> {
        self.value.lock().ok()?.take()
    }

    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.value.try_lock().map_or(Ok(()), |value| visit.call(&*value))
    }

    pub fn peek<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        Some(self.value.lock().ok()?.as_ref()?.bind(py).clone())
    }
}

/// The input of a request. If its parts will share objects, it leaves their `family`.
#[inline]
pub fn input(
    readers: Readers,
    args: &Bound<'_, PyTuple>,
    kwargs: Option<&Bound<'_, PyDict>>,
    family: &mut Option<Family>,
) -> tymeac_core::Result<Payload> {
    capture(readers, args, kwargs, family).map_err(|raised| errors::from_python(args.py(), raised))
}

#[inline]
fn capture(
    readers: Readers,
    args: &Bound<'_, PyTuple>,
    kwargs: Option<&Bound<'_, PyDict>>,
    family: &mut Option<Family>,
) -> PyResult<Payload> {
    let encode = || match readers.only_bytes {
        true => plugin_input(args, kwargs),
        false => encode_call(args, kwargs),
    };
    if !readers.here {
        return encode();
    }
    let py = args.py();
    // SAFETY: the thread is attached, and the call returns a new reference or null.
    let context = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyContext_CopyCurrent()) }?;
    let encoded = readers.elsewhere.then(|| encode().map(Box::new)).transpose()?;
    let objects = Objects {
        args: args.clone().unbind(),
        kwargs: kwargs.map(|kwargs| kwargs.clone().unbind()),
        context: context.unbind(),
        family: readers.several.then(|| family.insert(Family::new(py)).clone_ref(py)),
    };
    Ok(Payload::foreign(Call { objects: objects.into(), encoded }))
}

#[inline]
fn encode_call(args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> PyResult<Payload> {
    let (py, mut writer) = (args.py(), Writer::default());
    if writer.write_call(args, kwargs).is_none() {
        writer = pickle((args, kwargs).into_pyobject(py)?.as_any(), "pickle the arguments")?;
    }
    writer.finish().or_raise(py)
}

#[inline]
fn plugin_input(
    args: &Bound<'_, PyTuple>,
    kwargs: Option<&Bound<'_, PyDict>>,
) -> PyResult<Payload> {
    let refusal = |given: &dyn Display| {
        PyTypeError::new_err(format!("a plugin takes one bytes-like argument, not {given}"))
    };
    let argument = match args.as_slice() {
        _ if kwargs.is_some_and(|kwargs| !kwargs.is_empty()) => return Err(refusal(&"keywords")),
        [argument] => argument,
        others => return Err(refusal(&others.len())),
    };
    if let Ok(bytes) = argument.cast::<PyBytes>() {
        return plain::unencoded(bytes).or_raise(args.py());
    }
    let Ok(view) = PyMemoryView::from(argument) else {
        return Err(refusal(&argument.get_type().name()?));
    };
    plain::unencoded(view.call_method0("tobytes")?.cast()?).or_raise(args.py())
}

#[inline]
pub fn decode_call<'py>(
    py: Python<'py>,
    bytes: &[u8],
    is_encoded: bool,
) -> PyResult<Arguments<'py>> {
    match bytes.first() {
        _ if !is_encoded => Ok((PyTuple::new(py, [PyBytes::new(py, bytes)])?, None)),
        Some(&PICKLE) => unpickle(py, bytes, "unpickle the arguments")?.extract(),
        Some(_) => Reader::new(py, bytes).read_call(),
        None => Err(PyTypeError::new_err(
            "the arguments were not pickled, since the function had no process queue then",
        )),
    }
}

#[inline]
pub fn encode_result(result: &Bound<'_, PyAny>) -> PyResult<Payload> {
    match result.cast_exact::<PyBytes>() {
        Ok(bytes) => plain::unencoded(bytes).or_raise(result.py()),
        Err(_) => encode_value(result, "pickle the result"),
    }
}

#[inline]
fn encode_value(value: &Bound<'_, PyAny>, what: &str) -> PyResult<Payload> {
    let mut writer = Writer::default();
    if writer.write(value).is_none() {
        writer = pickle(value, what)?;
    }
    writer.finish().or_raise(value.py())
}

#[inline]
pub fn decode_result<'py>(
    py: Python<'py>,
    bytes: &[u8],
    is_encoded: bool,
) -> PyResult<Bound<'py, PyAny>> {
    match bytes.first() {
        _ if !is_encoded => Ok(PyBytes::new(py, bytes).into_any()),
        Some(&PICKLE) => unpickle(py, bytes, "unpickle the result"),
        _ => Reader::new(py, bytes).read(),
    }
}

/// A value of the common storage or of a notification: its bytes, and whether they are encoded.
pub type Packed<'py> = (Bound<'py, PyBytes>, bool);

pub fn pack<'py>(py: Python<'py>, payload: &Payload) -> Packed<'py> {
    (PyBytes::new(py, payload.bytes()), payload.is_encoded())
}

pub fn unpack((bytes, is_encoded): Packed<'_>) -> PyResult<Payload> {
    Payload::copy_as(bytes.as_bytes(), is_encoded).or_raise(bytes.py())
}

#[pyfunction]
pub fn encode<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    Ok(PyBytes::new(value.py(), &encode_value(value, "pickle the value")?.gather()))
}

#[pyfunction]
pub fn decode<'py>(py: Python<'py>, encoded: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    decode_result(py, encoded, true)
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
