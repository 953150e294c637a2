//! Finding the unfinished work of a key, or starting it.
//!
//! Admission may block, and starting may end other requests, so neither is done under the lock.
//! Instead a caller that finds no work takes the key's *turn*, and others wait for what comes of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::admission::Terms;
use super::clocks;
use super::draft::Draft;
use super::route::Route;
use super::work::{Caller, Interest, Work};
use crate::error::Result;
use crate::options::WhenFull;
use crate::os::Time;
use crate::request::{CallOptions, Companion, Payload, Place, Request, Role};
use crate::services::Services;
use crate::sync::{Event, Mutex, Patience};

#[derive(Default)]
pub struct Keys {
    table: Mutex<BTreeMap<Arc<str>, Slot>>,
    turn_ended: Event,
    pub duplicates: AtomicU64,
}

#[derive(Default)]
struct Slot {
    work: Option<Shared>,
    /// More than one only for a caller that cannot wait behind a long one.
    turns: usize,
    /// Those of callers that may wait for room.
    long_turns: usize,
}

impl Slot {
    fn holds_up(&self, may_wait: bool) -> bool {
        self.work.is_none() && self.turns > 0 && (may_wait || self.long_turns == 0)
    }
}

/// Work that callers can still come to. Only these and its readers have the companion, so that the
/// binding's garbage collector can take over from there.
#[derive(Clone)]
pub struct Shared {
    pub work: Arc<Work>,
    pub companion: Option<Arc<dyn Companion>>,
}

impl Shared {
    /// Drops it, on the callback pool if this thread could not free the objects of its outcome.
    pub fn dispose(self) {
        if self.companion.is_some() && Services::own_this_thread() {
            let callbacks = self.work.request.home().services().callbacks.clone();
            callbacks.run(Box::new(|| drop(self)));
        }
    }
}

/// What a caller has of shared work.
pub struct Joined {
    /// `None` for a post.
    pub request: Option<Request>,
    pub shared: Shared,
    /// The work's under `max_kept`, if it is delegated.
    pub place: Option<Arc<Place>>,
}

struct Turn<'a> {
    keys: &'a Keys,
    key: Arc<str>,
    is_long: bool,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.keys.change(&self.key, |slot| {
            slot.turns -= 1;
            slot.long_turns -= usize::from(self.is_long);
        });
        self.keys.turn_ended.notify();
    }
}

enum Found<'a> {
    Work(Shared),
    Turn { _held: Turn<'a> },
    Taken,
}

impl Keys {
    fn change<R>(&self, key: &Arc<str>, change: impl FnOnce(&mut Slot) -> R) -> R {
        let mut table = self.table.lock();
        let slot = table.entry(key.clone()).or_default();
        let result = change(slot);
        if slot.work.is_none() && slot.turns == 0 {
            table.remove(key);
        }
        result
    }

    fn look(&self, key: &Arc<str>, may_wait: bool) -> Found<'_> {
        self.change(key, |slot| match &slot.work {
            Some(shared) => Found::Work(shared.clone()),
            None if slot.holds_up(may_wait) => Found::Taken,
            None => {
                slot.turns += 1;
                slot.long_turns += usize::from(may_wait);
                Found::Turn { _held: Turn { keys: self, key: key.clone(), is_long: may_wait } }
            }
        })
    }

    fn forget_if_over(&self, work: &Arc<Work>) {
        if let Some(key) = work.key.as_ref().filter(|_| work.is_over()) {
            let take = |slot: &mut Slot| slot.work.take_if(|it| Arc::ptr_eq(&it.work, work));
            self.change(key, take).into_iter().for_each(Shared::dispose);
        }
    }

    fn await_turn(&self, key: &str, may_wait: bool, deadline: Time) -> bool {
        let is_decided = |slot: &Slot| !slot.holds_up(may_wait);
        self.turn_ended.wait_until(deadline, || self.table.lock().get(key).is_none_or(is_decided))
    }

    fn is_kept(&self, key: &str) -> bool {
        let table = self.table.lock();
        table.get(key).and_then(|slot| slot.work.as_ref()).is_some_and(|it| it.work.is_kept())
    }
}

