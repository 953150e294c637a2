//! A function in a running scheduler: its queues in order, with the options in force.

use std::sync::Arc;
use std::time::Duration;

use super::{Function, Lobby, Shape};
use crate::error::Result;
use crate::options::{Codec, FunctionOptions, SchedulerOptions};
use crate::port::Manner;
use crate::queue::{Commons, Queue};
use crate::worker::Settings;

/// All that admission reads, replaced whole when any of it changes.
pub struct Route {
    pub name: String,
    /// Each follows those that it comes after. The agent, if there is one, is the last.
    pub steps: Vec<Step>,
    pub options: FunctionOptions,
    pub readers: Readers,
    /// An input up to this size is neither too large nor counted against `max_bytes`.
    pub uncounted_size: u64,
    /// Its requests need a [`Permit`](crate::request::Permit).
    pub is_metered: bool,
    /// They are counted as its own by the queue of its name.
    pub is_a_queues: bool,
    /// They are, and they need no permit or dispatch.
    pub is_plain: bool,
    pub keep_for: Option<Duration>,
    pub lobby: Arc<Lobby>,
    /// The remote queue that stores its durable posts, unless it is one itself.
    pub depot: Option<Arc<Function>>,
}

/// The place of one part in a function.
pub struct Step {
    pub queue: Arc<Queue>,
    pub settings: Arc<Settings>,
    /// By their places in the route.
    pub earlier: Vec<usize>,
    pub later: Vec<usize>,
    pub is_agent: bool,
    /// A part that needs bytes comes after it.
    pub is_outcome_exported: bool,
}

/// Who will read a request's input, for a binding that has more than one way to pass it.
#[derive(Clone, Copy)]
pub struct Readers {
    /// A handler in this process that can take the binding's objects.
    pub here: bool,
    /// One that needs bytes: it is in another process, or a plugin.
    pub elsewhere: bool,
    /// One that needs them plain, not encoded.
    pub only_bytes: bool,
    /// One that needs them as [JSON](crate::JSON), unless they are plain.
    pub json: bool,
    /// It may be more than one, or its outcome may have more than one.
    pub several: bool,
    /// They are this process's workers, so they can fetch its [annexes](crate::Annex).
    pub are_own: bool,
}

impl Manner {
    pub(super) fn readers(&self, stores: bool) -> Readers {
        let codec = self.stored_as.filter(|_| stores).unwrap_or(self.sent_as);
        let (only_bytes, json) = (codec == Codec::Bytes, codec == Codec::Json);
        Readers { here: false, elsewhere: true, several: false, only_bytes, json, are_own: false }
    }
}

impl Readers {
    /// For a request with a key, or one that is delegated.
    pub(super) fn sharing(self) -> Self {
        Self { several: true, ..self }
    }
}

impl Route {
    /// `queue` finds a queue by name.
    pub fn new(
        name: &str,
        shape: &Shape,
        (options, inherited): (&FunctionOptions, &SchedulerOptions),
        lobby: Arc<Lobby>,
        queue: impl Fn(&str) -> Result<Arc<Queue>>,
    ) -> Result<Self> {
        let order = &shape.order;
        let mut places = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, queue)| places[*queue] = place);
        let parts = order.iter().map(|queue| {
            (&shape.queues[*queue], shape.earlier[*queue].iter().map(|it| places[*it]).collect())
        });
        let agent = options.agent.iter().map(|name| (name, (0..order.len()).collect()));
        let mut steps: Vec<Step> = Vec::new();
        for (place, (name, earlier)) in parts.chain(agent).enumerate() {
            let (queue, earlier): (_, Vec<usize>) = (queue(name)?, earlier);
            for before in &earlier {
                steps[*before].later.push(place);
                steps[*before].is_outcome_exported |= queue.needs_bytes();
            }
            let (settings, later, is_agent) = (queue.settings(), Vec::new(), place == order.len());
            steps.push(Step {
                queue,
                settings,
                earlier,
                later,
                is_agent,
                is_outcome_exported: false,
            });
        }
        let readers = Readers {
            here: steps.iter().any(|step| !step.queue.needs_bytes()),
            elsewhere: steps.iter().any(|step| step.queue.needs_bytes()),
            only_bytes: steps.iter().any(|step| step.queue.takes_only_bytes),
            json: steps.iter().any(|step| step.queue.is_remote),
            several: steps.len() > 1,
            are_own: true,
        };
        let Settings { max_payload, max_bytes, .. } = &*steps[0].settings;
        let uncounted_size = max_bytes.uncounted_size().min(*max_payload);
        let is_metered = inherited.max_in_flight.is_some()
            || steps.iter().any(|step| step.settings.options.slow_threshold.is_some());
        let is_a_queues = !readers.several && **steps[0].queue.name() == *name;
        let is_plain = is_a_queues && !is_metered && !steps[0].queue.is_remote;
        Ok(Self {
            name: name.to_owned(),
            steps,
            options: options.clone(),
            readers,
            uncounted_size,
            is_metered,
            is_a_queues,
            is_plain,
            keep_for: options.keep_for.unwrap_or(inherited.keep_for),
            lobby,
            depot: None,
        })
    }

    #[inline]
    pub fn commons(&self) -> &Commons {
        self.steps[0].queue.commons()
    }
}
