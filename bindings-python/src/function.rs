//! The verbs of `tymeac.Function`.

use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tymeac_core::{CallOptions, Function, Payload, Request, Time};

use crate::codec;
use crate::errors::OrRaise;
use crate::gil::{Interruptible, call};
use crate::request::{self, RequestBase};

#[pyclass(frozen, subclass, generic, module = "tymeac._native")]
pub struct FunctionBase {
    core: Arc<Function>,
    options: CallOptions,
    in_process: bool,
}

impl FunctionBase {
    pub fn of(core: Arc<Function>, in_process: bool) -> Self {
        Self { core, options: CallOptions::default(), in_process }
    }

    /// The input of a request, once the scheduler has been started for it if need be.
    #[inline]
    fn prepare(
        slf: &Bound<'_, Self>,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Payload> {
        if slf.get().core.awaits_start() {
            call(&slf.getattr(intern!(slf.py(), "_start"))?, ())?;
        }
        match slf.get().in_process {
            true => codec::encode_call(args, kwargs),
            false => codec::call_for_thread(args, kwargs),
        }
    }

    #[inline]
    fn request(
        slf: &Bound<'_, Self>,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Request> {
        let (py, Self { core, options, .. }) = (slf.py(), slf.get());
        core.submit(Self::prepare(slf, args, kwargs)?, *options, &Interruptible(py)).or_raise(py)
    }
}

#[pymethods]
impl FunctionBase {
    /// `base`, with some options of its requests changed.
    #[new]
    fn new(py: Python<'_>, base: &Self, changes: Vec<(String, String)>) -> PyResult<Self> {
        let mut options = base.options;
        changes.iter().try_for_each(|(option, value)| options.set(option, value)).or_raise(py)?;
        Ok(Self { core: base.core.clone(), options, in_process: base.in_process })
    }

    /// Runs the handler on a worker, and returns its result or raises its exception.
    #[pyo3(signature = (*args, **kwargs))]
    fn call<'py>(
        slf: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, request) = (slf.py(), Self::request(slf, args, kwargs)?);
        let outcome = request::wait(py, &request, Time::NEVER).inspect_err(|_| {
            // Nobody is left to hear of it.
            let _ = request.cancel(true);
        })?;
        request::open(py, outcome.expect("there was no deadline")).map_err(PyErr::from_value)
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        slf: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        Self::call(slf, args, kwargs)
    }

    /// Returns a request without waiting for it. Raises if it is refused.
    #[pyo3(signature = (*args, **kwargs))]
    fn submit<'py>(
        slf: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Bound<'py, RequestBase>> {
        RequestBase::wrap(slf.py(), || Self::request(slf, args, kwargs))
    }

    /// Like `submit`, for work whose result nobody reads. A failure is logged to "tymeac".
    #[pyo3(signature = (*args, **kwargs))]
    fn post(
        slf: &Bound<'_, Self>,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        let (py, Self { core, options, .. }) = (slf.py(), slf.get());
        core.post(Self::prepare(slf, args, kwargs)?, *options, &Interruptible(py)).or_raise(py)
    }
}
