//! A function: what callers name, and the making of their requests.

mod admission;
mod clocks;
mod delegating;
mod draft;
mod join;
mod kept;
mod keys;
mod lobby;
mod relaying;
mod route;
mod shape;
mod sync_limit;
mod work;

use std::iter;
use std::sync::Arc;

use arc_swap::ArcSwap;
pub use lobby::Lobby;
use once_cell::race::OnceBox;
pub use route::{Readers, Route};
pub use shape::Shape;

use crate::error::{Error, Result, Status};
use crate::port::{Answer, Command, Errand, Identity, Manner, StalledRequest, Uplink};
use crate::queue::Stall;
use crate::request::{CallOptions, Home, Payload, Request, Role, Serial, Share};
use crate::sync::Patience;
use admission::Terms;
use draft::Draft;
use join::Join;
use work::Interest;

/// A handle that stays valid across changes of options, shutdowns and restarts.
pub struct Function {
    /// The error is why the scheduler is not running in this process.
    route: ArcSwap<Result<Arc<Route>>>,
    name: String,
    scheduler: Arc<Identity>,
    manner_in_host: OnceBox<Manner>,
}

impl Function {
    pub(crate) fn new(name: &str, scheduler: Arc<Identity>, route: Result<Route>) -> Self {
        Self {
            route: ArcSwap::from_pointee(route.map(Arc::new)),
            name: name.to_owned(),
            scheduler,
            manner_in_host: OnceBox::new(),
        }
    }

    pub(crate) fn reroute(&self, route: Result<Route>) {
        self.route.store(Arc::new(route.map(Arc::new)));
    }

    /// Fails if an input of this size would be refused. It spares a caller the copy.
    pub fn check_size(&self, size: usize) -> Result<()> {
        self.with_route(|route| route.map_or(Ok(()), |route| route.check_size(size)))
    }

    /// Before its scheduler's first start this is `Invalid`, and `input` is not called.
    #[inline]
    pub fn submit(
        &self,
        input: impl FnOnce(Readers) -> Result<Payload>,
        options: &CallOptions,
        patience: &dyn Patience,
    ) -> Result<Request> {
        self.with_route(|route| match route {
            Ok(route) if options.is_unusual() => {
                Self::submit_unusual(route, input, options, patience)
            }
            Ok(route) => {
                let (input, terms) = (input(route.readers)?, route.terms(options));
                match route.admit_at_once(&input, terms) {
                    Some(serial) => Ok(enter_alone(route, serial, input, (Role::Ordinary, terms))),
                    None => Ok(begin(route, input, (Role::Ordinary, terms), options, patience)?
                        .expect("it is no post")),
                }
            }
            Err(uplink) => {
                let (function, input) = (
                    self.name.clone(),
                    input(self.in_host(uplink, patience)?.readers(options.stores))?,
                );
                let options = options.clone();
                uplink.begin(
                    &self.scheduler.address,
                    Errand::Submit { function, input, options },
                    patience,
                )
            }
        })
    }

    #[inline(always)]
    pub fn post(
        &self,
        input: impl FnOnce(Readers) -> Result<Payload>,
        options: &CallOptions,
        patience: &dyn Patience,
    ) -> Result<()> {
        self.with_route(|route| {
            let route = match route {
                Ok(route) => route,
                Err(uplink) => return self.post_to_host(uplink, input, options, patience),
            };
            if route.options.durable {
                return self.store(input, options, patience);
            }
            if options.key.is_some() {
                let input = input(route.readers.sharing())?;
                return begin_keyed(route, input, Role::Post, options, patience).map(drop);
            }
            let (input, terms) = (input(route.readers)?, route.terms(options));
            match route.admit_at_once(&input, terms) {
                Some(serial) => post_alone(route, serial, input, terms),
                None => begin(route, input, (Role::Post, terms), options, patience).map(drop)?,
            }
            Ok(())
        })
    }

    /// A request of one part that has ended with `error`, for a caller whose input could not be
    /// made. It is admitted and counted like any other.
    pub fn submit_failed(&self, error: &Error, patience: &dyn Patience) -> Result<Request> {
        self.with_route(|route| {
            let route = route.map_err(|_| error.clone())?;
            let (step, terms) = (&route.steps[0], route.terms(&CallOptions::default()));
            let room = route.admit(iter::once(step), &mut Payload::default(), terms, patience)?;
            let (request, ticket) =
                step.queue.hold(room.serials[0], Payload::default(), Role::Ordinary);
            step.queue.withdraw(&request, error);
            step.queue.release(ticket, terms.priority, &step.settings, true);
            Ok(request)
        })
    }

    /// For another process. It fails if the host has no such function.
    #[cold]
    fn in_host(&self, uplink: &Arc<Uplink>, patience: &dyn Patience) -> Result<&Manner> {
        self.manner_in_host.get_or_try_init(|| {
            let lookup = Command::Lookup(self.name.clone());
            match uplink.ask(&self.scheduler.address, lookup, patience)? {
                Answer::Manner(manner) => Ok(manner.into()),
                _ => unreachable!("each command has its kind of answer"),
            }
        })
    }

