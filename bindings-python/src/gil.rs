//! Letting go of the interpreter, and getting it back.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{hint, mem, ptr, thread};

use pyo3::ffi::{PyObject, PyObject_VectorcallDict};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tymeac_core::{Patience, Result, Time};

use crate::{errors, imported, signals};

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

fn is_main_thread() -> bool {
    // SAFETY: neither call has a precondition.
    unsafe { libc::gettid() == libc::getpid() }
}

type MayUnwind = unsafe extern "C-unwind" fn(
    *mut PyObject,
    *const *mut PyObject,
    usize,
    *mut PyObject,
) -> *mut PyObject;

/// [`call_with`] for a Rust tuple of arguments.
#[inline]
pub fn call<'py>(
    callable: &Bound<'py, PyAny>,
    args: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error: Into<PyErr>>,
) -> PyResult<Bound<'py, PyAny>> {
    call_with(callable, &args.into_pyobject(callable.py()).map_err(Into::into)?, None)
}

#[inline]
pub fn call_with<'py>(
    callable: &Bound<'py, PyAny>,
    args: &Bound<'py, PyTuple>,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    call_slice(callable, args.as_slice(), kwargs)
}

/// The one way in which this module calls Python code.
///
/// A thread that is still in there when the interpreter exits is ended by CPython with
/// `pthread_exit`. Unwinding through Rust would abort the process, so the thread is parked instead.
/// A worker process's own thread has no such excuse, and the worker has crashed.
#[inline]
pub fn call_slice<'py>(
    callable: &Bound<'py, PyAny>,
    args: &[Bound<'py, PyAny>],
    kwargs: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    struct ParkForEver;
    impl Drop for ParkForEver {
        fn drop(&mut self) {
            if is_main_thread() {
                tymeac_core::thread_has_exited();
            }
            loop {
                thread::park();
            }
        }
    }
    let kwargs = kwargs.map_or(ptr::null_mut(), |kwargs| kwargs.as_ptr());
    let on_unwind = ParkForEver;
    // SAFETY: the thread is attached, the objects are alive and have the types that the call
    // wants, and it returns a new reference or null. A `Bound` is its pointer, and
    // the two ABIs differ only in unwinding.
    unsafe {
        // Hidden from the optimiser, which has been told that the function never unwinds.
        let call = hint::black_box(mem::transmute::<*const (), MayUnwind>(
            PyObject_VectorcallDict as *const (),
        ));
        let result = call(callable.as_ptr(), args.as_ptr().cast(), args.len(), kwargs);
        mem::forget(on_unwind);
        Bound::from_owned_ptr_or_err(callable.py(), result)
    }
}
