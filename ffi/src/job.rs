//! What a handler can do with its job.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use tymeac_core::{Deferred, Error, Id, Job, NamedPart, Outcome, Payload, Result, Status};

use crate::arguments::{self, UserData, reference, text};
use crate::handle::tymeac_scheduler;
use crate::plugin::{TABLE, Table};
use crate::request::{find_part, part_at, tymeac_bytes, tymeac_id, tymeac_request};
use crate::status::{status_of, tymeac_status, value_of};

/// The generator declares it, since C must not see its fields.
///
/// cbindgen:ignore
#[repr(C)]
pub struct tymeac_job<'a> {
    /// A plugin finds it here.
    table: &'static Table,
    form: Form<'a>,
    scheduler: UserData,
    state: *mut c_void,
    failure: Cell<Option<String>>,
}

enum Form<'a> {
    Lent(&'a Job<'a>, &'a Cell<Outcome>),
    Deferred(Kept),
}

/// What a deferred job has of its own.
struct Kept {
    deferred: Deferred,
    input: Payload,
    id: Id,
    attempt: u32,
    earlier: Vec<NamedPart>,
    outcome: Cell<Outcome>,
}

impl tymeac_job<'_> {
    #[inline]
    fn outcome(&self) -> &Cell<Outcome> {
        match &self.form {
            Form::Lent(_, outcome) => outcome,
            Form::Deferred(kept) => &kept.outcome,
        }
    }

    #[inline]
    fn unless_superseded(&self) -> Result<&Self> {
        match self.form {
            Form::Lent(job, _) if job.is_deferred() => {
                Err(Error::invalid("the job has been deferred; use what tymeac_job_defer returned"))
            }
            _ => Ok(self),
        }
    }

    fn earlier(&self) -> &[NamedPart] {
        match &self.form {
            Form::Lent(job, _) => job.earlier(),
            Form::Deferred(kept) => &kept.earlier,
        }
    }

    /// Takes in what the handler returned.
    #[inline]
    fn conclude(&self, code: c_int) {
        if code != 0 {
            let error = match (self.failure.take(), self.outcome().replace(Ok(Payload::default())))
            {
                (Some(message), _) => Error::new(Status::Failed, message),
                (None, Err(of_reply)) => of_reply,
                (None, Ok(_)) => {
                    Error::new(Status::Failed, format_args!("failed with code {code}"))
                }
            };
            self.outcome().set(Err(error.with_code(code)));
        }
    }
}

/// Lends a job to C, and makes an outcome of what C did with it.
#[inline]
pub(crate) fn lend(
    core: &Job<'_>,
    scheduler: UserData,
    state: *mut c_void,
    outcome: &mut Outcome,
    run: impl FnOnce(*mut tymeac_job) -> c_int,
) {
    let form = Form::Lent(core, Cell::from_mut(outcome));
    let mut job = tymeac_job { table: &TABLE, form, scheduler, state, failure: Cell::new(None) };
    let code = run(&raw mut job);
    job.conclude(code);
}

/// Reads something of a job, in either of its forms.
///
/// # Safety
/// The header's rule for pointers.
#[inline]
unsafe fn read<T>(
    job: *const tymeac_job,
    on_failure: T,
    lent: impl FnOnce(&Job<'_>) -> T,
    deferred: impl FnOnce(&Kept) -> T,
) -> T {
    value_of(on_failure, || {
        // SAFETY: the caller's promise.
        Ok(match &unsafe { reference(job, "job") }?.form {
            Form::Lent(job, _) => lent(job),
            Form::Deferred(kept) => deferred(kept),
        })
    })
}

/// The request's input.
///
/// Ownership: the job's; valid for as long as that is.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_input(job: *const tymeac_job) -> tymeac_bytes {
    // SAFETY: the header's rule for pointers.
    unsafe { read(job, [][..].into(), |job| job.input().into(), |kept| kept.input.bytes().into()) }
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
        let job = reference(job, "job")?.unless_superseded()?;
        let reply = arguments::payload(output, len, "output");
        let status = reply.as_ref().map(|_| Status::Ok).map_err(Error::clone);
        job.outcome().set(reply);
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
        let job = reference(job, "job")?.unless_superseded()?;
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
    unsafe { read(job, false, |job| job.is_cancelled(), |kept| kept.deferred.is_cancelled()) }
}

