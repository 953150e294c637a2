//! The file in which a worker leaves its template the facts for a post-mortem.
//!
//! It has a header, then room for the postcard [`Entry`]s of its end and of a *glance* at it while it
//! lives, and then whatever an interpreter appends of its own stack. The worker only records
//! addresses; the template, whose heap is sound, names them.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};
use std::{ptr, slice};

use serde::{Deserialize, Serialize};

use crate::os::glance::{self, SystemCall};
use crate::os::last_gasp::{self, End, Place};
use crate::os::{Mapping, PipeWriter, SharedFile, process};
use crate::worker::Interpreter;

const OF_END: Range<usize> = 256..32 << 10;
const OF_GLANCE: Range<usize> = OF_END.end..64 << 10;
const APPENDIX_AT: usize = OF_GLANCE.end;
const MAX_APPENDIX: usize = 256 << 10;
const MAX_FRAMES: usize = 128;
/// A fault this near to the stack pointer, and on the stack's side of the worker's first frame, is
/// a stack overflow.
const NEAR: usize = 64 << 10;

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

/// A worker's own end of its black box and of its standard error.
pub struct Recorder {
    black_box: BlackBox,
    stderr: PipeWriter,
    inode: u64,
    /// Frames at or above this address are not the worker's own.
    stack_base: usize,
    write_appendix: Option<extern "C" fn(i32)>,
}

static RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(ptr::null_mut());

impl Recorder {
    pub fn install(
        mut black_box: BlackBox,
        stderr: PipeWriter,
        interpreter: Option<&dyn Interpreter>,
        stack_base: usize,
    ) -> io::Result<&'static Self> {
        stderr.become_standard_error()?;
        black_box.file.seek(SeekFrom::End(0))?;
        interpreter.inspect(|it| {
            it.prepare_worker(last_gasp::asking_signal(), black_box.file.as_raw_fd())
        });
        let write_appendix = last_gasp::become_worker().filter(|_| interpreter.is_some());
        let inode = black_box.file.metadata()?.ino();
        let recorder =
            Box::leak(Box::new(Self { black_box, stderr, inode, stack_base, write_appendix }));
        // A rehearsal takes the page faults now, while nobody is waiting.
        last_gasp::walk_stack(false, &mut |instruction, _| {
            !last_gasp::place_of(instruction).file.is_empty()
        });
        recorder.begin_job();
        RECORDER.store(recorder, SeqCst);
        glance::answer_with(Self::glance);
        Ok(recorder)
    }

    /// A post-mortem leaves out what was written to standard error before this.
    #[inline]
    pub fn begin_job(&self) {
        let job = &self.black_box.header().job;
        job.store(job.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// Whether the template has read some of standard error since this was last asked.
    #[inline]
    pub fn has_written(&self) -> bool {
        let has_relayed = &self.black_box.header().has_relayed;
        has_relayed.load(Relaxed) != 0 && has_relayed.swap(0, Relaxed) != 0
    }

    /// Whether something has been written to standard error and has not reached the host's.
    pub fn has_unrelayed(&self) -> bool {
        self.stderr.has_unread() || self.black_box.header().is_relaying.load(SeqCst) != 0
    }

    pub fn witness(end: End) {
        // SAFETY: it is null, or was leaked by `install`.
        let Some(recorder) = (unsafe { RECORDER.load(SeqCst).as_ref() }) else { return };
        let progress = &recorder.black_box.header().progress;
        recorder.record(end, OF_END, progress);
        if end != End::ThreadExit {
            conclude(progress);
        }
    }

    /// Returns the system call that the template saw it in.
    fn glance() -> SystemCall {
        // SAFETY: as above.
        let Some(recorder) = (unsafe { RECORDER.load(SeqCst).as_ref() }) else {
            return SystemCall::default();
        };
        let Header { glance, system_call, .. } = recorder.black_box.header();
        let call = system_call.each_ref().map(|word| word.load(SeqCst));
        let look = || recorder.record(End::Asked, OF_GLANCE, glance);
        glance::in_copy(&recorder.black_box.mapping, look);
        conclude(glance);
        call
    }

    fn record(&self, end: End, range: Range<usize>, progress: &AtomicU32) {
        let BlackBox { file, mapping, .. } = &self.black_box;
        // SAFETY: the range is inside the mapping. Only one thread ever records an end, and only the
        // worker's own a glance, with signals blocked.
        let room =
            unsafe { slice::from_raw_parts_mut(mapping.start().add(range.start), range.len()) };
        let mut used = 0;
        let mut add = |entry| {
            postcard::to_slice(&entry, &mut room[used..]).map(|it| used += it.len()).is_ok()
        };
        add(Entry::End(end));
        progress.store(BEGUN, SeqCst);
        if end == End::ThreadExit {
            // Its stack has been unwound.
            return;
        }
        let mut frames = 0;
        last_gasp::walk_stack(
            matches!(end, End::Signal(..) | End::Asked),
            &mut |instruction, stack| {
                if let (0, End::Signal(libc::SIGSEGV, Some(fault))) = (frames, end)
                    && fault.abs_diff(stack) < NEAR
                    && fault < self.stack_base
                {
                    add(Entry::Overflow);
                }
                frames += 1;
                let is_own = stack < self.stack_base || frames == 1;
                is_own && add(Entry::Frame(last_gasp::place_of(instruction))) && frames < MAX_FRAMES
            },
        );
        add(Entry::Nothing);
        // The job may have closed the descriptor, and opened a file of its own under the number.
        if file.metadata().is_ok_and(|it| it.ino() == self.inode) {
            self.write_appendix.inspect(|write| write(last_gasp::asking_signal()));
        }
    }
}

fn conclude(progress: &AtomicU32) {
    progress.store(COMPLETE, SeqCst);
    process::alert_parent();
}
