//! The guard around every entry, and the words for what went wrong.

use std::cell::RefCell;
use std::ffi::{c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use tymeac_core::{Error, Result, Status};

/// A plain integer on this side, since C may pass any value.
pub type tymeac_status = c_int;

thread_local! {
    static LAST_ERROR: RefCell<Option<Error>> = const { RefCell::new(None) };
}

#[cold]
pub(crate) fn remember(error: Error) -> tymeac_status {
    let status = error.status() as tymeac_status;
    let _ = LAST_ERROR.try_with(|last| last.replace(Some(error)));
    status
}

pub(crate) fn last_error() -> Option<Error> {
    LAST_ERROR.try_with(|last| last.borrow().clone()).ok()?
}

#[inline]
fn guard<T>(body: impl FnOnce() -> Result<T>) -> Result<T, tymeac_status> {
    let panicked = |_| Err(Error::invalid("Tymeac has a bug, described on standard error"));
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked).map_err(remember)
}

/// Runs the body of an entry that returns a status.
#[inline]
pub(crate) fn status_of(body: impl FnOnce() -> Result<Status>) -> tymeac_status {
    guard(body).map_or_else(|failure| failure, |status| status as tymeac_status)
}

/// Runs the body of an entry that returns `on_failure` if it fails.
#[inline]
pub(crate) fn value_of<T>(on_failure: T, body: impl FnOnce() -> Result<T>) -> T {
    guard(body).unwrap_or(on_failure)
}

/// Says why the last call that failed on this thread did, or "" if none has. Never NULL.
///
/// Ownership: the library's; valid until the next failure on this thread.
/// Threads: each has its own.
#[unsafe(no_mangle)]
pub extern "C" fn tymeac_last_error() -> *const c_char {
    let message = |last: &RefCell<Option<Error>>| Some(last.borrow().as_ref()?.message().as_ptr());
    LAST_ERROR.try_with(message).ok().flatten().unwrap_or(c"".as_ptr())
}

/// The status of that same failure, or TYMEAC_OK. It is for the calls that return none themselves.
///
/// Threads: each has its own.
#[unsafe(no_mangle)]
pub extern "C" fn tymeac_last_status() -> tymeac_status {
    last_error().map_or(Status::Ok, |error| error.status()) as tymeac_status
}

/// The name of a status without its prefix, such as "RUN_TIMEOUT", or "UNKNOWN".
///
/// Ownership: static.
/// Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn tymeac_status_name(status: tymeac_status) -> *const c_char {
    let known = Status::ALL.iter().find(|known| **known as tymeac_status == status);
    known.map_or(c"UNKNOWN", |known| known.name()).as_ptr()
}
