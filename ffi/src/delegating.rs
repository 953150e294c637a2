//! Delegating requests, and fetching them later.

use std::ffi::{c_char, c_void};
use std::ptr::{self, NonNull};

use tymeac_core::{Error, Payload, Result, Sought, Status, Time, Uninterrupted};

use crate::arguments::{null, optional_text};
use crate::function::{Call, no_function, tymeac_call_options, tymeac_function};
use crate::request::{borrow, tymeac_request, wait};
use crate::status::{status_of, tymeac_status, value_of};

/// Makes a request, and waits for it only while load is light: for no longer than sync_slow, and
/// not at all if too many delegated requests are unfinished or the estimate is longer than that.
///
/// Returns the outcome, the reason why it was refused, or TYMEAC_PENDING. A pending request is kept
/// for tymeac_fetch, even once it has been freed. `options` may be NULL.
///
/// Ownership: the input is copied. `*out` is NULL after a refusal; otherwise the caller frees it
/// with tymeac_request_free, whatever the outcome.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_delegate(
    function: *const tymeac_function,
    input: *const c_void,
    len: usize,
    options: *const tymeac_call_options,
    out: *mut *mut tymeac_request,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        NonNull::new(out).ok_or_else(|| null("out"))?.write(ptr::null_mut());
        let Call { function, input, options, tag } = Call::read(function, input, len, options)?;
        let mut status = Ok(Status::Pending);
        function.inbox.hand_out(tag, &mut *out, || {
            let input = |_| Payload::copy_of(input);
            let (request, is_kept) = function.core.delegate(input, &options, &Uninterrupted)?;
            if !is_kept {
                status = wait(&request, Time::PAST);
            }
            Ok(request)
        })?;
        status
    })
}

/// # Safety
/// The header's rule for pointers.
unsafe fn sought(id: *const c_char, key: *const c_char) -> Result<Sought> {
    // SAFETY: the caller's promise.
    match unsafe { (optional_text(id, "id")?, optional_text(key, "key")?) } {
        (Some(id), None) => Ok(Sought::Id(id.to_owned())),
        (None, Some(key)) => Ok(Sought::Key(key.to_owned())),
        _ => Err(Error::invalid("give an id or a key, and NULL for the other")),
    }
}

/// Finds a request that tymeac_delegate returned pending, by its `id` or else by its `key`; the
/// other is NULL. Returns its outcome or TYMEAC_PENDING, or TYMEAC_NOT_FOUND if none is kept. Once
/// this has returned the outcome the request is forgotten, unless `keep` is true. So it is after
/// keep_for.
///
/// Ownership: `*out` is NULL if none was found; otherwise it is a new handle, which the caller frees
/// with tymeac_request_free.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_fetch(
    function: *const tymeac_function,
    id: *const c_char,
    key: *const c_char,
    keep: bool,
    out: *mut *mut tymeac_request,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        NonNull::new(out).ok_or_else(|| null("out"))?.write(ptr::null_mut());
        let function = &function.as_ref().ok_or_else(no_function)?.core;
        let (request, has_ended) = function.fetch(sought(id, key)?, keep, true, &Uninterrupted)?;
        let status = if has_ended { wait(&request, Time::PAST) } else { Ok(Status::Pending) };
        *out = request.into_raw().cast();
        status
    })
}

/// Whether tymeac_fetch would find the request. False after a failure too.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_exists(
    function: *const tymeac_function,
    id: *const c_char,
    key: *const c_char,
) -> bool {
    // SAFETY: the header's rule for pointers.
    value_of(false, || unsafe {
        function.as_ref().ok_or_else(no_function)?.core.exists(sought(id, key)?)
    })
}

/// Estimates the milliseconds until any request ends, rounded up, from the work ahead of it, the
/// workers and recent run times. 0 once it has ended. -1 if there is nothing to go by: a queue of
/// its function has finished no job yet, or is paused.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_eta_ms(request: *const tymeac_request) -> i64 {
    value_of(-1, || {
        // SAFETY: the header's rule for pointers.
        let eta = unsafe { borrow(request) }?.eta()?;
        Ok(eta.map_or(-1, |eta| eta.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i64::MAX)))
    })
}

/// Whether the request started no work, since its key was that of an unfinished one. It then has
/// that one's id.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_is_duplicate(request: *const tymeac_request) -> bool {
    // SAFETY: the header's rule for pointers.
    value_of(false, || Ok(unsafe { borrow(request) }?.standing().is_duplicate))
}
