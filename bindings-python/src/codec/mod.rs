//! Python values as payloads: the objects themselves for a thread, and encoded for a process. A
//! lone `bytes` that a plugin may read goes as it is.

mod memory;
mod objects;
mod pickled;
mod pieces;
mod plain;

use std::borrow::Cow;
use std::fmt::Display;

pub use objects::{Call, Objects};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyMemoryView, PyTuple, PyWeakrefMethods, PyWeakrefReference};
use tymeac_core::{Error, JSON, Payload, Readers};

use crate::calling::{call, call_with, imported};
use crate::context;
use crate::errors::{self, OrRaise, cannot};
use crate::family::Family;
use crate::manifest::{Carriage, Manifest};
use memory::bytes_of;
use pieces::{Pieces, unencoded};
use plain::{Cursor, Reader, Writer};

/// Begins an executor's call whose function goes by the number of its manifest.
const LABELLED: u8 = 0x82;

pub type Arguments<'py> = (Bound<'py, PyTuple>, Option<Bound<'py, PyDict>>);

/// The `tymeac._shipping.Audience` for this process's own workers, or for any other reader.
fn audience(py: Python<'_>, is_own: bool) -> PyResult<&Bound<'_, PyAny>> {
    match is_own {
        true => imported!(py, "tymeac._shipping", "own_workers"),
        false => imported!(py, "tymeac._shipping", "anyone"),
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
        false if readers.json => json_input(args, kwargs),
        false => encode_call(args, kwargs, readers.are_own),
    };
    if !readers.here {
        return encode();
    }
    let py = args.py();
    let context = context::of_caller(py)?;
    let is_bare = context.is_none() && kwargs.is_none() && !readers.elsewhere && !readers.several;
    if let Some(call) = is_bare.then(|| Call::bare(args.as_slice())).flatten() {
        return Ok(Payload::foreign(call));
    }
    Ok(Payload::foreign(Call::full(Objects {
        encoded: readers.elsewhere.then(encode).transpose()?,
        args: args.clone().unbind(),
        kwargs: kwargs.map(|kwargs| kwargs.clone().unbind()),
        context: context.map(Bound::unbind),
        family: readers.several.then(|| family.insert(Family::new(py)).clone_ref(py)),
    })))
}

#[inline]
fn encode_call(
    args: &Bound<'_, PyTuple>,
    kwargs: Option<&Bound<'_, PyDict>>,
    for_own_workers: bool,
) -> PyResult<Payload> {
    let (py, mut out) = (args.py(), Pieces::default());
    write_call(py, &mut out, args.as_slice(), kwargs, || audience(py, for_own_workers))?;
    out.finish().or_raise(py)
}

/// Returns the call if it may own something that its pickle only names.
#[inline]
fn write_call<'a, 'py: 'a>(
    py: Python<'py>,
    out: &mut Pieces,
    args: &[Bound<'_, PyAny>],
    kwargs: Option<&Bound<'_, PyDict>>,
    audience: impl FnOnce() -> PyResult<&'a Bound<'py, PyAny>>,
) -> PyResult<Option<Py<PyAny>>> {
    let start = out.small.len();
    if Writer::new(out).write_call(args, kwargs).is_some() {
        return Ok(None);
    }
    out.truncate(start);
    let call = (PyTuple::new(py, args)?, kwargs).into_pyobject(py)?;
    let may_own = pickled::write(out, &call, audience()?, true)
        .map_err(|it| cannot(py, "pickle the arguments", it))?;
    Ok(may_own.then(|| call.into_any().unbind()))
}

/// What an executor's processes are to run: `args` begin with the function. `labels` are those that
/// `audience` has made so far. It leaves the call as `owner` if that has to outlive the job.
#[inline]
pub fn encode_task(
    args: &[Bound<'_, PyAny>],
    kwargs: Option<&Bound<'_, PyDict>>,
    audience: &Bound<'_, PyAny>,
    labels: &Bound<'_, PyDict>,
    owner: &mut Option<Py<PyAny>>,
) -> PyResult<Payload> {
    let (py, function, mut out) = (audience.py(), &args[0], Pieces::default());
    let label = match known_label(function, labels) {
        None => call(&audience.getattr(intern!(py, "label"))?, (function,))?.cast_into().ok(),
        known => known,
    };
    if let Some(Manifest { number, carriage, .. }) = label.as_ref().map(Bound::get) {
        out.put(LABELLED, *number);
        if let Carriage::Annexed(annex) = carriage {
            out.hold(annex);
        }
    }
    let args = &args[usize::from(label.is_some())..];
    *owner = write_call(py, &mut out, args, kwargs, || Ok(audience))?;
    out.finish().or_raise(py)
}

#[inline]
fn known_label<'py>(
    function: &Bound<'_, PyAny>,
    labels: &Bound<'py, PyDict>,
) -> Option<Bound<'py, Manifest>> {
    let entry = labels.get_item(function.as_ptr().addr()).ok()??;
    let [owner, manifest] = entry.cast::<PyTuple>().ok()?.as_slice() else { return None };
    let is_own = owner.cast::<PyWeakrefReference>().ok()?.upgrade()?.is(function);
    manifest.cast::<Manifest>().ok().filter(|it| is_own && it.get().is_current(it.py())).cloned()
}

