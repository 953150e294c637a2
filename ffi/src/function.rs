//! Making requests.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::Arc;

use tymeac_core::{
    CallOptions, Error, Function, Payload, Request, Result, Status, Time, Uninterrupted,
};

use crate::arguments::{self, limit, null, optional_text};
use crate::inbox::Inbox;
use crate::request::{tymeac_request, wait};
use crate::status::{last_error, status_of, tymeac_status};

/// What callers name: a queue, or a function of one or more.
pub struct tymeac_function {
    pub(crate) core: Arc<Function>,
    pub(crate) inbox: Arc<Inbox>,
}

/// What one request does differently from its function. Start from TYMEAC_CALL_OPTIONS_INIT.
#[repr(C)]
pub struct tymeac_call_options {
    /// Set by TYMEAC_CALL_OPTIONS_INIT, so that the struct can grow.
    pub size: usize,
    /// The wait list to try first, from 1, which is served first. 0: the function's.
    pub priority: c_int,
    /// The caller's patience, from the call to the outcome. 0: the function's. -1: no limit.
    pub timeout_ms: i64,
    /// If not NULL, requests to this function with the same key are the same work: while one is
    /// unfinished, another is not run but shares its outcome. It is copied. 1 to 4,096 bytes of UTF-8.
    pub key: *const c_char,
    /// For tymeac_submit, tymeac_delegate and tymeac_wait_for: if not NULL, the request is delivered
    /// to tymeac_next when it ends.
    pub tag: *mut c_void,
}

/// The arguments that all four verbs share.
pub(crate) struct Call<'a> {
    pub function: &'a tymeac_function,
    pub input: &'a [u8],
    pub options: CallOptions,
    pub tag: *mut c_void,
}

impl Call<'_> {
    /// Inputs up to this size are copied before their size is checked.
    const SMALL: usize = 4096;

    /// # Safety
    /// The header's rule for pointers.
    #[inline(always)]
    pub unsafe fn read(
        function: *const tymeac_function,
        input: *const c_void,
        len: usize,
        options: *const tymeac_call_options,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (function, input, (options, tag)) = unsafe {
            let input = arguments::slice(input.cast::<u8>(), len, "input")?;
            (function.as_ref().ok_or_else(no_function)?, input, read_options(options)?)
        };
        if len > Self::SMALL {
            function.core.check_size(len)?;
        }
        Ok(Self { function, input, options, tag })
    }

    #[inline(always)]
    fn submit(&self) -> Result<Request> {
        self.function.core.submit(|_| Payload::copy_of(self.input), &self.options, &Uninterrupted)
    }
}

/// The usual cause is a `tymeac_lookup` in the same expression, whose words should not be lost.
#[cold]
pub(crate) fn no_function() -> Error {
    match last_error().filter(|last| last.status() == Status::NotFound) {
        Some(last) => Error::invalid(format_args!("{}; before that: {last}", null("function"))),
        None => null("function"),
    }
}

/// Returns the tag too.
///
/// # Safety
/// `given` must be null, or valid for as many bytes as its first field says, and so its key.
#[inline(always)]
pub(crate) unsafe fn read_options(
    given: *const tymeac_call_options,
) -> Result<(CallOptions, *mut c_void)> {
    if given.is_null() {
        return Ok((CallOptions::default(), ptr::null_mut()));
    }
    // SAFETY: every version of the struct starts with its size.
    if unsafe { (*given).size } != size_of::<tymeac_call_options>() {
        return Err(Error::invalid(
            "the options did not start from this version's TYMEAC_CALL_OPTIONS_INIT",
        ));
    }
    // SAFETY: the caller's promise, and the size is ours.
    let &tymeac_call_options { priority, timeout_ms, key, tag, .. } = unsafe { &*given };
    let negative = |_| Error::invalid(format_args!("priority is {priority}; 1 is the highest"));
    let priority = Some(usize::try_from(priority).map_err(negative)?).filter(|it| *it > 0);
    let timeout = (timeout_ms != 0).then(|| limit(timeout_ms, "timeout_ms")).transpose()?;
    let mut options = CallOptions { priority, timeout, ..CallOptions::default() };
    // SAFETY: the caller's promise.
    options.set_key(unsafe { optional_text(key, "key") }?)?;
    Ok((options, tag))
}

/// Makes a request and waits for it. Returns the outcome, or the reason why it was refused.
///
/// `options` may be NULL, and so may `out` if only the status matters. A handler may call too. If
/// every worker that might serve its request is waiting as well, that ends with TYMEAC_DEADLOCK.
///
/// Ownership: the input is copied. `*out` is NULL after a refusal; otherwise the caller frees it
/// with tymeac_request_free, whatever the outcome.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_call(
    function: *const tymeac_function,
    input: *const c_void,
    len: usize,
    options: *const tymeac_call_options,
    out: *mut *mut tymeac_request,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        if !out.is_null() {
            *out = ptr::null_mut();
        }
        let request = Call::read(function, input, len, options)?.submit()?;
        let status = wait(&request, Time::NEVER);
        if !out.is_null() {
            *out = request.into_raw().cast();
        }
        status
    })
}

/// Makes a request and returns without waiting for it: TYMEAC_OK, or the reason why it was
/// refused. It blocks only for room, and only if when_full is "wait". `options` may be NULL.
///
/// Ownership: the input is copied. `*out` is NULL after a refusal; otherwise the caller frees it
/// with tymeac_request_free.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_submit(
    function: *const tymeac_function,
    input: *const c_void,
    len: usize,
    options: *const tymeac_call_options,
    out: *mut *mut tymeac_request,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        if out.is_null() {
            return Err(Error::invalid("out is NULL; tymeac_post needs no request"));
        }
        *out = ptr::null_mut();
        let call = Call::read(function, input, len, options)?;
        call.function.inbox.hand_out(call.tag, &mut *out, || call.submit())
    })
}

/// Like tymeac_submit, for work whose outcome nobody reads. A failure is counted, written to
/// standard error, and kept on the stalled list.
///
/// Ownership: the input is copied.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_post(
    function: *const tymeac_function,
    input: *const c_void,
    len: usize,
    options: *const tymeac_call_options,
) -> tymeac_status {
    status_of(|| {
        // SAFETY: the header's rule for pointers.
        let call = unsafe { Call::read(function, input, len, options) }?;
        let input = |_| Payload::copy_of(call.input);
        call.function.core.post(input, &call.options, &Uninterrupted).map(|()| Status::Ok)
    })
}
