//! The executors' `submit`.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tymeac_core::{CallOptions, Function, Request, fork_epoch};

use crate::calling::call;
use crate::function::FunctionBase;
use crate::gil::Interruptible;
use crate::pool::Pool;
use crate::request::RequestBase;
use crate::{codec, errors};

/// A running queue. A forked copy of the host starts its own.
struct Target {
    function: Arc<Function>,
    options: CallOptions,
    epoch: u32,
    /// For processes, a `tymeac._shipping.Audience` and its labels.
    audience: Option<(Py<PyAny>, Py<PyDict>)>,
}

impl Target {
    fn pool(&self) -> Pool {
        if self.audience.is_some() { Pool::Processes } else { Pool::Threads }
    }

    #[inline]
    fn submit(
        &self,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> tymeac_core::Result<Request> {
        let (py, mut is_unsendable, mut owner) = (args.py(), false, None);
        let input = |readers| match &self.audience {
            None => codec::input(readers, args, kwargs, &mut None),
            Some((audience, labels)) => {
                let (audience, labels) = (audience.bind(py), labels.bind(py));
                let task =
                    codec::encode_task(args.as_slice(), kwargs, audience, labels, &mut owner);
                task.map_err(|raised| {
                    is_unsendable = raised.is_instance_of::<PyException>(py);
                    errors::from_python(py, errors::standard_cause(py, raised))
                })
            }
        };
        let request = match self.function.submit(input, &self.options, &Interruptible(py)) {
            Err(error) if is_unsendable => self.function.submit_failed(&error, &Interruptible(py)),
            other => other,
        }?;
        if let Some(owner) = owner {
            // As in the standard pool, a manager's proxy or a temporary file lasts as long as its job.
            let _ = request.on_done(None, move |_| _ = Python::try_attach(|_| drop(owner)));
        }
        Ok(request)
    }
}

#[pyclass(frozen, subclass, module = "tymeac._native")]
pub struct ExecutorBase(ArcSwapOption<Target>);

#[pymethods]
impl ExecutorBase {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(*args, **kwargs)")]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self(ArcSwapOption::empty())
    }

    /// Has a worker run `fn(*args, **kwargs)`, and returns the request, which is a `Future`.
    #[pyo3(signature = (*args, **kwargs), text_signature = "($self, fn, /, *args, **kwargs)")]
    fn submit<'py>(
        slf: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Bound<'py, RequestBase>> {
        let py = slf.py();
        let [function, ..] = args.as_slice() else {
            let message = "submit() missing 1 required positional argument: 'fn'";
            return Err(PyTypeError::new_err(message));
        };
        loop {
            if let Some(target) = slf.get().0.load().as_ref().filter(|it| it.epoch == fork_epoch())
            {
                let pool = target.pool();
                let submit =
                    || target.submit(args, kwargs).map_err(|error| pool.refusal(py, &error));
                return RequestBase::submitted(py, Some(pool), || Ok((submit()?, None)));
            }
            call(&slf.getattr(intern!(py, "_start_for"))?, (function,))?;
        }
    }

    fn _aim(&self, function: &FunctionBase, audience: Option<Bound<'_, PyAny>>) -> PyResult<()> {
        let with_labels = |audience: Bound<'_, PyAny>| {
            let labels = audience.getattr("labels")?.cast_into::<PyDict>()?;
            Ok::<_, PyErr>((audience.unbind(), labels.unbind()))
        };
        self.0.store(Some(Arc::new(Target {
            function: function.core.clone(),
            options: CallOptions { insists: true, ..function.options.clone() },
            epoch: fork_epoch(),
            audience: audience.map(with_labels).transpose()?,
        })));
        Ok(())
    }
}
