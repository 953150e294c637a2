//! What the core asks of a C host: hearing of events, and reloading for an operator.

use std::ffi::{CString, c_char, c_void};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use tymeac_core::{Binding, Error, Event, Result, Status, Uninterrupted};

use crate::arguments::{UserData, reference};
use crate::handle::tymeac_scheduler;
use crate::registry;
use crate::status::{status_of, tymeac_status};

/// News of a scheduler's health.
#[repr(C)]
pub struct tymeac_event {
    /// Of this struct, which may grow.
    pub size: usize,
    /// "crash" for a worker process that has died or been killed; "slow" and "normal", or "disabled"
    /// and "enabled", for a queue; "stalled" for a request. More may come.
    pub kind: *const c_char,
    /// Or the function, for a stalled request of several parts.
    pub queue: *const c_char,
    /// In words, with any post-mortem, and with nothing that a terminal would obey.
    pub message: *const c_char,
}

/// Is shown an event, which is valid during the call. It may block, and use the scheduler.
pub type tymeac_event_callback =
    Option<unsafe extern "C" fn(event: *const tymeac_event, user_data: *mut c_void)>;

type Listener = (unsafe extern "C" fn(*const tymeac_event, *mut c_void), UserData);

#[derive(Clone, Default)]
pub struct CBinding(Arc<ArcSwapOption<Listener>>);

impl Binding for CBinding {
    fn announce(&self, event: &Event) {
        let Some(listener) = self.0.load_full() else {
            if !event.kind.is_told_to_callers() {
                let _ = std::io::stderr()
                    .write_all(format!("tymeac: {}\n", event.message()).as_bytes());
            }
            return;
        };
        let [queue, message] =
            [event.queue.clone(), event.message()].map(|it| CString::new(it).unwrap_or_default());
        let shown = tymeac_event {
            size: size_of::<tymeac_event>(),
            kind: event.kind.name().as_ptr(),
            queue: queue.as_ptr(),
            message: message.as_ptr(),
        };
        // SAFETY: the host gave the callback for this use.
        unsafe { listener.0(&shown, listener.1.get()) };
    }

    fn reload(&self, address: &str, queue: &str, library: Option<&Path>) -> Result<()> {
        let found = registry::at(address).ok_or_else(|| Error::invalid("it has been freed"))?;
        // SAFETY: a scheduler is freed only after its shutdown, which waits for this thread.
        unsafe { &*found }.reload(queue, library, &Uninterrupted)
    }
}

/// Has `callback` told of each event, in place of the lines that slow queues and stalled requests
/// otherwise write to standard error. NULL undoes that. It runs on the callback pool.
///
/// Ownership: `user_data` must stay valid until a shutdown returns TYMEAC_OK.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_on_event(
    scheduler: *mut tymeac_scheduler,
    callback: tymeac_event_callback,
    user_data: *mut c_void,
) -> tymeac_status {
    status_of(|| {
        // SAFETY: the header's rule for pointers.
        let scheduler = unsafe { reference(scheduler, "scheduler") }?;
        if scheduler.core.is_client() {
            return Err(Error::invalid("a scheduler's events go to its host, not to a client"));
        }
        scheduler.binding.0.store(callback.map(|it| Arc::new((it, UserData::new(user_data)))));
        Ok(Status::Ok)
    })
}
