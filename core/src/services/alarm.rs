//! One timer for an owner with many deadlines, so that most of them cost a load.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::timers::{TimerKey, Timers};
use crate::os::Time;
use crate::sync::Mutex;

/// Rings no later than each time it is given. Its action looks at all of the owner's deadlines,
/// and sets it again for the earliest one that remains.
pub struct Alarm(Arc<Inner>);

struct Inner {
    due: AtomicU64,
    key: Mutex<Option<TimerKey>>,
    timers: Arc<Timers>,
    action: Box<dyn Fn() + Send + Sync>,
}

impl Alarm {
    pub fn new(timers: &Arc<Timers>, action: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Arc::new(Inner {
            due: Time::NEVER.0.into(),
            key: Mutex::default(),
            timers: timers.clone(),
            action: Box::new(action),
        }))
    }

    /// Publish the deadline first: if this finds the alarm set, the action is yet to look.
    #[inline]
    pub fn ring_by(&self, due: Time) {
        if due.0 < self.0.due.load(SeqCst) {
            self.bring_forward(due);
        }
    }

    fn bring_forward(&self, due: Time) {
        let mut key = self.0.key.lock();
        if due.0 < self.0.due.fetch_min(due.0, SeqCst) {
            let inner = self.0.clone();
            let earlier = self.0.timers.at(due, move || {
                inner.due.store(Time::NEVER.0, SeqCst);
                (inner.action)();
            });
            if let Some(later) = key.replace(earlier) {
                self.0.timers.cancel(later);
            }
        }
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if let Some(key) = self.0.key.lock().take() {
            self.0.timers.cancel(key);
        }
    }
}
