//! The verbs of `tymeac.Function`.

use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tymeac_core::{CallOptions, Function, Request, Status, Time};

use crate::codec::input;
use crate::errors::OrRaise;
use crate::gil::{Interruptible, call};
use crate::parts::Family;
use crate::request::{self, RequestBase};

#[pyclass(frozen, subclass, generic, module = "tymeac._native")]
pub struct FunctionBase {
    pub core: Arc<Function>,
    pub options: CallOptions,
}

impl FunctionBase {
    pub fn of(core: Arc<Function>) -> Self {
        Self { core, options: CallOptions::default() }
    }

    /// Uses a verb, once more after starting the scheduler if this is its first request.
    #[inline]
    fn starting<R>(
        slf: &Bound<'_, Self>,
        mut verb: impl FnMut(&Function, CallOptions) -> tymeac_core::Result<R>,
    ) -> PyResult<R> {
        let (py, Self { core, options }) = (slf.py(), slf.get());
        match verb(core, *options) {
            Err(error) if error.status() == Status::Invalid => {
                call(&slf.getattr(intern!(py, "_start"))?, ())?;
                verb(core, *options).or_raise(py)
            }
            other => other.or_raise(py),
        }
    }

    #[inline]
    fn request(
        slf: &Bound<'_, Self>,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<(Request, Option<Family>)> {
        let mut family = None;
        let request = Self::starting(slf, |core, options| {
            let input = |readers| input(readers, args, kwargs, &mut family);
            core.submit(input, options, &Interruptible(slf.py()))
        })?;
        Ok((request, family))
    }
}

#[pymethods]
impl FunctionBase {
    /// `base`, with some options of its requests changed.
    #[new]
    fn new(py: Python<'_>, base: &Self, changes: Vec<(String, String)>) -> PyResult<Self> {
        let mut options = base.options;
        changes.iter().try_for_each(|(option, value)| options.set(option, value)).or_raise(py)?;
        Ok(Self { core: base.core.clone(), options })
    }

    /// Runs the handler on a worker, and returns its result or raises its exception.
    #[pyo3(signature = (*args, **kwargs))]
    fn call<'py>(
        slf: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, (request, family)) = (slf.py(), Self::request(slf, args, kwargs)?);
        let outcome = request.wait(Time::NEVER, &Interruptible(py)).inspect_err(|_| {
            // Nobody is left to hear of it.
            let _ = request.cancel(true);
        });
        let outcome = outcome.or_raise(py)?.expect("there was no deadline");
        match request.parts() {
            // SAFETY: the request has not left this function, and has no parts.
            [] => unsafe { request::take(py, outcome) },
            _ => family.unwrap_or_else(|| Family::new(py)).open(py, request.parts(), outcome),
        }
        .map_err(PyErr::from_value)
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
        RequestBase::submitted(slf.py(), None, || Self::request(slf, args, kwargs))
    }

    /// Like `submit`, for work whose result nobody reads. A failure is logged to "tymeac", and kept
    /// on the stalled list.
    #[pyo3(signature = (*args, **kwargs))]
    fn post(
        slf: &Bound<'_, Self>,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        Self::starting(slf, |core, options| {
            let input = |readers| input(readers, args, kwargs, &mut None);
            core.post(input, options, &Interruptible(slf.py()))
        })
    }
}