#[inline]
fn plugin_input(
    args: &Bound<'_, PyTuple>,
    kwargs: Option<&Bound<'_, PyDict>>,
) -> PyResult<Payload> {
    let refusal = |given: &dyn Display| {
        PyTypeError::new_err(format!(
            "a plugin, or a remote queue with no codec, takes one bytes-like argument, not {given}"
        ))
    };
    let argument = match args.as_slice() {
        _ if kwargs.is_some_and(|kwargs| !kwargs.is_empty()) => return Err(refusal(&"keywords")),
        [argument] => argument,
        others => return Err(refusal(&others.len())),
    };
    if let Ok(bytes) = argument.cast::<PyBytes>() {
        return unencoded(bytes).or_raise(args.py());
    }
    let Ok(view) = PyMemoryView::from(argument) else {
        return Err(refusal(&argument.get_type().name()?));
    };
    unencoded(view.call_method0("tobytes")?.cast()?).or_raise(args.py())
}

#[cold]
fn json_input(args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> PyResult<Payload> {
    let json = call_with(imported!(args.py(), "tymeac._codecs", "input_as_json")?, args, kwargs)?;
    Payload::copy_as(&[&[JSON], json.cast::<PyBytes>()?.as_bytes()].concat(), true)
        .or_raise(args.py())
}

#[cold]
fn from_json<'py>(py: Python<'py>, json: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    call(imported!(py, "tymeac._codecs", "from_json")?, (json,))
}

/// For a remote queue that comes after a part whose result is an object.
pub fn as_json(encoded: &[u8]) -> tymeac_core::Result<Vec<u8>> {
    Python::attach(|py| {
        let convert = || {
            call(imported!(py, "tymeac._codecs", "as_json")?, (decode(py, encoded)?,))?.extract()
        };
        convert()
            .map_err(|cause| Error::invalid(format_args!("its result cannot be sent on: {cause}")))
    })
}

/// With the function, if the call has one that went by its label.
#[inline]
pub fn decode_call<'py>(
    py: Python<'py>,
    bytes: &[u8],
    is_encoded: bool,
) -> PyResult<(Option<Bound<'py, PyAny>>, Arguments<'py>)> {
    if !is_encoded {
        return Ok((None, (PyTuple::new(py, [bytes_of(py, bytes)?])?, None)));
    }
    let mut rest = Cursor(bytes);
    let mut function = None;
    if bytes.first() == Some(&LABELLED) {
        rest.byte()?;
        function = Some(labelled(py, rest.word()?)?);
    }
    let arguments = match rest.0 {
        [] => Err(PyTypeError::new_err(
            "the arguments were not pickled, since the function had no process queue then",
        )),
        [JSON, json @ ..] => Ok((PyTuple::new(py, [from_json(py, json)?])?, None)),
        bytes if pickled::is_pickle(bytes) => pickled::read(py, bytes.into())
            .map_err(|cause| cannot(py, "unpickle the arguments", cause))?
            .extract(),
        bytes => Reader::new(py, bytes).read_call(),
    };
    Ok((function, arguments?))
}

#[inline]
fn labelled(py: Python<'_>, number: u64) -> PyResult<Bound<'_, PyAny>> {
    match imported!(py, "tymeac._shipping", "labelled")?.cast::<PyDict>()?.get_item(number)? {
        Some(function) => Ok(function),
        None => call(imported!(py, "tymeac._shipping", "load_labelled")?, (number,))
            .map_err(|cause| cannot(py, "unpickle the function", cause)),
    }
}

/// Arrays are copied now if they `may_change` before the payload has been written.
#[inline]
pub fn encode_result(result: &Bound<'_, PyAny>, may_change: bool) -> PyResult<Payload> {
    match result.cast_exact::<PyBytes>() {
        Ok(bytes) => unencoded(bytes).or_raise(result.py()),
        Err(_) => encode_value(result, "pickle the result", may_change),
    }
}

#[inline]
fn encode_value(value: &Bound<'_, PyAny>, what: &str, may_change: bool) -> PyResult<Payload> {
    let (py, mut out) = (value.py(), Pieces::default());
    if Writer::new(&mut out).write(value).is_none() {
        out.truncate(0);
        pickled::write(&mut out, value, audience(py, false)?, may_change)
            .map_err(|cause| cannot(py, what, cause))?;
    }
    out.finish().or_raise(py)
}

#[inline]
pub fn decode_result<'py>(
    py: Python<'py>,
    bytes: Cow<'_, [u8]>,
    is_encoded: bool,
) -> PyResult<Bound<'py, PyAny>> {
    if !is_encoded {
        bytes_of(py, &bytes)
    } else if let [JSON, json @ ..] = &*bytes {
        from_json(py, json)
    } else if pickled::is_pickle(&bytes) {
        pickled::read(py, bytes).map_err(|cause| cannot(py, "unpickle the result", cause))
    } else {
        Reader::new(py, &bytes).read()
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
pub fn encode<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    bytes_of(value.py(), &encode_value(value, "pickle the value", false)?.gather())
}

#[pyfunction]
pub fn decode<'py>(py: Python<'py>, encoded: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    decode_result(py, encoded.into(), true)
}
