//! Python callables as handlers, in a thread of the host or in a worker process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict};
use pyo3::{PyTraverseError, PyVisit};
use tymeac_core::{
    Binding, Error, Handler, Interpreter, Job, Outcome, Payload, Result, Serial, Session, Status,
};

use crate::binding::PyBinding;
use crate::calling::{call, call_slice, call_with, imported};
use crate::codec::{self, Call};
use crate::context::Contexts;
use crate::coroutines::{Coroutines, is_coroutine};
use crate::family::Family;
use crate::gil;
use crate::interpreter::CPython;
use crate::job::with_job;
use crate::reply::Reply;

/// A handler written in C runs no bytecode, so its worker does after this many jobs. With no GIL
/// that is when the results that other threads have dropped are freed, so it cannot wait.
const JOBS_PER_TURN: u32 = if cfg!(Py_GIL_DISABLED) { 0 } else { 64 };

/// A `tymeac._code.Code`.
#[derive(FromPyObject)]
struct Code<'py> {
    handler: Bound<'py, PyAny>,
    /// For an input of plain bytes.
    plain_handler: Bound<'py, PyAny>,
    open: Option<Bound<'py, PyAny>>,
    close: Option<Bound<'py, PyAny>>,
    find_scheduler: Bound<'py, PyAny>,
    is_async: bool,
    /// Each job brings its function, as the first argument.
    is_executors: bool,
}

pub enum PyHandler {
    InHost { code: Py<PyAny> },
    Inherited { code: Py<PyAny>, is_adopted: AtomicBool },
    FromRecipe { recipe: Vec<u8>, code: PyOnceLock<Py<PyAny>> },
}

impl PyHandler {
    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        match self {
            Self::InHost { code } | Self::Inherited { code, .. } => visit.call(code),
            Self::FromRecipe { .. } => Ok(()),
        }
    }

    fn code<'py>(&self, py: Python<'py>) -> PyResult<Code<'py>> {
        let code = match self {
            Self::InHost { code } | Self::Inherited { code, .. } => code,
            Self::FromRecipe { recipe, code } => code.get_or_try_init(py, || {
                let load = imported!(py, "tymeac._template", "load")?;
                call(load, (PyBytes::new(py, recipe),)).map(Bound::unbind)
            })?,
        };
        code.bind(py).extract()
    }

    fn is_in_host(&self) -> bool {
        matches!(self, Self::InHost { .. })
    }

    fn session<'py>(&'py self, py: Python<'py>, job: &Job<'_>) -> PyResult<PySession<'py>> {
        let code = self.code(py)?;
        let coroutines = code.is_async.then(|| Coroutines::new(py)).transpose()?;
        let state = py.None().into_bound(py);
        let mut session = PySession {
            handler: self,
            code,
            state,
            coroutines,
            contexts: Contexts::default(),
            jobs_this_turn: 0,
        };
        if let Some(open) = session.code.open.clone() {
            let PySession { code, state, coroutines, .. } = &mut session;
            *state = with_job(job, state, &code.find_scheduler, || {
                complete(coroutines, call(&open, ())?)
            })?;
            if self.is_in_host() {
                session.contexts = Contexts::after_open(py)?;
            }
        }
        Ok(session)
    }
}

impl Handler for PyHandler {
    fn binding(&self) -> Arc<dyn Binding> {
        Arc::new(PyBinding)
    }

    fn open(&self, job: &Job<'_>) -> Result<Box<dyn Session + '_>> {
        // SAFETY: a session lives inside `enter`, and is used only while the thread is attached.
        let py = unsafe { Python::assume_attached() };
        let reply = Reply {
            as_object: self.is_in_host(),
            as_bytes: !self.is_in_host(),
            is_prompt: false,
            is_standard: false,
        };
        Ok(Box::new(self.session(py, job).map_err(|raised| reply.error(py, raised))?))
    }

    fn preload(&self) -> Result<()> {
        Python::attach(|py| {
            let loaded = match self {
                // A worker has its template's copy, and must count rebindings from when that was made.
                Self::Inherited { is_adopted, .. } if is_adopted.swap(true, Relaxed) => Ok(()),
                Self::Inherited { .. } => {
                    CPython::count_workers_afresh();
                    call_template(py, "adopt_copy_of_host").map(drop)
                }
                _ => self.code(py).map(drop),
            };
            loaded.map_err(|raised| {
                let frames = raised.traceback(py).and_then(|frames| frames.format().ok());
                let cause =
                    format!("cannot load the handler: {raised}\n{}", frames.unwrap_or_default());
                Error::new(Status::Startup, cause.trim_end())
            })
        })
    }

    fn is_shareable(&self) -> bool {
        Python::attach(|py| call_template(py, "is_shareable")?.is_truthy()).unwrap_or(false)
    }

    fn wants_plain_fork(&self) -> bool {
        true
    }

    fn interpreter(&self) -> Option<&dyn Interpreter> {
        Some(&CPython)
    }
}

fn call_template<'py>(py: Python<'py>, function: &str) -> PyResult<Bound<'py, PyAny>> {
    call(&py.import("tymeac._template")?.getattr(function)?, ())
}

