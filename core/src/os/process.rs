//! Making, watching and ending processes.

use std::ffi::{CString, OsString};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs, io, mem, ptr, thread};

pub use rustix::process::Pid;
use rustix::process::{self as sys, Resource, Signal, WaitOptions};

use super::{Death, Time};

const FAMILY_MARK: u64 = 1 << 40;

static FORK_EPOCH: AtomicU32 = AtomicU32::new(0);

/// A number that changes in the child of every fork after [`count_forks`].
#[inline]
pub fn fork_epoch() -> u32 {
    FORK_EPOCH.load(Relaxed)
}

/// Call it after running user code. Code that forks may return twice, and its copy must not go on
/// to run everything that was waiting a second time.
#[inline]
pub fn exit_if_forked_since(epoch: u32) {
    if epoch != fork_epoch() {
        exit_now(0);
    }
}

pub fn count_forks() {
    extern "C" fn in_child() {
        FORK_EPOCH.fetch_add(1, Relaxed);
        super::local::give_up_unshared();
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handler makes only calls that are safe after a fork, and the library is never unloaded.
    ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// The child's id in the parent, and `None` in the child.
///
/// # Safety
/// If the process has other threads, the child may only call [`exit_now`].
pub unsafe fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the caller's promise.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

/// How many other threads would miss a fork. Pools that stop at one, as OpenBLAS's does, are
/// stopped by a trial fork and so not counted.
pub fn other_threads() -> io::Result<usize> {
    let count = || Ok::<_, io::Error>(fs::read_dir("/proc/self/task")?.count() - 1);
    if count()? > 0 {
        // SAFETY: the child exits at once.
        match unsafe { fork() }? {
            None => exit_now(0),
            Some(child) => _ = reap(child),
        }
        // A thread stays listed for a moment after it was joined.
        let patience = Time::now() + Duration::from_millis(10);
        while count()? > 0 && !patience.has_passed() {
            thread::sleep(Duration::from_micros(200));
        }
    }
    count()
}

/// This process's variables as they are now.
pub fn environment() -> Vec<CString> {
    let entry = |(name, value): (OsString, OsString)| {
        CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()).ok()
    };
    env::vars_os().filter_map(entry).collect()
}

/// Runs a program in a session of its own, with default signals and the descriptors `passed`.
pub fn spawn(command: &[CString], environment: &[CString], passed: &[RawFd]) -> io::Result<Pid> {
    let (arguments, variables) = (pointers(command), pointers(environment));
    let mut pid = 0;
    // SAFETY: each structure is initialised before its use and destroyed after it, and
    // both lists are null-terminated, of strings that outlive the call.
    let error = unsafe {
        let (mut actions, mut attributes, mut all) = (mem::zeroed(), mem::zeroed(), mem::zeroed());
        libc::posix_spawn_file_actions_init(&mut actions);
        for &fd in passed {
            // Duplicating a descriptor onto itself clears its close-on-exec flag.
            libc::posix_spawn_file_actions_adddup2(&mut actions, fd, fd);
        }
        libc::posix_spawnattr_init(&mut attributes);
        libc::sigfillset(&mut all);
        libc::posix_spawnattr_setsigdefault(&mut attributes, &all);
        libc::posix_spawnattr_setsigmask(&mut attributes, &mem::zeroed());
        let signals = libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK;
        libc::posix_spawnattr_setflags(&mut attributes, signals as i16 | libc::POSIX_SPAWN_SETSID);
        let (argv, envp) = (arguments.as_ptr(), variables.as_ptr());
        let error = libc::posix_spawnp(&mut pid, *argv, &actions, &attributes, argv, envp);
        libc::posix_spawnattr_destroy(&mut attributes);
        libc::posix_spawn_file_actions_destroy(&mut actions);
        error
    };
    Pid::from_raw(pid).filter(|_| error == 0).ok_or_else(|| io::Error::from_raw_os_error(error))
}

/// Replaces this process with a program that gets the descriptors `passed`.
pub fn exec(command: &[CString], environment: &[CString], passed: &[RawFd]) -> io::Error {
    let (arguments, variables) = (pointers(command), pointers(environment));
    // SAFETY: `F_SETFD` takes any number, and the lists are as in `spawn`.
    unsafe {
        passed.iter().for_each(|&fd| _ = libc::fcntl(fd, libc::F_SETFD, 0));
        libc::execve(arguments[0], arguments.as_ptr().cast(), variables.as_ptr().cast());
    }
    io::Error::last_os_error()
}

fn pointers(strings: &[CString]) -> Vec<*mut libc::c_char> {
    strings.iter().map(|string| string.as_ptr().cast_mut()).chain([ptr::null_mut()]).collect()
}

/// Writes what C's streams hold, so that a forked copy cannot write it again.
pub fn flush_streams() {
    // SAFETY: null means every stream.
    unsafe { libc::fflush(ptr::null_mut()) };
}

/// Writes them as `exit` does, without waiting for a thread that is blocked in one.
pub fn close_streams() {
    unsafe extern "C" {
        fn fcloseall() -> libc::c_int;
    }
    // SAFETY: the GNU C library only flushes the streams, and makes them unbuffered.
    unsafe { fcloseall() };
}

pub fn exit_now(status: i32) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Leaves the terminal's reach: in a mere process group, writing to it could stop the process.
pub fn start_session() {
    // It fails only for one that leads a session already.
    let _ = sys::setsid();
}

/// Makes this process the parent of its descendants' orphans.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(sys::set_child_subreaper(Some(sys::getpid()))?)
}

