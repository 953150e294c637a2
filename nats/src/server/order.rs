//! A request that has come over NATS.

use std::time::Duration;

use async_nats::{HeaderMap, Message, Subject};
use tymeac_core::{CallOptions, Payload, Relay, Result, Time};

use crate::headers::{self, DELIVERY, KEY, MOVES, PRIORITY, PULSE, REPLY_TO, TIMEOUT};
use crate::outcome::without_parts;

/// A broker drops a connection that sends it a line of 4 KiB.
const LONGEST_SUBJECT: usize = 1024;

pub struct Order {
    /// Its `reply` is where the outcome goes, or the acknowledgement of a durable post.
    pub message: Message,
    /// Of a durable post, from 1.
    pub delivery: Option<u32>,
    pub arrived: Time,
    /// Its function's, for where it brings none.
    pub priority: usize,
    pub timeout: Option<Duration>,
    /// How often it has been handed over.
    pub moves: u32,
    /// It is not to be handed over.
    pub stays: bool,
}

impl Order {
    pub fn called(message: Message) -> Self {
        Self {
            message,
            delivery: None,
            arrived: Time::now(),
            priority: 0,
            timeout: None,
            moves: 0,
            stays: false,
        }
    }

    /// Undoes [`Self::headers_for_peer`].
    pub fn from_peer(mut message: Message) -> Self {
        message.reply = headers::get(&message, &REPLY_TO).map(Subject::from);
        let number = |name| headers::get(&message, &name)?.parse().ok();
        Self {
            delivery: number(DELIVERY),
            moves: number(MOVES).unwrap_or(1),
            ..Self::called(message)
        }
    }

    pub fn headers_for_peer(&self) -> HeaderMap {
        let mut all = headers::lasting(&self.message);
        let timeout = self.options().ok().and_then(|it| it.timeout);
        let left = |it: Duration| format!("{}us", it.as_micros());
        let more = [
            (TIMEOUT, timeout.map(|it| it.map_or_else(|| "none".into(), left))),
            (REPLY_TO, self.message.reply.as_ref().map(Subject::to_string)),
            (MOVES, Some(self.moves.saturating_add(1).to_string())),
            (DELIVERY, self.delivery.map(|it| it.to_string())),
        ];
        for (name, value) in more {
            if let Some(value) = value {
                all.insert(name, value);
            }
        }
        all
    }

    pub fn key(&self) -> Option<&str> {
        headers::get(&self.message, &KEY)
    }

    /// Where its caller wants to hear that it is in hand, and by what name.
    pub fn pulse(&self) -> Option<(&str, &str)> {
        Some((
            headers::get(&self.message, &PULSE).filter(|it| it.len() <= LONGEST_SUBJECT)?,
            self.message.reply.as_ref()?.rsplit('.').next()?,
        ))
    }

    /// With the time that is left.
    pub fn options(&self) -> Result<CallOptions> {
        let mut options = CallOptions { timeout: self.timeout.map(Some), ..Default::default() };
        for (option, header) in [("priority", PRIORITY), ("timeout", TIMEOUT)] {
            if let Some(value) = headers::get(&self.message, &header) {
                options.set(option, value)?;
            }
        }
        if let Some(Some(timeout)) = &mut options.timeout {
            *timeout = (self.arrived + *timeout).since(Time::now());
        }
        options.set_key(self.key()).map(|()| options)
    }

    pub fn request(&self) -> Result<(Payload, CallOptions)> {
        let (input, earlier) = without_parts(&self.message)?;
        let mut options = self.options()?;
        let (attempt, is_post) = (self.delivery.unwrap_or(1), self.message.reply.is_none());
        options.relay = (attempt > 1 || is_post || !earlier.is_empty())
            .then(|| Relay { attempt, is_post, earlier }.into());
        Ok((input, options))
    }
}
