//! The stalled list.

use std::ffi::{CString, c_char, c_void};

use tymeac_core::{Error, Status, Uninterrupted};

use crate::arguments::{null, reference, text};
use crate::handle::tymeac_scheduler;
use crate::request::tymeac_id;
use crate::status::{status_of, tymeac_status};

/// A failure that had no caller to go to: a post, or a request whose agent could not run or failed
/// unheard.
#[repr(C)]
pub struct tymeac_stalled_request {
    /// Of this struct, which may grow.
    pub size: usize,
    pub id: tymeac_id,
    /// Its function if it has several parts, and otherwise its queue.
    pub name: *const c_char,
    pub status: tymeac_status,
    pub error: *const c_char,
}

/// Is shown one stalled request, which is valid during the call.
pub type tymeac_stalled_visitor =
    Option<unsafe extern "C" fn(request: *const tymeac_stalled_request, user_data: *mut c_void)>;

/// Calls `visit` for each request that is on the stalled list now, oldest first. It may retry or
/// purge them. The list holds max_stalled, and outlasts a shutdown.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_stalled(
    scheduler: *mut tymeac_scheduler,
    visit: tymeac_stalled_visitor,
    user_data: *mut c_void,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers, and the host gave the visitor for this use.
    status_of(|| unsafe {
        let visit = visit.ok_or_else(|| null("visit"))?;
        for stalled in reference(scheduler, "scheduler")?.core.stalled()? {
            let name = CString::new(stalled.name).map_err(Error::invalid)?;
            let shown = tymeac_stalled_request {
                size: size_of::<tymeac_stalled_request>(),
                id: stalled.id.into(),
                name: name.as_ptr(),
                status: stalled.error.status() as tymeac_status,
                error: stalled.error.message().as_ptr(),
            };
            visit(&shown, user_data);
        }
        Ok(Status::Ok)
    })
}

/// Takes a request off the stalled list and posts it again under the same id, with no timeout. Of
/// several parts, only the agent runs again, or with no agent only those that did not succeed. If
/// the post is refused, that is returned and the request stays on the list.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_stalled_retry(
    scheduler: *mut tymeac_scheduler,
    id: *const c_char,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        reference(scheduler, "scheduler")?.core.retry(text(id, "id")?.parse()?, &Uninterrupted)?;
        Ok(Status::Ok)
    })
}

/// Takes a request off the stalled list for good.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_stalled_purge(
    scheduler: *mut tymeac_scheduler,
    id: *const c_char,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        reference(scheduler, "scheduler")?.core.purge(text(id, "id")?.parse()?)?;
        Ok(Status::Ok)
    })
}
