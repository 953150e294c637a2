//! Remote queues of a C host. Each has a process for its worker, so this library needs no NATS client.

use std::ffi::{CStr, c_char};
use std::path::Path;
use std::sync::Arc;

use tymeac_core::{Error, Isolation, Launcher, Recipe, Remote, Result, Status};

use crate::arguments::{reference, text};
use crate::handle::tymeac_scheduler;
use crate::plugin::installed_command;
use crate::status::{status_of, tymeac_status};

/// The argument that makes the `tymeac` command the template of a remote queue.
pub const AS_COURIER: &CStr = c"--as-courier";

struct Directions(Remote);

impl Recipe for Directions {
    fn bytes(&self) -> Result<Vec<u8>> {
        postcard::to_stdvec(&self.0).map_err(Error::invalid)
    }

    fn is_remote(&self) -> bool {
        true
    }
}

/// For that template.
pub fn remote_of(recipe: &[u8]) -> Result<Remote> {
    postcard::from_bytes(recipe).map_err(Error::invalid)
}

pub(crate) fn in_process(remote: &Remote) -> Result<Isolation> {
    let (command, recipe) = (installed_command(AS_COURIER)?, Arc::new(Directions(remote.clone())));
    Ok(Isolation::Process(Launcher::Command { command, recipe }))
}

/// Adds a queue whose jobs run wherever `tymeac serve --nats` serves `target`, which is
/// "NAME.FUNCTION". `url` is that of a NATS server; it is connected to when a worker opens.
///
/// Ownership: the strings are copied.
/// Threads: any, at any time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tymeac_add_remote_queue(
    scheduler: *mut tymeac_scheduler,
    name: *const c_char,
    url: *const c_char,
    target: *const c_char,
) -> tymeac_status {
    // SAFETY: the header's rule for pointers.
    status_of(|| unsafe {
        let (scheduler, name) = (reference(scheduler, "scheduler")?, text(name, "name")?);
        let remote = Remote::new(text(url, "url")?, text(target, "target")?, Path::new(""))?;
        scheduler.core.add_queue(name, in_process(&remote)?, &[])?;
        Ok(Status::Ok)
    })
}
