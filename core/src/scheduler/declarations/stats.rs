//! The statistics of what has been declared, whether or not it has started.

use std::collections::BTreeMap;

use super::{Declarations, DeclaredQueue};
use crate::function::Lobby;
use crate::stats::{QueueState, QueueStats, Stats};

impl Declarations {
    /// Of every queue and function, or of the one of this name.
    pub fn stats(&self, only: Option<&str>) -> Stats {
        let is_wanted = |name: &str| only.is_none_or(|only| only == name);
        let stats = |queue: &DeclaredQueue| match &queue.started {
            Some(started) => started.stats(),
            None => QueueStats {
                state: if queue.is_paused { QueueState::Paused } else { QueueState::Normal },
                is_isolated: queue.is_isolated(),
                max_workers: queue.options.max_workers,
                capacity: queue.options.capacity,
                waiting: vec![0; queue.options.wait_lists],
                lists: vec![Default::default(); queue.options.wait_lists],
                ..Default::default()
            },
        };
        let queues: BTreeMap<_, _> = self
            .queues
            .iter()
            .filter(|it| is_wanted(it.0))
            .map(|(name, queue)| (name.clone(), stats(queue)))
            .collect();
        let run = self.phase.run().ok();
        let functions =
            self.functions.iter().filter(|it| is_wanted(it.0)).map(|(name, function)| {
                let lobby = run.map(|run| run.lobby(name));
                let others = self.queues.get(name).and_then(|queue| queue.started.as_ref());
                let queue = queues.get(name).zip(others.map(|queue| &**queue.others()));
                (name.clone(), Lobby::stats(lobby.as_deref(), &function.options, queue))
            });
        let functions = functions.collect();
        let (stalled, stalled_dropped) = self.stalled.counts();
        Stats {
            in_flight: run.map_or(0, |run| run.commons.in_flight()),
            kept: run.map_or(0, |run| run.commons.kept.used()),
            held_bytes: self.stalled.budget().held(),
            stalled,
            stalled_dropped,
            queues,
            functions,
        }
    }
}