    #[cold]
    fn post_to_host(
        &self,
        uplink: &Arc<Uplink>,
        input: impl FnOnce(Readers) -> Result<Payload>,
        options: &CallOptions,
        patience: &dyn Patience,
    ) -> Result<()> {
        let manner = self.in_host(uplink, patience)?;
        if manner.stored_as.is_some() {
            return self.store(input, options, patience);
        }
        let (input, options) = (input(manner.readers(false))?, options.clone());
        let post = Command::Post { function: self.name.clone(), input, options };
        uplink.ask(&self.scheduler.address, post, patience).map(drop)
    }

    /// Posts what has failed of a stalled request, under its old id and with no `timeout`.
    pub(crate) fn retry(&self, stall: &Stall, patience: &dyn Patience) -> Result<()> {
        let StalledRequest { id, mut input, mut parts, .. } = stall.request.clone();
        let (attempt, terms) =
            (stall.attempt + 1, Terms { priority: stall.priority, expiry: None, insists: false });
        let (route, options) = (self.route.load_full(), &CallOptions::default());
        let route = route.as_ref().as_ref().map_err(Error::clone)?;
        match parts.last().map(|(_, last)| last.role()) {
            None => {
                let mut share = Payload::foreign(Share::new(id, attempt, input, Vec::new()));
                let room = route.admit(route.steps.iter().take(1), &mut share, terms, patience)?;
                Draft::new(route, room, share, (Role::Post, terms), options, None).start();
                return Ok(());
            }
            // It has seen the failures of the others, so it alone runs again.
            Some(Role::Agent) => drop(parts.pop()),
            Some(_) => parts.retain(|(_, part)| part.status() == Status::Ok),
        }
        let to_run = Join::steps_to_run(route, &parts);
        if to_run.clone().next().is_none() {
            let message = "it has no agent any more, so nothing is left to run";
            return Err(Error::invalid(message).in_function(&self.name));
        }
        let room = route.admit(to_run, &mut input, terms, patience)?;
        Draft::new(route, room, input, (Role::Post, terms), options, Some((id, attempt, &parts)))
            .start();
        Ok(())
    }

    /// In another process, `action` gets the way to the host instead.
    #[inline(always)]
    fn with_route<R>(
        &self,
        action: impl FnOnce(Result<&Arc<Route>, &Arc<Uplink>>) -> Result<R>,
    ) -> Result<R> {
        let route = self.route.load();
        let uplink;
        action(match &**route {
            Ok(route) if !route.steps[0].queue.services().are_forked() => Ok(route),
            absent => {
                uplink = self.scheduler.uplink()?.ok_or_else(|| match absent {
                    Ok(_) => Error::forked(),
                    Err(error) => error.clone(),
                })?;
                Err(&uplink)
            }
        })
    }
}

/// Any new request. It is kept apart so that the input of an ordinary one can stay in registers.
/// A post may have no record.
#[inline(never)]
fn begin(
    route: &Arc<Route>,
    mut input: Payload,
    (role, terms): (Role, Terms),
    options: &CallOptions,
    patience: &dyn Patience,
) -> Result<Option<Request>> {
    route.accept(&mut input, terms, patience)?;
    let room = route.admit(route.steps.iter(), &mut input, terms, patience)?;
    if role == Role::Post && route.is_plain && options.relay.is_none() {
        post_alone(route, room.serials[0], input, terms);
        return Ok(None);
    }
    let request = Draft::new(route, room, input, (role, terms), options, None).start();
    clocks::start_timeout(&request, terms);
    Ok(Some(request))
}

#[inline(never)]
fn begin_keyed(
    route: &Arc<Route>,
    input: Payload,
    role: Role,
    options: &CallOptions,
    patience: &dyn Patience,
) -> Result<Option<Request>> {
    let interest = match role {
        Role::Post => Interest::Post(Payload::default()),
        _ => Interest::Submit,
    };
    Ok(keys::share(route, input, options, interest, patience)?.request)
}

/// For a plain request that has been admitted, here and below.
#[inline]
fn enter_alone(
    route: &Route,
    serial: Serial,
    input: Payload,
    (role, terms): (Role, Terms),
) -> Request {
    let step = &route.steps[0];
    let (request, ticket) = step.queue.record(serial, input, role);
    step.queue.enter(ticket, terms.priority, &step.settings);
    clocks::start_timeout(&request, terms);
    clocks::start_wait_timeout(&request, &step.settings);
    request
}

#[inline(always)]
fn post_alone(route: &Route, serial: Serial, input: Payload, terms: Terms) {
    let step = &route.steps[0];
    let has_clock = terms.expiry.is_some() || step.settings.options.wait_timeout.is_some();
    match has_clock || step.queue.wants_stamp(serial) {
        true => drop(enter_alone(route, serial, input, (Role::Post, terms))),
        false => step.queue.enter_by_value(serial, input, terms.priority, &step.settings),
    }
}
