//! Letting go of the interpreter, and getting it back.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{hint, thread};

use pyo3::prelude::*;
use tymeac_core::{Patience, Result, Time};

use crate::calling::{call, imported, is_main_thread};
use crate::{errors, signals};

/// How often the main thread looks for a Ctrl-C while it waits.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);
/// How long to wait for a hand-over. The holder may have let go by other means.
const HAND_OVER: Duration = Duration::from_micros(10);

/// A hint that a thread which came out of [`released`] has the GIL. Asking CPython for it while it
/// is held means a sleep and a wake-up, though a caller and its worker are about to let go.
#[repr(align(128))]
struct Held(AtomicBool);

static HELD: Held = Held(AtomicBool::new(false));

/// Runs the life of one of the core's threads. It attaches to the interpreter once, which is slow,
/// and so keeps its thread-locals from one job or callback to the next.
pub fn enter(life: &mut dyn FnMut()) {
    Python::try_attach(|py| {
        signals::adopt_mask();
        let thread = imported!(py, "tymeac._threads", "adopt").and_then(|adopt| call(adopt, ()));
        life();
        let ended = thread.and_then(|end| call(&end, ()));
        ended.map_or_else(|raised| raised.write_unraisable(py, None), drop);
    });
}

/// Runs `wait` without the GIL.
#[inline]
pub fn released<R: Send>(py: Python<'_>, wait: impl FnOnce() -> R + Send) -> R {
    if cfg!(Py_GIL_DISABLED) {
        return py.detach(wait);
    }
    let result = py.detach(|| {
        HELD.0.store(false, Relaxed);
        let result = wait();
        if HELD.0.load(Relaxed) {
            await_hand_over();
        }
        result
    });
    HELD.0.store(true, Relaxed);
    result
}

/// Lets the interpreter do what it does between instructions, such as passing the GIL to a thread
/// that has waited for its switch interval.
pub fn run_bytecode(py: Python<'_>) {
    let _ = imported!(py, "tymeac._threads", "run_bytecode").and_then(|run| call(run, ()));
}

fn await_hand_over() {
    let mut deadline = None;
    loop {
        for _ in 0..32 {
            if !HELD.0.load(Relaxed) {
                return;
            }
            hint::spin_loop();
        }
        if deadline.get_or_insert_with(|| Time::now() + HAND_OVER).has_passed() {
            return;
        }
        thread::yield_now();
    }
}

/// Waits without the GIL, and gives up if a signal handler raises.
pub struct Interruptible<'py>(pub Python<'py>);

impl Patience for Interruptible<'_> {
    #[inline]
    fn wait(&self, deadline: Time, nap: &mut (dyn FnMut(Time) -> bool + Send)) -> Result<bool> {
        let mut slice = Some(SIGNAL_CHECK);
        loop {
            if released(self.0, || nap(deadline.min(Time::after(slice)))) {
                return Ok(true);
            }
            self.0.check_signals().map_err(|raised| errors::from_python(self.0, raised))?;
            if deadline.has_passed() {
                return Ok(false);
            }
            // Only the main thread runs signal handlers.
            slice = slice.filter(|_| is_main_thread());
        }
    }
}
