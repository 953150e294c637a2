//! A socket pair that carries a stream of bytes.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::buffer::spare_capacity;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, RecvFlags, SendFlags};

pub struct Stream(OwnedFd);

impl Stream {
    pub fn pair() -> io::Result<(Self, Self)> {
        let (a, b) = UnixStream::pair()?;
        Ok((Self(a.into()), Self(b.into())))
    }

    /// Neither end can send any more, and both are told.
    pub fn cut(&self) {
        let _ = net::shutdown(self, net::Shutdown::Both);
    }

    /// Waits for room if need be.
    pub fn send_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[retry_on_intr(|| net::send(self, bytes, SendFlags::NOSIGNAL))?..];
        }
        Ok(())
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
        Self(fd)
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