pub fn this_one() -> Pid {
    sys::getpid()
}

pub fn parent() -> Option<Pid> {
    sys::getppid()
}

/// Asks for SIGKILL when the parent *thread* ends, so only for a single-threaded parent.
pub fn die_with_parent() {
    let _ = sys::set_parent_process_death_signal(Some(Signal::KILL));
}

/// Asks for a signal whenever a parent thread ends; [`parent`] tells whether its process has. It is
/// SIGCONT, which wakes even a process that has been stopped.
pub fn hear_of_parents_end() {
    let _ = sys::set_parent_process_death_signal(Some(Signal::CONT));
}

/// Marks this process and all its descendants, even those that leave its session. The mark is in
/// the limit on file locks, which every child inherits and Linux has long ceased to enforce.
pub fn mark_family() {
    let mut limit = sys::getrlimit(Resource::Locks);
    limit.current = Some(FAMILY_MARK + u64::from(std::process::id()));
    let _ = sys::setrlimit(Resource::Locks, limit);
}

/// The ancestor that has marked a process.
pub fn family_of(process: Pid) -> Option<Pid> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: with no new limit the call only writes the old one.
    unsafe { libc::prlimit(process.as_raw_pid(), libc::RLIMIT_LOCKS, ptr::null(), &mut limit) };
    Pid::from_raw(limit.rlim_cur.checked_sub(FAMILY_MARK)?.try_into().ok()?)
}

/// Lets the main thread's stack grow to `size`, as far as the hard limit allows.
pub fn set_stack_size(size: u64) {
    let mut limit = sys::getrlimit(Resource::Stack);
    limit.current = Some(size.min(limit.maximum.unwrap_or(size)));
    let _ = sys::setrlimit(Resource::Stack, limit);
}

/// Kills an unreaped child, and its process group if it leads one.
pub fn kill(child: Pid) {
    let _ = sys::kill_process_group(child, Signal::KILL);
    let _ = sys::kill_process(child, Signal::KILL);
}

/// Kills what is left of the process group that a dead process led. While any of it is left, its
/// number is given to no other process.
pub fn kill_group(leader: u32) {
    if let Some(group) = Pid::from_raw(leader as i32) {
        let _ = sys::kill_process_group(group, Signal::KILL);
    }
}

/// Sends a signal to the main thread of an unreaped child, and wakes that child if it is stopped.
pub fn interrupt(child: Pid, signal: i32) {
    signal_main_thread(child, signal);
    wake(child);
}

pub(super) fn signal_main_thread(child: Pid, signal: i32) {
    let pid = child.as_raw_pid();
    // SAFETY: the call takes three numbers.
    unsafe { libc::syscall(libc::SYS_tgkill, pid, pid, signal) };
}

pub fn wake(child: Pid) {
    let _ = sys::kill_process(child, Signal::CONT);
}

/// Whether a child has only been kept from handling a signal by the lack of a processor.
pub fn is_about_to_handle(child: Pid, signal: i32) -> bool {
    let status = fs::read_to_string(format!("/proc/{child}/status")).unwrap_or_default();
    let field =
        |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim();
    let has =
        |name| u64::from_str_radix(field(name), 16).is_ok_and(|set| set >> (signal - 1) & 1 == 1);
    // One that has begun to handle it has blocked it, and it is no longer pending.
    has("SigCgt:") && !(has("SigBlk:") && has("SigPnd:")) && field("State:").starts_with('R')
}

/// Has the template of this worker look at its children.
pub fn alert_parent() {
    if let Some(parent) = parent() {
        let _ = sys::kill_process(parent, Signal::CHILD);
    }
}

/// Waits for a child's end. `None` if the host's own SIGCHLD handling has taken the status.
pub fn reap(child: Pid) -> Option<Death> {
    let reaped = rustix::io::retry_on_intr(|| sys::waitpid(Some(child), WaitOptions::empty()));
    Some(death(reaped.ok()??.1))
}

/// Kills a child, unless it has ended, and reaps it. Safe to call even if the host may have reaped
/// it already: a pid that is no child of ours is left alone.
pub fn end(child: Pid) -> Option<Death> {
    match sys::waitpid(Some(child), WaitOptions::NOHANG).ok()? {
        Some((_, status)) => Some(death(status)),
        None => {
            kill(child);
            reap(child)
        }
    }
}

/// Any child that has ended already.
pub fn reap_any() -> Option<(Pid, Death)> {
    sys::wait(WaitOptions::NOHANG).ok()?.map(|(pid, status)| (pid, death(status)))
}

fn death(status: sys::WaitStatus) -> Death {
    let exit = Death::Exit(status.exit_status().unwrap_or(0));
    status.terminating_signal().map_or(exit, Death::Signal)
}

/// The children of this single-threaded process, each with its session.
pub fn children() -> Vec<(Pid, Option<Pid>)> {
    fs::read_to_string("/proc/thread-self/children")
        .unwrap_or_default()
        .split_whitespace()
        .filter_map(|pid| Pid::from_raw(pid.parse().ok()?))
        .map(|pid| (pid, sys::getsid(Some(pid)).ok()))
        .collect()
}
