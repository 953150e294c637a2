//! A template: the process that forks a queue's workers and watches over them. It starts here, as a
//! copy of the host or as a fresh program.

mod black_box;
mod messages;
mod newborn;
mod nursery;
mod post_mortem;
mod relay;
mod symbols;
mod ward;

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::{Deserialize, Serialize};

use super::child::BROKEN;
use crate::error::Error;
use crate::os::process::{self, Pid};
use crate::os::{self, Doorbell, Socket};
use crate::worker::{Handler, Interpreter};
pub use black_box::Recorder;
pub use messages::{Account, Order, Report};
use nursery::Nursery;

/// What a fresh program needs. It is in a file, whose descriptor ends the command line.
#[derive(Serialize, Deserialize)]
pub struct Briefing {
    /// It comes first, so that any version can read it.
    pub version: String,
    pub command: Vec<CString>,
    pub recipe: Vec<u8>,
    pub socket: RawFd,
    pub doorbell: RawFd,
    pub keep_fds: Vec<RawFd>,
}

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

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

/// [`process::fork`], with nothing left to be written twice, and as the interpreter needs it.
///
/// # Safety
/// As for that.
pub unsafe fn fork(interpreter: Option<&dyn Interpreter>) -> io::Result<Option<Pid>> {
    let mut forked = Ok(None);
    let mut fork = || {
        // SAFETY: the caller's promise.
        forked = unsafe { process::fork() };
        matches!(forked, Ok(None))
    };
    process::flush_streams();
    match interpreter {
        Some(interpreter) => interpreter.around_fork(&mut fork),
        None => _ = fork(),
    }
    forked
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
    run(socket, doorbell, || {
        match handler.wants_plain_fork() {
            true => os::give_up_standard_input(keep_fds)?,
            false => os::keep_only(&[&own, keep_fds].concat())?,
        }
        handler.preload().map_err(io::Error::other)?;
        Ok((handler, true))
    })
}

/// The main function of a [`Launcher::Command`](super::Launcher). `arguments` are those that were
/// added to the command, and `prepare` turns the recipe into a handler without loading it.
/// Returns only if the program was not started by a scheduler.
///
/// # Safety
/// The descriptors that the program inherited must have no other owner in it.
pub unsafe fn run_template<H: Handler + 'static>(
    arguments: &[String],
    prepare: impl FnOnce(Vec<u8>) -> Result<H, Error>,
) -> Error {
    // SAFETY: the caller's promise; the host passed each of these for this purpose alone.
    let adopt = |fd| unsafe { os::adopt(fd) };
    let start = || -> Result<(), Box<dyn std::error::Error>> {
        let file = File::from(adopt(arguments.first().ok_or("no briefing")?.parse()?)?);
        let mut briefing = read_briefing(&file)?;
        let (socket, doorbell) = (adopt(briefing.socket)?, adopt(briefing.doorbell)?);
        run(socket.into(), doorbell.into(), || {
            let (command, inherited) = briefing.invocation(&file, Some(LOAD_LATE));
            os::keep_only(&inherited)?;
            let handler =
                prepare(std::mem::take(&mut briefing.recipe)).map_err(io::Error::other)?;
            let loads_now = arguments.get(1).is_none_or(|argument| argument != LOAD_LATE);
            if loads_now {
                let environment = process::environment();
                // Loading may hang. The parent is the reactor's thread, which outlives its use.
                process::die_with_parent();
                handler.preload().map_err(io::Error::other)?;
                // The handler's threads would not survive a fork, and their locks would.
                if process::other_threads()? > 0 || !handler.is_shareable() {
                    return Err(process::exec(&command, &environment, &inherited));
                }
            }
            drop(file);
            Ok((Box::leak(Box::new(handler)), loads_now))
        })
    };
    let cause = start().expect_err("a template never returns");
    Error::invalid(format_args!("this program was not started as a template: {cause}"))
}

fn read_briefing(file: &File) -> Result<Briefing, Box<dyn std::error::Error>> {
    let bytes = os::read_all(file)?;
    match postcard::from_bytes::<&str>(&bytes)? {
        VERSION => Ok(postcard::from_bytes(&bytes)?),
        other => {
            Err(format!("it is of Tymeac {VERSION}, and its host of {other}; restart the host")
                .into())
        }
    }
}

/// `prepare` gives the handler, and whether it is loaded. This never returns or unwinds, since below
/// it on the stack may be a copy of the host.
fn run<'a>(
    socket: Socket,
    doorbell: Doorbell,
    prepare: impl FnOnce() -> io::Result<(&'a dyn Handler, bool)>,
) -> ! {
    let _ = catch_unwind(AssertUnwindSafe(|| {
        let host = process::parent();
        process::count_forks();
        os::reserve_standard_streams();
        os::last_gasp::prepare_for_sudden_death(Recorder::witness);
        let serve = |(handler, is_loaded)| {
            Ok((Nursery::watch(host, &socket, handler)?.serve(), handler, is_loaded))
        };
        match prepare().and_then(serve) {
            Ok((newborn, handler, is_loaded)) => {
                drop(socket);
                newborn.live(doorbell, handler, is_loaded)
            }
            Err(cause) => _ = socket.send(&Report::broken(&cause)),
        }
    }));
    process::exit_now(BROKEN)
}
