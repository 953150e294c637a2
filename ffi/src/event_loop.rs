//! Delivering tagged requests to an event loop.

use std::ffi::{c_int, c_void};
use std::ptr;

use crate::arguments::reference;
use crate::handle::tymeac_scheduler;
use crate::inbox::Inbox;
use crate::request::{borrow, tymeac_request};
use crate::status::value_of;

/// A descriptor for poll or epoll, readable while tymeac_next has a request. Returns -1 on failure.
///
/// Ownership: the scheduler's; valid until tymeac_free. Do not read or close it.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_fd(scheduler: *mut tymeac_scheduler) -> c_int {
    // SAFETY: the header's rule for pointers.
    value_of(-1, || Ok(unsafe { reference(scheduler, "scheduler") }?.inbox.mailbox()?.fd()))
}

/// The next request that was submitted with a tag and has ended, or NULL. Each comes out once, in
/// the order of their ends, unless it has been freed first. Never blocks.
///
/// Ownership: it is the handle that tymeac_submit gave, and is to be freed once.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_next(scheduler: *mut tymeac_scheduler) -> *mut tymeac_request {
    value_of(ptr::null_mut(), || {
        // SAFETY: the header's rule for pointers.
        let next = unsafe { reference(scheduler, "scheduler") }?.inbox.mailbox()?.next();
        Ok(next.map_or(ptr::null_mut(), |request| request.as_raw().cast()))
    })
}

/// The tag with which a request was submitted, or NULL.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_tag(request: *const tymeac_request) -> *mut c_void {
    value_of(ptr::null_mut(), || {
        // SAFETY: the header's rule for pointers.
        let request = unsafe { borrow(request) }?;
        Ok(Inbox::tag_of(&request))
    })
}
