//! Memory that has left a payload, for an array to live in.

use std::ffi::c_int;
use std::ops::Range;

use pyo3::ffi;
use pyo3::prelude::*;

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
        let start = std::ptr::with_exposed_provenance_mut(start);
        // SAFETY: CPython gave the view. It takes a reference to this object, which owns the range.
        match unsafe { ffi::PyBuffer_FillInfo(view, slf.as_ptr(), start, len as isize, 0, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(slf.py())),
        }
    }
}
