//! What the core asks of a Python host.

use std::path::Path;

use pyo3::prelude::*;
use tymeac_core::{Binding, Error, Event, Patience, Result, Status, Time};

use crate::calling::{call, imported, or_unraisable};
use crate::errors;
use crate::gil::{self, Interruptible};

pub struct PyBinding;

impl Binding for PyBinding {
    fn announce(&self, event: &Event) {
        or_unraisable(|py| {
            // Those that callers hear of come with no exception, since a crash must stay cheap.
            let (kind, is_told) =
                (event.kind.name().to_string_lossy(), event.kind.is_told_to_callers());
            let error = event.error.as_ref().filter(|_| !is_told);
            let error = error.map(|error| errors::peek_exception(py, error)).transpose()?;
            let log = imported!(py, "tymeac._errors", "log_event")?;
            call(log, (kind, &event.queue, event.message(), error, is_told)).map(drop)
        });
    }

    fn reload(&self, address: &str, queue: &str, library: Option<&Path>) -> Result<()> {
        let reload = |py: Python<'_>| {
            let reload = imported!(py, "tymeac._scheduler", "reload_for_operator");
            let reloaded = reload.and_then(|reload| call(reload, (address, queue, library)));
            reloaded.map(drop).map_err(|raised| errors::without_objects(py, &raised))
        };
        Python::try_attach(reload)
            .unwrap_or_else(|| Err(Error::new(Status::Shutdown, "Python is exiting")))
    }

    fn stack_of(&self, thread: u64) -> Option<String> {
        let stack = |py: Python<'_>| {
            call(imported!(py, "tymeac._errors", "stack_of")?, (thread,))?.extract()
        };
        Python::try_attach(stack)?.ok()
    }

    fn log(&self, record: &[u8]) {
        or_unraisable(|py| call(imported!(py, "tymeac._logs", "handle")?, (record,)).map(drop));
    }

    fn wait(&self, deadline: Time, nap: &mut (dyn FnMut(Time) -> bool + Send)) -> Result<bool> {
        Python::attach(|py| Interruptible(py).wait(deadline, nap))
    }

    fn enter(&self, life: &mut dyn FnMut()) {
        gil::enter(life);
    }

    fn while_waiting(&self, wait: &mut (dyn FnMut() + Send)) {
        Python::attach(|py| gil::released(py, wait));
    }
}
