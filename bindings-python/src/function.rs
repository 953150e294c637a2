//! The verbs of `tymeac.Function`.

use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tymeac_core::{CallOptions, Function, Request, Sought, Status, Time};

use crate::calling::{call, imported};
use crate::codec::input;
use crate::errors::OrRaise;
use crate::family::Family;
use crate::gil::Interruptible;
use crate::request::{RequestBase, opening};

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
        mut verb: impl FnMut(&Function, &CallOptions) -> tymeac_core::Result<R>,
    ) -> PyResult<R> {
        let (py, Self { core, options }) = (slf.py(), slf.get());
        match verb(core, options) {
            Err(error) if error.status() == Status::Invalid => {
                call(&slf.getattr(intern!(py, "_start"))?, ())?;
                verb(core, options).or_raise(py)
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
    /// `base`, with some options of its requests changed. An empty key is none.
    #[new]
    fn new(py: Python<'_>, base: &Self, changes: Vec<(String, String)>) -> PyResult<Self> {
        let mut options = base.options.clone();
        let mut change = |(option, value): &(String, String)| match option.as_str() {
            "key" => options.set_key(Some(value.as_str()).filter(|key| !key.is_empty())),
            _ => options.set(option, value),
        };
        changes.iter().try_for_each(&mut change).or_raise(py)?;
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
            _ if request.behind().is_some() => opening::open_shared(
                py,
                Family::of_holder(py, &request).as_ref(),
                &request,
                outcome,
            ),
            // SAFETY: the request has not left this function, and has no parts.
            [] => unsafe { opening::take(py, outcome) },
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

    /// Returns a request that has ended if load is light. Otherwise it is pending, and is kept for
    /// `fetch`. Raises if it is refused.
    #[pyo3(signature = (*args, **kwargs))]
    fn delegate<'py>(
        slf: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Bound<'py, RequestBase>> {
        let request = Self::_begin_delegation(slf, args, kwargs)?;
        request.get().core()?.linger(&Interruptible(slf.py())).or_raise(slf.py())?;
        slf.get()._end_delegation(slf.py(), request.get())?;
        Ok(request)
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn _begin_delegation<'py>(
        slf: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Bound<'py, RequestBase>> {
        let begin = |core: &Function, options: &CallOptions| {
            let input = |readers| input(readers, args, kwargs, &mut None);
            core.begin_delegation(input, options, &Interruptible(slf.py()))
        };
        RequestBase::wrap(slf.py(), || Ok((Self::starting(slf, begin)?, None)))
    }

    fn _end_delegation(&self, py: Python<'_>, request: &RequestBase) -> PyResult<()> {
        self.core.end_delegation(request.core()?).map(drop).or_raise(py)
    }

    /// A request that `delegate` returned pending, by its id or its key. Once this has returned it
    /// finished it is forgotten, unless `keep` is true. Raises `NotFoundError` if none is kept.
    #[pyo3(signature = (id = None, keep = false, *, key = None))]
    fn fetch<'py>(
        slf: &Bound<'py, Self>,
        id: Option<&str>,
        keep: bool,
        key: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Bound<'py, RequestBase>> {
        let (py, sought) = (slf.py(), sought(id, key)?);
        let fetch = |core: &Function, _: &CallOptions| {
            core.fetch(sought.clone(), keep, false, &Interruptible(py))
        };
        RequestBase::wrap(py, || Ok((Self::starting(slf, fetch)?.0, None)))
    }

    /// Whether `fetch` would find the request.
    #[pyo3(signature = (id = None, *, key = None))]
    fn exists(
        slf: &Bound<'_, Self>,
        id: Option<&str>,
        key: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<bool> {
        let sought = sought(id, key)?;
        Self::starting(slf, |core, _| core.exists(sought.clone()))
    }
}

fn sought(id: Option<&str>, key: Option<&Bound<'_, PyAny>>) -> PyResult<Sought> {
    match (id, key) {
        (Some(id), None) => Ok(Sought::Id(id.to_owned())),
        (None, Some(key)) => {
            let as_text = imported!(key.py(), "tymeac._options", "key_as_text")?;
            Ok(Sought::Key(call(as_text, (key,))?.extract()?))
        }
        _ => Err(PyTypeError::new_err("give either the request's id or its key=")),
    }
}
