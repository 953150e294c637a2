//! The event loop of a worker whose handler is `async`. It runs on the worker's own thread, while
//! the worker waits for its next job.

use pyo3::intern;
use pyo3::prelude::*;
use tymeac_core::{Lookout, Serial, exit_if_forked_since, fork_epoch, has_event_loop};

use crate::calling::{call, imported};
use crate::errors::OrRaise;
use crate::job::{self, Job};
use crate::reply::Reply;

/// A worker that never has to wait turns its loop after this many jobs.
const JOBS_PER_TURN: u32 = 16;

pub struct Coroutines<'py> {
    /// A `tymeac._coroutines.Runner`.
    runner: Bound<'py, PyAny>,
    lookout: Lookout,
    jobs_this_turn: u32,
}

#[inline]
pub fn is_coroutine(value: &Bound<'_, PyAny>) -> bool {
    imported!(value.py(), "types", "CoroutineType")
        .is_ok_and(|it| it.as_ptr() == value.get_type_ptr().cast())
}

/// The deferred job that the present task works for, and whether it is that job's own task.
pub fn job_of_task(py: Python<'_>) -> PyResult<Option<(Serial, bool)>> {
    if !has_event_loop() {
        return Ok(None);
    }
    let found: Option<(u64, bool)> =
        call(imported!(py, "tymeac._coroutines", "present_job")?, ())?.extract()?;
    Ok(found.map(|(serial, is_own)| (Serial(serial), is_own)))
}

impl<'py> Coroutines<'py> {
    pub fn new(py: Python<'py>) -> PyResult<Self> {
        let lookout = Lookout::new().or_raise(py)?;
        let runner = call(imported!(py, "tymeac._coroutines", "Runner")?, (lookout.fd(),))?;
        Ok(Self { runner, lookout, jobs_this_turn: 0 })
    }

    /// Defers this thread's job, for `coroutine` to finish.
    pub fn start(&self, coroutine: Bound<'py, PyAny>, reply: Reply) -> PyResult<()> {
        let py = self.runner.py();
        let job: Py<Job> = job::job(py)?;
        let serial = job.get().defer(Reply { is_prompt: false, ..reply }).or_raise(py)?;
        let started =
            call(&self.runner.getattr(intern!(py, "start"))?, (coroutine, &job, serial.0));
        started.map(drop).or_else(|raised| job.get().finish(py, Err(raised)))
    }

    pub fn run(&self, coroutine: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        call(&self.runner.getattr(intern!(self.runner.py(), "run"))?, (coroutine,))
    }

    pub fn attend(&mut self, told: &[Serial]) {
        self.jobs_this_turn += 1;
        if self.jobs_this_turn >= JOBS_PER_TURN || !told.is_empty() {
            self.jobs_this_turn = 0;
            let told: Vec<_> = told.iter().map(|serial| serial.0).collect();
            let turn = self.runner.getattr(intern!(self.runner.py(), "turn"));
            let epoch = fork_epoch();
            log_failure(&self.runner, turn.and_then(|turn| call(&turn, (told,))));
            exit_if_forked_since(epoch);
        }
    }

    pub fn while_waiting(&mut self, wait: &mut (dyn FnMut() + Send)) {
        let Self { runner, lookout, .. } = self;
        let serve =
            || runner.getattr(intern!(runner.py(), "serve")).and_then(|serve| call(&serve, ()));
        lookout.wait(wait, || log_failure(runner, serve()));
        self.jobs_this_turn = 0;
    }
}

impl Drop for Coroutines<'_> {
    fn drop(&mut self) {
        log_failure(&self.runner, self.runner.getattr("close").and_then(|close| call(&close, ())));
    }
}

fn log_failure(runner: &Bound<'_, PyAny>, called: PyResult<Bound<'_, PyAny>>) {
    called.map_or_else(|raised| raised.write_unraisable(runner.py(), Some(runner)), drop);
}
