//! One function's requests on one server, from their arrival to their replies.
//!
//! A request is admitted at once, so that it waits in the scheduler's own lists, under all of its
//! options, and can be recalled from there for a peer. It is *held* outside instead if it has been
//! refused or is to wait for room, or if there is no room and it could not be recalled.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::AckKind;
use async_nats::message::OutboundMessage;
use async_nats::{Client, Message, Subject};
use bytes::Bytes;
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::spawn_local;
use tokio::time::sleep;
use tymeac_core::{Error, Function, Patience, Request, Result, Scheduler, Status, Time};

use super::book::Book;
use super::order::Order;
use super::sharing::Peers;
use super::{durable, log};
use crate::headers;
use crate::outcome::{self, Reply};
use crate::subjects::Subjects;

const PULSE: Duration = Duration::from_secs(1);
const GLIMPSE: Duration = Duration::from_micros(50);
const NAMED_IN_A_PULSE: usize = 1000;
/// How long a refused request waits for a peer, and how long after a refusal none is helped.
const SECOND_CHANCE: Duration = Duration::from_millis(200);
/// A cancel can pass its request, which comes by another connection or from a peer. In milliseconds.
const CANCEL_AGAIN: [u64; 4] = [5, 50, 500, 0];
/// Room is no promise, for `max_bytes` may have none. One that finds that so often stays where it is.
const MOST_MOVES: u32 = 16;

pub struct Station {
    pub function: Arc<Function>,
    pub subjects: Subjects,
    pub client: Client,
    pub is_durable: bool,
    pub peers: Peers,
    pub book: RefCell<Book>,
    /// A request has ended.
    pub freed: Notify,
    /// Hand-overs and dead letters that are on their way.
    errands: Cell<usize>,
    /// Glimpses in a row that were in vain.
    misses: Cell<u32>,
    /// Why nothing that comes can run.
    obstacle: Option<Error>,
    outbox: UnboundedSender<OutboundMessage>,
    ended: UnboundedSender<u64>,
    has_begun: Notify,
}

/// The thread serves every function, so a request that is to wait for room is held instead.
struct Impatient;

impl Patience for Impatient {
    fn wait(&self, _: Time, nap: &mut (dyn FnMut(Time) -> bool + Send)) -> Result<bool> {
        nap(Time::now()).then_some(true).ok_or_else(|| Error::new(Status::Pending, "it is to wait"))
    }
}

impl Station {
    pub fn open(
        scheduler: &Scheduler,
        name: &str,
        target: &str,
        client: Client,
        outbox: UnboundedSender<OutboundMessage>,
    ) -> Result<Rc<Self>> {
        let (function, (ended, to_answer)) = (scheduler.lookup(name)?, unbounded_channel());
        let (book, freed, errands, misses, has_begun) = Default::default();
        let station = Rc::new(Self {
            is_durable: function.options()?.durable,
            function,
            subjects: Subjects::of(target),
            peers: Peers::new(&client),
            client,
            book,
            freed,
            errands,
            misses,
            obstacle: scheduler.check_plain_input(name).err(),
            outbox,
            ended,
            has_begun,
        });
        spawn_local(station.clone().answer(to_answer));
        spawn_local(station.clone().pulse());
        spawn_local(station.clone().share());
        Ok(station)
    }

    pub fn is_empty(&self) -> bool {
        self.book.borrow().is_empty() && self.errands.get() == 0
    }

    pub fn send(&self, subject: Subject, reply: Option<Subject>, (headers, payload): Reply) {
        let headers = Some(headers).filter(|it| !it.is_empty());
        let _ = self.outbox.send(OutboundMessage { subject, payload, reply, headers });
    }

    pub fn tell(&self, subject: Subject, news: impl Into<Bytes>) {
        self.send(subject, None, (Default::default(), news.into()));
    }

    pub fn run_errand(self: &Rc<Self>, errand: impl AsyncFnOnce(&Rc<Self>) + 'static) {
        self.errands.update(|count| count + 1);
        let this = self.clone();
        spawn_local(async move {
            errand(&this).await;
            this.errands.update(|count| count - 1);
        });
    }

    pub fn receive(self: &Rc<Self>, mut order: Order) {
        if order.message.reply.is_none() && self.is_durable {
            let post = (headers::lasting(&order.message), order.message.payload);
            return self.send(self.subjects.posts.clone(), None, post);
        }
        self.has_begun.notify_one();
        if let Ok(options) = self.function.options() {
            order.priority = options.priority;
            order.timeout = options.timeout;
        }
        if self.is_to_hold(&order) {
            self.book.borrow_mut().hold(order, None);
        } else {
            self.admit(order, true);
        }
        self.stir_if_behind();
    }

    /// Holding one with a key could let its duplicate end first, and the work run twice.
    fn is_to_hold(&self, order: &Order) -> bool {
        let book = self.book.borrow();
        let would_stay = self.function.has_parts() && order.key().is_none() && self.peers.exist();
        let is_next = || book.held() == 0 && self.function.room() > 0;
        let must_wait = book.has_waiters() && !book.has_key_of(order);
        (must_wait || (would_stay && !is_next())) && book.can_hold()
    }

    /// False if the scheduler did not take it.
    fn admit(self: &Rc<Self>, order: Order, may_hold: bool) -> bool {
        let cause = match self.make_request(&order) {
            Ok(None) => return true,
            Ok(Some(request)) => {
                self.glimpse(&request);
                let number = self.book.borrow_mut().enter(order, request.clone());
                let ended = self.ended.clone();
                request.when_ended(move |_| _ = ended.send(number)).expect("this is the host");
                return true;
            }
            Err(cause) => cause,
        };
        self.turn_away(order, cause, may_hold);
        false
    }

