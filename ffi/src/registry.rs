//! Finding a scheduler by its name.

use std::ffi::c_char;
use std::ptr;

use arc_swap::ArcSwapOption;
use tymeac_core::Scheduler;

use crate::arguments::{UserData, text};
use crate::handler::CBinding;
use crate::scheduler::tymeac_scheduler;
use crate::status::value_of;

type Named = Vec<(String, UserData)>;

/// Oldest first. Not locked, since a fork may come at any moment.
static NAMED: ArcSwapOption<Named> = ArcSwapOption::const_empty();

fn change(change: impl Fn(&mut Named)) {
    NAMED.rcu(|named| {
        let mut named = named.as_deref().cloned().unwrap_or_default();
        change(&mut named);
        (!named.is_empty()).then(|| named.into())
    });
}

fn address(scheduler: &tymeac_scheduler) -> UserData {
    UserData::new(ptr::from_ref(scheduler).cast_mut().cast())
}

pub(crate) fn register(scheduler: &tymeac_scheduler) {
    if let Some(name) = scheduler.core.name() {
        change(|named| named.push((name.to_owned(), address(scheduler))));
    }
}

pub(crate) fn unregister(scheduler: &tymeac_scheduler) {
    if scheduler.core.name().is_some() {
        change(|named| named.retain(|(_, other)| other.get() != address(scheduler).get()));
    }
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
        Ok(match named.iter().flat_map(|named| named.iter()).rfind(|(it, _)| it == name) {
            Some((_, found)) => found.get().cast(),
            // It is registered, and lasts as long as the worker.
            None => Box::into_raw(tymeac_scheduler::new(
                Scheduler::in_host(name, false, CBinding)?.into(),
            )),
        })
    })
}
