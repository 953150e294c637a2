//! Configuration files, and the `tymeac` command.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use tymeac_core::config::{Code, Config, Options};

use crate::engine::Engine;
use crate::errors::{self, OrRaise};
use crate::gil::call;

#[pyclass(frozen, module = "tymeac._native")]
pub struct ConfigFile(Config);

/// A name, an isolation, options, and either a library and a symbol or a handler and its hooks.
type Queue = (String, &'static str, Options, Option<(PathBuf, String)>, [Option<String>; 3]);

#[pymethods]
impl ConfigFile {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        Config::read(&path).map(Self).or_raise(py)
    }

    #[getter]
    fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    #[getter]
    fn folder(&self) -> OsString {
        self.0.folder.clone().into()
    }

    fn queues(&self) -> Vec<Queue> {
        let queues = self.0.queues.iter().map(|queue| {
            let (plugin, python) = match &queue.code {
                Code::Plugin { library, symbol } => {
                    (Some((library.clone(), symbol.clone())), Default::default())
                }
                Code::Python { handler, open, close } => {
                    (None, [Some(handler.clone()), open.clone(), close.clone()])
                }
            };
            let isolation = if queue.is_isolated { "process" } else { "thread" };
            (queue.name.clone(), isolation, queue.options.clone(), plugin, python)
        });
        queues.collect()
    }

    /// Declares all but the queues.
    fn complete(&self, py: Python<'_>, engine: &Engine) -> PyResult<()> {
        self.0.complete(engine.scheduler()).or_raise(py)
    }
}

/// Returns the exit status. `start` makes a running scheduler of a `ConfigFile`, and gives its engine.
#[pyfunction]
pub fn run_command(py: Python<'_>, arguments: Vec<OsString>, start: Py<PyAny>) -> u8 {
    let start = |config| {
        Python::attach(|py| {
            let engine = call(start.bind(py), (ConfigFile(config),))
                .and_then(|it| Ok(it.cast_into::<Engine>()?));
            engine
                .map(|it| it.get().scheduler().clone())
                .map_err(|it| errors::without_objects(py, &it))
        })
    };
    py.detach(|| tymeac_cli::run(arguments, &start))
}
