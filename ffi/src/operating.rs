//! What an operator does to a queue that is running.

use std::ffi::c_char;

use tymeac_core::{Status, Uninterrupted};

use crate::arguments::{optional_path, reference, text};
use crate::scheduler::tymeac_scheduler;
use crate::status::{status_of, tymeac_status};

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
        reference(scheduler, "scheduler")?.reload_plugin(queue, library, &Uninterrupted)?;
        Ok(Status::Ok)
    })
}
