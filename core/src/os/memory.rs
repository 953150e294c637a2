//! Memory: large buffers, and what is shared with a process that may misbehave.

use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::{self, NonNull};

use rustix::fs::{self, FallocateFlags, MemfdFlags, SealFlags};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

/// Asks for huge pages under a large buffer that is about to be filled. Faulting in small ones
/// takes several times as long as the copy.
pub fn prefer_huge_pages(buffer: &mut [MaybeUninit<u8>]) {
    const HUGE_PAGE: usize = 2 << 20;
    if buffer.len() >= 2 * HUGE_PAGE {
        let skipped = buffer.as_ptr().align_offset(HUGE_PAGE);
        let len = (buffer.len() - skipped) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range is inside the buffer, and this advice keeps its contents.
        let _ = unsafe {
            mm::madvise(buffer[skipped..].as_mut_ptr().cast(), len, Advice::LinuxHugepage)
        };
    }
}

/// A file in memory that can grow but never shrink, so that no mapping of it ever faults.
pub struct SharedFile(OwnedFd);

impl SharedFile {
    pub fn new(name: &CStr, len: usize) -> io::Result<Self> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = Self(fs::memfd_create(name, flags)?);
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        file.grow(len)?;
        Ok(file)
    }

    pub fn len(&self) -> io::Result<usize> {
        Ok(fs::fstat(self)?.st_size as usize)
    }

    pub fn grow(&self, len: usize) -> io::Result<()> {
        if self.len()? >= len {
            return Ok(());
        }
        // The kernel's own refusal comes with SIGXFSZ, which would end the host.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| len as u64 > limit) {
            return Err(io::Error::other("the file size limit (ulimit -f) is too low"));
        }
        Ok(fs::ftruncate(self, len as u64)?)
    }

    /// Gives the memory from `offset` on back to the system. It reads as zeros afterwards.
    pub fn release_from(&self, offset: usize) {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        // A failure only leaves the memory in use.
        let _ = fs::fallocate(self, flags, offset as u64, (i64::MAX as u64) - offset as u64);
    }

    /// Maps a range that the file already has. Forked copies of this process do not get it.
    pub fn map(&self, offset: usize, len: usize) -> io::Result<Mapping> {
        let file_len = self.len()?;
        if offset.checked_add(len).is_none_or(|end| end > file_len) {
            return Err(io::Error::other("the range is outside the shared file"));
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks the address, so no existing memory is affected.
        let start = unsafe {
            mm::mmap(ptr::null_mut(), len, access, MapFlags::SHARED, self, offset as u64)?
        };
        let mapping = Mapping { start: NonNull::new(start.cast()).expect("not address 0"), len };
        // SAFETY: the range is the mapping just made, and this advice keeps its contents.
        unsafe { mm::madvise(start, len, Advice::LinuxDontFork)? };
        Ok(mapping)
    }
}

impl From<OwnedFd> for SharedFile {
    fn from(fd: OwnedFd) -> Self {
        Self(fd)
    }
}

impl From<SharedFile> for OwnedFd {
    fn from(file: SharedFile) -> Self {
        file.0
    }
}

impl AsFd for SharedFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A page-aligned, readable and writable range of a [`SharedFile`].
pub struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping belongs to no thread, and hands out nothing but a raw pointer.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Whether the child of a fork has it, which at first it does not.
    pub fn set_inherited(&self, is_inherited: bool) {
        let advice = if is_inherited { Advice::LinuxDoFork } else { Advice::LinuxDontFork };
        // SAFETY: the range is this mapping, and either advice keeps its contents.
        let _ = unsafe { mm::madvise(self.start().cast(), self.len, advice) };
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn len(&self) -> usize {
        self.len
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `map` made, and borrows of it have ended with `self`.
        let _ = unsafe { mm::munmap(self.start().cast(), self.len) };
    }
}
