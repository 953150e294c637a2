//! `tymeac._native`: all of the Python package that is on the request path.

mod binding;
mod calling;
mod codec;
mod command;
mod context;
mod coroutines;
mod engine;
mod errors;
mod executor;
mod family;
mod function;
mod gil;
mod handler;
mod interpreter;
mod job;
mod manifest;
mod parcel;
mod pool;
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
