//! What an operator does to a queue that is running.

use std::ffi::c_char;
use std::ptr;

use tymeac_core::stats::Scope;
use tymeac_core::{Status, Uninterrupted};

use crate::arguments::{handed_over, optional_path, optional_text, reference, text};
use crate::handle::tymeac_scheduler;
use crate::status::{status_of, tymeac_status, value_of};

/// The whole picture as JSON: the statistics, and up to `limit` each of the requests that are running,
/// waiting and stalled, and of recent failures. With a `queue`, only what concerns that. It has no
/// payloads. Returns NULL on failure.
///
/// Ownership: the caller's; release it with free().
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_snapshot(
    scheduler: *mut tymeac_scheduler,
    queue: *const c_char,
    limit: usize,
) -> *mut c_char {
    // SAFETY: the header's rule for pointers.
    value_of(ptr::null_mut(), || unsafe {
        let scope = Scope::up_to(limit, optional_text(queue, "queue")?);
        handed_over(
            reference(scheduler, "scheduler")?.core.snapshot(scope, &Uninterrupted)?.to_json(),
        )
    })
}

/// Where a worker process is now, by its id in tymeac_stats: a line for each frame, most recent call
/// first. Its job goes on. Returns NULL on failure, as for a thread that runs C.
///
/// Ownership: the caller's; release it with free().
/// Threads: any, but not in a worker process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_stack(
    scheduler: *mut tymeac_scheduler,
    queue: *const c_char,
    worker_id: u64,
) -> *mut c_char {
    // SAFETY: the header's rule for pointers.
    value_of(ptr::null_mut(), || unsafe {
        let (scheduler, queue) = (reference(scheduler, "scheduler")?, text(queue, "queue")?);
        handed_over(scheduler.core.stack(queue, worker_id, &Uninterrupted)?)
    })
}

/// As tymeac_cancel, for whoever has only the request's id. A post that it ends is stalled.
/// TYMEAC_NOT_FOUND if no part of it is waiting or running.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_cancel_id(
    scheduler: *mut tymeac_scheduler,
    id: *const c_char,
    force: bool,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        let is_cancelled =
            reference(scheduler, "scheduler")?.core.cancel(text(id, "id")?.parse()?, force)?;
        Ok(if is_cancelled { Status::Ok } else { Status::Pending })
    })
}

/// Has a queue start no more jobs. It goes on accepting requests, whose clocks go on running. A
/// shutdown resumes it.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_pause(
    scheduler: *mut tymeac_scheduler,
    queue: *const c_char,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        reference(scheduler, "scheduler")?.core.set_paused(text(queue, "queue")?, true)?;
        Ok(Status::Ok)
    })
}

/// Undoes tymeac_pause.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_resume(
    scheduler: *mut tymeac_scheduler,
    queue: *const c_char,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        reference(scheduler, "scheduler")?.core.set_paused(text(queue, "queue")?, false)?;
        Ok(Status::Ok)
    })
}

/// Ends a worker, by its id in tymeac_stats, and so frees its place. Its jobs end with
/// TYMEAC_WORKER_CRASH. A process is killed. A thread cannot be: it is given up on, and closes if it
/// ever returns, so meanwhile the queue may have more than max_workers open.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_kill(
    scheduler: *mut tymeac_scheduler,
    queue: *const c_char,
    worker_id: u64,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        reference(scheduler, "scheduler")?.core.kill(text(queue, "queue")?, worker_id)?;
        Ok(Status::Ok)
    })
}

/// Gives a plugin queue the build that is in `library` now, or with NULL in the one that it has.
/// Its workers are replaced one at a time, each after its jobs, and the call returns when all have
/// been. No request is lost. If the new build cannot open, the old stays and this is TYMEAC_STARTUP.
/// On a scheduler that is not running, the new build is read but not tried.
///
/// Ownership: the strings are copied.
/// Threads: any but those of the scheduler's own handlers, which get TYMEAC_DEADLOCK.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_reload(
    scheduler: *mut tymeac_scheduler,
    queue: *const c_char,
    library: *const c_char,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        let (queue, library) = (text(queue, "queue")?, optional_path(library));
        reference(scheduler, "scheduler")?.reload(queue, library, &Uninterrupted)?;
        Ok(Status::Ok)
    })
}
