//! `notify` and `wait_for`. Each notification ends one wait for its key, oldest first.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::error::{Error, Result, Status};
use crate::options::SchedulerOptions;
use crate::os::{self, Time};
use crate::request::{
    self, Allowance, Force, Home, Id, IdKey, Payload, Quota, Request, Role, Serial, Ticket,
};
use crate::services::{Alarm, Services, weakly};
use crate::sync::{Guard, Mutex};

/// A key, and a number that puts the entries of one key in order.
type Place = (Arc<str>, u64);

/// Notifications are numbered upward from here, and those that are returned downward.
const MIDDLE: u64 = 1 << 63;

pub struct Notifications {
    services: Arc<Services>,
    max_kept: Arc<Quota>,
    id_key: IdKey,
    board: Mutex<Board>,
    alarm: Alarm,
}

#[derive(Default)]
struct Board {
    waits: BTreeMap<Place, Ticket>,
    /// Notifications that came first, and the same by when they expire.
    kept: BTreeMap<Place, (Payload, Time, request::Place)>,
    expiries: BTreeMap<(Time, u64), Arc<str>>,
    issued: u64,
    is_closed: bool,
}

/// The home of one `wait_for`.
struct WaitFor {
    notifications: Arc<Notifications>,
    place: Place,
}

fn take_first<T>(entries: &mut BTreeMap<Place, T>, key: &Arc<str>) -> Option<(u64, T)> {
    let (place, _) = entries.range((key.clone(), 0)..=(key.clone(), u64::MAX)).next()?;
    entries.remove_entry(&place.clone()).map(|((_, number), entry)| (number, entry))
}

impl Notifications {
    pub fn new(services: &Arc<Services>, max_kept: Arc<Quota>) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            services: services.clone(),
            max_kept,
            id_key: IdKey(os::random_key()),
            board: Mutex::default(),
            alarm: Alarm::new(&services.timers, weakly(this, Self::forget_expired)),
        })
    }

    pub fn notify(
        &self,
        key: &str,
        value: Payload,
        is_returned: bool,
        options: &SchedulerOptions,
        allowance: &Allowance,
    ) -> Result<()> {
        let key = Arc::from(key);
        let mut board = self.open_board()?;
        if let Some((_, ticket)) = take_first(&mut board.waits, &key) {
            drop(board);
            ticket.publish(Ok(value));
            return Ok(());
        }
        let kept = match is_returned {
            true => Some(request::Place::take_anyway(&self.max_kept)),
            false => request::Place::try_take(&self.max_kept),
        };
        let kept = kept.ok_or_else(|| Error::at_max_kept(self.max_kept.limit()))?;
        let value = match value.size() as u64 > allowance.uncounted_size() && !is_returned {
            true => allowance.charge(value).map_err(|value| allowance.refusal(value.size()))?,
            false => value,
        };
        board.issued += 1;
        let number = if is_returned { MIDDLE - board.issued } else { MIDDLE + board.issued };
        let expiry = Time::after(options.keep_for);
        board.kept.insert((key.clone(), number), (value, expiry, kept));
        board.expiries.insert((expiry, number), key);
        self.alarm.ring_by(expiry);
        Ok(())
    }

    pub fn wait_for(self: &Arc<Self>, key: &str, timeout: Option<Duration>) -> Result<Request> {
        self.forget_expired();
        let key = Arc::<str>::from(key);
        let mut board = self.open_board()?;
        board.issued += 1;
        let place = (key.clone(), board.issued);
        let home = WaitFor { notifications: self.clone(), place: place.clone() };
        let (request, ticket) = Request::taken(Arc::new(home), Role::WaitFor);
        if let Some((number, (mut value, expiry, _))) = take_first(&mut board.kept, &key) {
            board.expiries.remove(&(expiry, number));
            value.uncharge();
            ticket.publish(Ok(value));
            return Ok(request);
        }
        board.waits.insert(place, ticket);
        drop(board);
        if let Some(timeout) = timeout {
            request.stop_at(Time::now() + timeout, Force::Tell, move || {
                let timeout = humantime::format_duration(timeout);
                let message = format_args!("no notification came within the timeout ({timeout})");
                Error::new(Status::RequestTimeout, message)
            });
        }
        Ok(request)
    }

    pub fn has_waits(&self) -> bool {
        !self.board.lock().waits.is_empty()
    }

    /// Ends the waits that there are now.
    pub fn end_waits(&self) {
        let waits = std::mem::take(&mut self.board.lock().waits);
        for ((key, _), ticket) in waits {
            let error =
                Error::new(Status::Shutdown, "the scheduler shut down before a notification came");
            ticket.publish(Err(about(&key, &error)));
        }
    }

    /// Ends every wait, and refuses all that follow.
    pub fn close(&self) {
        let mut board = self.board.lock();
        (board.is_closed, board.kept, board.expiries) = (true, BTreeMap::new(), BTreeMap::new());
        drop(board);
        self.end_waits();
    }

    fn open_board(&self) -> Result<Guard<'_, Board>> {
        Some(self.board.lock()).filter(|board| !board.is_closed).ok_or_else(Error::shut_down)
    }

    fn forget_expired(&self) {
        let mut board = self.board.lock();
        while let Some(first) = board.expiries.first_entry() {
            let (expiry, number) = *first.key();
            if !expiry.has_passed() {
                return self.alarm.ring_by(expiry);
            }
            let key = first.remove();
            board.kept.remove(&(key, number));
        }
    }
}

fn about(key: &str, error: &Error) -> Error {
    error.recast(error.status(), format_args!("wait_for {key:?}"))
}

impl Home for WaitFor {
    fn services(&self) -> &Arc<Services> {
        &self.notifications.services
    }

    fn id(&self, _: Serial) -> Id {
        self.notifications.id_key.id(Serial(self.place.1))
    }

    fn stop(&self, _: &Request, reason: &Error, _: Force) {
        self.end(reason);
    }

    fn let_go(&self) {
        self.end(&Error::let_go());
    }
}

impl WaitFor {
    /// Only whoever takes the ticket off the board ends the wait, so no notification is lost to it.
    fn end(&self, reason: &Error) {
        let ticket = self.notifications.board.lock().waits.remove(&self.place);
        ticket.map(|ticket| ticket.publish(Err(about(&self.place.0, reason))));
    }
}
