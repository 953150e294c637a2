//! The descriptors that a template starts with, and the file in memory that briefs it.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};

use super::SharedFile;

pub fn is_open(fd: RawFd) -> bool {
    // SAFETY: `F_GETFD` only reads, and takes any number.
    unsafe { libc::fcntl(fd, libc::F_GETFD) != -1 }
}

/// Takes over a descriptor that was inherited across `exec`.
///
/// # Safety
/// Nothing else in this process may own `fd`.
pub unsafe fn adopt(fd: RawFd) -> io::Result<OwnedFd> {
    if !is_open(fd) {
        return Err(io::Error::from_raw_os_error(libc::EBADF));
    }
    // SAFETY: it is open, and the caller vouches for the rest.
    let fd = unsafe { OwnedFd::from_raw_fd(fd) };
    fcntl_setfd(&fd, FdFlags::CLOEXEC)?;
    Ok(fd)
}

/// Replaces every descriptor above 2, but for `kept`, with one that can be neither read nor
/// written. Were they closed, a `FILE *` of the host's would write to whatever reused the number.
/// Standard input is given up too.
pub fn keep_only(kept: &[RawFd]) -> io::Result<()> {
    give_up_standard_input(kept)?;
    let open: Vec<RawFd> = fs::read_dir("/proc/self/fd")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    let placeholder = rustix::fs::open(c"/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    for fd in open {
        if fd > 2 && !kept.contains(&fd) && fd != placeholder.as_raw_fd() && is_open(fd) {
            // SAFETY: the number stays open, so whoever owns it may still use and close it. Only
            // one above the process's limit cannot be replaced, and that is never given out again.
            unsafe {
                if libc::dup3(placeholder.as_raw_fd(), fd, libc::O_CLOEXEC) == -1 {
                    libc::close(fd);
                }
            }
        }
    }
    Ok(())
}

/// Unless it is `kept`. A job could otherwise use up the host's input, or move its position.
pub fn give_up_standard_input(kept: &[RawFd]) -> io::Result<()> {
    if !kept.contains(&0) {
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    }
    Ok(())
}

/// Fills those of 0, 1 and 2 that are closed with such placeholders. A descriptor of ours would otherwise
/// get the number, and with it whatever is printed.
pub fn reserve_standard_streams() {
    while let Ok(fd) = rustix::fs::open(c"/dev/null", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        && fd.as_raw_fd() <= 2
    {
        std::mem::forget(fd);
    }
}

/// A file in memory that holds `contents`.
pub fn file_of(name: &CStr, contents: &[u8]) -> io::Result<File> {
    let file = File::from(OwnedFd::from(SharedFile::new(name, contents.len())?));
    file.write_all_at(contents, 0)?;
    Ok(file)
}

/// Reads a whole file without moving its position, which other processes share.
pub fn read_all(file: &File) -> io::Result<Vec<u8>> {
    let mut contents = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut contents, 0)?;
    Ok(contents)
}
