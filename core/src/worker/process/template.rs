//! How a template starts: as a copy of the host, or as a fresh program.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::{Deserialize, Serialize};

use super::child::BROKEN;
use super::nursery::{Nursery, Report};
use crate::error::Error;
use crate::os::{self, Doorbell, Socket, process};
use crate::worker::Handler;

/// What a fresh program needs. It is in a file, whose descriptor ends the command line.
#[derive(Serialize, Deserialize)]
pub struct Briefing {
    pub command: Vec<CString>,
    pub recipe: Vec<u8>,
    pub socket: RawFd,
    pub doorbell: RawFd,
    pub keep_fds: Vec<RawFd>,
}

/// After that descriptor: the template loads nothing, and each worker loads for itself.
const LOAD_LATE: &str = "late";

impl Briefing {
    /// The command line and the descriptors for a program that finds this briefing in `file`.
    pub fn invocation(&self, file: &File, extra: Option<&str>) -> (Vec<CString>, Vec<RawFd>) {
        let fd = file.as_raw_fd();
        let added = [Some(fd.to_string()), extra.map(str::to_owned)];
        let added = added.into_iter().flatten().flat_map(CString::new);
        let own = [fd, self.socket, self.doorbell];
        (self.command.iter().cloned().chain(added).collect(), [&own[..], &self.keep_fds].concat())
    }
}

/// The child's side of a [`Launcher::Fork`](super::Launcher).
pub fn run_in_copy_of_host(
    socket: Socket,
    doorbell: Doorbell,
    keep_fds: &[RawFd],
    handler: &dyn Handler,
) -> ! {
    process::start_session();
    os::reset_signals();
    let own = [socket.as_fd().as_raw_fd(), doorbell.as_fd().as_raw_fd()];
    run(socket, doorbell, handler, || os::keep_only(&[&own, keep_fds].concat()))
}

/// The main function of a [`Launcher::Command`](super::Launcher). `arguments` are those that were
/// added to the command, and `prepare` turns the recipe into a handler without loading it.
/// Returns only if the program was not started by a scheduler.
///
/// # Safety
/// The descriptors that the program inherited must have no other owner in it.
pub unsafe fn run_template<H: Handler>(
    arguments: &[String],
    prepare: impl FnOnce(Vec<u8>) -> H,
) -> Error {
    // SAFETY: the caller's promise; the host passed each of these for this purpose alone.
    let adopt = |fd| unsafe { os::adopt(fd) };
    let start = || -> Result<(), Box<dyn std::error::Error>> {
        let file = File::from(adopt(arguments.first().ok_or("no briefing")?.parse()?)?);
        let mut briefing: Briefing = postcard::from_bytes(&os::read_all(&file)?)?;
        let (socket, doorbell) = (adopt(briefing.socket)?, adopt(briefing.doorbell)?);
        let handler = prepare(std::mem::take(&mut briefing.recipe));
        run(socket.into(), doorbell.into(), &handler, || {
            let (command, inherited) = briefing.invocation(&file, Some(LOAD_LATE));
            os::keep_only(&inherited)?;
            if arguments.get(1).is_none_or(|argument| argument != LOAD_LATE) {
                // Loading may hang. The parent is the reactor's thread, which outlives its use.
                process::die_with_parent();
                handler.preload().map_err(io::Error::other)?;
                if process::other_threads()? > 0 {
                    // The handler's threads would not survive a fork, and their locks would.
                    return Err(process::exec(&command, &inherited));
                }
            }
            drop(file);
            Ok(())
        })
    };
    let cause = start().expect_err("a template never returns");
    Error::invalid(format_args!("this program was not started as a template: {cause}"))
}

/// Never returns or unwinds, since below it on the stack may be a copy of the host.
fn run(
    socket: Socket,
    doorbell: Doorbell,
    handler: &dyn Handler,
    prepare: impl FnOnce() -> io::Result<()>,
) -> ! {
    let _ = catch_unwind(AssertUnwindSafe(|| {
        let host = process::parent();
        process::prepare_for_sudden_death();
        match prepare().and_then(|()| Nursery::watch(host)) {
            Ok(nursery) => nursery.serve(socket, doorbell, handler),
            Err(cause) => _ = socket.send(&Report::broken(&cause)),
        }
    }));
    process::exit_now(BROKEN)
}
