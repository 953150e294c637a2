//! Python callables as handlers, in a thread of the host or in a worker process.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyBytes;
use pyo3::{PyTraverseError, PyVisit, ffi};
use tymeac_core::{Error, Handler, Job, Outcome, Payload, Result, Session, Status};

use crate::codec::{self, Call, Parcel};
use crate::gil::{self, call, call_with};
use crate::job::with_job;
use crate::{errors, imported};

/// A handler written in C never lets go of the GIL, so its worker does after this many jobs.
const JOBS_PER_TURN: u32 = 64;

/// A `tymeac._code.Code`.
#[derive(FromPyObject)]
struct Code<'py> {
    handler: Bound<'py, PyAny>,
    open: Option<Bound<'py, PyAny>>,
    close: Option<Bound<'py, PyAny>>,
    find_scheduler: Bound<'py, PyAny>,
}

pub enum PyHandler {
    InHost { code: Py<PyAny> },
    InWorker { recipe: Vec<u8>, code: PyOnceLock<Py<PyAny>> },
}

impl PyHandler {
    pub fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        match self {
            Self::InHost { code } => visit.call(code),
            Self::InWorker { .. } => Ok(()),
        }
    }

    fn code<'py>(&self, py: Python<'py>) -> PyResult<Code<'py>> {
        let code = match self {
            Self::InHost { code } => code,
            Self::InWorker { recipe, code } => code.get_or_try_init(py, || {
                let load = imported!(py, "tymeac._template", "load")?;
                call(load, (PyBytes::new(py, recipe),)).map(Bound::unbind)
            })?,
        };
        code.bind(py).extract()
    }

    fn is_in_host(&self) -> bool {
        matches!(self, Self::InHost { .. })
    }

    fn error(&self, py: Python<'_>, raised: PyErr) -> Error {
        if self.is_in_host() {
            errors::from_python(py, raised)
        } else {
            errors::for_the_host(py, raised)
        }
    }

    fn session<'py>(&'py self, py: Python<'py>, job: &Job<'_>) -> PyResult<PySession<'py>> {
        let code = self.code(py)?;
        if !self.is_in_host() {
            call(imported!(py, "tymeac._shipping", "reseed")?, ())?;
        }
        let mut state = py.None().into_bound(py);
        if let Some(open) = &code.open {
            state = with_job(job, &state, &code.find_scheduler, || call(open, ()))?;
        }
        Ok(PySession { handler: self, code, state, jobs_this_turn: 0 })
    }
}

impl Handler for PyHandler {
    fn enter(&self, life: &mut dyn FnMut()) {
        gil::enter(life);
    }

    fn open(&self, job: &Job<'_>) -> Result<Box<dyn Session + '_>> {
        // SAFETY: a session lives inside `enter`, and is used only while the thread is attached.
        let py = unsafe { Python::assume_attached() };
        Ok(Box::new(self.session(py, job).map_err(|raised| self.error(py, raised))?))
    }

    fn preload(&self) -> Result<()> {
        Python::attach(|py| {
            self.code(py).map(drop).map_err(|raised| {
                let frames = raised.traceback(py).and_then(|frames| frames.format().ok());
                let cause =
                    format!("cannot load the handler: {raised}\n{}", frames.unwrap_or_default());
                Error::new(Status::Startup, cause.trim_end())
            })
        })
    }

    fn around_fork(&self, fork: &mut dyn FnMut() -> bool) {
        // SAFETY: a template's one thread is attached, and these calls bracket its fork.
        unsafe {
            ffi::PyOS_BeforeFork();
            if fork() { ffi::PyOS_AfterFork_Child() } else { ffi::PyOS_AfterFork_Parent() }
        }
    }
}

struct PySession<'py> {
    handler: &'py PyHandler,
    code: Code<'py>,
    state: Bound<'py, PyAny>,
    jobs_this_turn: u32,
}

impl PySession<'_> {
    fn run_in_host(&self, call: &Call) -> PyResult<Payload> {
        let py = self.state.py();
        let kwargs = call.kwargs.as_ref().map(|kwargs| kwargs.bind(py));
        // SAFETY: the thread is attached, and the object is a context that only this job has.
        if unsafe { ffi::PyContext_Enter(call.context.as_ptr()) } != 0 {
            return Err(PyErr::fetch(py));
        }
        let result = call_with(&self.code.handler, call.args.bind(py), kwargs);
        // SAFETY: as above.
        if unsafe { ffi::PyContext_Exit(call.context.as_ptr()) } != 0 {
            return Err(PyErr::fetch(py));
        }
        Ok(Payload::foreign(Parcel::new(result?.unbind())))
    }

    fn run_in_worker(&self, input: &[u8]) -> PyResult<Payload> {
        let (args, kwargs) = codec::decode_call(self.state.py(), input)?;
        codec::encode_result(&call_with(&self.code.handler, &args, kwargs.as_ref())?)
    }
}

impl Session for PySession<'_> {
    fn run(&mut self, job: &Job<'_>, outcome: &mut Outcome) {
        let py = self.state.py();
        self.jobs_this_turn += 1;
        if self.jobs_this_turn > JOBS_PER_TURN {
            self.jobs_this_turn = 0;
            py.detach(|| ());
        }
        let run = || match job.payload().and_then(Payload::downcast) {
            Some(call) => self.run_in_host(call),
            None => self.run_in_worker(job.input()),
        };
        let ran = with_job(job, &self.state, &self.code.find_scheduler, run);
        *outcome = ran.map_err(|raised| self.handler.error(py, raised));
    }

    fn while_waiting(&mut self, wait: &mut (dyn FnMut() + Send)) {
        self.jobs_this_turn = 0;
        gil::released(self.state.py(), wait);
    }

    fn close(self: Box<Self>) {
        let py = self.state.py();
        if let Some(close) = &self.code.close {
            let closed = call(close, (&self.state,));
            closed.map_or_else(|raised| raised.write_unraisable(py, Some(close)), drop);
        }
        if !self.handler.is_in_host() {
            let _ = imported!(py, "tymeac._template", "flush").and_then(|flush| call(flush, ()));
        }
    }
}
