//! A function: what callers name, and the admission of their requests.

mod clocks;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;

use crate::error::{Error, Result, Status};
use crate::options::{self, FunctionOptions, WhenFull};
use crate::os::Time;
use crate::queue::Queue;
use crate::request::{Home, Payload, Request, Serial};
use crate::sync::Patience;
use crate::worker::Settings;

/// What one request does differently from its function.
#[derive(Clone, Copy, Default)]
pub struct CallOptions {
    /// From 1.
    pub priority: Option<usize>,
    /// `Some(None)` lifts the function's own.
    pub timeout: Option<Option<Duration>>,
}

impl CallOptions {
    /// Sets `priority` or `timeout` from text, as the options table reads them.
    pub fn set(&mut self, option: &str, value: &str) -> Result<()> {
        let mut parsed = FunctionOptions::default();
        parsed.set(option, value)?;
        match option {
            "priority" => self.priority = Some(parsed.priority),
            "timeout" => self.timeout = Some(parsed.timeout),
            _ => return Err(options::unknown(option, "request")),
        }
        Ok(())
    }
}

/// A handle that stays valid across changes of options, shutdowns and restarts.
pub struct Function {
    /// The error is why the scheduler is not running.
    route: ArcSwap<Result<Route>>,
}

/// All that admission reads, replaced whole when any of it changes.
pub(crate) struct Route {
    pub queue: Arc<Queue>,
    pub settings: Arc<Settings>,
    pub options: FunctionOptions,
}

impl Function {
    pub(crate) fn new(route: Result<Route>) -> Self {
        Self { route: ArcSwap::from_pointee(route) }
    }

    pub(crate) fn reroute(&self, route: Result<Route>) {
        self.route.store(Arc::new(route));
    }

    /// Whether its scheduler has never been started or shut down.
    #[inline]
    pub fn awaits_start(&self) -> bool {
        matches!(&**self.route.load(), Err(error) if error.status() == Status::Invalid)
    }

    /// Fails if an input of this size would be refused. It spares a caller the copy.
    pub fn check_size(&self, size: usize) -> Result<()> {
        self.with_route(|route| route.counting_refusals(route.check_size(size)))
    }

    #[inline]
    pub fn submit(
        &self,
        input: Payload,
        call: CallOptions,
        patience: &dyn Patience,
    ) -> Result<Request> {
        self.with_route(|route| {
            let (serial, expiry) = route.admit(input.size(), call, patience)?;
            let request = route.queue.enter(serial, input, false);
            clocks::start(route, &request, expiry);
            Ok(request)
        })
    }

    #[inline(always)]
    pub fn post(&self, input: Payload, call: CallOptions, patience: &dyn Patience) -> Result<()> {
        self.with_route(|route| {
            let (serial, expiry) = route.admit(input.size(), call, patience)?;
            if expiry.is_none() && route.settings.options.wait_timeout.is_none() {
                route.queue.enter_by_value(serial, input);
            } else {
                clocks::start(route, &route.queue.enter(serial, input, true), expiry);
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn with_route<R>(&self, action: impl FnOnce(&Route) -> Result<R>) -> Result<R> {
        match &**self.route.load() {
            Ok(route) if route.queue.services().are_forked() => Err(Error::forked()),
            Ok(route) => action(route),
            Err(error) => Err(error.clone()),
        }
    }
}

/// A request's `timeout`, and when it passes.
type Expiry = Option<(Duration, Time)>;

impl Route {
    /// Reserves room for a request, or refuses it.
    #[inline(always)]
    fn admit(
        &self,
        size: usize,
        call: CallOptions,
        patience: &dyn Patience,
    ) -> Result<(Serial, Expiry)> {
        let priority = call.priority.unwrap_or(self.options.priority).max(1);
        let timeout = call.timeout.unwrap_or(self.options.timeout);
        let expiry = timeout.map(|timeout| (timeout, Time::now() + timeout));
        let reserved = self.check_size(size).and_then(|()| {
            match self.queue.reserve(priority, &self.settings)? {
                Some(serial) => Ok(serial),
                None => self.when_full(priority, expiry, patience),
            }
        });
        Ok((self.counting_refusals(reserved)?, expiry))
    }

    #[inline]
    fn check_size(&self, size: usize) -> Result<()> {
        let limit = self.settings.max_payload;
        if size as u64 > limit { Err(Error::too_large("input", size, limit)) } else { Ok(()) }
    }

    #[inline]
    fn counting_refusals<T>(&self, admission: Result<T>) -> Result<T> {
        admission.map_err(|refusal| {
            self.queue.count_refusal();
            refusal.in_queue(self.queue.name())
        })
    }

    #[cold]
    fn when_full(
        &self,
        priority: usize,
        expiry: Expiry,
        patience: &dyn Patience,
    ) -> Result<Serial> {
        let refuse = |remedy| {
            let capacity = self.settings.options.capacity;
            let full =
                format!("no wait list for priority {priority} has room (capacity {capacity})");
            Err(Error::new(Status::WaitListFull, format_args!("{full}; {remedy}")))
        };
        if self.options.when_full == WhenFull::Reject {
            return refuse("raise capacity or max_workers, or set when_full to wait");
        }
        if self.queue.services().must_not_block_this_thread() {
            return refuse("a handler or a callback does not wait for room");
        }
        let deadline = expiry.map_or(Time::NEVER, |(_, deadline)| deadline);
        while patience.wait(deadline, &mut |until| self.queue.wait_for_room(priority, until))? {
            if let Some(serial) = self.queue.reserve(priority, &self.queue.settings())? {
                return Ok(serial);
            }
        }
        let timeout = humantime::format_duration(expiry.unwrap_or_default().0);
        let message = format_args!("no wait list had room within the timeout ({timeout})");
        Err(Error::new(Status::RequestTimeout, message))
    }
}
