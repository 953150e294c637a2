//! `delegate`, and `fetch` for what it returned pending.

use std::sync::Arc;

use super::Function;
use super::keys::{self, Joined, Shared};
use super::route::{Readers, Route};
use super::sync_limit::Tab;
use super::work::{Caller, Interest};
use crate::error::{Error, Result, Status};
use crate::port::{Answer, Command, Errand, Sought};
use crate::request::{CallOptions, Id, Payload, Request};
use crate::sync::{Patience, Uninterrupted};

impl Function {
    /// Returns the request finished if load is light. Otherwise it is kept for [`Self::fetch`], which
    /// the flag says.
    pub fn delegate(
        &self,
        input: impl FnOnce(Readers) -> Result<Payload>,
        options: &CallOptions,
        patience: &impl Patience,
    ) -> Result<(Request, bool)> {
        let request = self.begin_delegation(input, options, patience)?;
        request.linger(patience)?;
        let is_kept = self.end_delegation(&request)?;
        Ok((request, is_kept))
    }

    /// For a caller that has its own way to wait, for as long as [`Request::patience`] says.
    pub fn begin_delegation(
        &self,
        input: impl FnOnce(Readers) -> Result<Payload>,
        options: &CallOptions,
        patience: &dyn Patience,
    ) -> Result<Request> {
        self.with_route(|route| match route {
            Ok(route) => begin(route, input(route.readers.sharing())?, options, patience),
            Err(uplink) => {
                let (function, options) = (self.name.clone(), options.clone());
                let input = input(self.in_host(uplink, patience)?.readers(false))?;
                uplink.begin(
                    &self.scheduler.address,
                    Errand::Delegate { function, input, options },
                    patience,
                )
            }
        })
    }

    /// Call it once, after that wait. Says whether the request is kept.
    pub fn end_delegation(&self, request: &Request) -> Result<bool> {
        request.poll()?.map_or(Ok(true), |_| self.unclaim(request.id()).map(|()| false))
    }

    pub(crate) fn unclaim(&self, id: Id) -> Result<()> {
        self.with_route(|route| match route {
            Ok(route) => {
                route.lobby.kept.unclaim(id);
                Ok(())
            }
            Err(uplink) => {
                let command = Command::Unclaim { function: self.name.clone(), id };
                uplink.ask(&self.scheduler.address, command, &Uninterrupted).map(drop)
            }
        })
    }

    /// A delegated request, and whether it had ended. If so it is forgotten, unless it is to `keep`.
    pub fn fetch(
        &self,
        sought: Sought,
        keep: bool,
        needs_bytes: bool,
        patience: &impl Patience,
    ) -> Result<(Request, bool)> {
        let request = self.begin_fetch(sought, keep, needs_bytes)?;
        let had_ended = !request.standing().patience.is_zero();
        request.linger(patience)?;
        Ok((request, had_ended))
    }

    pub(crate) fn begin_fetch(
        &self,
        sought: Sought,
        keep: bool,
        needs_bytes: bool,
    ) -> Result<Request> {
        self.with_route(|route| {
            let route = match route {
                Ok(route) => route,
                Err(uplink) => {
                    let errand = Errand::Fetch { function: self.name.clone(), sought, keep };
                    return uplink.begin(&self.scheduler.address, errand, &Uninterrupted);
                }
            };
            let found = route.lobby.kept.find(&sought);
            let Shared { work, companion } = found.ok_or_else(|| not_kept(route, &sought))?;
            work.request.poll()?;
            let caller = Caller { companion: companion.as_ref(), needs_bytes, is_duplicate: false };
            let request = work.join(Interest::Fetch, caller).ok().flatten().expect("it is no post");
            if !keep && !request.standing().patience.is_zero() {
                route.lobby.kept.forget(request.id());
            }
            Ok(request)
        })
    }

    /// Whether [`Self::fetch`] would find it.
    pub fn exists(&self, sought: Sought) -> Result<bool> {
        self.with_route(|route| match route {
            Ok(route) => Ok(route.lobby.kept.find(&sought).is_some()),
            Err(uplink) => {
                let command = Command::Exists { function: self.name.clone(), sought };
                Ok(matches!(
                    uplink.ask(&self.scheduler.address, command, &Uninterrupted)?,
                    Answer::Flag(true)
                ))
            }
        })
    }
}

fn begin(
    route: &Arc<Route>,
    input: Payload,
    options: &CallOptions,
    patience: &dyn Patience,
) -> Result<Request> {
    let lobby = &route.lobby;
    let interest = Interest::Delegate(Tab::open(&lobby.sync_limit, &route.options));
    let Joined { request, shared, place } = keys::share(route, input, options, interest, patience)?;
    let request = request.expect("it is no post");
    lobby.kept.keep(&request, shared, place.expect("it is delegated"), route.keep_for);
    Ok(request)
}

fn not_kept(route: &Route, sought: &Sought) -> Error {
    let (what, name) = match sought {
        Sought::Id(id) => ("id", id),
        Sought::Key(key) => ("key", key),
    };
    let name: String = name.chars().take(100).collect();
    let expired = route.keep_for.map(humantime::format_duration);
    let expired =
        expired.map(|it| format!(", or has outlasted keep_for ({it})")).unwrap_or_default();
    let message = format_args!(
        "no request is kept under the {what} {name:?}: delegate did not return it pending, or it \
         has been fetched finished{expired}"
    );
    Error::new(Status::NotFound, message).in_function(&route.name)
}
