//! Memory for what leaves a payload: a `bytes` that is a copy, or the place where an array lives.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::{ptr, slice};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tymeac_core::prefer_huge_pages;

/// As `PyBytes::new`, but several times as quick for a large one, and a lack of memory is no panic.
#[inline]
pub fn bytes_of<'py>(py: Python<'py>, contents: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    let len = contents.len();
    if len <= super::pieces::LARGE {
        return Ok(PyBytes::new(py, contents).into_any());
    }
    // SAFETY: given no contents, CPython makes a new `bytes` with room for `len`, for its maker to
    // fill before anybody else sees it.
    unsafe {
        let made = ffi::PyBytes_FromStringAndSize(ptr::null(), len as isize);
        let bytes = Bound::from_owned_ptr_or_err(py, made)?;
        let start = ffi::PyBytes_AsString(made).cast::<MaybeUninit<u8>>();
        let room = slice::from_raw_parts_mut(start, len);
        prefer_huge_pages(room);
        room.write_copy_of_slice(contents);
        Ok(bytes)
    }
}

#[pyclass(frozen, module = "tymeac._native")]
pub struct Memory {
    /// Not touched again but to free it, so that Python may write through `start`.
    _allocation: Vec<u8>,
    start: usize,
    len: usize,
}

impl Memory {
    pub fn new(mut allocation: Vec<u8>, range: Range<usize>) -> Self {
        let len = allocation[range.clone()].len();
        let start = allocation.as_mut_ptr().wrapping_add(range.start).expose_provenance();
        Self { _allocation: allocation, start, len }
    }
}

#[pymethods]
impl Memory {
    unsafe fn __getbuffer__(
        slf: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let Self { start, len, .. } = *slf.get();
        let start = ptr::with_exposed_provenance_mut(start);
        // SAFETY: CPython gave the view. It takes a reference to this object, which owns the range.
        match unsafe { ffi::PyBuffer_FillInfo(view, slf.as_ptr(), start, len as isize, 0, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(slf.py())),
        }
    }
}
