//! What a template and its workers need of CPython.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pyo3::ffi;
use pyo3::prelude::*;
use tymeac_core::Interpreter;

use crate::calling::{call, imported};

/// In a template, how many workers it has forked; in a worker, its number among them.
static FORKS: AtomicU64 = AtomicU64::new(0);

/// Only for an attached thread.
pub struct CPython;

impl CPython {
    /// For a template that is a copy of its host.
    pub fn count_workers_afresh() {
        FORKS.store(0, Relaxed);
    }
}

impl Interpreter for CPython {
    fn around_fork(&self, fork: &mut dyn FnMut() -> bool) {
        FORKS.fetch_add(1, Relaxed);
        // SAFETY: the thread is attached, and these calls bracket its fork.
        unsafe {
            ffi::PyOS_BeforeFork();
            if fork() { ffi::PyOS_AfterFork_Child() } else { ffi::PyOS_AfterFork_Parent() }
        }
    }

    fn prepare_worker(&self, signal: i32, fd: RawFd) {
        Python::attach(|py| {
            let prepare = imported!(py, "tymeac._template", "prepare_worker");
            let prepared =
                prepare.and_then(|prepare| call(prepare, (signal, fd, FORKS.load(Relaxed))));
            prepared.map_or_else(|raised| raised.write_unraisable(py, None), drop);
        });
    }

    /// `faulthandler` writes a paragraph for each thread. The one that ended the worker goes first,
    /// without its heading, and without the frames of the template that it was forked in.
    fn read_stack(&self, written: &str) -> Vec<String> {
        let mut threads: Vec<_> = written.split("\n\n").collect();
        threads.sort_by_key(|thread| !thread.starts_with("Current"));
        let is_ours = |line: &&str| {
            let forks =
                [("tymeac/_template.py\"", " in main"), ("tymeac/_lifetime.py\"", " in start")];
            forks.iter().any(|(file, function)| line.contains(file) && line.ends_with(function))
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
