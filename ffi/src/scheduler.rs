//! Making, configuring, starting and stopping a scheduler.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::Arc;

use parking_lot::Mutex;
use tymeac_core::{Error, Isolation, Launcher, Result, Scheduler, Shutdown, Status, Uninterrupted};

use crate::arguments::{
    UserData, handed_over, limit, null, optional_path, optional_text, reference, text, texts,
};
use crate::function::tymeac_function;
use crate::handle::{Reloadable, tymeac_scheduler};
use crate::handler::{CHandler, tymeac_close_hook, tymeac_handler, tymeac_open_hook};
use crate::plugin::{Plugin, installed_template};
use crate::registry::unregister;
use crate::status::{status_of, tymeac_status, value_of};

/// Schedulers that were freed under a stuck handler, which may come back and use their handles.
/// They are kept here rather than forgotten, for the sake of the host's leak checker.
static LEFT_BEHIND: Mutex<Vec<&tymeac_scheduler>> = Mutex::new(Vec::new());

/// A plain integer on this side, since C may pass any value.
pub type tymeac_isolation = c_int;

fn is_process(isolation: tymeac_isolation) -> Result<bool> {
    match isolation {
        1 | 2 => Ok(isolation == 2),
        other => Err(Error::invalid(format_args!(
            "isolation is {other}, not TYMEAC_THREAD or TYMEAC_PROCESS"
        ))),
    }
}

/// Makes a scheduler with no queues. It starts nothing before tymeac_start. `name` is for
/// tymeac_get, tymeac_connect and the tymeac command, and may be NULL. Returns NULL on failure.
///
/// Ownership: the name is copied. End the scheduler with tymeac_free.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_new(name: *const c_char) -> *mut tymeac_scheduler {
    value_of(ptr::null_mut(), || {
        // SAFETY: the header's rule for pointers.
        let name = unsafe { optional_text(name, "name") }?;
        Ok(Box::into_raw(tymeac_scheduler::of_c(|it| Scheduler::new(name, None, it))?))
    })
}

/// Adds a queue, and a function of the same name.
///
/// A TYMEAC_THREAD queue can be added at any time. The workers of a TYMEAC_PROCESS queue are
/// copies of the program as it was in tymeac_start, so such a queue must be added before that.
///
/// Ownership: the name is copied. `user_data` must stay valid until a shutdown returns TYMEAC_OK.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_add_queue(
    scheduler: *mut tymeac_scheduler,
    name: *const c_char,
    isolation: tymeac_isolation,
    handler: tymeac_handler,
    user_data: *mut c_void,
) -> tymeac_status {
    status_of(|| {
        let owner = UserData::new(scheduler.cast());
        // SAFETY: the header's rule for pointers.
        let (scheduler, name) =
            unsafe { (reference(scheduler, "scheduler")?, text(name, "name")?) };
        let (run, is_process) = (handler.ok_or_else(|| null("handler"))?, is_process(isolation)?);
        let handler = Arc::new(CHandler::new(owner, run, UserData::new(user_data), is_process));
        let isolation = match is_process {
            true => Isolation::Process(Launcher::Fork(handler.clone())),
            false => Isolation::Thread(handler.clone()),
        };
        scheduler.core.add_queue(name, isolation, &[])?;
        scheduler.handlers.lock().insert(name.to_owned(), handler);
        Ok(Status::Ok)
    })
}

/// Adds a queue whose handler is the function `symbol` of the shared library at the path `library`:
/// see tymeac_plugin.h. Under either isolation it can be added at any time, in any program.
///
/// The queue has a private copy of the library, so changing the file does nothing before
/// tymeac_reload. While it cannot be loaded, requests end with TYMEAC_STARTUP and the reason.
///
/// Ownership: the strings are copied.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_add_plugin_queue(
    scheduler: *mut tymeac_scheduler,
    name: *const c_char,
    isolation: tymeac_isolation,
    library: *const c_char,
    symbol: *const c_char,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        let (scheduler, name) = (reference(scheduler, "scheduler")?, text(name, "name")?);
        let library = optional_path(library).ok_or_else(|| null("library"))?;
        let command = is_process(isolation)?.then(installed_template).transpose()?;
        let plugin = Plugin::new(library, text(symbol, "symbol")?, command)?;
        scheduler.add_reloadable(name, Reloadable::Plugin(plugin), &[])?;
        Ok(Status::Ok)
    })
}

