//! Finding Python code, and calling it.

use std::{hint, mem, ptr, thread};

use pyo3::ffi::{PyObject, PyObject_VectorcallDict};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

/// An attribute of a Python module, looked up once.
macro_rules! imported {
    ($py:expr, $module:literal, $name:literal) => {{
        static OBJECT: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        OBJECT.import($py, $module, $name)
    }};
}
pub(crate) use imported;

type MayUnwind = unsafe extern "C-unwind" fn(
    *mut PyObject,
    *const *mut PyObject,
    usize,
    *mut PyObject,
) -> *mut PyObject;

/// [`call_with`] for a Rust tuple of arguments.
#[inline]
pub fn call<'py>(
    callable: &Bound<'py, PyAny>,
    args: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error: Into<PyErr>>,
) -> PyResult<Bound<'py, PyAny>> {
    call_with(callable, &args.into_pyobject(callable.py()).map_err(Into::into)?, None)
}

#[inline]
pub fn call_with<'py>(
    callable: &Bound<'py, PyAny>,
    args: &Bound<'py, PyTuple>,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    call_slice(callable, args.as_slice(), kwargs)
}

/// The one way in which this module calls Python code.
///
/// A thread that is still in there when the interpreter exits is ended by CPython with
/// `pthread_exit`. Unwinding through Rust would abort the process, so the thread is parked instead.
/// A worker process's own thread has no such excuse, and the worker has crashed.
#[inline]
pub fn call_slice<'py>(
    callable: &Bound<'py, PyAny>,
    args: &[Bound<'py, PyAny>],
    kwargs: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    struct ParkForEver;
    impl Drop for ParkForEver {
        fn drop(&mut self) {
            if is_main_thread() {
                tymeac_core::thread_has_exited();
            }
            loop {
                thread::park();
            }
        }
    }
    let kwargs = kwargs.map_or(ptr::null_mut(), |kwargs| kwargs.as_ptr());
    let on_unwind = ParkForEver;
    // SAFETY: the thread is attached, the objects are alive and have the types that the call
    // wants, and it returns a new reference or null. A `Bound` is its pointer, and
    // the two ABIs differ only in unwinding.
    unsafe {
        // Hidden from the optimiser, which has been told that the function never unwinds.
        let call = hint::black_box(mem::transmute::<*const (), MayUnwind>(
            PyObject_VectorcallDict as *const (),
        ));
        let result = call(callable.as_ptr(), args.as_ptr().cast(), args.len(), kwargs);
        mem::forget(on_unwind);
        Bound::from_owned_ptr_or_err(callable.py(), result)
    }
}

/// Attaches, unless Python is exiting, for an `action` whose exception has no caller to go to.
pub fn or_unraisable(action: impl FnOnce(Python<'_>) -> PyResult<()>) {
    Python::try_attach(|py| action(py).unwrap_or_else(|raised| raised.write_unraisable(py, None)));
}

pub fn is_main_thread() -> bool {
    // SAFETY: neither call has a precondition.
    unsafe { libc::gettid() == libc::getpid() }
}
