//! `tymeac._native`: all of the Python package that is on the request path.

mod binding;
mod codec;
mod command;
mod context;
mod coroutines;
mod engine;
mod errors;
mod executor;
mod followers;
mod function;
mod gil;
mod handler;
mod interpreter;
mod job;
mod manifest;
mod parts;
mod reply;
mod request;
mod signals;
mod template;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::codec::{decode, encode};
    #[pymodule_export]
    use crate::command::{ConfigFile, run_command};
    #[pymodule_export]
    use crate::engine::{Engine, check_option};
    #[pymodule_export]
    use crate::executor::ExecutorBase;
    #[pymodule_export]
    use crate::function::FunctionBase;
    #[pymodule_export]
    use crate::job::{Job, job};
    #[pymodule_export]
    use crate::manifest::{Annex, Manifest, Sightings};
    #[pymodule_export]
    use crate::request::{Mailbox, RequestBase, Watch};
    #[pymodule_export]
    use crate::template::{log_to_host, run_plugin_template, run_template};
}

/// An attribute of a Python module, looked up once.
macro_rules! imported {
    ($py:expr, $module:literal, $name:literal) => {{
        static OBJECT: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        OBJECT.import($py, $module, $name)
    }};
}
use imported;