/// Joins the unfinished work of `key`, or else new work.
pub fn share(
    route: &Arc<Route>,
    mut input: Payload,
    options: &CallOptions,
    mut interest: Interest,
    patience: &dyn Patience,
) -> Result<Joined> {
    let (key, terms) = (options.key.as_deref(), route.terms(options));
    let (keys, first, key) = (&route.lobby.keys, &route.steps[0], key.map(Arc::<str>::from));
    let companion = input.companion();
    let needs_bytes = companion.is_none();
    let is_delegated = matches!(interest, Interest::Delegate(_));
    let may_wait = route.may_wait() || (terms.insists && route.options.when_full == WhenFull::Wait);
    let await_place = || {
        let is_kept = || key.as_ref().is_some_and(|key| keys.is_kept(key));
        route.when_none_can_be_kept(terms, patience, is_kept)
    };
    let joined = loop {
        let found = key.as_ref().map(|key| keys.look(key, may_wait));
        match (found, &key) {
            (Some(Found::Work(shared)), _) => {
                first.queue.check_open().map_err(|cause| route.refusal(first, &cause))?;
                // A worker process may have finished it.
                shared.work.request.poll()?;
                let place = is_delegated.then(|| shared.work.place(route)).flatten();
                if is_delegated && place.is_none() {
                    drop(shared);
                    await_place()?;
                    continue;
                }
                if let Interest::Post(spare) = &mut interest {
                    input = input.into_shared();
                    *spare = route.charge_anyway(input.clone());
                }
                let companion = shared.companion.as_ref();
                let caller = Caller { companion, needs_bytes, is_duplicate: true };
                interest = match shared.work.join(interest, caller) {
                    Ok(request) => {
                        keys.duplicates.fetch_add(1, Relaxed);
                        break Joined { request, shared, place };
                    }
                    Err(Interest::Post(_)) => Interest::Post(Payload::default()),
                    Err(interest) => interest,
                };
                keys.forget_if_over(&shared.work);
                if !shared.work.await_decision(Time::PAST) {
                    patience.wait(Time::NEVER, &mut |until| shared.work.await_decision(until))?;
                }
            }
            (Some(Found::Taken), Some(key)) => {
                let terms = Terms { expiry: terms.expiry.filter(|_| may_wait), ..terms };
                let obstacle = "an earlier request with its key had no room";
                let nap = &mut |until| keys.await_turn(key, may_wait, until);
                let waited = terms.wait(patience, nap, obstacle, "capacity");
                waited.map_err(|cause| route.refusal(first, &cause))?;
            }
            (turn, _) => {
                let place = is_delegated.then(|| route.place_to_keep()).flatten().map(Arc::new);
                if is_delegated && place.is_none() {
                    // The other verbs need no place, and must not wait for one behind it.
                    drop(turn);
                    await_place()?;
                    continue;
                }
                route.accept(&mut input, terms, patience)?;
                let room = route.admit(route.steps.iter(), &mut input, terms, patience)?;
                let mut table = key.as_ref().map(|key| (key, keys.table.lock()));
                let slot = table.as_mut().and_then(|(key, table)| table.get_mut(*key));
                if slot.as_ref().is_some_and(|slot| slot.work.is_some()) {
                    drop(table);
                    Route::back_out(route.steps.iter(), room);
                    input.uncharge();
                    continue;
                }
                if let Interest::Post(spare) = &mut interest {
                    input = input.into_shared();
                    *spare = input.clone();
                }
                // With a key it may outlast this holder's clock.
                let lasting = Terms { expiry: terms.expiry.filter(|_| key.is_none()), ..terms };
                let draft =
                    Draft::new(route, room, input, (Role::Ordinary, lasting), options, None);
                let work =
                    Work::new(draft.request.clone(), key.clone(), route.clone(), place.as_ref());
                let parts = draft.request.parts().iter().filter(|_| key.is_some());
                parts.for_each(|(_, part)| part.mark_as_shared());
                draft.set_hearers(Arc::<Work>::downgrade(&work));
                let caller =
                    Caller { companion: companion.as_ref(), needs_bytes, is_duplicate: false };
                let request = work.join(interest, caller).ok().expect("it is no duplicate");
                let shared = Shared { work, companion };
                slot.into_iter().for_each(|slot| slot.work = Some(shared.clone()));
                drop((table, turn));
                draft.start();
                watch(route, &shared.work);
                break Joined { request, shared, place };
            }
        }
    };
    if is_delegated && key.is_some() {
        // Those with its key that wait for a place can now share this one.
        route.commons().kept.freed.notify();
        first.settings.max_bytes.budget.changed.notify();
    }
    joined.request.as_ref().inspect(|request| clocks::start_timeout(request, terms));
    Ok(joined)
}

fn watch(route: &Route, work: &Arc<Work>) {
    work.watch(&work.request);
    // Such parts may outlast every holder.
    for part in work.parts().filter(|part| work.key.is_some() || part.is_agent()) {
        let (lobby, work) = (route.lobby.clone(), work.clone());
        part.add_sink(Box::new(move |_| {
            lobby.kept.count_outputs(&work);
            lobby.keys.forget_if_over(&work);
        }));
    }
}
