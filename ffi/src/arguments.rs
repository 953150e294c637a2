//! Turning C's arguments into Rust's, or into a clear error.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use tymeac_core::{Error, Payload, Result};

#[cold]
pub fn null(what: &str) -> Error {
    Error::invalid(format_args!("{what} is NULL"))
}

/// # Safety
/// `pointer` must be null, or valid for `'a`.
#[inline]
pub unsafe fn reference<'a, T>(pointer: *const T, what: &str) -> Result<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_ref() }.ok_or_else(|| null(what))
}

/// # Safety
/// `pointer` must be null, or a string that is valid for `'a`.
pub unsafe fn optional_text<'a>(pointer: *const c_char, what: &str) -> Result<Option<&'a str>> {
    // SAFETY: the caller's promise.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_str());
    text.transpose().map_err(|why| Error::invalid(format_args!("{what} is not UTF-8: {why}")))
}

/// # Safety
/// As for [`optional_text`].
pub unsafe fn text<'a>(pointer: *const c_char, what: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    unsafe { optional_text(pointer, what) }?.ok_or_else(|| null(what))
}

/// A path may be in any encoding.
///
/// # Safety
/// As for [`optional_text`].
pub unsafe fn optional_path<'a>(pointer: *const c_char) -> Option<&'a Path> {
    // SAFETY: the caller's promise.
    (!pointer.is_null())
        .then(|| Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(pointer) }.to_bytes())))
}

/// # Safety
/// `pointer` must be null, or valid for `len` items for `'a`.
#[inline]
pub unsafe fn slice<'a, T>(pointer: *const T, len: usize, what: &str) -> Result<&'a [T]> {
    if len == 0 {
        Ok(&[])
    } else if pointer.is_null() {
        Err(Error::invalid(format_args!("{what} is NULL, but its length is {len}")))
    } else if len > isize::MAX as usize / size_of::<T>() {
        let message = format_args!("the length of {what}, {len}, is more than memory can hold");
        Err(Error::new(tymeac_core::Status::TooLarge, message))
    } else {
        // SAFETY: the caller's promise, and the checks above.
        Ok(unsafe { std::slice::from_raw_parts(pointer, len) })
    }
}

/// # Safety
/// As for [`slice`].
#[inline(always)]
pub unsafe fn payload(pointer: *const c_void, len: usize, what: &str) -> Result<Payload> {
    // SAFETY: the caller's promise.
    unsafe { slice(pointer.cast(), len, what) }.and_then(Payload::copy_of)
}

/// # Safety
/// As for [`slice`], and as for [`text`] for each item.
pub unsafe fn texts<'a>(
    pointer: *const *const c_char,
    count: usize,
    what: &str,
) -> Result<Vec<&'a str>> {
    // SAFETY: the caller's promise.
    unsafe { slice(pointer, count, what)?.iter().map(|item| text(*item, "a queue")).collect() }
}

/// A copy for C to `free`.
pub fn handed_over(text: String) -> Result<*mut c_char> {
    let text = CString::new(text).map_err(Error::invalid)?;
    // SAFETY: it is a string.
    Ok(unsafe { libc::strdup(text.as_ptr()) })
}

/// A limit in milliseconds, where -1 is none.
#[inline]
pub fn limit(milliseconds: i64, what: &str) -> Result<Option<Duration>> {
    match milliseconds {
        -1 => Ok(None),
        0.. => Ok(Some(Duration::from_millis(milliseconds as u64))),
        _ => Err(Error::invalid(format_args!("{what} is {milliseconds}; -1 means no limit"))),
    }
}

/// A pointer that belongs to the host, which decides what may be done with it on which thread.
#[derive(Clone, Copy)]
pub struct UserData(*mut c_void);

// SAFETY: the library never looks behind the pointer.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl UserData {
    pub fn new(pointer: *mut c_void) -> Self {
        Self(pointer)
    }

    pub fn get(self) -> *mut c_void {
        self.0
    }
}
