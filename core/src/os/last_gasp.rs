//! What a worker process does between a fatal signal, or `exit`, and its end.
//!
//! The heap and any lock may be in ruins by then, so nothing that runs here allocates or locks.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::{mem, ptr};

use serde::{Deserialize, Serialize};

use super::process;
use super::signals::{self, restore};
use super::stack::walk_stack;

const FATAL: [i32; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGABRT,
    libc::SIGTRAP,
    libc::SIGSYS,
];
const SIGNAL_STACK: usize = 256 << 10;

/// Why a worker is about to end.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum End {
    /// With the address that it is about, if the processor raised it.
    Signal(i32, Option<usize>),
    Exit(i32),
    /// Its own thread has called `pthread_exit`.
    ThreadExit,
    /// Its template is about to kill it, and has asked where it is.
    Asked,
}

static WITNESS: OnceLock<fn(End)> = OnceLock::new();
static WORKER: AtomicU32 = AtomicU32::new(0);
static HAS_SPOKEN: AtomicBool = AtomicBool::new(false);

/// The signal by which a template asks.
pub fn asking_signal() -> i32 {
    libc::SIGRTMAX() - 2
}

/// For a template, before it loads any code: a library that catches these signals for its own ends
/// passes on the ones that are not its own.
///
/// It also makes standard output line-buffered, so that a crash loses no finished line.
pub fn prepare_for_sudden_death(witness: fn(End)) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    WITNESS.get_or_init(|| witness);
    // The unwinder's first use allocates.
    walk_stack(false, &mut |_, _| false);
    FATAL.into_iter().for_each(|signal| _ = catch(signal));
    // The C library resets a stream that has been used only if it is given a buffer.
    let buffer = Vec::leak(vec![0; libc::BUFSIZ as usize]);
    // SAFETY: the buffer is never freed.
    unsafe { libc::setvbuf(stdout, buffer.as_mut_ptr(), libc::_IOLBF, buffer.len()) };
}

/// For a worker's own thread. Returns the plain handler that [`asking_signal`] had, if any.
pub fn become_worker() -> Option<extern "C" fn(c_int)> {
    WORKER.store(std::process::id(), SeqCst);
    catch_exit();
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: a new mapping that is never unmapped.
    unsafe {
        let ss_sp = libc::mmap(ptr::null_mut(), SIGNAL_STACK, access, flags, -1, 0);
        if ss_sp != libc::MAP_FAILED {
            libc::sigaltstack(
                &libc::stack_t { ss_sp, ss_flags: 0, ss_size: SIGNAL_STACK },
                ptr::null_mut(),
            );
        }
    }
    let before = catch(asking_signal());
    let is_plain = before.sa_sigaction > libc::SIG_IGN && before.sa_flags & libc::SA_SIGINFO == 0;
    // SAFETY: without `SA_SIGINFO`, that is the type of a handler.
    is_plain.then(|| unsafe { mem::transmute::<usize, extern "C" fn(c_int)>(before.sa_sigaction) })
}

/// False in a host or a template, and in a worker's child, which after `vfork` shares its memory.
fn is_worker() -> bool {
    WORKER.load(SeqCst) == std::process::id()
}

