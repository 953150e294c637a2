//! A queue's wait lists together: priority, and overflow from one to the next.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::wait_list::WaitList;
use crate::options::{MAX_WAIT_LISTS, QueueOptions};
use crate::request::Serial;
use crate::worker::Part;

/// Each is made when `wait_lists` first reaches it, and is served even if that is lowered again.
pub struct WaitLists([OnceLock<Box<WaitList>>; MAX_WAIT_LISTS]);

/// When a part enters its list. One that is held has its number from the start, but not its place.
#[derive(Clone, Copy)]
pub enum Entry {
    OnArrival,
    /// Not for this long.
    Held(Duration),
    /// It has been held, and then entered at this [tail](WaitList::tail).
    Late(u64),
}

impl WaitLists {
    pub fn new() -> Self {
        Self([const { OnceLock::new() }; MAX_WAIT_LISTS])
    }

    pub fn provide(&self, count: usize) {
        self.0[..count].iter().for_each(|list| _ = list.get_or_init(Box::default));
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &WaitList> {
        self.0.iter().map_while(|list| list.get().map(|list| &**list))
    }

    #[inline]
    pub fn of(&self, serial: Serial) -> &WaitList {
        self.0[serial.list()].get().expect("it issued the serial")
    }

    /// The lists that a priority may use: its own, then those that it overflows to.
    #[inline]
    fn open_to(
        &self,
        priority: usize,
        options: &QueueOptions,
    ) -> impl Iterator<Item = (usize, &WaitList)> {
        let numbers = priority.min(options.wait_lists) - 1..options.wait_lists;
        numbers.filter_map(|number| Some((number, &**self.0[number].get()?)))
    }

    #[inline(always)]
    pub fn reserve(&self, priority: usize, options: &QueueOptions) -> Option<Serial> {
        self.open_to(priority, options).find_map(|(number, list)| {
            Some(Serial::new(number, list.reserve(options.capacity as u64)?))
        })
    }

    #[cold]
    pub fn count_overflow(&self, priority: usize) {
        self.0[priority - 1].get().inspect(|list| _ = list.overflows.fetch_add(1, Relaxed));
    }

    pub fn has_room(&self, priority: usize, options: &QueueOptions) -> bool {
        self.open_to(priority, options).any(|(_, list)| list.depth() < options.capacity as u64)
    }

    #[inline(always)]
    pub fn take(&self) -> Option<Part> {
        // A loop, since `find_map` would copy the part twice more.
        for list in self.iter() {
            let part = list.take();
            if part.is_some() {
                return part;
            }
        }
        None
    }

    /// How many parts would start before this one, if no more came.
    pub fn ahead_of(&self, serial: Serial, entry: Entry) -> u64 {
        let (own, outranking) = (self.of(serial), self.iter().take(serial.list()));
        let (older, ready) = (own.ahead_of(serial.arrival()), own.ready());
        let passed = match entry {
            // Those that are held too are likely to enter before it.
            Entry::Held(_) => {
                return outranking.map(WaitList::depth).sum::<u64>() + older.max(ready);
            }
            Entry::Late(tail) => own.ahead_of_tail(tail),
            Entry::OnArrival => 0,
        };
        outranking.map(WaitList::ready).sum::<u64>() + older.max(passed).min(ready)
    }

    /// The depth of each of the first `count` lists, and of later ones as far as any has parts.
    pub fn depths(&self, count: usize) -> Vec<u64> {
        let mut depths: Vec<u64> = self.iter().map(WaitList::depth).collect();
        let in_use = depths.iter().rposition(|depth| *depth > 0).map_or(0, |last| last + 1);
        depths.truncate(in_use.max(count));
        depths
    }
}
