//! Context variables, which follow a request to a thread.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::{ffi, intern};

use crate::calling::{call, imported};

/// A copy of this thread's, if it has any.
#[inline]
pub fn of_caller(py: Python<'_>) -> PyResult<Option<Bound<'_, PyAny>>> {
    // SAFETY: the thread is attached, and the call returns a new reference or null.
    let context = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyContext_CopyCurrent()) }?;
    Ok((context.len()? > 0).then_some(context))
}

/// For a context that has been entered. Programs change `decimal`'s in place, which would reach the
/// caller and the other jobs.
fn unshare_decimals(context: &Bound<'_, PyAny>) -> PyResult<()> {
    static VARIABLE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = context.py();
    if VARIABLE.get(py).is_none()
        && imported!(py, "sys", "modules")?.contains(intern!(py, "decimal"))?
    {
        let found = call(imported!(py, "tymeac._threads", "decimal_variable")?, ())?;
        let _ = VARIABLE.set(py, found.unbind());
    }
    if let Some(variable) = VARIABLE.get(py).filter(|it| !it.is_none(py))
        && context.contains(variable)?
    {
        let copy = call(&context.get_item(variable)?.getattr(intern!(py, "copy"))?, ())?;
        variable.call_method1(py, intern!(py, "set"), (copy,))?;
    }
    Ok(())
}

/// The contexts in which one worker runs its jobs.
#[derive(Default)]
pub struct Contexts<'py> {
    /// What `open` has set holds in every job, whatever its caller has.
    set_by_open: Vec<(Bound<'py, PyAny>, Bound<'py, PyAny>)>,
    /// One that the last job left empty.
    spare: Option<Bound<'py, PyAny>>,
}

impl<'py> Contexts<'py> {
    pub fn after_open(py: Python<'py>) -> PyResult<Self> {
        let Some(context) = of_caller(py)? else { return Ok(Self::default()) };
        let items = context.call_method0("items")?.try_iter()?;
        Ok(Self {
            set_by_open: items.map(|it| it?.extract()).collect::<PyResult<_>>()?,
            spare: None,
        })
    }

    /// Runs `action` in the caller's context, or in a copy of it if that `is_shared`.
    #[inline]
    pub fn run<R>(
        &mut self,
        py: Python<'py>,
        callers: Option<&Py<PyAny>>,
        is_shared: bool,
        action: impl FnOnce() -> PyResult<R>,
    ) -> PyResult<R> {
        // SAFETY: the thread is attached, the object is a context, and each call returns a new
        // reference or null.
        let context = unsafe {
            match callers {
                Some(callers) if !is_shared => callers.bind(py).clone(),
                Some(callers) => {
                    Bound::from_owned_ptr_or_err(py, ffi::PyContext_Copy(callers.as_ptr()))?
                }
                None => match self.spare.take() {
                    Some(spare) => spare,
                    None => Bound::from_owned_ptr_or_err(py, ffi::PyContext_New())?,
                },
            }
        };
        // SAFETY: the thread is attached, and the object is a context, here and below.
        if unsafe { ffi::PyContext_Enter(context.as_ptr()) } != 0 {
            return Err(PyErr::fetch(py));
        }
        let set = |(variable, value): &(Bound<'_, PyAny>, Bound<'_, PyAny>)| {
            variable.call_method1(intern!(py, "set"), (value,)).map(drop)
        };
        let result = callers
            .map_or(Ok(()), |_| unshare_decimals(&context))
            .and_then(|()| self.set_by_open.iter().try_for_each(set))
            .and_then(|()| action());
        // SAFETY: as above.
        if unsafe { ffi::PyContext_Exit(context.as_ptr()) } != 0 {
            return Err(PyErr::fetch(py));
        }
        if callers.is_none() && context.len()? == 0 {
            self.spare = Some(context);
        }
        result
    }
}
