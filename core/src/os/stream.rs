//! A socket that carries a stream of bytes.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};

use super::local::Unshared;

pub struct Stream {
    /// It goes first, or the number might be another's by then.
    _unshared: Option<Unshared>,
    fd: OwnedFd,
}

impl Stream {
    pub(super) fn unshared(mark: Unshared, fd: OwnedFd) -> Self {
        Self { _unshared: Some(mark), fd }
    }

    pub fn pair() -> io::Result<(Self, Self)> {
        let (a, b) = UnixStream::pair()?;
        Ok((OwnedFd::from(a).into(), OwnedFd::from(b).into()))
    }

    /// Neither end can send any more, and both are told.
    pub fn cut(&self) {
        let _ = net::shutdown(self, net::Shutdown::Both);
    }

    /// Sends as many of `bytes` as there is room for, and returns their number.
    pub fn send_some(&self, bytes: &[u8]) -> io::Result<usize> {
        match net::send(self, bytes, SendFlags::NOSIGNAL | SendFlags::DONTWAIT) {
            Err(Errno::AGAIN) => Ok(0),
            sent => Ok(sent?),
        }
    }

    /// Adds what has arrived to `buffer`, as far as its capacity goes, and returns how much that
    /// was. Never waits. The end of the stream is an error.
    pub fn receive(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        match net::recv(self, spare_capacity(buffer), RecvFlags::DONTWAIT) {
            Ok((0, _)) => Err(io::ErrorKind::UnexpectedEof.into()),
            Err(Errno::AGAIN) => Ok(0),
            received => Ok(received?.0),
        }
    }
}

impl From<OwnedFd> for Stream {
    fn from(fd: OwnedFd) -> Self {
        Self { _unshared: None, fd }
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
