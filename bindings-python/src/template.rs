//! For an interpreter that a scheduler has started: the ways into a template's loop, and back to
//! the host's log.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use tymeac_core::Payload;

use crate::errors::OrRaise;
use crate::handler::PyHandler;

/// Serves as a template until the host is done with it, then exits.
#[pyfunction]
pub fn run_template(py: Python<'_>, arguments: Vec<String>) -> PyResult<()> {
    let prepare = |recipe| Ok(PyHandler::FromRecipe { recipe, code: PyOnceLock::new() });
    // SAFETY: this is the first thing that the interpreter does, so it has opened nothing.
    Err(unsafe { tymeac_core::run_template(&arguments, prepare) }).or_raise(py)
}

/// The same for a plugin queue, whose workers run no Python.
#[pyfunction]
pub fn run_plugin_template(py: Python<'_>, arguments: Vec<String>) -> PyResult<()> {
    // SAFETY: as above.
    Err(unsafe { tymeac_ffi::run_plugin_template(&arguments) }).or_raise(py)
}

/// False unless this is a worker process.
#[pyfunction]
pub fn log_to_host(py: Python<'_>, record: &[u8]) -> PyResult<bool> {
    let record = Payload::copy_of(record).or_raise(py)?;
    Ok(py.detach(|| tymeac_core::log_to_host(record)))
}
