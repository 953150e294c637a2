//! A socket pair that carries whole messages, each with at most two descriptors.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct Socket(OwnedFd);

pub enum Received<T> {
    Message(T, Vec<OwnedFd>),
    Nothing,
    /// The other end has gone, or talks nonsense.
    End,
}

impl Socket {
    pub const MAX_MESSAGE: usize = 32 << 10;

    pub fn pair() -> io::Result<(Self, Self)> {
        let (a, b) = net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        Ok((Self(a), Self(b)))
    }

    /// Waits for room if need be.
    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, &[], SendFlags::empty())
    }

    /// Fails rather than wait for the other end.
    pub fn try_send(&self, message: &impl Serialize, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.send_with(message, fds, SendFlags::DONTWAIT)
    }

    fn send_with(
        &self,
        message: &impl Serialize,
        fds: &[BorrowedFd<'_>],
        flags: SendFlags,
    ) -> io::Result<()> {
        let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !fds.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(fds));
        }
        let flags = flags | SendFlags::NOSIGNAL;
        retry_on_intr(|| net::sendmsg(self, &[IoSlice::new(&bytes)], &mut control, flags))?;
        Ok(())
    }

    /// Never waits.
    pub fn receive<T: DeserializeOwned>(&self) -> Received<T> {
        let mut bytes = [0; Self::MAX_MESSAGE];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let len = loop {
            match net::recvmsg(self, &mut [IoSliceMut::new(&mut bytes)], &mut control, flags) {
                Ok(received) => break received.bytes,
                Err(Errno::AGAIN) => return Received::Nothing,
                // The peer left some of our messages unread. Its own last words follow.
                Err(Errno::CONNRESET) => {}
                Err(_) => return Received::End,
            }
        };
        let fds = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(fds) => Some(fds.collect()),
            _ => None,
        });
        let message = postcard::from_bytes(&bytes[..len]);
        message.map_or(Received::End, |it| Received::Message(it, fds.unwrap_or_default()))
    }

    /// Shows the other end that we are done, even if a forked copy of this process has the socket.
    pub fn hang_up(&self) {
        let _ = net::shutdown(self, net::Shutdown::Write);
    }
}

impl From<OwnedFd> for Socket {
    fn from(fd: OwnedFd) -> Self {
        Self(fd)
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
