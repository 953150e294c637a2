//! Finding a scheduler by its name, in this process or another.

use std::ffi::c_char;
use std::ptr;

use arc_swap::ArcSwapOption;
use tymeac_core::{Scheduler, Uninterrupted};

use crate::arguments::{UserData, text};
use crate::handle::tymeac_scheduler;
use crate::status::value_of;

/// Each with its name and its core's address.
type Named = Vec<(String, String, UserData)>;

/// Oldest first. Not locked, since a fork may come at any moment.
static NAMED: ArcSwapOption<Named> = ArcSwapOption::const_empty();

fn change(change: impl Fn(&mut Named)) {
    NAMED.rcu(|named| {
        let mut named = named.as_deref().cloned().unwrap_or_default();
        change(&mut named);
        (!named.is_empty()).then(|| named.into())
    });
}

pub(crate) fn register(scheduler: &tymeac_scheduler) {
    if let Some(name) = scheduler.core.name().filter(|_| !scheduler.core.is_client()) {
        change(|named| {
            named.push((name.into(), scheduler.core.address().into(), scheduler.as_user_data()))
        });
    }
}

pub(crate) fn unregister(scheduler: &tymeac_scheduler) {
    if scheduler.core.name().is_some() {
        change(|named| named.retain(|(.., other)| other.get() != scheduler.as_user_data().get()));
    }
}

pub(crate) fn at(address: &str) -> Option<*const tymeac_scheduler> {
    let named = NAMED.load();
    Some(named.as_ref()?.iter().find(|(_, it, _)| it == address)?.2.get().cast())
}

/// Finds a scheduler of this process by its name: the newest, if there are several. In a worker
/// process it finds the host's too. Returns NULL if there is none.
///
/// Ownership: whoever made it. It is valid until their tymeac_free.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_get(name: *const c_char) -> *mut tymeac_scheduler {
    value_of(ptr::null_mut(), || {
        // SAFETY: the header's rule for pointers.
        let (name, named) = (unsafe { text(name, "name") }?, NAMED.load());
        Ok(match named.iter().flat_map(|named| named.iter()).rfind(|(it, ..)| it == name) {
            Some((.., found)) => found.get().cast(),
            // It is registered, and lasts as long as the worker.
            None => {
                Box::into_raw(tymeac_scheduler::of_c(|it| Scheduler::in_host(name, false, it))?)
            }
        })
    })
}

/// Connects to a scheduler that another process of this user runs on this machine, by its name, or by
/// "NAME@PID" if there are several. Returns NULL on failure.
///
/// With the result a program can do all that the host can, but declare queues. tymeac_shutdown waits
/// for this client's own requests and disconnects. If the host goes away they end with
/// TYMEAC_CONNECTION_LOST, and the next call tries to connect again, as it does in a forked copy.
///
/// Ownership: the caller's; end it with tymeac_free.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_connect(name: *const c_char) -> *mut tymeac_scheduler {
    value_of(ptr::null_mut(), || {
        // SAFETY: the header's rule for pointers.
        let name = unsafe { text(name, "name") }?;
        Ok(Box::into_raw(tymeac_scheduler::of_c(|it| {
            Scheduler::connect(name, it, &Uninterrupted)
        })?))
    })
}
