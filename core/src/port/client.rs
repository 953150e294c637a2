//! A connection to a scheduler in another process. It is made anew when it is next needed, if it has
//! been lost or this is a forked copy.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;

use super::{Uplink, directory};
use crate::error::{Result, Status};
use crate::os::Time;
use crate::services::Binding;
use crate::sync::{Patience, Uninterrupted, poll};

/// How long callbacks get past the deadline.
const COURTESY: Duration = Duration::from_millis(100);

pub struct Client {
    /// `NAME` or `NAME@PID`.
    wanted: String,
    pub name: String,
    pid: AtomicU32,
    binding: Arc<dyn Binding>,
    uplink: ArcSwap<Uplink>,
}

fn dial(
    wanted: &str,
    binding: &Arc<dyn Binding>,
    patience: &dyn Patience,
) -> Result<(Arc<Uplink>, String, u32)> {
    let (stream, name, pid) = directory::dial(wanted, patience)?;
    let peer = format!("the scheduler {name:?} of process {pid}");
    Ok((Uplink::new(stream, peer, binding.clone(), |_| ()), name, pid))
}

impl Client {
    pub fn connect(
        wanted: &str,
        binding: Arc<dyn Binding>,
        patience: &dyn Patience,
    ) -> Result<Self> {
        let (uplink, name, pid) = dial(wanted, &binding, patience)?;
        Ok(Self {
            wanted: wanted.to_owned(),
            name,
            pid: pid.into(),
            binding,
            uplink: uplink.into(),
        })
    }

    pub fn pid(&self) -> u32 {
        self.pid.load(Relaxed)
    }

    pub fn is_connected(&self) -> bool {
        self.uplink.load().is_usable()
    }

    pub fn uplink(&self) -> Result<Arc<Uplink>> {
        loop {
            let known = self.uplink.load_full();
            if known.is_usable() {
                return Ok(known);
            }
            let (new, _, pid) = dial(&self.wanted, &self.binding, &Uninterrupted)
                .map_err(|cause| cause.recast(Status::ConnectionLost, "the connection is lost"))?;
            if Arc::ptr_eq(&self.uplink.compare_and_swap(&known, new.clone()), &known) {
                self.pid.store(pid, Relaxed);
                retire(known);
                return Ok(new);
            }
        }
    }

    /// Waits for its requests and then its callbacks, until the deadline. False if a callback is left.
    pub fn disconnect(&self, deadline: Time, patience: &dyn Patience) -> Result<bool> {
        let uplink = self.uplink.load_full();
        poll(patience, deadline, || !uplink.has_requests())?;
        poll(patience, deadline.max(Time::now() + COURTESY), || uplink.close())
    }
}

/// It does not wait for callbacks, whose threads end by themselves.
fn retire(uplink: Arc<Uplink>) {
    if uplink.services.are_forked() {
        // Its locks may be held for ever.
        std::mem::forget(uplink);
    } else if !uplink.close() {
        uplink.services.timers.stop();
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        retire(self.uplink.load_full());
    }
}
