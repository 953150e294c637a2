//! The orders that a station has in hand.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tymeac_core::{Error, Request, Status, Time};

use super::order::Order;

/// Of what is held, in all stations together. Each order counts for `OVERHEAD` more than its payload.
const MAX_HELD_BYTES: usize = 256 << 20;
const OVERHEAD: usize = 1024;

pub static HELD_BYTES: AtomicUsize = AtomicUsize::new(0);

/// By priority, and then by arrival.
type Rank = (usize, Time, u64);

#[derive(Default)]
pub struct Book {
    issued: u64,
    admitted: BTreeMap<u64, (Order, Request)>,
    held: BTreeMap<Rank, Held>,
    held_keys: BTreeSet<(String, Rank)>,
    /// Since nothing was last held, the scheduler has told one to wait.
    has_waiters: bool,
    /// No later than any that is held is due.
    next_due: Time,
    /// Those of remote queues, which can be cancelled, by their reply subjects.
    places: HashMap<String, Place>,
    /// How many of the admitted have each key.
    keys: HashMap<String, usize>,
}

#[derive(Clone, Copy)]
enum Place {
    Admitted(u64),
    Held(Rank),
}

struct Held {
    order: Order,
    rank: Rank,
    /// When it ends with its refusal, or if it has none as too late.
    due: Time,
    refusal: Option<Error>,
}

impl Book {
    pub fn is_empty(&self) -> bool {
        self.admitted.is_empty() && self.held.is_empty()
    }

    pub fn held(&self) -> usize {
        self.held.len()
    }

    pub fn has_waiters(&self) -> bool {
        self.has_waiters && self.held() > 0
    }

    pub fn has_key_of(&self, order: &Order) -> bool {
        order.key().is_some_and(|key| self.keys.contains_key(key))
    }

    pub fn can_hold(&self) -> bool {
        HELD_BYTES.load(Relaxed) < MAX_HELD_BYTES
    }

    pub fn orders(&self) -> impl Iterator<Item = &Order> {
        self.admitted.values().map(|(order, _)| order).chain(self.held.values().map(|it| &it.order))
    }

    fn note_place(&mut self, order: &Order, place: Option<Place>) {
        match (order.pulse().and(order.message.reply.as_ref()), place) {
            (Some(reply), Some(place)) => _ = self.places.insert(reply.to_string(), place),
            (Some(reply), None) => _ = self.places.remove(reply.as_str()),
            (None, _) => {}
        }
    }

    pub fn enter(&mut self, order: Order, request: Request) -> u64 {
        self.issued += 1;
        self.note_place(&order, Some(Place::Admitted(self.issued)));
        if let Some(key) = order.key() {
            *self.keys.entry(key.to_owned()).or_default() += 1;
        }
        self.admitted.insert(self.issued, (order, request));
        self.issued
    }

    pub fn remove(&mut self, number: u64) -> Option<(Order, Request)> {
        let (order, request) = self.admitted.remove(&number)?;
        self.note_place(&order, None);
        if let Some((key, count)) = order.key().and_then(|key| self.keys.remove_entry(key))
            && count > 1
        {
            self.keys.insert(key, count - 1);
        }
        Some((order, request))
    }

    /// Takes up to `count` of the oldest out of the scheduler's wait lists.
    pub fn recall(&mut self, count: usize) -> Vec<Order> {
        let is_alone = |order: &Order| order.key().is_none_or(|key| self.keys[key] == 1);
        let is_recalled = |(_, (order, request)): &(_, &(Order, Request))| {
            !order.stays && is_alone(order) && request.recall()
        };
        let numbers: Vec<_> =
            self.admitted.iter().filter(is_recalled).take(count).map(|it| *it.0).collect();
        numbers.into_iter().filter_map(|number| Some(self.remove(number)?.0)).collect()
    }

    pub fn hold(&mut self, order: Order, refusal: Option<(Time, Error)>) {
        let options = order.options().unwrap_or_default();
        let due =
            refusal.as_ref().map_or_else(|| Time::after(options.timeout.flatten()), |it| it.0);
        self.issued += 1;
        let rank = (options.priority.unwrap_or(order.priority), order.arrived, self.issued);
        self.note_place(&order, Some(Place::Held(rank)));
        self.held_keys.extend(order.key().map(|key| (key.to_owned(), rank)));
        HELD_BYTES.fetch_add(order.message.length + OVERHEAD, Relaxed);
        self.next_due = self.next_due.min(due);
        // The flag lapses if nothing was held until now.
        self.has_waiters = self.has_waiters();
        self.held.insert(rank, Held { order, rank, due, refusal: refusal.map(|it| it.1) });
    }

    /// Later ones must then not pass it.
    pub fn hold_as_waiter(&mut self, order: Order) {
        self.hold(order, None);
        self.has_waiters = true;
    }

    fn let_go(&mut self, held: Held) -> (Order, Option<Error>) {
        self.note_place(&held.order, None);
        if let Some(key) = held.order.key() {
            self.held_keys.remove(&(key.to_owned(), held.rank));
        }
        HELD_BYTES.fetch_sub(held.order.message.length + OVERHEAD, Relaxed);
        (held.order, held.refusal)
    }

    fn release_if(
        &mut self,
        count: usize,
        test: impl Fn(&Held) -> bool,
    ) -> Vec<(Order, Option<Error>)> {
        let found: Vec<_> = self.held.extract_if(.., |_, held| test(held)).take(count).collect();
        found.into_iter().map(|(_, held)| self.let_go(held)).collect()
    }

    pub fn release(&mut self) -> Option<Order> {
        self.held.pop_first().map(|(_, held)| self.let_go(held).0)
    }

    pub fn release_duplicates(&mut self, key: String) -> Vec<Order> {
        let from = self.held_keys.range((key.clone(), Rank::default())..);
        let same = from.take_while(|it| it.0 == key);
        let found: Vec<_> = same.filter_map(|(_, rank)| self.held.remove(rank)).collect();
        found.into_iter().map(|held| self.let_go(held).0).collect()
    }

    /// For a peer.
    pub fn release_up_to(&mut self, count: usize, only_refused: bool) -> Vec<Order> {
        let may_go = |it: &Held| !it.order.stays && (it.refusal.is_some() || !only_refused);
        self.release_if(count, may_go).into_iter().map(|(order, _)| order).collect()
    }

    /// With how each is to end.
    pub fn release_due(&mut self, now: Time) -> Vec<(Order, Error)> {
        if now < self.next_due {
            return Vec::new();
        }
        let due = self.release_if(usize::MAX, |held| held.due <= now);
        self.next_due = self.held.values().map(|held| held.due).min().unwrap_or(Time::NEVER);
        let late =
            || Error::new(Status::RequestTimeout, "no server had room for it within its timeout");
        due.into_iter().map(|(order, refusal)| (order, refusal.unwrap_or_else(late))).collect()
    }

    /// Drops an order if it is held, and otherwise returns its request.
    pub fn withdraw(&mut self, reply: &str) -> Option<Request> {
        match *self.places.get(reply)? {
            Place::Admitted(number) => Some(self.admitted.get(&number)?.1.clone()),
            Place::Held(rank) => {
                let held = self.held.remove(&rank)?;
                self.let_go(held);
                None
            }
        }
    }
}
