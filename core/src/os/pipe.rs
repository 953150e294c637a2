//! The pipe that is a worker's standard error.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::event::{self, PollFd, PollFlags};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};

use super::TemplateSignals;

pub struct PipeReader(OwnedFd);

pub struct PipeWriter(OwnedFd);

pub fn pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
    fcntl_setfl(&reader, OFlags::NONBLOCK)?;
    Ok((PipeReader(reader), PipeWriter(writer)))
}

impl PipeReader {
    /// Takes what is there, without waiting. `None` once every writer has gone.
    pub fn read(&self) -> Option<Vec<u8>> {
        let mut bytes = Vec::with_capacity(rustix::io::ioctl_fionread(self).ok()?.max(1) as usize);
        match rustix::io::read(self, spare_capacity(&mut bytes)) {
            Ok(1..) | Err(Errno::AGAIN) => Some(bytes),
            _ => None,
        }
    }
}

impl AsFd for PipeReader {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl PipeWriter {
    pub fn become_standard_error(&self) -> io::Result<()> {
        Ok(rustix::stdio::dup2_stderr(&self.0)?)
    }

    pub fn has_unread(&self) -> bool {
        rustix::io::ioctl_fionread(&self.0).is_ok_and(|bytes| bytes > 0)
    }
}

pub fn standard_error() -> BorrowedFd<'static> {
    rustix::stdio::stderr()
}

/// Writes what standard error will take without holding a template up, and returns how many of
/// `bytes` are done with. Its flags are shared with the host, so it cannot be made non-blocking.
pub fn offer_to_standard_error(bytes: &[u8], signals: &TemplateSignals) -> usize {
    let mut polled = [PollFd::from_borrowed_fd(standard_error(), PollFlags::OUT)];
    if event::poll(&mut polled, Some(&Default::default())) != Ok(1) {
        return 0;
    }
    match signals.interrupting(|| rustix::io::write(standard_error(), bytes)) {
        Ok(written) => written,
        Err(Errno::INTR | Errno::AGAIN) => 0,
        // Nobody will ever read it.
        Err(_) => bytes.len(),
    }
}