    /// A quick job ends sooner than this thread could sleep and be woken.
    fn glimpse(&self, request: &Request) {
        let misses = self.misses.get();
        if self.book.borrow().is_empty() {
            let is_worthwhile = misses < 4 || misses.is_multiple_of(32);
            let deadline = Time::now() + GLIMPSE;
            while is_worthwhile && matches!(request.poll(), Ok(None)) && !deadline.has_passed() {
                std::thread::yield_now();
            }
            self.misses.set(request.outcome().map_or(misses.wrapping_add(1), |_| 0));
        }
    }

    fn turn_away(self: &Rc<Self>, mut order: Order, cause: Error, may_hold: bool) {
        order.stays |= order.moves >= MOST_MOVES;
        let mut book = self.book.borrow_mut();
        let may_hold = may_hold && book.can_hold();
        let is_refusal = cause.status().is_a_lack_of_room();
        let is_durable_and_may_run = order.delivery.is_some() && cause.status() != Status::Shutdown;
        if is_refusal {
            self.peers.note_refusal(Time::now() + SECOND_CHANCE);
        }
        match cause.status() {
            Status::Pending if may_hold => book.hold_as_waiter(order),
            _ if is_refusal && may_hold && is_durable_and_may_run => book.hold(order, None),
            _ if is_refusal && may_hold && self.peers.exist() => {
                book.hold(order, Some((Time::now() + SECOND_CHANCE, cause)));
            }
            Status::Pending => {
                self.fail(order, &Error::new(Status::Overloaded, "too many requests wait for room"))
            }
            _ => self.fail(order, &cause),
        }
    }

    /// `None` for a post with a key, which never leaves its work.
    fn make_request(&self, order: &Order) -> Result<Option<Request>> {
        self.obstacle.clone().map_or(Ok(()), Err)?;
        let (input, options) = order.request()?;
        match order.message.reply.is_none() && options.key.is_some() {
            false => self.function.submit(|_| Ok(input), &options, &Impatient).map(Some),
            true => self.function.post(|_| Ok(input), &options, &Impatient).map(|()| None),
        }
    }

    /// Admits what is held for as long as there is room, and offers what room is left.
    pub fn review(self: &Rc<Self>) {
        let next = || {
            let mut book = self.book.borrow_mut();
            let is_ready = book.held() > 0 && !self.peers.has_refused() && self.function.room() > 0;
            if is_ready { book.release() } else { None }
        };
        while let Some(order) = next() {
            let key = order.key().map(str::to_owned);
            if !self.admit(order, true) {
                break;
            }
            let duplicates = key.map(|key| self.book.borrow_mut().release_duplicates(key));
            duplicates.into_iter().flatten().for_each(|order| _ = self.admit(order, true));
        }
        self.offer_room();
    }

    /// Tries all that is held, room or no room.
    pub fn admit_all(self: &Rc<Self>, may_hold: bool) {
        let held: Vec<_> = std::iter::from_fn(|| self.book.borrow_mut().release()).collect();
        held.into_iter().for_each(|order| _ = self.admit(order, may_hold));
    }

    /// The message is the reply subject of a request that a remote queue has given up.
    pub async fn cancel(self: Rc<Self>, message: Message) {
        for wait in CANCEL_AGAIN {
            let request =
                self.book.borrow_mut().withdraw(&String::from_utf8_lossy(&message.payload));
            let _ = request.map(|request| request.cancel(true));
            sleep(Duration::from_millis(wait)).await;
        }
    }

    pub fn fail(self: &Rc<Self>, order: Order, error: &Error) {
        match (order.delivery, &order.message.reply) {
            (Some(_), _) => durable::fail(self, order, error),
            (None, Some(caller)) => self.send(caller.clone(), None, outcome::failure(error)),
            (None, None) => log(format_args!("a post over NATS was refused: {error}")),
        }
    }

    async fn answer(self: Rc<Self>, mut ended: UnboundedReceiver<u64>) {
        while let Some(number) = ended.recv().await {
            // One that has been recalled is gone.
            let Some((order, request)) = self.book.borrow_mut().remove(number) else { continue };
            match (order.message.reply.clone(), request.outcome().expect("it has ended")) {
                // The scheduler stalls a post's failure.
                (None, _) => {}
                (_, Err(error)) if order.delivery.is_none() && request.found_no_worker() => {
                    self.turn_away(order, error.clone(), true);
                }
                (_, Err(error)) => self.fail(order, error),
                (Some(stream), _) if order.delivery.is_some() => self.tell(stream, AckKind::Ack),
                (Some(caller), _) => self.send(caller, None, outcome::reply(&request)),
            }
            self.review();
            self.freed.notify_one();
        }
    }

    /// Tells remote queues and JetStream what is still in hand.
    async fn pulse(self: Rc<Self>) {
        loop {
            while self.book.borrow().is_empty() {
                self.has_begun.notified().await;
            }
            sleep(PULSE).await;
            // A pause or a stuck thread can leave behind what had room when it came.
            self.stir_if_behind();
            let is_connected = self.client.connection_state() == State::Connected;
            let (book, mut named) = (self.book.borrow(), HashMap::<_, Vec<_>>::new());
            for order in book.orders().filter(|_| is_connected) {
                match (order.delivery.and(order.message.reply.as_ref()), order.pulse()) {
                    (Some(stream), _) => self.tell(stream.clone(), AckKind::Progress),
                    (None, Some((caller, name))) => named.entry(caller).or_default().push(name),
                    (None, None) => {}
                }
            }
            for (caller, names) in named {
                for some in names.chunks(NAMED_IN_A_PULSE) {
                    self.tell(caller.into(), some.join("\n"));
                }
            }
        }
    }
}