struct PySession<'py> {
    handler: &'py PyHandler,
    code: Code<'py>,
    state: Bound<'py, PyAny>,
    coroutines: Option<Coroutines<'py>>,
    contexts: Contexts<'py>,
    jobs_this_turn: u32,
}

/// A plain callable may return a coroutine too, as a lambda or a decorator's wrapper does.
fn started<'a, 'py>(
    coroutines: &'a mut Option<Coroutines<'py>>,
    py: Python<'py>,
) -> PyResult<&'a Coroutines<'py>> {
    match coroutines {
        Some(coroutines) => Ok(coroutines),
        none => Ok(none.insert(Coroutines::new(py)?)),
    }
}

/// What `open` or `close` comes to, whether it is `async` or not.
fn complete<'py>(
    coroutines: &mut Option<Coroutines<'py>>,
    returned: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    if is_coroutine(&returned) {
        started(coroutines, returned.py())?.run(returned)
    } else {
        Ok(returned)
    }
}

/// The arguments of a job that comes after other parts.
#[cold]
fn with_parts_first<'py>(
    py: Python<'py>,
    job: &Job<'_>,
    family: Option<&Family>,
    args: &[Bound<'py, PyAny>],
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let parts = Family::or_new(py, family).by_queue(py, job.earlier())?;
    Ok([&[parts.into_any()], args].concat())
}

/// A `TypeError` with no frame is about the handler's parameters.
fn mention_parts(py: Python<'_>, raised: PyErr) -> PyErr {
    if !raised.is_instance_of::<PyTypeError>(py) || raised.traceback(py).is_some() {
        return raised;
    }
    let rule =
        "an agent, or a part that comes after others, gets those parts as its first argument";
    PyTypeError::new_err(format!("{}; {rule}", raised.value(py)))
}

impl<'py> Session for PySession<'py> {
    fn run(&mut self, job: &Job<'_>, outcome: &mut Outcome) {
        let Self { handler, code, state, coroutines, contexts, jobs_this_turn } = self;
        let py = state.py();
        *jobs_this_turn += 1;
        if *jobs_this_turn > JOBS_PER_TURN {
            *jobs_this_turn = 0;
            gil::run_bytecode(py);
        }
        let call = job.payload().and_then(Payload::downcast::<Call>);
        let objects = call.and_then(Call::objects);
        let reply = Reply {
            as_object: call.is_some(),
            as_bytes: call.is_none() || job.is_outcome_exported(),
            is_prompt: !handler.is_in_host(),
            is_standard: code.is_executors,
        };
        let is_plain = call.is_none() && !job.is_input_encoded();
        let function = if is_plain { &code.plain_handler } else { &code.handler };
        // `None` for a job that a coroutine will finish.
        let mut invoke = |args: &[Bound<'py, PyAny>], kwargs: Option<&Bound<'py, PyDict>>| {
            if let (true, [function, args @ ..]) = (code.is_executors, args) {
                return call_slice(function, args, kwargs).map(Some);
            }
            let family = objects.and_then(|call| call.family.as_ref());
            let longer = (!job.earlier().is_empty())
                .then(|| with_parts_first(py, job, family, args))
                .transpose()?;
            let result = match &longer {
                None => call_slice(function, args, kwargs)?,
                Some(args) => {
                    call_slice(function, args, kwargs).map_err(|it| mention_parts(py, it))?
                }
            };
            match is_coroutine(&result) {
                true => started(coroutines, py)?.start(result, reply).map(|()| None),
                false => Ok(Some(result)),
            }
        };
        let run = || match call {
            Some(call) => {
                let callers = objects.and_then(|objects| objects.context.as_ref());
                contexts.run(py, callers, job.is_input_shared(), || call.with_arguments(py, invoke))
            }
            None => {
                let input = job.gather_input();
                match codec::decode_call(py, &input, job.is_input_encoded())? {
                    (Some(function), (args, kwargs)) => {
                        call_with(&function, &args, kwargs.as_ref()).map(Some)
                    }
                    (None, (args, kwargs)) => invoke(args.as_slice(), kwargs.as_ref()),
                }
            }
        };
        if let Some(ran) = with_job(job, state, &code.find_scheduler, run).transpose() {
            *outcome = reply.outcome(py, ran);
        }
    }

    fn while_waiting(&mut self, wait: &mut (dyn FnMut() + Send)) {
        self.jobs_this_turn = 0;
        match &mut self.coroutines {
            Some(coroutines) => coroutines.while_waiting(wait),
            None => gil::released(self.state.py(), wait),
        }
    }

    fn attend(&mut self, told: &[Serial]) {
        self.coroutines.iter_mut().for_each(|coroutines| coroutines.attend(told));
    }

    fn close(mut self: Box<Self>) {
        let py = self.state.py();
        if let Some(close) = &self.code.close {
            let closed =
                call(close, (&self.state,)).and_then(|it| complete(&mut self.coroutines, it));
            closed.map_or_else(|raised| raised.write_unraisable(py, Some(close)), drop);
        }
        self.coroutines = None;
        if !self.handler.is_in_host() {
            let _ = call_template(py, "flush");
        }
    }
}
