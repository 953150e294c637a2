//! The common storage.

use std::ffi::{CString, c_char, c_void};
use std::ptr;

use tymeac_core::{Error, Result, Scheduler, Status};

use crate::arguments::{self, null, reference, text};
use crate::handle::tymeac_scheduler;
use crate::request::{plain, tymeac_bytes};
use crate::status::{status_of, tymeac_status};

/// Is shown one key of the common storage, which is valid during the call.
pub type tymeac_key_visitor =
    Option<unsafe extern "C" fn(key: *const c_char, user_data: *mut c_void)>;

/// Runs the body of an entry that takes a key.
///
/// # Safety
/// The header's rule for pointers.
pub(crate) unsafe fn with_key(
    scheduler: *mut tymeac_scheduler,
    key: *const c_char,
    body: impl FnOnce(&Scheduler, &str) -> Result<()>,
) -> tymeac_status {
    status_of(|| {
        // SAFETY: the caller's promise.
        let (scheduler, key) = unsafe { (reference(scheduler, "scheduler")?, text(key, "key")?) };
        body(&scheduler.core, key).map(|()| Status::Ok)
    })
}

fn absent(key: &str) -> Error {
    Error::new(Status::NotFound, format_args!("the common storage has no {key:?}"))
}

/// Reads a value of the common storage: a map from text to bytes that the program and all of the
/// scheduler's workers share. Each call on it is atomic. It is there from tymeac_new to tymeac_free.
/// Returns TYMEAC_NOT_FOUND if the key has no value. `len` may be NULL.
///
/// Ownership: `*value` is the caller's, to release with free(), or NULL after a failure. A NUL
/// follows its `*len` bytes.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_storage_get(
    scheduler: *mut tymeac_scheduler,
    key: *const c_char,
    value: *mut *mut c_char,
    len: *mut usize,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers. The copy has room for the bytes and their NUL.
    unsafe {
        value.as_mut().into_iter().for_each(|value| *value = ptr::null_mut());
        with_key(scheduler, key, |scheduler, key| {
            let value = value.as_mut().ok_or_else(|| null("value"))?;
            let found = scheduler.storage_get(key)?.ok_or_else(|| absent(key))?;
            let bytes = plain(&found).map_err(Error::clone)?;
            let copy = libc::calloc(bytes.len() + 1, 1).cast::<u8>();
            if copy.is_null() {
                return Err(Error::new(Status::Overloaded, "cannot get memory for the value"));
            }
            copy.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            *value = copy.cast();
            len.as_mut().into_iter().for_each(|len| *len = bytes.len());
            Ok(())
        })
    }
}

/// Gives a key of the common storage a value. A key has at most 4096 bytes.
///
/// Ownership: the key and the value are copied.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_storage_set(
    scheduler: *mut tymeac_scheduler,
    key: *const c_char,
    value: *const c_void,
    len: usize,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    unsafe {
        with_key(scheduler, key, |scheduler, key| {
            scheduler.storage_swap(key, Some(arguments::payload(value, len, "value")?)).map(drop)
        })
    }
}

/// Removes a key from the common storage. Returns TYMEAC_NOT_FOUND if it had no value.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_storage_remove(
    scheduler: *mut tymeac_scheduler,
    key: *const c_char,
) -> tymeac_status {
    let remove = |scheduler: &Scheduler, key: &str| {
        scheduler.storage_swap(key, None)?.map(drop).ok_or_else(|| absent(key))
    };
    // SAFETY: the header's rule for pointers.
    unsafe { with_key(scheduler, key, remove) }
}

/// Adds to a counter, which starts from 0, and leaves the result in `*sum` unless that is NULL. A
/// counter's value is decimal text. Any other value, or an overflow, is TYMEAC_INVALID.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_storage_add(
    scheduler: *mut tymeac_scheduler,
    key: *const c_char,
    amount: i64,
    sum: *mut i64,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    unsafe {
        with_key(scheduler, key, |scheduler, key| {
            let total = scheduler.storage_add(key, amount)?;
            sum.as_mut().into_iter().for_each(|sum| *sum = total);
            Ok(())
        })
    }
}

/// Gives a key the value `desired` if it has the value `expected`, and says in `*swapped` whether
/// it had. For either, NULL is no value.
///
/// Ownership: the key and the value are copied.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_storage_compare_and_set(
    scheduler: *mut tymeac_scheduler,
    key: *const c_char,
    expected: *const tymeac_bytes,
    desired: *const tymeac_bytes,
    swapped: *mut bool,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    unsafe {
        let read = |bytes: *const tymeac_bytes, what| {
            bytes
                .as_ref()
                .map(|bytes| arguments::payload(bytes.data.cast(), bytes.len, what))
                .transpose()
        };
        with_key(scheduler, key, |scheduler, key| {
            let swapped = ptr::NonNull::new(swapped).ok_or_else(|| null("swapped"))?;
            let (old, new) = (read(expected, "expected")?, read(desired, "desired")?);
            swapped.write(scheduler.storage_compare_and_set(key, old, new)?);
            Ok(())
        })
    }
}

/// Calls `visit` for each key that the common storage has now, in order. It may change the storage.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_storage_keys(
    scheduler: *mut tymeac_scheduler,
    visit: tymeac_key_visitor,
    user_data: *mut c_void,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers, and the host gave the visitor for this use.
    status_of(|| unsafe {
        let visit = visit.ok_or_else(|| null("visit"))?;
        for key in reference(scheduler, "scheduler")?.core.storage_keys()? {
            visit(CString::new(key).map_err(Error::invalid)?.as_ptr(), user_data);
        }
        Ok(Status::Ok)
    })
}
