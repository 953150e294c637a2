//! Sockets between the processes of one user, in Linux's abstract namespace. A name there is no file,
//! and is gone with the last descriptor of its socket.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::{fs, io};

use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};

use super::Stream;

/// A bit for each descriptor that a forked copy must not have, and how many words have had any.
static UNSHARED: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];
static WORDS_IN_USE: AtomicUsize = AtomicUsize::new(0);

/// While this lives, a forked copy gets `/dev/null` in place of the descriptor. Otherwise a copy
/// that outlived its original would keep the name, and hide that end from the other side.
pub(super) struct Unshared(usize);

impl Unshared {
    fn new(fd: BorrowedFd<'_>) -> io::Result<Self> {
        let number = fd.as_raw_fd() as usize;
        let word = UNSHARED.get(number / 64).ok_or(io::ErrorKind::QuotaExceeded)?;
        WORDS_IN_USE.fetch_max(number / 64 + 1, SeqCst);
        word.fetch_or(1 << (number % 64), SeqCst);
        Ok(Self(number))
    }
}

impl Drop for Unshared {
    fn drop(&mut self) {
        UNSHARED[self.0 / 64].fetch_and(!(1 << (self.0 % 64)), SeqCst);
    }
}

/// For the child of a fork. It makes only calls that are safe there.
pub(super) fn give_up_unshared() {
    for (place, word) in UNSHARED.iter().enumerate().take(WORDS_IN_USE.load(SeqCst)) {
        let bits = word.swap(0, SeqCst);
        for fd in (0..64).filter(|bit| bits >> bit & 1 != 0).map(|bit| (64 * place + bit) as i32) {
            // SAFETY: the number is open again at once, so that its owner can still close it.
            unsafe {
                // First, since there may be no other to spare.
                libc::close(fd);
                let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
                if null != fd {
                    libc::dup3(null, fd, libc::O_CLOEXEC);
                    libc::close(null);
                }
            }
        }
    }
}

pub struct Listener {
    _unshared: Unshared,
    fd: OwnedFd,
}

fn socket() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?)
}

pub fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Fails unless the other end is this user's.
fn checked(fd: OwnedFd) -> io::Result<Stream> {
    if sockopt::socket_peercred(&fd)?.uid.as_raw() != user() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is another user's"));
    }
    Ok(Stream::unshared(Unshared::new(fd.as_fd())?, fd))
}

impl Listener {
    pub fn bind(name: &str) -> io::Result<Self> {
        let fd = socket()?;
        let unshared = Unshared::new(fd.as_fd())?;
        net::bind(&fd, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
        net::listen(&fd, 1024)?;
        Ok(Self { _unshared: unshared, fd })
    }

    /// The next connection, or `None` if it was turned away. It never waits, and `WouldBlock` says
    /// that there is none.
    pub fn accept(&self) -> io::Result<Option<Stream>> {
        Ok(checked(net::accept_with(&self.fd, SocketFlags::CLOEXEC)?).ok())
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// It never waits.
pub fn connect(name: &str) -> io::Result<Stream> {
    let fd = socket()?;
    net::connect(&fd, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    checked(fd)
}

/// The rest of each name that begins with `prefix`, in no order, and perhaps more than once.
pub fn names(prefix: &str) -> io::Result<Vec<String>> {
    let (table, start) = (fs::read("/proc/net/unix")?, format!(" @{prefix}"));
    let table = String::from_utf8_lossy(&table);
    Ok(table.lines().filter_map(|line| Some(line.split_once(&start)?.1.to_owned())).collect())
}
