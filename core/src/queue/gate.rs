//! Whether a queue admits requests, and if not, why.
//!
//! A submitter reserves room and then reads the gate; a shutdown closes the gate and then counts
//! reservations. So a request is either refused or seen by the shutdown.

use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use crate::error::{Error, Status};
use crate::services::Services;
use crate::sync::Mutex;

/// How far a shutdown has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Closure {
    /// Only the scheduler's own handlers are admitted.
    ToOutsiders = 1,
    ToAll = 2,
    /// What is waiting will never run.
    Abandoned = 4,
}

const UNSTAFFED: u8 = 8;

#[derive(Default)]
pub struct Gate {
    bars: AtomicU8,
    /// How waiting parts end while no worker can be had.
    unstaffed: Mutex<Option<Error>>,
}

impl Gate {
    pub fn close(&self, closure: Closure) {
        self.bars.fetch_or(closure as u8, SeqCst);
    }

    /// Says whether that is a change.
    pub fn set_unstaffed(&self, cause: Option<Error>) -> bool {
        let mut unstaffed = self.unstaffed.lock();
        match cause {
            Some(_) => self.bars.fetch_or(UNSTAFFED, SeqCst),
            None => self.bars.fetch_and(!UNSTAFFED, SeqCst),
        };
        std::mem::replace(&mut *unstaffed, cause).is_some() != unstaffed.is_some()
    }

    pub fn is_unstaffed(&self) -> bool {
        self.bars.load(SeqCst) & UNSTAFFED != 0
    }

    /// Why a request from this thread is refused, if it is.
    #[inline]
    pub fn refusal(&self, services: &Services) -> Option<Error> {
        let bars = self.bars.load(SeqCst);
        if bars == 0 { None } else { self.explain(bars, services) }
    }

    #[cold]
    fn explain(&self, bars: u8, services: &Services) -> Option<Error> {
        let closure = bars & !UNSTAFFED;
        if closure > u8::from(services.employs_this_thread()) {
            return Some(Error::shut_down());
        }
        let unstaffed = self.unstaffed.lock().clone()?;
        Some(unstaffed.recast(Status::NoWorker, "it has no worker"))
    }

    /// How the parts that are waiting must end, if they can no longer run.
    #[inline]
    pub fn verdict(&self) -> Option<Error> {
        match self.bars.load(SeqCst) {
            bars if bars & Closure::Abandoned as u8 != 0 => Some(Error::abandoned()),
            bars if bars & UNSTAFFED != 0 => self.unstaffed.lock().clone(),
            _ => None,
        }
    }
}
