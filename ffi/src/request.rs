//! Waiting for a request, reading it, and letting it go.

use std::ffi::{c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::sync::LazyLock;

use tymeac_core::{
    Death, Error, Id, NamedPart, Outcome, Payload, Request, Result, Status, Time, Uninterrupted,
};

use crate::arguments::{UserData, limit, null, text};
use crate::inbox::Inbox;
use crate::status::{status_of, tymeac_status, value_of};

/// One use of a function. It may outlive its scheduler.
pub struct tymeac_request {
    _record: (),
}

/// Bytes that belong to a request or a job. `data` is never NULL, has no particular alignment and
/// no terminator.
#[repr(C)]
pub struct tymeac_bytes {
    pub data: *const u8,
    pub len: usize,
}

impl From<&[u8]> for tymeac_bytes {
    fn from(bytes: &[u8]) -> Self {
        let data = if bytes.is_empty() { c"".as_ptr().cast() } else { bytes.as_ptr() };
        Self { data, len: bytes.len() }
    }
}

/// An id: 32 hexadecimal digits that nobody can guess, as a string. Empty after a failure.
#[repr(C)]
pub struct tymeac_id {
    pub text: [c_char; 33],
}

impl tymeac_id {
    pub(crate) const EMPTY: Self = Self { text: [0; 33] };
}

impl From<Id> for tymeac_id {
    fn from(id: Id) -> Self {
        let mut text = Self::EMPTY.text;
        text.iter_mut().zip(id.to_string().bytes()).for_each(|(to, digit)| *to = digit as c_char);
        Self { text }
    }
}

/// Is told that a request has ended. It may block, make requests and free this one.
pub type tymeac_callback =
    Option<unsafe extern "C" fn(request: *mut tymeac_request, user_data: *mut c_void)>;

/// # Safety
/// `request` must be null, or a request that is not freed while the result is in use.
#[inline]
pub(crate) unsafe fn borrow(request: *const tymeac_request) -> Result<ManuallyDrop<Request>> {
    let raw = NonNull::new(request.cast_mut().cast()).ok_or_else(|| null("request"))?;
    // SAFETY: the caller's promise; the reference is not dropped.
    Ok(ManuallyDrop::new(unsafe { Request::from_raw(raw) }))
}

#[inline]
pub(crate) fn wait(request: &Request, deadline: Time) -> Result<Status> {
    match request.wait(deadline, &Uninterrupted)? {
        None => Ok(Status::Pending),
        Some(outcome) => read_outcome(outcome).map(|_| Status::Ok).map_err(Error::clone),
    }
}

/// A plugin in a Python program may be offered what only Python can read.
#[inline]
pub(crate) fn plain(payload: &Payload) -> Result<&[u8], &'static Error> {
    static UNREADABLE: LazyLock<Error> = LazyLock::new(|| {
        Error::invalid("the value is a Python object; only bytes can reach a plugin")
    });
    if payload.is_encoded() { Err(&UNREADABLE) } else { Ok(payload.bytes()) }
}

/// An outcome as C sees it.
#[inline]
fn read_outcome(outcome: &Outcome) -> Result<&[u8], &Error> {
    plain(outcome.as_ref()?)
}

pub(crate) fn find_part(parts: &[NamedPart], queue: &str) -> Result<*mut tymeac_request> {
    let found = parts.iter().find(|(name, _)| **name == *queue);
    found.map(|(_, part)| part.as_raw().cast()).ok_or_else(|| {
        let names: Vec<_> = parts.iter().map(|(name, _)| name).collect();
        Error::new(Status::NotFound, format_args!("there is no part {queue:?} among {names:?}"))
    })
}

pub(crate) fn part_at(parts: &[NamedPart], index: usize) -> *mut tymeac_request {
    parts.get(index).map_or(ptr::null_mut(), |(_, part)| part.as_raw().cast())
}

