//! Writing to a black box. Most of this runs in a signal's handler, and must not allocate or lock.

use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::{ptr, slice};

use super::{BEGUN, BlackBox, COMPLETE, Entry, Header, OF_END, OF_GLANCE};
use crate::os::glance::{self, SystemCall};
use crate::os::last_gasp::{self, End};
use crate::os::stack::{place_of, walk_stack};
use crate::os::{PipeWriter, process};
use crate::worker::Interpreter;

const MAX_FRAMES: usize = 128;
/// A fault this near to the stack pointer, and on the stack's side of the worker's first frame, is
/// a stack overflow.
const NEAR: usize = 64 << 10;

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
        walk_stack(false, &mut |instruction, _| !place_of(instruction).file.is_empty());
        recorder.begin_job();
        RECORDER.store(recorder, SeqCst);
        glance::answer_with(Self::glance);
        Ok(recorder)
    }

    fn installed() -> Option<&'static Self> {
        // SAFETY: it is null, or was leaked by `install`.
        unsafe { RECORDER.load(SeqCst).as_ref() }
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
        let Some(recorder) = Self::installed() else { return };
        let progress = &recorder.black_box.header().progress;
        recorder.record(end, OF_END, progress);
        if end != End::ThreadExit {
            conclude(progress);
        }
    }

    /// Returns the system call that the template saw it in.
    fn glance() -> SystemCall {
        let Some(recorder) = Self::installed() else {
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
        walk_stack(matches!(end, End::Signal(..) | End::Asked), &mut |instruction, stack| {
            if let (0, End::Signal(libc::SIGSEGV, Some(fault))) = (frames, end)
                && fault.abs_diff(stack) < NEAR
                && fault < self.stack_base
            {
                add(Entry::Overflow);
            }
            frames += 1;
            let is_own = stack < self.stack_base || frames == 1;
            is_own && add(Entry::Frame(place_of(instruction))) && frames < MAX_FRAMES
        });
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
