//! Asking a worker process where it is, without its job noticing.
//!
//! A signal would cut short a `sleep` or a `poll`, whatever its flags. So the template first reads
//! which system call the worker is in, and the handler has the worker make that call again.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{fs, ptr};

use super::Mapping;
use super::process::{self, Pid};
use super::signals::{catch_exclusively, keeping_errno, restore};

/// Its number, its six arguments, the stack pointer and the next instruction. Zeros if unknown.
pub type SystemCall = [u64; 9];

static RECORD: OnceLock<fn() -> SystemCall> = OnceLock::new();

fn signal() -> i32 {
    libc::SIGRTMAX() - 3
}

pub fn system_call_of(worker: Pid) -> SystemCall {
    let line = fs::read_to_string(format!("/proc/{worker}/syscall")).unwrap_or_default();
    let number = |word: &str| match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => word.parse().ok(),
    };
    let words: Vec<_> = line.split_whitespace().map_while(number).collect();
    words.try_into().unwrap_or_default()
}

/// One that is stopped stays so.
pub fn ask(worker: Pid) {
    process::signal_main_thread(worker, signal());
}

/// For a worker. `record` runs in the signal's handler.
pub fn answer_with(record: fn() -> SystemCall) {
    RECORD.get_or_init(|| record);
    catch_exclusively(signal(), on_signal, libc::SA_RESTART);
}

/// For that handler. Runs `look` in a copy of the process that has `shared` too, and waits for it.
///
/// Stacks are read at any moment and with no lock, so that may fault or hang. Only the copy suffers.
pub fn in_copy(shared: &Mapping, look: impl FnOnce()) {
    shared.set_inherited(true);
    // SAFETY: the copy only makes calls that are safe in a signal's handler. With no flags it runs no
    // hook of `fork`, and its end is neither signalled to the job nor seen by the job's `wait`.
    unsafe {
        let copy = libc::syscall(libc::SYS_clone, 0_usize, 0_usize, 0_usize, 0_usize, 0_usize);
        if copy == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0_usize);
            restore(libc::SIGALRM);
            libc::alarm(1);
            look();
            process::exit_now(0);
        }
        shared.set_inherited(false);
        if copy > 0 {
            libc::waitpid(copy as i32, ptr::null_mut(), libc::__WALL);
        }
    }
}

extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    keeping_errno(|| {
        let call = RECORD.get().map(|record| record()).unwrap_or_default();
        // SAFETY: the context is the kernel's, and this handler's alone until it returns.
        let context = unsafe { &mut *context.cast::<libc::ucontext_t>() };
        restart(&mut context.uc_mcontext, call);
    });
}

/// Steps back to the call, if the registers show that this very one has just been interrupted.
#[allow(unused_variables)]
fn restart(registers: &mut libc::mcontext_t, [number, first, .., stack, next]: SystemCall) {
    const INTERRUPTED: i64 = -libc::EINTR as i64;
    #[cfg(target_arch = "x86_64")]
    {
        let [result, argument, pointer, counter] =
            [libc::REG_RAX, libc::REG_RDI, libc::REG_RSP, libc::REG_RIP].map(|it| it as usize);
        let all = &mut registers.gregs;
        if [result, argument, pointer, counter].map(|it| all[it] as u64)
            == [INTERRUPTED as u64, first, stack, next]
        {
            (all[result], all[counter]) = (number as i64, all[counter] - 2);
        }
    }
    #[cfg(target_arch = "aarch64")]
    if [registers.regs[0], registers.regs[8], registers.sp, registers.pc]
        == [INTERRUPTED as u64, number, stack, next]
    {
        (registers.regs[0], registers.pc) = (first, next - 4);
    }
}