/// Makes `exit` skip the handlers registered so far, which are the host's or the template's.
fn catch_exit() {
    unsafe extern "C" {
        fn on_exit(action: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn leave(status: c_int, _: *mut c_void) {
        // A child from `vfork` has just used up the worker's own entry.
        catch_exit();
        process::close_streams();
        speak(End::Exit(status & 0xff));
        process::exit_now(status);
    }
    // SAFETY: `leave` has the signature that `on_exit` wants.
    unsafe { on_exit(leave, ptr::null_mut()) };
}

/// Runs a worker's life. If `pthread_exit` ends that, it ends the process.
pub fn outliving_no_thread(mut life: impl FnMut()) {
    unsafe extern "C" {
        fn _pthread_cleanup_push(
            buffer: *mut [usize; 4],
            action: extern "C" fn(usize),
            argument: usize,
        );
        fn _pthread_cleanup_pop(buffer: *mut [usize; 4], must_run: c_int);
    }
    extern "C" fn on_thread_exit(_: usize) {
        thread_has_exited();
    }
    let mut buffer = [0; 4];
    // SAFETY: the buffer has the size of a `_pthread_cleanup_buffer`, and stays until it is popped.
    unsafe { _pthread_cleanup_push(&mut buffer, on_thread_exit, 0) };
    as_outermost_frame(&mut life);
    // SAFETY: as above.
    unsafe { _pthread_cleanup_pop(&mut buffer, 0) };
}

/// Hides the frames above, some of which catch. A C++ exception that leaves a handler is then found
/// to be uncaught where it is thrown, so the post-mortem has that place, its type and its words.
fn as_outermost_frame(mut action: &mut dyn FnMut()) {
    type Enter = extern "C-unwind" fn(&mut &mut dyn FnMut());

    extern "C-unwind" fn enter(action: &mut &mut dyn FnMut()) {
        action();
    }

    /// Calls `enter(action)` from a frame with no unwinding table, where an unwinder stops.
    // SAFETY: each body keeps the stack aligned, and restores it and its return address.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    #[unsafe(naked)]
    extern "C" fn call(action: &mut &mut dyn FnMut(), enter: Enter) {
        #[cfg(target_arch = "x86_64")]
        std::arch::naked_asm!("push rax", "call rsi", "pop rax", "ret");
        #[cfg(target_arch = "aarch64")]
        std::arch::naked_asm!(
            "stp x29, x30, [sp, #-16]!",
            "blr x1",
            "ldp x29, x30, [sp], #16",
            "ret"
        );
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let call = |action, enter: Enter| enter(action);
    call(&mut action, enter);
}

/// For a main thread that is being unwound. In a worker it does not return.
pub fn thread_has_exited() {
    if is_worker() {
        process::close_streams();
        speak(End::ThreadExit);
        process::exit_now(0);
    }
}

fn catch(signal: i32) -> libc::sigaction {
    signals::catch_exclusively(signal, on_signal, 0)
}

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    if signal == asking_signal() {
        speak(End::Asked);
        die_of(libc::SIGKILL);
    }
    // SAFETY: it is the kernel's, or null from a handler that chains carelessly.
    let fault =
        unsafe { info.as_ref() }.filter(|info| (1..libc::SI_KERNEL).contains(&info.si_code));
    let is_about_memory = matches!(signal, libc::SIGSEGV | libc::SIGBUS);
    // SAFETY: those two signals come with an address.
    let address = fault.filter(|_| is_about_memory).map(|info| unsafe { info.si_addr() } as usize);
    // SAFETY: as for `info`.
    let context = unsafe { context.cast::<libc::ucontext_t>().as_mut() };
    if let Some((address, context)) = address.zip(context) {
        undo_wild_call(&mut context.uc_mcontext, address);
    }
    speak(End::Signal(signal, address));
    die_of(signal);
}

/// A call through a null pointer leaves the unwinder no frame to start from, so this puts the
/// interrupted code back in its caller.
#[allow(unused_variables)]
fn undo_wild_call(registers: &mut libc::mcontext_t, fault: usize) {
    const NULL_PAGE: usize = 4096;
    #[cfg(target_arch = "x86_64")]
    if fault < NULL_PAGE && registers.gregs[libc::REG_RIP as usize] as usize == fault {
        let stack = &mut registers.gregs[libc::REG_RSP as usize];
        // SAFETY: a call has just pushed its return address there. If the stack is in ruins
        // instead, the process dies of the same signal a moment sooner.
        let caller = unsafe { (*stack as *const i64).read_unaligned() };
        *stack += 8;
        registers.gregs[libc::REG_RIP as usize] = caller - 1;
    }
    #[cfg(target_arch = "aarch64")]
    if fault < NULL_PAGE && registers.pc as usize == fault {
        registers.pc = registers.regs[30].wrapping_sub(4);
    }
}

/// Only the first thread to get here does. An alarm ends it if it hangs on a lock of the loader's.
fn speak(end: End) {
    if !is_worker() {
        return;
    }
    restore(libc::SIGALRM);
    // SAFETY: neither call has a precondition.
    unsafe {
        if HAS_SPOKEN.swap(true, SeqCst) {
            libc::sleep(2);
        } else if let Some(witness) = WITNESS.get() {
            libc::alarm(1);
            witness(end);
            libc::alarm(0);
        }
    }
}

/// By the signal itself, so that there is a core dump if those are on.
fn die_of(signal: i32) -> ! {
    restore(signal);
    // SAFETY: it has no preconditions.
    unsafe { libc::raise(signal) };
    process::exit_now(128 + signal)
}