/// Gives a queue hooks that each of its workers runs before its first job and after its last.
/// Either may be NULL. Call it before the queue has had a worker, and for a TYMEAC_PROCESS queue
/// before tymeac_start.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_set_hooks(
    scheduler: *mut tymeac_scheduler,
    queue: *const c_char,
    open: tymeac_open_hook,
    close: tymeac_close_hook,
) -> tymeac_status {
    status_of(|| {
        // SAFETY: the header's rule for pointers.
        let (scheduler, queue) =
            unsafe { (reference(scheduler, "scheduler")?, text(queue, "queue")?) };
        scheduler.core.check_queue(queue)?;
        let handler = scheduler.handlers.lock().get(queue).cloned();
        let not_ours = || Error::invalid("a plugin exports its own hooks").in_queue(queue);
        if !handler.ok_or_else(not_ours)?.set_hooks(open, close, scheduler.core.is_running()) {
            let message = "it is too late for hooks, since it has had a worker or a template; \
                           set them before tymeac_start";
            return Err(Error::invalid(message).in_queue(queue));
        }
        Ok(Status::Ok)
    })
}

/// Adds a function of up to 256 queues, with options of its own. A request to it has a part for
/// each queue, and each part gets the same input. They are admitted together or not at all, and run
/// side by side unless tymeac_set_after says otherwise.
///
/// With several parts and no agent, the request ends when all have, with an empty output, or with
/// TYMEAC_FAILED if any did not succeed: read them with tymeac_part. With the option `agent`, that
/// queue runs last, however the others ended, and its outcome is the request's.
///
/// Ownership: the names are copied.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_add_function(
    scheduler: *mut tymeac_scheduler,
    name: *const c_char,
    queues: *const *const c_char,
    count: usize,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        let (name, queues) = (text(name, "name")?, texts(queues, count, "queues")?);
        reference(scheduler, "scheduler")?.core.add_function(name, &queues, &[], &[])?;
        Ok(Status::Ok)
    })
}

/// Makes the part for `queue` wait for those of the function's `earlier` queues, and no others, in
/// requests from now on. Its handler reads them with tymeac_job_part. If one of them does not
/// succeed, it ends with TYMEAC_SKIPPED instead of running. A cycle is TYMEAC_INVALID.
///
/// For one part to join all the others and give the request its output, make it the agent instead.
///
/// Ownership: the names are copied.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_set_after(
    scheduler: *mut tymeac_scheduler,
    function: *const c_char,
    queue: *const c_char,
    earlier: *const *const c_char,
    count: usize,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        let (function, queue) = (text(function, "function")?, text(queue, "queue")?);
        let earlier = texts(earlier, count, "earlier")?;
        reference(scheduler, "scheduler")?.core.set_after(function, queue, &earlier)?;
        Ok(Status::Ok)
    })
}

/// Sets an option of a queue or a function, or of the scheduler if `target` is NULL. The options
/// are listed at the top of this file. Those set before tymeac_start are checked against each
/// other there; later changes are checked and take effect at once, though a thread that is in a job
/// keeps the run_timeout that it began with.
///
/// Ownership: the strings are copied.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_set(
    scheduler: *mut tymeac_scheduler,
    target: *const c_char,
    option: *const c_char,
    value: *const c_char,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        let change = (text(option, "option")?, text(value, "value")?);
        reference(scheduler, "scheduler")?.core.set(optional_text(target, "target")?, &[change])?;
        Ok(Status::Ok)
    })
}

