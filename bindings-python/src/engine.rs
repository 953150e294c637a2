//! The core's scheduler, for `tymeac.Scheduler` to drive.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use tymeac_core::{Binding, Error, Isolation, Launcher, Scheduler};

use crate::errors::{self, OrRaise};
use crate::function::FunctionBase;
use crate::gil::{self, Interruptible, call};
use crate::handler::PyHandler;
use crate::{imported, signals};

/// Options and their values, as text.
type Options = Vec<(String, String)>;

fn borrowed(options: &Options) -> Vec<(&str, &str)> {
    options.iter().map(|(option, value)| (option.as_str(), value.as_str())).collect()
}

fn in_processes(command: Vec<OsString>, recipe: &[u8]) -> PyResult<Isolation> {
    let command = command.into_iter().map(|argument| CString::new(argument.into_vec()));
    let command = command.collect::<Result<_, _>>()?;
    Ok(Isolation::Process(Launcher::Command { command, recipe: recipe.into() }))
}

/// Raises if no table has the option.
#[pyfunction]
pub fn check_option(py: Python<'_>, option: &str) -> PyResult<()> {
    tymeac_core::options::owner(option).map(drop).or_raise(py)
}

struct PyBinding;

impl Binding for PyBinding {
    fn report(&self, error: &Error) {
        Python::try_attach(|py| {
            let log = || {
                let arguments = (error.to_printable(), errors::to_exception(py, error)?);
                call(imported!(py, "tymeac._errors", "log_failed_post")?, arguments)
            };
            log().map_or_else(|raised| raised.write_unraisable(py, None), drop);
        });
    }

    fn enter(&self, life: &mut dyn FnMut()) {
        gil::enter(life);
    }

    fn while_waiting(&self, wait: &mut (dyn FnMut() + Send)) {
        Python::attach(|py| gil::released(py, wait));
    }
}

/// It must be shut down before it is dropped, since that would wait with the GIL held.
#[pyclass(frozen, module = "tymeac._native")]
pub struct Engine {
    scheduler: Scheduler,
    /// Kept to show the garbage collector what they refer to.
    handlers: Mutex<Vec<Arc<PyHandler>>>,
}

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, name: Option<&str>) -> PyResult<Self> {
        let scheduler = Scheduler::new(name, PyBinding).or_raise(py)?;
        Ok(Self { scheduler, handlers: Mutex::default() })
    }

    fn add_thread_queue(
        &self,
        py: Python<'_>,
        name: &str,
        code: Py<PyAny>,
        options: Options,
    ) -> PyResult<()> {
        let handler = Arc::new(PyHandler::InHost { code });
        let isolation = Isolation::Thread(handler.clone());
        self.scheduler.add_queue(name, isolation, &borrowed(&options)).or_raise(py)?;
        if let Ok(mut handlers) = self.handlers.lock() {
            handlers.push(handler);
        }
        Ok(())
    }

    fn add_process_queue(
        &self,
        py: Python<'_>,
        name: &str,
        command: Vec<OsString>,
        recipe: &[u8],
        options: Options,
    ) -> PyResult<()> {
        let isolation = in_processes(command, recipe)?;
        self.scheduler.add_queue(name, isolation, &borrowed(&options)).or_raise(py)
    }

    fn set_template(
        &self,
        py: Python<'_>,
        queue: &str,
        command: Vec<OsString>,
        recipe: &[u8],
    ) -> PyResult<()> {
        self.scheduler.set_isolation(queue, in_processes(command, recipe)?).or_raise(py)
    }

    fn add_function(
        &self,
        py: Python<'_>,
        name: &str,
        queues: Vec<String>,
        options: Options,
    ) -> PyResult<()> {
        let queues: Vec<_> = queues.iter().map(String::as_str).collect();
        self.scheduler.add_function(name, &queues, &borrowed(&options)).or_raise(py)
    }

    fn lookup(&self, py: Python<'_>, name: &str, in_process: bool) -> PyResult<FunctionBase> {
        Ok(FunctionBase::of(self.scheduler.lookup(name).or_raise(py)?, in_process))
    }

    fn set(&self, py: Python<'_>, target: Option<&str>, options: Options) -> PyResult<()> {
        self.scheduler.set(target, &borrowed(&options)).or_raise(py)
    }

    fn start(&self, py: Python<'_>) -> PyResult<()> {
        signals::remember_mask();
        self.scheduler.start().or_raise(py)
    }

    fn is_running(&self) -> bool {
        self.scheduler.is_running()
    }

    fn stats(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.scheduler.stats().or_raise(py)?.to_json())
    }

    fn shutdown(&self, py: Python<'_>, grace: &str) -> PyResult<()> {
        let grace = tymeac_core::options::limit("grace", grace).or_raise(py)?;
        self.scheduler.shutdown(grace, &Interruptible(py)).map(drop).or_raise(py)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let Ok(handlers) = self.handlers.try_lock() else { return Ok(()) };
        handlers.iter().try_for_each(|handler| handler.traverse(visit))
    }
}
