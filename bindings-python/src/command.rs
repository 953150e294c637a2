//! Configuration files, and the `tymeac` command.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use pyo3::prelude::*;
use tymeac_core::config::{Code, Config, Options};

use crate::calling::call;
use crate::engine::Engine;
use crate::errors::{self, OrRaise};

#[pyclass(frozen, module = "tymeac._native")]
pub struct ConfigFile(Config);

/// A name, an isolation, options, a kind of code, and the words that say where that is.
type Queue = (String, &'static str, Options, &'static str, Vec<Option<OsString>>);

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
            let word = |it: &dyn AsRef<OsStr>| Some(it.as_ref().to_owned());
            let (kind, words) = match &queue.code {
                Code::Plugin { library, symbol } => ("plugin", vec![word(library), word(symbol)]),
                Code::Remote(it) => {
                    ("remote", vec![word(&it.url), word(&it.target), word(&it.folder)])
                }
                Code::Python { handler, open, close } => {
                    let [open, close] = [open, close].map(|hook| hook.clone().map(Into::into));
                    ("python", vec![word(handler), open, close])
                }
            };
            let isolation = if queue.is_isolated { "process" } else { "thread" };
            (queue.name.clone(), isolation, queue.options.clone(), kind, words)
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
