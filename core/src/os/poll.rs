//! Waiting on descriptors.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{self, EventfdFlags, PollFd, PollFlags, epoll};

use super::Time;

/// An eventfd: readable from `ring` until `clear`.
pub struct Doorbell(OwnedFd);

impl Doorbell {
    pub fn new() -> io::Result<Self> {
        Ok(Self(event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    /// False if the descriptor has been closed behind our back.
    pub fn ring(&self) -> bool {
        rustix::io::write(self, &1u64.to_ne_bytes()).is_ok()
    }

    pub fn clear(&self) {
        // It fails only if it was clear already.
        let _ = rustix::io::read(self, &mut [0; 8]);
    }
}

impl From<OwnedFd> for Doorbell {
    fn from(fd: OwnedFd) -> Self {
        Self(fd)
    }
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// An edge-triggered epoll: each write to a watched descriptor reports its token once.
pub struct Poller(OwnedFd);

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(epoll::CreateFlags::CLOEXEC)?))
    }

    /// Unless it is `for_input`, only its end is reported, and room if that is wanted.
    pub fn watch(&self, fd: BorrowedFd<'_>, token: u64, for_input: bool) -> io::Result<()> {
        let mut flags = epoll::EventFlags::ET;
        flags.set(epoll::EventFlags::IN, for_input);
        Ok(epoll::add(&self.0, fd, epoll::EventData::new_u64(token), flags)?)
    }

    /// Says whether room to write to a watched descriptor reports its token too.
    pub fn watch_for_room(
        &self,
        fd: BorrowedFd<'_>,
        token: u64,
        for_input: bool,
        is_wanted: bool,
    ) -> io::Result<()> {
        let mut flags = epoll::EventFlags::ET;
        flags.set(epoll::EventFlags::IN, for_input);
        flags.set(epoll::EventFlags::OUT, is_wanted);
        Ok(epoll::modify(&self.0, fd, epoll::EventData::new_u64(token), flags)?)
    }

    /// Says whether there was any token.
    pub fn wait(&self, deadline: Time, on_token: impl FnMut(u64)) -> bool {
        let mut events = [MaybeUninit::uninit(); 64];
        let Ok((ready, _)) = epoll::wait(&self.0, &mut events, deadline.remaining().as_ref())
        else {
            return false;
        };
        ready.iter().map(|event| event.data.u64()).for_each(on_token);
        !ready.is_empty()
    }
}

/// Sleeps until one of `fds` can be read or has ended, a signal comes, or the deadline passes.
pub fn wait_readable<const N: usize>(fds: [BorrowedFd<'_>; N], deadline: Time) {
    let mut fds = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    let _ = event::poll(&mut fds, deadline.remaining().as_ref());
}

/// As [`wait_readable`], but also until `outlet` can be written. Says which of `fds` are ready.
pub fn wait_for_any(
    fds: &[BorrowedFd<'_>],
    outlet: Option<BorrowedFd<'_>>,
    deadline: Time,
) -> Vec<bool> {
    let readable = fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN));
    let writable = outlet.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::OUT));
    let mut polled: Vec<_> = readable.chain(writable).collect();
    let _ = event::poll(&mut polled, deadline.remaining().as_ref());
    polled[..fds.len()].iter().map(|fd| !fd.revents().is_empty()).collect()
}
