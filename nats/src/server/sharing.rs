//! Moving what waits at one server to another that has room.
//!
//! A server that is behind says so to all its peers. Each answers when it has room, with how much, and
//! is sent that many requests, whose callers it then answers itself. One that has refused a request
//! says that instead, and any peer that is refusing none takes it. Neither message binds anyone, so
//! none is missed if it is lost.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use async_nats::{Client, Message, RequestErrorKind, Subject};
use futures_util::future::join_all;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tymeac_core::Time;

use super::order::Order;
use super::station::Station;

/// A shorter wait is not worth a message.
const MOMENT: Duration = Duration::from_millis(1);
/// Room may come with no request of this station's ending.
const LOOK: Duration = Duration::from_millis(20);
const ASK_AGAIN: Duration = Duration::from_millis(250);
const MOST_AT_ONCE: usize = 256;
const BEHIND: &str = "behind";
const REFUSED: &str = "refused";

pub struct Peers {
    /// Where requests are handed to this station, and where it is offered room.
    pub door: Subject,
    pub offers: Subject,
    has_heard_one: Cell<bool>,
    /// Where those that are behind want their offers.
    askers: RefCell<VecDeque<Subject>>,
    next_ask: Cell<Time>,
    has_new_refusal: Cell<bool>,
    refuses_until: Cell<Time>,
    pub is_leaving: Cell<bool>,
    stirred: Notify,
}

impl Peers {
    pub fn new(client: &Client) -> Self {
        Self {
            door: client.new_inbox().into(),
            offers: client.new_inbox().into(),
            has_heard_one: Cell::new(false),
            askers: RefCell::default(),
            next_ask: Cell::new(Time::PAST),
            has_new_refusal: Cell::new(false),
            refuses_until: Cell::new(Time::PAST),
            is_leaving: Cell::new(false),
            stirred: Notify::new(),
        }
    }

    pub fn exist(&self) -> bool {
        self.has_heard_one.get()
    }

    pub fn note_refusal(&self, until: Time) {
        self.has_new_refusal.set(true);
        self.refuses_until.set(until);
        self.stirred.notify_one();
    }

    pub fn has_refused(&self) -> bool {
        !self.refuses_until.get().has_passed()
    }

    fn may_help(&self) -> bool {
        !self.is_leaving.get() && !self.has_refused()
    }
}

impl Station {
    /// For more than it has.
    pub fn spare_room(&self) -> usize {
        let has_room = self.peers.may_help() && self.book.borrow().held() == 0;
        if has_room { self.function.room().clamp(0, MOST_AT_ONCE as i64) as usize } else { 0 }
    }

    fn is_behind(&self) -> bool {
        let book = self.book.borrow();
        book.held() > 0 || (!book.is_empty() && self.function.room() < 0)
    }

    pub fn stir_if_behind(&self) {
        if self.is_behind() {
            self.peers.stirred.notify_one();
        }
    }

    pub fn stop_helping(&self) {
        self.peers.is_leaving.set(true);
    }

    /// Every peer that can take anything answers, and so each knows of the other.
    pub fn greet_peers(&self) {
        self.ask(REFUSED);
    }

    fn ask(&self, reason: &'static str) {
        let (subject, reply) = (self.subjects.backlogs.clone(), self.peers.offers.clone());
        self.send(subject, Some(reply), (Default::default(), reason.into()));
    }

    fn ask_if_behind(&self) {
        if self.is_behind() {
            self.peers.next_ask.set(Time::now() + ASK_AGAIN);
            self.ask(BEHIND);
        }
    }

    pub async fn share(self: Rc<Self>) {
        let peers = &self.peers;
        loop {
            while self.book.borrow().is_empty() && peers.askers.borrow().is_empty() {
                peers.stirred.notified().await;
            }
            sleep(MOMENT).await;
            if peers.has_new_refusal.take() {
                self.ask(REFUSED);
            }
            let due = self.book.borrow_mut().release_due(Time::now());
            due.into_iter().for_each(|(order, error)| self.fail(order, &error));
            self.review();
            if peers.next_ask.get().has_passed() {
                self.ask_if_behind();
            }
            let _ = timeout(LOOK, peers.stirred.notified()).await;
        }
    }

    pub fn hear_of_backlog(&self, message: Message) {
        let Some(asker) = message.reply.filter(|it| *it != self.peers.offers) else { return };
        self.peers.has_heard_one.set(true);
        if message.payload == REFUSED {
            if self.peers.may_help() {
                self.offer(asker, REFUSED.into());
            }
            return;
        }
        if !self.peers.askers.borrow().contains(&asker) {
            self.peers.askers.borrow_mut().push_back(asker);
        }
        self.offer_room();
        self.peers.stirred.notify_one();
    }

    fn offer(&self, asker: Subject, what: String) {
        self.send(asker, Some(self.peers.door.clone()), (Default::default(), what.into()));
    }

    pub fn offer_room(&self) {
        let mut askers = self.peers.askers.borrow_mut();
        let room = if askers.is_empty() { 0 } else { self.spare_room() };
        if let Some(asker) = askers.pop_front_if(|_| room > 0) {
            self.offer(asker, room.to_string());
            // That one may have caught up.
            if !askers.is_empty() {
                self.peers.stirred.notify_one();
            }
        }
    }

    pub fn hand_over(self: &Rc<Self>, offer: Message) {
        let Some(door) = offer.reply else { return };
        self.peers.has_heard_one.set(true);
        let mut book = self.book.borrow_mut();
        let orders = match String::from_utf8_lossy(&offer.payload).parse::<usize>() {
            Ok(room) => {
                let excess = self.function.room().min(0).unsigned_abs() as usize;
                let mut orders = book.recall(room.min(excess));
                orders.extend(book.release_up_to(room - orders.len(), false));
                self.peers.next_ask.set(Time::PAST);
                orders
            }
            // It answers a refusal, so it has no number.
            Err(_) => book.release_up_to(usize::MAX, true),
        };
        if !orders.is_empty() {
            self.run_errand(async move |this| {
                join_all(orders.into_iter().map(|order| this.carry(order, &door))).await;
                this.ask_if_behind();
            });
        }
    }

    /// One that may have arrived is the peer's, or it could run twice.
    async fn carry(self: &Rc<Self>, order: Order, door: &Subject) {
        let (headers, payload) = (order.headers_for_peer(), order.message.payload.clone());
        let receipt = self.client.request_with_headers(door.clone(), headers, payload).await;
        match receipt.map_err(|it| it.kind()) {
            Err(RequestErrorKind::NoResponders | RequestErrorKind::InvalidSubject) => {
                self.receive(order)
            }
            Err(RequestErrorKind::MaxPayloadExceeded) => {
                self.receive(Order { stays: true, ..order })
            }
            _ => {}
        }
    }

    pub fn take_over(self: &Rc<Self>, message: Message) {
        message.reply.iter().for_each(|peer| self.tell(peer.clone(), ""));
        self.receive(Order::from_peer(message));
    }
}
