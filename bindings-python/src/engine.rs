//! The core's scheduler, for `tymeac.Scheduler` to drive.

use std::ffi::{CString, OsString};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{PyTraverseError, PyVisit};
use tymeac_core::config::{FunctionConfig, Options, borrowed};
use tymeac_core::stats::Scope;
use tymeac_core::{Isolation, Launcher, Remote, Scheduler, Shutdown, StalledRequest};
use tymeac_ffi::{Plugin, Reloadable, tymeac_scheduler};
use tymeac_nats::Courier;

use crate::binding::PyBinding;
use crate::codec::{Call, Packed, as_json, pack, unpack};
use crate::errors::{self, OrRaise};
use crate::family::Family;
use crate::function::FunctionBase;
use crate::gil::Interruptible;
use crate::handler::PyHandler;
use crate::request::RequestBase;
use crate::{coroutines, signals};

/// An id, a name, an error and the parts.
type Stalled<'py> = (String, String, Bound<'py, PyAny>, Bound<'py, PyDict>);

fn show_stalled(py: Python<'_>, stalled: StalledRequest) -> PyResult<Stalled<'_>> {
    let StalledRequest { id, name, error, parts, input } = stalled;
    let family = input.downcast::<Call>().and_then(|call| call.objects()?.family.as_ref());
    let family = Family::or_new(py, family);
    let error = match parts.is_empty() {
        true => errors::peek_exception(py, &error)?,
        false => family.open(py, &parts, &Err(error)).unwrap_or_else(|error| error),
    };
    Ok((id.to_string(), name, error, family.by_queue(py, &parts)?))
}

fn c_strings(command: Vec<OsString>) -> PyResult<Vec<CString>> {
    Ok(command.into_iter().map(|word| CString::new(word.into_vec())).collect::<Result<_, _>>()?)
}

fn in_processes(command: Vec<OsString>, recipe: &[u8]) -> PyResult<Isolation> {
    let (command, recipe) = (c_strings(command)?, Arc::new(recipe.to_vec()));
    Ok(Isolation::Process(Launcher::Command { command, recipe }))
}

/// Says what an option belongs to, and raises if no table has it.
#[pyfunction]
pub fn check_option(py: Python<'_>, option: &str) -> PyResult<&'static str> {
    tymeac_core::options::owner(option).or_raise(py)
}

/// It must be shut down before it is dropped, since that would wait with the GIL held.
#[pyclass(frozen, module = "tymeac._native")]
pub struct Engine {
    scheduler: Arc<Scheduler>,
    /// What its plugins know it as. It is kept for ever if a thread outlasts a shutdown.
    for_plugins: ManuallyDrop<Box<tymeac_scheduler>>,
    has_left_threads: AtomicBool,
    /// Kept to show the garbage collector what they refer to.
    handlers: Mutex<Vec<Arc<PyHandler>>>,
}

impl From<Scheduler> for Engine {
    fn from(scheduler: Scheduler) -> Self {
        let (scheduler, (has_left_threads, handlers)) = (Arc::new(scheduler), Default::default());
        let for_plugins = ManuallyDrop::new(tymeac_scheduler::new(scheduler.clone()));
        Self { scheduler, for_plugins, has_left_threads, handlers }
    }
}

impl Engine {
    pub fn scheduler(&self) -> &Arc<Scheduler> {
        &self.scheduler
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if !*self.has_left_threads.get_mut() {
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.for_plugins) };
        }
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, name: Option<&str>, alias: Option<&str>) -> PyResult<Self> {
        Ok(Scheduler::new(name, alias, PyBinding).or_raise(py)?.into())
    }

    #[staticmethod]
    fn stand_in(address: &str) -> Self {
        Scheduler::stand_in(address, PyBinding).into()
    }

    #[staticmethod]
    fn in_host(py: Python<'_>, name: &str, on_trust: bool) -> PyResult<Self> {
        Ok(Scheduler::in_host(name, on_trust, PyBinding).or_raise(py)?.into())
    }

    #[staticmethod]
    fn connect(py: Python<'_>, name: &str) -> PyResult<Self> {
        Ok(Scheduler::connect(name, PyBinding, &Interruptible(py)).or_raise(py)?.into())
    }

    #[getter]
    fn name(&self) -> Option<&str> {
        self.scheduler.name()
    }

    #[staticmethod]
    fn private() -> Self {
        Scheduler::private(PyBinding).into()
    }

    #[getter]
    fn address(&self) -> &str {
        self.scheduler.address()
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

    /// Has the queue's template forked from the host when the scheduler starts.
    fn set_forked_template(&self, py: Python<'_>, queue: &str, code: Py<PyAny>) -> PyResult<()> {
        let launcher =
            Launcher::Fork(Arc::new(PyHandler::Inherited { code, is_adopted: false.into() }));
        self.scheduler.set_isolation(queue, Isolation::Process(launcher)).or_raise(py)
    }

    fn reload(
        &self,
        py: Python<'_>,
        queue: &str,
        command: Vec<OsString>,
        recipe: &[u8],
    ) -> PyResult<()> {
        let code = in_processes(command, recipe)?;
        self.scheduler.reload(queue, || Ok(code), &Interruptible(py), || ()).or_raise(py)
    }

    /// `command` starts its template, and is `None` for threads.
    fn add_plugin_queue(
        &self,
        py: Python<'_>,
        name: &str,
        library: PathBuf,
        symbol: &str,
        command: Option<Vec<OsString>>,
        options: Options,
    ) -> PyResult<()> {
        let plugin =
            Plugin::new(&library, symbol, command.map(c_strings).transpose()?).or_raise(py)?;
        self.for_plugins
            .add_reloadable(name, Reloadable::Plugin(plugin), &borrowed(&options))
            .or_raise(py)
    }

    fn add_remote_queue(
        &self,
        py: Python<'_>,
        name: &str,
        url: &str,
        target: &str,
        folder: PathBuf,
        options: Options,
    ) -> PyResult<()> {
        let remote = Remote::new(url, target, &folder).or_raise(py)?;
        let courier = Arc::new(Courier { remote, as_json: Some(as_json) });
        self.scheduler.add_queue(name, Isolation::Thread(courier), &borrowed(&options)).or_raise(py)
    }

    fn reload_plugin(&self, py: Python<'_>, queue: &str, library: Option<PathBuf>) -> PyResult<()> {
        self.for_plugins.reload(queue, library.as_deref(), &Interruptible(py)).or_raise(py)
    }

    fn set_paused(&self, py: Python<'_>, queue: &str, is_paused: bool) -> PyResult<()> {
        self.scheduler.set_paused(queue, is_paused).or_raise(py)
    }

    fn kill(&self, py: Python<'_>, queue: &str, worker: u64) -> PyResult<()> {
        self.scheduler.kill(queue, worker).or_raise(py)
    }

    fn add_function(
        &self,
        py: Python<'_>,
        name: String,
        queues: Vec<String>,
        after: Vec<(String, Vec<String>)>,
        options: Options,
    ) -> PyResult<()> {
        FunctionConfig { name, queues, after, options }.add_to(&self.scheduler).or_raise(py)
    }

    fn lookup(&self, py: Python<'_>, name: &str) -> PyResult<FunctionBase> {
        Ok(FunctionBase::of(self.scheduler.lookup(name).or_raise(py)?))
    }

    fn function_of_host(&self, name: &str) -> FunctionBase {
        FunctionBase::of(self.scheduler.function_of_host(name))
    }

    fn names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.scheduler.names().or_raise(py)
    }

    fn storage_keys(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.scheduler.storage_keys().or_raise(py)
    }

    fn storage_get<'py>(&self, py: Python<'py>, key: &str) -> PyResult<Option<Packed<'py>>> {
        Ok(self.scheduler.storage_get(key).or_raise(py)?.map(|it| pack(py, &it)))
    }

    fn storage_swap<'py>(
        &self,
        py: Python<'py>,
        key: &str,
        new: Option<Packed<'_>>,
    ) -> PyResult<Option<Packed<'py>>> {
        let new = new.map(unpack).transpose()?;
        Ok(self.scheduler.storage_swap(key, new).or_raise(py)?.map(|it| pack(py, &it)))
    }

    fn storage_compare_and_set(
        &self,
        py: Python<'_>,
        key: &str,
        old: Option<Packed<'_>>,
        new: Packed<'_>,
    ) -> PyResult<bool> {
        self.scheduler
            .storage_compare_and_set(key, old.map(unpack).transpose()?, Some(unpack(new)?))
            .or_raise(py)
    }

    fn storage_add(&self, py: Python<'_>, key: &str, amount: i64) -> PyResult<i64> {
        self.scheduler.storage_add(key, amount).or_raise(py)
    }

    fn notify(
        &self,
        py: Python<'_>,
        key: &str,
        value: Packed<'_>,
        is_returned: bool,
    ) -> PyResult<()> {
        self.scheduler.notify(key, unpack(value)?, is_returned).or_raise(py)
    }

    fn wait_for<'py>(
        &self,
        py: Python<'py>,
        key: &str,
        timeout: &str,
    ) -> PyResult<Bound<'py, RequestBase>> {
        let timeout = tymeac_core::options::limit("timeout", timeout).or_raise(py)?;
        let job = coroutines::job_of_task(py)?.map(|(job, _)| job);
        RequestBase::wrap(py, || {
            Ok((self.scheduler.wait_for(key, timeout, job).or_raise(py)?, None))
        })
    }

    fn stalled<'py>(&self, py: Python<'py>) -> PyResult<Vec<Stalled<'py>>> {
        self.scheduler.stalled().or_raise(py)?.into_iter().map(|it| show_stalled(py, it)).collect()
    }

    fn retry(&self, py: Python<'_>, id: &str) -> PyResult<()> {
        id.parse().and_then(|id| self.scheduler.retry(id, &Interruptible(py))).or_raise(py)
    }

    fn purge(&self, py: Python<'_>, id: &str) -> PyResult<()> {
        id.parse().and_then(|id| self.scheduler.purge(id)).or_raise(py)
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

    fn awaits_start(&self) -> bool {
        self.scheduler.awaits_start()
    }

    fn stats(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.scheduler.stats().or_raise(py)?.to_json())
    }

    fn snapshot(&self, py: Python<'_>, queue: Option<&str>, limit: usize) -> PyResult<String> {
        let snapshot = self.scheduler.snapshot(Scope::up_to(limit, queue), &Interruptible(py));
        Ok(snapshot.or_raise(py)?.to_json())
    }

    fn stack(&self, py: Python<'_>, queue: &str, worker: u64) -> PyResult<String> {
        self.scheduler.stack(queue, worker, &Interruptible(py)).or_raise(py)
    }

    fn cancel(&self, py: Python<'_>, id: &str, force: bool) -> PyResult<bool> {
        id.parse().and_then(|id| self.scheduler.cancel(id, force)).or_raise(py)
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.scheduler.close().or_raise(py)
    }

    fn cancel_waiting(&self, py: Python<'_>, spares_the_first: bool) -> PyResult<()> {
        self.scheduler.cancel_waiting(spares_the_first).or_raise(py)
    }

    fn shutdown(&self, py: Python<'_>, grace: &str) -> PyResult<()> {
        let grace = tymeac_core::options::limit("grace", grace).or_raise(py)?;
        let extent = self.scheduler.shutdown(grace, &Interruptible(py)).or_raise(py)?;
        self.has_left_threads.fetch_or(extent == Shutdown::ThreadsLeft, Relaxed);
        Ok(())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let Ok(handlers) = self.handlers.try_lock() else { return Ok(()) };
        handlers.iter().try_for_each(|handler| handler.traverse(visit))
    }
}
