//! A private copy of a plugin's library, so that nothing changes when its file does.

use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use parking_lot::Mutex;

use super::elf;

/// The libraries of this process, by a hash of their path and contents. None is ever unloaded, since
/// its threads and callbacks may outlast its queue.
static LOADED: Mutex<Vec<(u64, &Library)>> = Mutex::new(Vec::new());

/// Reads a library, and makes it fit to be loaded from anywhere.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let mut image = fs::read(path)?;
    let folder = path.parent().unwrap_or(path).as_os_str().as_bytes();
    elf::make_private(&mut image, folder).map_err(io::Error::other)?;
    Ok(image)
}

/// An image as a file in memory. While this lives, its symbols can be read under its name.
pub struct Image {
    _file: File,
    /// It leads to this process's descriptor, in the workers of a template too.
    name: String,
    hash: u64,
}

impl Image {
    pub fn new(path: &Path, bytes: &[u8]) -> io::Result<Self> {
        let name = path.file_name().unwrap_or(OsStr::new("plugin")).as_bytes();
        let name = CString::new(&name[..name.len().min(200)])?;
        let mut hasher = DefaultHasher::new();
        (path, bytes).hash(&mut hasher);
        let file = tymeac_core::file_of(&name, bytes)?;
        Ok(Self { name: Self::unique_name(&file)?, _file: file, hash: hasher.finish() })
    }

    /// Queues of one library share its globals, as they would if the program had loaded it.
    pub fn load(&self) -> io::Result<&'static Library> {
        let mut loaded = LOADED.lock();
        if let Some((_, library)) = loaded.iter().find(|(hash, _)| *hash == self.hash) {
            return Ok(library);
        }
        let name = &self.name;
        // SAFETY: running the library's code is what the host has asked for.
        let library =
            unsafe { Library::open(Some(name), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
                let cause = std::error::Error::source(&error)
                    .map_or(error.to_string(), ToString::to_string);
                io::Error::other(cause.replace(&format!("{name}: "), ""))
            })?;
        let library = &*Box::leak(Box::new(library));
        loaded.push((self.hash, library));
        Ok(library)
    }

    /// The loader takes a name that it has seen for the library that had it, and a descriptor's
    /// number comes round again. So the file's inode is spelt out in steps that lead nowhere.
    fn unique_name(file: &File) -> io::Result<String> {
        let inode = format!("{:b}", file.metadata()?.ino()).replace('0', "/").replace('1', "./");
        let process = fs::read_link("/proc/self")?;
        Ok(format!("/proc/{}/fd/{inode}{}", process.display(), file.as_raw_fd()))
    }
}