/// Starts the scheduler: for the first time, after a shutdown, or in a forked copy of the program.
/// It does nothing to one that is running, and is TYMEAC_SHUTDOWN while a shutdown is under way or
/// still TYMEAC_PENDING.
///
/// With a TYMEAC_PROCESS queue it flushes every stdio stream and forks. The program must then have
/// no other thread, those of another running scheduler included, or the call is TYMEAC_INVALID.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_start(scheduler: *mut tymeac_scheduler) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe { reference(scheduler, "scheduler") }?.core.start().map(|()| Status::Ok))
}

/// Finds a queue or a function by name, to make requests with. Returns NULL if there is none.
///
/// Ownership: the scheduler's; valid until tymeac_free.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_lookup(
    scheduler: *mut tymeac_scheduler,
    name: *const c_char,
) -> *const tymeac_function {
    value_of(ptr::null(), || {
        // SAFETY: the header's rule for pointers.
        let (scheduler, name) =
            unsafe { (reference(scheduler, "scheduler")?, text(name, "name")?) };
        scheduler.lookup(name)
    })
}

/// Describes the queues and their workers, as JSON. Returns NULL on failure.
///
/// Ownership: the caller's; release it with free().
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_stats(scheduler: *mut tymeac_scheduler) -> *mut c_char {
    value_of(ptr::null_mut(), || {
        // SAFETY: the header's rule for pointers.
        let stats = unsafe { reference(scheduler, "scheduler") }?.core.stats()?;
        handed_over(stats.to_json())
    })
}

/// Refuses new requests, other than its handlers' own; finishes those that it has accepted; runs
/// the close hooks and the callbacks; and ends its threads and processes. Each tymeac_wait_for that
/// is left when nothing else can move ends with TYMEAC_SHUTDOWN.
///
/// After `grace_ms` (-1: no limit) the remaining requests end with TYMEAC_SHUTDOWN and busy worker
/// processes are killed. It never waits for a thread that is stuck past its run_timeout. If a
/// thread is left in a handler or a callback it returns TYMEAC_PENDING: keep `user_data` valid, and
/// call it again to learn whether the thread has ended.
///
/// Threads: any but those of the scheduler's own handlers, which get TYMEAC_DEADLOCK.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_shutdown(
    scheduler: *mut tymeac_scheduler,
    grace_ms: i64,
) -> tymeac_status {
    status_of(|| {
        // SAFETY: the header's rule for pointers.
        let scheduler = unsafe { reference(scheduler, "scheduler") }?;
        Ok(match scheduler.core.shutdown(limit(grace_ms, "grace_ms")?, &Uninterrupted)? {
            Shutdown::Complete => Status::Ok,
            Shutdown::ThreadsLeft => Status::Pending,
        })
    })
}

/// Shuts the scheduler down with no limit, if it is running, and frees it with its functions and
/// its descriptor. Its requests stay valid. Takes NULL.
///
/// It does not wait for a stuck thread either, and then keeps the handles valid for that thread's
/// sake. To learn whether `user_data` may go, call tymeac_shutdown first.
///
/// Threads: no other call on the scheduler or its functions may be under way or follow, but for
/// those that its handlers and callbacks make during the shutdown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_free(scheduler: *mut tymeac_scheduler) {
    value_of((), || {
        // SAFETY: the header's rule for pointers.
        let Some(running) = (unsafe { scheduler.as_ref() }) else { return Ok(()) };
        match running.core.shutdown(None, &Uninterrupted) {
            Err(error) if error.status() == Status::Deadlock => return Err(error),
            Ok(Shutdown::ThreadsLeft) => {
                unregister(running);
                running.inbox.close();
                LEFT_BEHIND.lock().push(running);
            }
            // SAFETY: it came from `tymeac_new`, and nothing uses it any more.
            _ => drop(unsafe { Box::from_raw(scheduler) }),
        }
        Ok(())
    });
}
