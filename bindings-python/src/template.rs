//! The way into the core's template loop, for an interpreter that a scheduler has started.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::errors::OrRaise;
use crate::handler::PyHandler;

/// Serves as a template until the host is done with it, then exits.
#[pyfunction]
pub fn run_template(py: Python<'_>, arguments: Vec<String>) -> PyResult<()> {
    let prepare = |recipe| PyHandler::InWorker { recipe, code: PyOnceLock::new() };
    // SAFETY: this is the first thing that the interpreter does, so it has opened nothing.
    Err(unsafe { tymeac_core::run_template(&arguments, prepare) }).or_raise(py)
}
