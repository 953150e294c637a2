//! Pickles. One that has large buffers or a manifest is framed:
//!
//! ```text
//! FRAMED, the manifest's number or 0, its length and bytes if it is inline,
//! the number of buffers, each one's length and aligned bytes, the pickle
//! ```

use std::borrow::Cow;
use std::ffi::c_ulong;
use std::ops::Range;

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyList, PyMemoryView, PyTuple};
use pyo3::{ffi, intern};
use tymeac_core::Foreign;

use super::memory::Memory;
use super::pieces::{Pieces, copy_of};
use super::plain::Cursor;
use crate::calling::{call, call_with, imported};
use crate::manifest::{Carriage, Manifest};

/// Every pickle starts with this byte, and nothing plain starts with it or the next.
const PICKLE: u8 = 0x80;
const FRAMED: u8 = 0x81;
/// That of the allocator, which is enough for any element of an array.
const ALIGNMENT: usize = 16;

#[inline]
pub fn is_pickle(bytes: &[u8]) -> bool {
    matches!(bytes.first(), Some(&(PICKLE | FRAMED)))
}

/// Its frames, its buffers with whether each is a private copy, its manifest, and whether it
/// may own something.
type Pickled<'py> =
    (Bound<'py, PyList>, Vec<(Bound<'py, PyAny>, bool)>, Option<Bound<'py, Manifest>>, bool);

/// `audience` is a `tymeac._shipping.Audience`. Arrays are copied now if they `may_change`.
/// Returns whether the value may own something that its pickle only names.
pub fn write(
    out: &mut Pieces,
    value: &Bound<'_, PyAny>,
    audience: &Bound<'_, PyAny>,
    may_change: bool,
) -> PyResult<bool> {
    let (py, start) = (value.py(), out.size());
    let (frames, buffers, manifest, may_own): Pickled<'_> =
        call(&audience.getattr(intern!(py, "pickle"))?, (value,))?.extract()?;
    if manifest.is_some() || !buffers.is_empty() {
        out.put(FRAMED, manifest.as_ref().map_or(0, |manifest| manifest.get().number));
        match manifest.as_ref().map(|manifest| &manifest.get().carriage) {
            Some(Carriage::Inline(records)) => {
                out.put_word(records.as_bytes(py).len() as u64);
                out.append(records.bind(py));
            }
            Some(Carriage::Annexed(annex)) => {
                out.put_word(0);
                out.hold(annex);
            }
            Some(Carriage::Pinned) | None => out.put_word(0),
        }
        out.put_word(buffers.len() as u64);
        let mut offset = out.size() - start;
        for (view, is_private) in buffers {
            let (len, padding) = (view.len()?, padding(offset + size_of::<u64>()));
            out.put_word(len as u64);
            out.small.extend(&[0; ALIGNMENT][..padding]);
            out.append_view(view, may_change && !is_private)?;
            offset += size_of::<u64>() + padding + len;
        }
    }
    for frame in frames {
        match frame.cast::<PyBytes>() {
            Ok(bytes) => out.append(bytes),
            // A large `bytearray`, which the pickler passes on as it is.
            Err(_) => out.append_view(PyMemoryView::from(&frame)?.into_any(), may_change)?,
        }
    }
    Ok(may_own)
}

fn padding(offset: usize) -> usize {
    offset.next_multiple_of(ALIGNMENT) - offset
}

/// If it is given the bytes to keep, an array that is most of them stays where it is.
pub fn read<'py>(py: Python<'py>, bytes: Cow<'_, [u8]>) -> PyResult<Bound<'py, PyAny>> {
    let is_owned = matches!(bytes, Cow::Owned(_));
    let loads = |pickle: &[u8], buffers: Vec<Memory>| {
        let keywords =
            (!buffers.is_empty()).then(|| [(intern!(py, "buffers"), buffers)].into_py_dict(py));
        let keywords = keywords.transpose()?;
        despite_interrupt(py, is_owned, || loads(py, pickle, keywords.as_ref()))
    };
    if bytes[0] == PICKLE {
        return loads(&bytes, Vec::new());
    }
    let mut rest = Cursor(&bytes[1..]);
    let (number, records) = (rest.word()?, rest.sized()?);
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for _ in 0..rest.word()? {
        let len = rest.word()? as usize;
        rest.take(padding(bytes.len() - rest.0.len()))?;
        let start = bytes.len() - rest.0.len();
        ranges.push(start..start + rest.take(len)?.len());
    }
    let take_in = imported!(py, "tymeac._shipping", "take_in")?;
    let _alive = (number != 0).then(|| call(take_in, (number, records))).transpose()?;
    // A small array must not keep a large allocation alive.
    let kept = ranges.iter().position(|range| is_owned && range.len() > bytes.len() / 2);
    let copy =
        |range: &Range<usize>| Ok(Memory::new(copy_of(&bytes[range.clone()])?, 0..range.len()));
    let others = ranges.iter().enumerate().filter(|(place, _)| Some(*place) != kept);
    let mut buffers = others.map(|(_, range)| copy(range)).collect::<PyResult<Vec<_>>>()?;
    let Some(place) = kept else { return loads(rest.0, buffers) };
    let pickle = copy_of(rest.0)?;
    buffers.insert(place, Memory::new(bytes.into_owned(), ranges[place].clone()));
    loads(&pickle, buffers)
}

/// A result's bytes can be read only once, so a Ctrl-C must not become its outcome. If it
/// `is_a_result`, it is loaded again, and the interrupt is raised by the next bytecode.
fn despite_interrupt<R>(
    py: Python<'_>,
    is_a_result: bool,
    load: impl Fn() -> PyResult<R>,
) -> PyResult<R> {
    match load() {
        Err(raised) if is_a_result && raised.is_instance_of::<PyKeyboardInterrupt>(py) => {
            let thread = call(imported!(py, "_thread", "get_ident")?, ())?.extract::<c_ulong>()?;
            let loaded = load()?;
            // SAFETY: the thread is attached, and the call takes its own reference to the class.
            unsafe { ffi::PyThreadState_SetAsyncExc(thread as _, raised.get_type(py).as_ptr()) };
            Ok(loaded)
        }
        other => other,
    }
}

fn loads<'py>(
    py: Python<'py>,
    pickle: &[u8],
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the view is read-only, and the `loads` in C keeps no reference to its argument.
    let view = unsafe {
        let start = pickle.as_ptr().cast_mut().cast();
        let view = ffi::PyMemoryView_FromMemory(start, pickle.len() as isize, ffi::PyBUF_READ);
        Bound::from_owned_ptr_or_err(py, view)?
    };
    call_with(imported!(py, "_pickle", "loads")?, &PyTuple::new(py, [view])?, keywords)
}
