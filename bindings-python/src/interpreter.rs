//! What a template and its workers need of CPython.

use std::os::fd::RawFd;

use pyo3::ffi;
use pyo3::prelude::*;
use tymeac_core::Interpreter;

use crate::gil::call;
use crate::imported;

/// Only for a template or a worker, whose one thread is attached.
pub struct CPython;

impl Interpreter for CPython {
    fn around_fork(&self, fork: &mut dyn FnMut() -> bool) {
        // SAFETY: the thread is attached, and these calls bracket its fork.
        unsafe {
            ffi::PyOS_BeforeFork();
            if fork() { ffi::PyOS_AfterFork_Child() } else { ffi::PyOS_AfterFork_Parent() }
        }
    }

    fn prepare_worker(&self, signal: i32, fd: RawFd) {
        Python::attach(|py| {
            let prepare = imported!(py, "tymeac._template", "prepare_worker");
            let prepared = prepare.and_then(|prepare| call(prepare, (signal, fd)));
            prepared.map_or_else(|raised| raised.write_unraisable(py, None), drop);
        });
    }

    /// `faulthandler` writes a paragraph for each thread. The one that ended the worker goes first,
    /// without its heading, and without the frames of the template that it was forked in.
    fn read_stack(&self, written: &str) -> Vec<String> {
        let mut threads: Vec<_> = written.split("\n\n").collect();
        threads.sort_by_key(|thread| !thread.starts_with("Current"));
        let is_ours = |line: &&str| {
            line.contains("tymeac/_template.py\", line") && line.ends_with(" in main")
        };
        let lines =
            threads.into_iter().flat_map(|thread| thread.lines().take_while(|it| !is_ours(it)));
        let shown = lines.filter(|line| !line.starts_with("Current"));
        shown.map(|line| line.trim().replace(" (most recent call first)", "")).collect()
    }

    fn address(&self) -> usize {
        ffi::PyObject_Call as *const () as usize
    }
}
