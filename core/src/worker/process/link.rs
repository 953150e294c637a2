//! The host's hold on a template.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::time::Duration;

use super::template::{self, Briefing, Report};
use crate::error::Result;
use crate::os::process::{self, Pid};
use crate::os::{self, Death, Doorbell, Received, Socket, Time};
use crate::services::Watched;
use crate::worker::{Handler, Settings};

/// How long a template gets to kill its workers and exit.
const LAST_RITES: Duration = Duration::from_secs(2);

/// How to get a queue's template.
#[derive(Clone)]
pub enum Launcher {
    /// Fork the host, once, when the scheduler starts.
    Fork(Arc<dyn Handler>),
    /// Run a program that calls [`run_template`](super::run_template), when a worker is needed.
    Command { command: Vec<CString>, recipe: Arc<dyn Recipe> },
}

/// What such a program makes its handler from.
pub trait Recipe: Send + Sync {
    fn bytes(&self) -> Result<Vec<u8>>;

    /// Hears whether a template could load it.
    fn note_loading(&self, _has_succeeded: bool) {}

    /// As [`Handler::takes_only_bytes`].
    fn takes_only_bytes(&self) -> bool {
        false
    }

    /// As [`Handler::is_remote`].
    fn is_remote(&self) -> bool {
        false
    }
}

impl Recipe for Vec<u8> {
    fn bytes(&self) -> Result<Vec<u8>> {
        Ok(self.clone())
    }
}

impl Launcher {
    /// The template of a `Fork`. The caller has checked the host's threads.
    pub(super) fn fork_now(
        &self,
        doorbell: &Doorbell,
        settings: &Settings,
    ) -> io::Result<Option<Link>> {
        let Self::Fork(handler) = self else { return Ok(None) };
        let (socket, theirs) = Socket::pair()?;
        let doorbell = doorbell.as_fd().try_clone_to_owned()?.into();
        // SAFETY: there is no other thread, or the user has taken that risk.
        match unsafe { template::fork(handler.interpreter()) }? {
            Some(pid) => Ok(Some(Link { is_serving: true, ..Link::new(socket, pid) })),
            None => template::run_in_copy_of_host(
                theirs,
                doorbell,
                &settings.options.keep_fds,
                &**handler,
            ),
        }
    }

    pub(super) fn launch(
        &self,
        doorbell: &Doorbell,
        environment: &[CString],
        settings: &Settings,
    ) -> io::Result<Link> {
        let Self::Command { command, recipe } = self else {
            return Err(io::Error::other(
                "its template has died, and a copy of the host can only be made by starting the scheduler",
            ));
        };
        let (socket, theirs) = Socket::pair()?;
        let briefing = Briefing {
            version: template::VERSION.to_owned(),
            command: command.clone(),
            recipe: recipe.bytes().map_err(io::Error::other)?,
            socket: theirs.as_fd().as_raw_fd(),
            doorbell: doorbell.as_fd().as_raw_fd(),
            keep_fds: settings.options.keep_fds.clone(),
        };
        let file =
            os::file_of(c"briefing", &postcard::to_stdvec(&briefing).map_err(io::Error::other)?)?;
        let (command, passed) = briefing.invocation(&file, None);
        let spawned = process::spawn(&command, environment, &passed);
        let cannot_run = |cause| io::Error::other(format!("cannot run {:?}: {cause}", command[0]));
        Ok(Link::new(socket, spawned.map_err(cannot_run)?))
    }

    pub(super) fn note_loading(&self, has_succeeded: bool) {
        if let Self::Command { recipe, .. } = self {
            recipe.note_loading(has_succeeded);
        }
    }
}

pub struct Link {
    pub socket: Socket,
    pid: Pid,
    pub watched: Option<Watched>,
    /// It is past loading, so it will follow orders and notice a hang-up.
    pub is_serving: bool,
    /// Why it is about to end, if that is known.
    pub cause_of_end: Option<String>,
}

impl Link {
    fn new(socket: Socket, pid: Pid) -> Self {
        Self { socket, pid, watched: None, is_serving: false, cause_of_end: None }
    }

    /// Call it only before the socket has ended: after that, the host may have reaped the pid.
    pub fn kill(&self) {
        process::kill(self.pid);
    }

    /// In case it has been stopped.
    pub fn wake(&self) {
        process::wake(self.pid);
    }

    /// Has the template end, and then its socket.
    pub fn dismiss(&self) {
        self.socket.hang_up();
        if self.is_serving { self.wake() } else { self.kill() }
    }

    /// Reaps a template whose socket has ended.
    pub fn reap(self) -> Option<Death> {
        process::end(self.pid)
    }

    /// Ends the template, which first kills what is left of its workers.
    pub fn close(mut self) {
        self.socket.hang_up();
        self.wake();
        let deadline = Time::now() + LAST_RITES;
        loop {
            match self.socket.receive() {
                Received::Message(report, _) => {
                    self.is_serving |= matches!(report, Report::Loaded);
                }
                Received::Nothing if self.is_serving && !deadline.has_passed() => {
                    os::wait_readable([self.socket.as_fd()], deadline);
                }
                Received::Nothing | Received::End => break,
            }
        }
        self.reap();
    }
}
