//! C functions as handlers.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Arc;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use tymeac_core::{Binding, Handler, Job, Outcome, Payload, Result, Session};

use crate::arguments::UserData;
use crate::binding::CBinding;
use crate::job::{lend, tymeac_job};

/// Runs one job. Returns 0 for success; anything else fails the request with TYMEAC_FAILED, and
/// becomes its tymeac_error_code. It must not throw or longjmp out.
pub type tymeac_handler =
    Option<unsafe extern "C" fn(job: *mut tymeac_job, user_data: *mut c_void) -> c_int>;

/// Prepares a worker, on the thread that will run its jobs, and may leave its state in `*state`.
/// The job's input is the queue's `config` option. Returns as a handler does; after a failure the
/// close hook is not called, and another worker is tried.
pub type tymeac_open_hook = Option<
    unsafe extern "C" fn(
        job: *mut tymeac_job,
        user_data: *mut c_void,
        state: *mut *mut c_void,
    ) -> c_int,
>;

/// Undoes the open hook when a worker retires, on the same thread.
pub type tymeac_close_hook =
    Option<unsafe extern "C" fn(user_data: *mut c_void, state: *mut c_void)>;

type Run = unsafe extern "C" fn(*mut tymeac_job, *mut c_void) -> c_int;
type Hooks = (tymeac_open_hook, tymeac_close_hook);

pub(crate) struct CHandler {
    scheduler: UserData,
    run: Run,
    user_data: UserData,
    is_forked_at_start: bool,
    hooks: Mutex<Hooks>,
    /// Fixed when the first worker opens, so that all of them have the same.
    hooks_in_use: OnceCell<Hooks>,
}

impl CHandler {
    pub fn new(
        scheduler: UserData,
        run: Run,
        user_data: UserData,
        is_forked_at_start: bool,
    ) -> Self {
        let (hooks, hooks_in_use) = Default::default();
        Self { scheduler, run, user_data, is_forked_at_start, hooks, hooks_in_use }
    }

    /// Returns false if it is too late.
    pub fn set_hooks(
        &self,
        open: tymeac_open_hook,
        close: tymeac_close_hook,
        is_running: bool,
    ) -> bool {
        let is_too_late =
            self.hooks_in_use.get().is_some() || (self.is_forked_at_start && is_running);
        if !is_too_late {
            *self.hooks.lock() = (open, close);
        }
        !is_too_late
    }
}

impl Handler for CHandler {
    fn binding(&self) -> Arc<dyn Binding> {
        Arc::new(CBinding::default())
    }

    fn takes_only_bytes(&self) -> bool {
        true
    }

    fn open(&self, job: &Job<'_>) -> Result<Box<dyn Session + '_>> {
        let (open, close) = *self.hooks_in_use.get_or_init(|| *self.hooks.lock());
        let mut state = ptr::null_mut();
        if let Some(open) = open {
            let mut outcome = Ok(Payload::default());
            lend(job, self.scheduler, state, &mut outcome, |job| {
                // SAFETY: the host gave the hook for this use.
                unsafe { open(job, self.user_data.get(), &mut state) }
            });
            outcome?;
        }
        Ok(Box::new(CSession { handler: self, state, close }))
    }
}

struct CSession<'a> {
    handler: &'a CHandler,
    state: *mut c_void,
    close: tymeac_close_hook,
}

impl Session for CSession<'_> {
    fn run(&mut self, job: &Job<'_>, outcome: &mut Outcome) {
        let CHandler { run, user_data, .. } = self.handler;
        // SAFETY: the host gave the handler for this use.
        lend(job, self.handler.scheduler, self.state, outcome, |job| unsafe {
            run(job, user_data.get())
        });
    }

    fn close(self: Box<Self>) {
        if let Some(close) = self.close {
            // SAFETY: the host gave the hook for this use.
            unsafe { close(self.handler.user_data.get(), self.state) };
        }
    }
}
