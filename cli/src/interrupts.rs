//! Ending in order on SIGTERM or SIGINT.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use tymeac_core::{Error, Patience, Result, Status, Time};

const LOOK: Duration = Duration::from_millis(50);

/// Each signal interrupts one wait.
pub struct Interrupts(Arc<AtomicBool>);

impl Interrupts {
    pub fn catch() -> io::Result<Self> {
        let has_come = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, has_come.clone())?;
        }
        Ok(Self(has_come))
    }

    /// Sleeps until the deadline, or until `is_over`. False if it was interrupted.
    pub fn sleep(&self, deadline: Time, is_over: impl Fn() -> bool + Sync) -> bool {
        let nap = &mut |until: Time| {
            std::thread::sleep(until.since(Time::now()));
            is_over()
        };
        self.wait(deadline, nap).is_ok()
    }
}

impl Patience for Interrupts {
    fn wait(&self, deadline: Time, nap: &mut (dyn FnMut(Time) -> bool + Send)) -> Result<bool> {
        loop {
            let is_done = nap(deadline.min(Time::now() + LOOK));
            if !is_done && self.0.swap(false, SeqCst) {
                return Err(Error::new(Status::Cancelled, "it was interrupted"));
            }
            if is_done || deadline.has_passed() {
                return Ok(is_done);
            }
        }
    }
}
