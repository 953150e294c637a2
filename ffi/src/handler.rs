//! C functions as handlers, and what they can do with their jobs.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use tymeac_core::{Error, Handler, Job, Outcome, Payload, Result, Session, Status};

use crate::arguments::{self, UserData, null, reference};
use crate::request::{tymeac_bytes, tymeac_id};
use crate::scheduler::{PROCESS, tymeac_isolation};
use crate::status::{status_of, tymeac_status, value_of};

/// A request, as its handler sees it. It is valid until the handler returns.
pub struct tymeac_job<'a> {
    core: &'a Job<'a>,
    state: *mut c_void,
    outcome: &'a Cell<Outcome>,
    failure: Cell<Option<String>>,
}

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

type Hooks = (tymeac_open_hook, tymeac_close_hook);

pub(crate) struct CHandler {
    run: unsafe extern "C" fn(*mut tymeac_job, *mut c_void) -> c_int,
    user_data: UserData,
    is_forked_at_start: bool,
    hooks: Mutex<Hooks>,
    /// Fixed when the first worker opens, so that all of them have the same.
    hooks_in_use: OnceCell<Hooks>,
}

impl CHandler {
    pub fn new(
        run: tymeac_handler,
        user_data: UserData,
        isolation: tymeac_isolation,
    ) -> Result<Self> {
        let (hooks, hooks_in_use) = Default::default();
        let (run, is_forked_at_start) = (run.ok_or_else(|| null("handler"))?, isolation == PROCESS);
        Ok(Self { run, user_data, is_forked_at_start, hooks, hooks_in_use })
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

/// Lends a job to C, and makes an outcome of what C did with it.
#[inline]
fn lend(
    core: &Job<'_>,
    state: *mut c_void,
    outcome: &mut Outcome,
    run: impl FnOnce(*mut tymeac_job) -> c_int,
) {
    let outcome = Cell::from_mut(outcome);
    let mut job = tymeac_job { core, state, outcome, failure: Cell::new(None) };
    let code = run(&raw mut job);
    if code != 0 {
        let message = job.failure.take().unwrap_or_else(|| format!("failed with code {code}"));
        outcome.set(Err(Error::new(Status::Failed, message).with_code(code)));
    }
}

impl Handler for CHandler {
    fn open(&self, job: &Job<'_>) -> Result<Box<dyn Session + '_>> {
        let (open, close) = *self.hooks_in_use.get_or_init(|| *self.hooks.lock());
        let mut state = ptr::null_mut();
        if let Some(open) = open {
            let mut outcome = Ok(Payload::default());
            lend(job, state, &mut outcome, |job| {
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
        lend(job, self.state, outcome, |job| unsafe { run(job, user_data.get()) });
    }

    fn close(self: Box<Self>) {
        if let Some(close) = self.close {
            // SAFETY: the host gave the hook for this use.
            unsafe { close(self.handler.user_data.get(), self.state) };
        }
    }
}

/// The request's input.
///
/// Ownership: the job's; valid until the handler returns.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_input(job: *const tymeac_job) -> tymeac_bytes {
    // SAFETY: the header's rule for pointers.
    value_of([][..].into(), || Ok(unsafe { reference(job, "job") }?.core.input().into()))
}

/// What this worker's open hook left in `*state`, or NULL.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_state(job: *const tymeac_job) -> *mut c_void {
    // SAFETY: the header's rule for pointers.
    value_of(ptr::null_mut(), || Ok(unsafe { reference(job, "job") }?.state))
}

/// Sets the request's output, replacing any earlier one. With no reply the output is empty. If
/// this fails, so does the request.
///
/// Ownership: the output is copied.
/// Threads: one at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_reply(
    job: *mut tymeac_job,
    output: *const c_void,
    len: usize,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        let job = reference(job, "job")?;
        let reply = arguments::slice(output.cast::<u8>(), len, "output").and_then(Payload::copy_of);
        let status = reply.as_ref().map(|_| Status::Ok).map_err(Error::clone);
        job.outcome.set(reply);
        status
    })
}

/// Says why the job is failing, and returns TYMEAC_FAILED for the handler to pass on:
///
///     return tymeac_job_fail(job, "not a JPEG file");
///
/// Ownership: the message is copied.
/// Threads: one at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_fail(
    job: *mut tymeac_job,
    message: *const c_char,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        let job = reference(job, "job")?;
        // A library's message in another encoding is still worth having.
        let message =
            CStr::from_ptr(reference(message, "message").map(|_| message)?).to_string_lossy();
        job.failure.set(Some(message.into_owned()));
        Ok(Status::Failed)
    })
}

/// Whether the request has ended without this job, by a clock, a forced cancel or a shutdown. The
/// job's outcome will be ignored, so a long handler may as well return.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_cancelled(job: *const tymeac_job) -> bool {
    // SAFETY: the header's rule for pointers.
    value_of(false, || Ok(unsafe { reference(job, "job") }?.core.is_cancelled()))
}

/// Makes this job the worker's last. Its successor opens once it has closed.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_retire(job: *mut tymeac_job) {
    // SAFETY: the header's rule for pointers.
    value_of((), || unsafe { reference(job, "job") }.map(|job| job.core.retire()));
}

/// The id of the job's request.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_id(job: *const tymeac_job) -> tymeac_id {
    // SAFETY: the header's rule for pointers.
    value_of(tymeac_id::EMPTY, || Ok(unsafe { reference(job, "job") }?.core.id().into()))
}