/// A request of one queue is its own part.
fn with_parts<T>(request: &Request, read: impl FnOnce(&[NamedPart]) -> T) -> T {
    match request.queue() {
        Some(queue) => read(&[(queue.clone(), request.clone())]),
        None => read(request.parts()),
    }
}

/// Reads something from a request's error, or returns `otherwise` if it has none.
///
/// # Safety
/// As for [`borrow`].
unsafe fn read_error<T: Copy>(
    request: *const tymeac_request,
    otherwise: T,
    read: impl FnOnce(&Error) -> Option<T>,
) -> T {
    value_of(otherwise, || {
        // SAFETY: the caller's promise.
        let request = unsafe { borrow(request) }?;
        Ok(request
            .poll()?
            .and_then(|outcome| read(read_outcome(outcome).err()?))
            .unwrap_or(otherwise))
    })
}

/// Waits until the request has ended and returns its outcome, or TYMEAC_PENDING after `timeout_ms`
/// (0: do not wait; -1: no limit). Giving up here does nothing to the request.
///
/// If a handler waits for a second or more, and every worker that might serve the request is
/// waiting as well, the request ends with TYMEAC_DEADLOCK.
///
/// Threads: any, and several at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_wait(
    request: *mut tymeac_request,
    timeout_ms: i64,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| wait(&*unsafe { borrow(request) }?, Time::after(limit(timeout_ms, "timeout_ms")?)))
}

/// Has `callback` called once when the request ends: on a thread of the scheduler's callback pool,
/// or on this one, before returning, if it has ended already. A request may have several.
///
/// Ownership: the request is valid during the callback even if it has been freed by then. The
/// callback may free it if it has not.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_on_done(
    request: *mut tymeac_request,
    callback: tymeac_callback,
    user_data: *mut c_void,
) -> tymeac_status {
    status_of(|| {
        // SAFETY: the header's rule for pointers. The clone lets the callback free the caller's.
        let request = Request::clone(&*unsafe { borrow(request) }?);
        let (callback, user_data) =
            (callback.ok_or_else(|| null("callback"))?, UserData::new(user_data));
        request.on_done_natively(move |ended| {
            // SAFETY: the host gave the callback for this use.
            unsafe { callback(ended.as_raw().cast(), user_data.get()) };
        })?;
        Ok(Status::Ok)
    })
}

/// Withdraws a request that is waiting, so that it never runs. With `force` it also ends one that
/// is running: a worker process is killed, and a thread sees tymeac_job_cancelled. A request of
/// several parts ends as soon as this has ended any of them. An agent is never cancelled, though
/// with `force` the request does not wait for it.
///
/// Returns TYMEAC_OK if the request has ended with TYMEAC_CANCELLED, TYMEAC_PENDING if it is
/// running and goes on, and TYMEAC_INVALID if it had ended in another way.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_cancel(request: *mut tymeac_request, force: bool) -> tymeac_status {
    status_of(|| {
        // SAFETY: the header's rule for pointers. The clone is for a callback that frees it.
        let request = Request::clone(&*unsafe { borrow(request) }?);
        match (request.cancel(force)?, request.outcome()) {
            (true, _) => Ok(Status::Ok),
            (false, None) => Ok(Status::Pending),
            (false, Some(_)) => Err(Error::invalid("the request has ended already")),
        }
    })
}

/// What the handler replied. Empty unless the request has succeeded.
///
/// Ownership: the request's; valid until it is freed.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_output(request: *const tymeac_request) -> tymeac_bytes {
    value_of([][..].into(), || {
        // SAFETY: the header's rule for pointers.
        Ok(match unsafe { borrow(request) }?.poll()? {
            Some(Ok(output)) => plain(output).unwrap_or_default().into(),
            _ => [][..].into(),
        })
    })
}

/// Why the request failed, in words that start with the name of its queue or function.
/// NULL unless it has. After a worker process's crash or hang, further lines have the post-mortem.
///
/// Ownership: the request's; valid until it is freed.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_error(request: *const tymeac_request) -> *const c_char {
    // SAFETY: the header's rule for pointers.
    unsafe { read_error(request, ptr::null(), |error| Some(error.message().as_ptr())) }
}

