//! The file in which a worker leaves its template the facts for a post-mortem.
//!
//! It has a header, then room for the postcard [`Entry`]s of its end and of a *glance* at it while it
//! lives, and then whatever an interpreter appends of its own stack. The worker only records
//! addresses; the template, whose heap is sound, names them.

mod recorder;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

pub use recorder::Recorder;
use serde::{Deserialize, Serialize};

use crate::os::glance::SystemCall;
use crate::os::last_gasp::End;
use crate::os::stack::Place;
use crate::os::{Mapping, SharedFile};

const OF_END: Range<usize> = 256..32 << 10;
const OF_GLANCE: Range<usize> = OF_END.end..64 << 10;
const APPENDIX_AT: usize = OF_GLANCE.end;
const MAX_APPENDIX: usize = 256 << 10;

const BEGUN: u32 = 1;
const COMPLETE: u32 = 2;

#[repr(C)]
pub struct Header {
    /// The worker changes it when a job begins and no other is open.
    pub job: AtomicU64,
    /// Not 0 while the template has read some of standard error and not passed it on.
    pub is_relaying: AtomicU32,
    /// The template sets it when it has read some, and the worker clears it.
    pub has_relayed: AtomicU32,
    progress: AtomicU32,
    /// The same for a glance. The template clears it, and leaves what call the worker was in.
    glance: AtomicU32,
    system_call: [AtomicU64; size_of::<SystemCall>() / 8],
}

#[derive(Serialize, Deserialize)]
enum Entry<'a> {
    /// What a zero reads as.
    Nothing,
    End(End),
    Overflow,
    Frame(#[serde(borrow)] Place<'a>),
}

/// The file, as one process has it.
pub struct BlackBox {
    file: File,
    mapping: Mapping,
    /// For the template: how much of the appendix belongs to earlier glances.
    appendix_read: usize,
}

/// What a worker has recorded. It may have been cut short anywhere.
#[derive(Default)]
pub struct Recording<'a> {
    pub end: Option<End>,
    pub has_overflowed: bool,
    pub frames: Vec<Place<'a>>,
    pub appendix: &'a [u8],
}

impl BlackBox {
    pub fn new() -> io::Result<Self> {
        Self::open(SharedFile::new(c"black box", APPENDIX_AT)?)
    }

    fn open(file: SharedFile) -> io::Result<Self> {
        Ok(Self {
            mapping: file.map(0, APPENDIX_AT)?,
            file: OwnedFd::from(file).into(),
            appendix_read: 0,
        })
    }

    /// For the child of a fork, which has the file but not the mapping.
    pub fn inherit(self) -> io::Result<Self> {
        std::mem::forget(self.mapping);
        Self::open(OwnedFd::from(self.file).into())
    }

    /// For the child of a fork that has no use for it.
    pub fn disown(self) {
        std::mem::forget(self.mapping);
    }

    #[inline]
    pub fn header(&self) -> &Header {
        // SAFETY: the mapping is aligned and long enough, and atomics are valid with any contents.
        unsafe { &*self.mapping.start().cast() }
    }

    pub fn has_begun(&self) -> bool {
        self.header().progress.load(SeqCst) != 0
    }

    pub fn is_complete(&self) -> bool {
        self.header().progress.load(SeqCst) == COMPLETE
    }

    pub fn prepare_glance(&self, call: SystemCall) {
        self.header().system_call.iter().zip(call).for_each(|(to, word)| to.store(word, SeqCst));
        // The next may be cut short, and must not go on with the last.
        let _ =
            self.file.write_all_at(&[0; OF_GLANCE.end - OF_GLANCE.start], OF_GLANCE.start as u64);
        self.header().glance.store(0, SeqCst);
    }

    pub fn has_glanced(&self) -> bool {
        self.header().glance.load(SeqCst) == COMPLETE
    }

    pub fn read_glance<'a>(&mut self, buffer: &'a mut Vec<u8>) -> Recording<'a> {
        let recording = self.read_from(OF_GLANCE, buffer);
        self.appendix_read += recording.appendix.len();
        recording
    }

    pub fn read<'a>(&self, buffer: &'a mut Vec<u8>) -> Recording<'a> {
        self.read_from(OF_END, buffer)
    }

    fn read_from<'a>(&self, range: Range<usize>, buffer: &'a mut Vec<u8>) -> Recording<'a> {
        let mut recording = Recording::default();
        let len = self.file.metadata().map_or(0, |it| it.len() as usize);
        let appendix_at = APPENDIX_AT + self.appendix_read;
        buffer.resize(range.len() + len.saturating_sub(appendix_at).min(MAX_APPENDIX), 0);
        let (entries, appendix) = buffer.split_at_mut(range.len());
        let _ = self.file.read_exact_at(entries, range.start as u64);
        let _ = self.file.read_exact_at(appendix, appendix_at as u64);
        let mut entries = &*entries;
        recording.appendix = appendix;
        while let Ok((entry, rest)) = postcard::take_from_bytes(entries) {
            match entry {
                Entry::Nothing => break,
                Entry::End(end) => recording.end = Some(end),
                Entry::Overflow => recording.has_overflowed = true,
                Entry::Frame(place) => recording.frames.push(place),
            }
            entries = rest;
        }
        recording
    }
}
