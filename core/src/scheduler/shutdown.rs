//! The steps of a shutdown. Each may be repeated, so any number of threads may take them.

use std::sync::Arc;
use std::time::Duration;

use super::phases::Run;
use crate::error::Result;
use crate::os::Time;
use crate::queue::{Closure, Queue};
use crate::sync::{Patience, poll};

/// How long workers get to close past the grace period, and to move on from a standstill.
const COURTESY: Duration = Duration::from_millis(100);

/// The same for a job that has a `wait_for` pending, but is not known to be waiting for it.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shutdown {
    Complete,
    /// A handler or a callback is still running on a thread, which cannot be killed.
    ThreadsLeft,
}

pub fn has_workers(queues: &[Arc<Queue>]) -> bool {
    queues.iter().any(|queue| queue.remaining_workers() != (0, 0) || queue.has_given_up())
}

pub fn stop(
    run: &Run,
    queues: &[Arc<Queue>],
    grace: Option<Duration>,
    patience: &dyn Patience,
) -> Result<Shutdown> {
    let services = &run.commons.services;
    let deadline = Time::after(grace);
    let close = |closure| queues.iter().for_each(|queue| queue.close(closure));
    // Read in this order, the sums are equal only if at some moment nothing was unfinished.
    let mut standstill = None;
    let mut is_drained = || {
        queues.iter().for_each(|queue| queue.abandon_the_stuck());
        let ended: u64 = queues.iter().map(|queue| queue.ended()).sum();
        let accepted: u64 = queues.iter().map(|queue| queue.accepted()).sum();
        end_vain_waits(run, queues, ended + accepted, &mut standstill);
        ended == accepted
    };
    let have_left = || queues.iter().all(|queue| queue.remaining_workers().0 == 0);

    let mut is_in_time = true;
    for closure in [Closure::ToOutsiders, Closure::ToAll] {
        close(closure);
        is_in_time = is_in_time && poll(patience, deadline, &mut is_drained)?;
    }
    if !is_in_time {
        close(Closure::Abandoned);
    }
    run.notifications.close();
    queues.iter().for_each(|queue| queue.dismiss());
    if !(is_in_time && poll(patience, deadline, have_left)?) {
        // Again and again, for a thread that had taken a part and not yet begun it.
        poll(patience, Time::now() + COURTESY, || {
            close(Closure::Abandoned);
            have_left()
        })?;
    }
    let at_once = |step: &(dyn Fn() + Sync)| {
        poll(patience, Time::PAST, || {
            step();
            true
        })
    };
    at_once(&|| queues.iter().for_each(|queue| queue.disband()))?;
    if let Some(reception) = &run.reception {
        // What a client is owed may have yet to be exported.
        poll(patience, Time::now() + COURTESY, || services.callbacks.wind_down())?;
        reception.close(patience)?;
    }
    at_once(&|| services.reactor.stop())?;
    // The timers go between, since callbacks may need them and their last action may add one.
    let wind_down = || {
        let deadline = deadline.max(Time::now() + COURTESY);
        poll(patience, deadline, || services.callbacks.wind_down())
    };
    let is_wound_down = wind_down()?;
    at_once(&|| services.timers.stop())?;
    let is_complete = is_wound_down && wind_down()? && !has_workers(queues);
    Ok(if is_complete { Shutdown::Complete } else { Shutdown::ThreadsLeft })
}

/// Accepted work may still send the notifications that handlers wait for. Those waits are ended
/// once all that work has come to a standstill, which `since` dates with the `progress` then.
fn end_vain_waits(
    run: &Run,
    queues: &[Arc<Queue>],
    progress: u64,
    since: &mut Option<(Time, u64)>,
) {
    let is_at_standstill = |surely| run.commons.all_wait_for_notifications(queues, surely);
    if !run.notifications.has_waits() || !is_at_standstill(false) {
        *since = None;
        return;
    }
    let (began, _) = *since
        .insert(since.filter(|(_, then)| *then == progress).unwrap_or((Time::now(), progress)));
    if (began + BENEFIT_OF_DOUBT).has_passed()
        || ((began + COURTESY).has_passed() && is_at_standstill(true))
    {
        run.notifications.end_waits();
        *since = None;
    }
}