/// What the handler or the open hook returned, if that is why the request failed. Otherwise 0.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_error_code(request: *const tymeac_request) -> c_int {
    // SAFETY: the header's rule for pointers.
    unsafe { read_error(request, 0, |error| Some(error.code())) }
}

/// The signal that killed the request's worker, if one did. Otherwise 0.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_error_signal(request: *const tymeac_request) -> c_int {
    // SAFETY: the header's rule for pointers.
    unsafe { read_error(request, 0, |error| error.death().and_then(Death::signal)) }
}

/// The status with which the request's worker exited, if it did. Otherwise -1.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_error_exit_code(request: *const tymeac_request) -> c_int {
    // SAFETY: the header's rule for pointers.
    unsafe { read_error(request, -1, |error| error.death().and_then(Death::exit_code)) }
}

/// Where the request's worker process was when it crashed, hung or was killed: a line for each frame,
/// most recent call first. Empty if that is not known, or is not why it failed.
///
/// Ownership: the request's; valid until it is freed.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_error_stack(request: *const tymeac_request) -> *const c_char {
    // SAFETY: the header's rule for pointers.
    unsafe { read_error(request, c"".as_ptr(), |error| Some(error.post_mortem()?.stack.as_ptr())) }
}

/// In the same cases, the last 4 KiB that the job wrote to standard error. Otherwise empty.
///
/// Ownership: the request's; valid until it is freed.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_error_stderr(request: *const tymeac_request) -> *const c_char {
    // SAFETY: the header's rule for pointers.
    unsafe { read_error(request, c"".as_ptr(), |error| Some(error.post_mortem()?.stderr.as_ptr())) }
}

/// The request's id, which its parts share and its handlers see as tymeac_job_id.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_request_id(request: *const tymeac_request) -> tymeac_id {
    // SAFETY: the header's rule for pointers.
    value_of(tymeac_id::EMPTY, || Ok(unsafe { borrow(request) }?.id().into()))
}

/// The request's part for a queue, its agent included. A part is a request too: it can be waited
/// for, read as soon as it has ended, and cancelled. NULL if there is no such part.
///
/// Ownership: the request's; valid until that is freed. Do not free it.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_part(
    request: *mut tymeac_request,
    queue: *const c_char,
) -> *mut tymeac_request {
    value_of(ptr::null_mut(), || {
        // SAFETY: the header's rule for pointers.
        let (request, queue) = unsafe { (borrow(request)?, text(queue, "queue")?) };
        with_parts(&request, |parts| find_part(parts, queue))
    })
}

/// The same parts by number, from 0, with an agent last. NULL past the last.
///
/// Ownership: the request's; valid until that is freed. Do not free it.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_part_at(
    request: *mut tymeac_request,
    index: usize,
) -> *mut tymeac_request {
    value_of(ptr::null_mut(), || {
        // SAFETY: the header's rule for pointers.
        Ok(with_parts(&*unsafe { borrow(request) }?, |it| part_at(it, index)))
    })
}

/// The name of a part's queue. Empty for a request of several parts.
///
/// Ownership: the request's; valid until it is freed.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_part_queue(part: *const tymeac_request) -> tymeac_bytes {
    value_of([][..].into(), || {
        // SAFETY: the header's rule for pointers.
        Ok(unsafe { borrow(part) }?.queue().map_or("", |it| it).as_bytes().into())
    })
}

/// Lets go of a request. It does not cancel it, and its callbacks are still called. One from
/// tymeac_wait_for that has no callback is cancelled, so that it takes no notification. Takes NULL.
///
/// Threads: any, once no other call on the request is under way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_request_free(request: *mut tymeac_request) {
    if !request.is_null() {
        value_of((), || {
            // SAFETY: the header's rule for pointers; the caller gives its reference up.
            let request = ManuallyDrop::into_inner(unsafe { borrow(request) }?);
            Inbox::forget(&request);
            request.let_go();
            Ok(())
        });
    }
}
