//! Notifying, and waiting for a notification.

use std::ffi::{c_char, c_void};
use std::ptr;

use crate::arguments::{self, null, reference, text};
use crate::function::{read_options, tymeac_call_options};
use crate::handle::tymeac_scheduler;
use crate::request::tymeac_request;
use crate::status::{status_of, tymeac_status};
use crate::storage::with_key;

/// Ends the oldest tymeac_wait_for of this key, with `value` as its output. If there is none, the
/// notification is kept for the next, for keep_for or until a shutdown. Past max_kept or max_bytes it
/// is refused with TYMEAC_OVERLOADED.
///
/// Ownership: the key and the value are copied.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_notify(
    scheduler: *mut tymeac_scheduler,
    key: *const c_char,
    value: *const c_void,
    len: usize,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    unsafe {
        with_key(scheduler, key, |scheduler, key| {
            scheduler.notify(key, arguments::payload(value, len, "value")?, false)
        })
    }
}

/// Makes a request that ends with one notification of this key, and returns without waiting for it.
/// Of the `options`, which may be NULL, it takes `timeout_ms` and `tag`.
///
/// Ownership: `*out` is NULL after a failure; otherwise the caller frees it with
/// tymeac_request_free.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_wait_for(
    scheduler: *mut tymeac_scheduler,
    key: *const c_char,
    options: *const tymeac_call_options,
    out: *mut *mut tymeac_request,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        ptr::NonNull::new(out).ok_or_else(|| null("out"))?.write(ptr::null_mut());
        let (scheduler, key) = (reference(scheduler, "scheduler")?, text(key, "key")?);
        let (options, tag) = read_options(options)?;
        scheduler.inbox.hand_out(tag, &mut *out, || {
            scheduler.core.wait_for(key, options.timeout.flatten(), None)
        })
    })
}
