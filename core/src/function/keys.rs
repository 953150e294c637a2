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
use crate::request::{Companion, Payload, Place, Request, Role};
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
    /// More than one only for a handler, which cannot wait behind a caller that waits for room.
    turns: usize,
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
    /// Under `max_kept`, for new work that is delegated.
    pub place: Option<Place>,
}

struct Turn<'a>(&'a Keys, Arc<str>);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.change(&self.1, |slot| slot.turns -= 1);
        self.0.turn_ended.notify();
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

    fn look(&self, key: &Arc<str>, can_wait: bool) -> Found<'_> {
        self.change(key, |slot| match &slot.work {
            Some(shared) => Found::Work(shared.clone()),
            None if slot.turns > 0 && can_wait => Found::Taken,
            None => {
                slot.turns += 1;
                Found::Turn { _held: Turn(self, key.clone()) }
            }
        })
    }

    fn forget_if_over(&self, work: &Arc<Work>) {
        if let Some(key) = work.key.as_ref().filter(|_| work.is_over()) {
            let take = |slot: &mut Slot| slot.work.take_if(|it| Arc::ptr_eq(&it.work, work));
            self.change(key, take).into_iter().for_each(Shared::dispose);
        }
    }

    fn await_turn(&self, key: &str, deadline: Time) -> bool {
        let is_decided = |slot: &Slot| slot.turns == 0 || slot.work.is_some();
        self.turn_ended.wait_until(deadline, || self.table.lock().get(key).is_none_or(is_decided))
    }
}

/// Joins the unfinished work of `key`, or else new work. `interest` may keep a clone of the input.
pub fn share(
    route: &Arc<Route>,
    mut input: Payload,
    (key, terms): (Option<&str>, Terms),
    interest: impl FnOnce(&mut Payload) -> Interest,
    patience: &dyn Patience,
) -> Result<Joined> {
    let (keys, first, key) = (&route.lobby.keys, &route.steps[0], key.map(Arc::<str>::from));
    let companion = input.companion();
    let needs_bytes = companion.is_none();
    let mut interest = interest(&mut input);
    let turns_may_be_long = route.options.when_full == WhenFull::Wait;
    let joined = loop {
        let found = key.as_ref().map(|key| keys.look(key, !turns_may_be_long || route.may_wait()));
        match (found, &key) {
            (Some(Found::Work(shared)), _) => {
                first.queue.check_open().map_err(|cause| route.refusal(first, &cause))?;
                // A worker process may have finished it.
                shared.work.request.poll()?;
                let companion = shared.companion.as_ref();
                let caller = Caller { companion, needs_bytes, is_duplicate: true };
                interest = match shared.work.join(interest, caller) {
                    Ok(request) => {
                        keys.duplicates.fetch_add(1, Relaxed);
                        break Joined { request, shared, place: None };
                    }
                    Err(interest) => interest,
                };
                keys.forget_if_over(&shared.work);
                if !shared.work.await_decision(Time::PAST) {
                    patience.wait(Time::NEVER, &mut |until| shared.work.await_decision(until))?;
                }
            }
            (Some(Found::Taken), Some(key)) => {
                let terms = Terms { expiry: terms.expiry.filter(|_| turns_may_be_long), ..terms };
                let obstacle = "an earlier request with its key had no room";
                let nap = &mut |until| keys.await_turn(key, until);
                let waited = terms.wait(patience, nap, obstacle, "capacity");
                waited.map_err(|cause| route.refusal(first, &cause))?;
            }
            (turn, _) => {
                let is_delegated = matches!(interest, Interest::Delegate(_));
                let place =
                    is_delegated.then(|| route.place_to_keep(terms, patience)).transpose()?;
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
                let draft = Draft::new(route, room, input, (Role::Ordinary, terms), None);
                let work = Work::new(draft.request.clone(), key.clone(), route.clone());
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
    joined.request.as_ref().inspect(|request| clocks::start_timeout(request, terms));
    Ok(joined)
}

fn watch(route: &Route, work: &Arc<Work>) {
    work.watch(&work.request);
    for request in work.requests().filter(|_| work.key.is_some()) {
        let (lobby, work) = (route.lobby.clone(), work.clone());
        request.add_sink(Box::new(move |_| lobby.keys.forget_if_over(&work)));
    }
}
