//! The kinds of executor, and the exceptions that each raises.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tymeac_core::{Error, Status};

use crate::calling::{call, imported};
use crate::errors;

#[derive(Clone, Copy, PartialEq)]
pub enum Pool {
    Threads,
    Processes,
}

impl Pool {
    /// The exception for an error, which is the standard library's too where that has one.
    pub fn exception<'py>(self, py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
        let exception = errors::to_exception(py, error)?;
        if error.status() == Status::Failed {
            return Ok(exception);
        }
        call(
            imported!(py, "tymeac._executors.broken", "as_broken")?,
            (exception, self == Self::Processes),
        )
    }

    #[cold]
    pub fn refusal(self, py: Python<'_>, error: &Error) -> PyErr {
        match error.status() {
            Status::Shutdown => {
                PyRuntimeError::new_err("cannot schedule new futures after shutdown")
            }
            _ => self.exception(py, error).map_or_else(|failure| failure, PyErr::from_value),
        }
    }
}