/// Has the worker take no more jobs, and close after those that it has. Its successor opens then.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_retire(job: *mut tymeac_job) {
    // SAFETY: the header's rule for pointers.
    unsafe { read(job, (), |job| job.retire(), |kept| kept.deferred.retire()) }
}

/// The id of the job's request.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_id(job: *const tymeac_job) -> tymeac_id {
    // SAFETY: the header's rule for pointers.
    unsafe { read(job, tymeac_id::EMPTY, |job| job.id().into(), |kept| kept.id.into()) }
}

/// Which run of the request this is, from 1. Each retry, after a crash or by tymeac_stalled_retry,
/// adds one.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_attempt(job: *const tymeac_job) -> u32 {
    // SAFETY: the header's rule for pointers.
    unsafe { read(job, 0, |job| job.attempt(), |kept| kept.attempt) }
}

/// The scheduler that the job's queue belongs to. Under either isolation a handler can use it, and
/// its functions, as any caller can.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_scheduler(job: *const tymeac_job) -> *mut tymeac_scheduler {
    // SAFETY: the header's rule for pointers.
    value_of(ptr::null_mut(), || Ok(unsafe { reference(job, "job") }?.scheduler.get().cast()))
}

/// A part that this one comes after, or for an agent any other part. It has ended: tymeac_wait gives
/// its outcome, and tymeac_output and tymeac_error read it. NULL if there is no such part.
///
/// Ownership: the job's. Do not free it.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_part(
    job: *const tymeac_job,
    queue: *const c_char,
) -> *mut tymeac_request {
    // SAFETY: the header's rule for pointers.
    value_of(ptr::null_mut(), || unsafe {
        find_part(reference(job, "job")?.earlier(), text(queue, "queue")?)
    })
}

/// The same parts by number, from 0. NULL past the last.
///
/// Ownership: the job's. Do not free it.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_part_at(
    job: *const tymeac_job,
    index: usize,
) -> *mut tymeac_request {
    // SAFETY: the header's rule for pointers.
    value_of(ptr::null_mut(), || Ok(part_at(unsafe { reference(job, "job") }?.earlier(), index)))
}

/// Leaves the job open when the handler returns, so that the worker takes the next one, up to
/// max_deferred. What the handler returns is then ignored. Returns NULL on failure, and the job is
/// then not deferred.
///
/// The result stands for the job from now on, with its own copy of the input. Reply or fail through
/// it, and end it with tymeac_job_finish, even if tymeac_job_cancelled has turned true: a worker
/// closes only after its last open job.
///
/// Ownership: the caller's, until tymeac_job_finish.
/// Threads: the handler's own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_defer(job: *mut tymeac_job) -> *mut tymeac_job<'static> {
    value_of(ptr::null_mut(), || {
        // SAFETY: the header's rule for pointers.
        let job = unsafe { reference(job, "job") }?;
        let Form::Lent(core, outcome) = job.form else {
            return Err(Error::invalid("the job has been deferred already"));
        };
        let input = Payload::copy_of(core.input())?;
        let kept = Kept {
            deferred: core.defer()?,
            input,
            id: core.id(),
            attempt: core.attempt(),
            earlier: core.earlier().to_vec(),
            outcome: outcome.replace(Ok(Payload::default())).into(),
        };
        let (form, failure) = (Form::Deferred(kept), job.failure.take().into());
        Ok(Box::into_raw(Box::new(tymeac_job {
            table: &TABLE,
            form,
            scheduler: job.scheduler,
            state: job.state,
            failure,
        })))
    })
}

/// Ends a job from tymeac_job_defer. `code` is what a handler would return:
///
///     tymeac_job_finish(job, tymeac_job_reply(job, output, len));
///
/// Ownership: it frees the job.
/// Threads: any of the process that deferred it, even before the handler has returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_job_finish(job: *mut tymeac_job, code: c_int) -> tymeac_status {
    // SAFETY: the header's rule for pointers. A deferred job came from a `Box`, and is given up.
    status_of(|| unsafe {
        if let Form::Lent(..) = reference(job, "job")?.form {
            return Err(Error::invalid("only a job from tymeac_job_defer can be finished"));
        }
        let job = Box::from_raw(job);
        job.conclude(code);
        if let Form::Deferred(kept) = job.form {
            kept.deferred.finish(kept.outcome.into_inner());
        }
        Ok(Status::Ok)
    })
}
