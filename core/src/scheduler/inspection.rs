//! What an operator asks of a scheduler about its requests and workers. The declarations are not
//! locked meanwhile.

use std::sync::Arc;

use super::original::Original;
use crate::error::{Error, Result, Status};
use crate::queue::Queue;
use crate::request::Id;
use crate::stats::{Scope, Snapshot, StalledEntry, Traffic, unix_time};
use crate::sync::without_finalizers;

/// The most requests of each kind that a snapshot has.
const MAX_LIMIT: usize = 100_000;

impl Original {
    pub fn started_queue(&self, name: &str) -> Result<Arc<Queue>> {
        let mut declarations = self.declarations()?;
        let started = declarations.queue(name)?.started.clone();
        declarations.phase.run().and(started.ok_or_else(Error::shut_down))
    }

    pub fn snapshot(&self, scope: &Scope) -> Result<Snapshot> {
        let (queue, limit) = (scope.queue.as_deref(), scope.requests.min(MAX_LIMIT));
        let (stats, queues, run, stalled) = without_finalizers(|| {
            let mut declarations = self.unforked()?;
            let queues = match queue {
                Some(name) => declarations.queue(name)?.started.iter().cloned().collect(),
                None => declarations.started(),
            };
            let run = declarations.phase.run().ok().cloned();
            Ok::<_, Error>((declarations.stats(queue), queues, run, declarations.stalled.clone()))
        })?;
        let is_wanted = |name: &str| queue.is_none_or(|queue| queue == name);
        // Each queue that has any gets an equal share.
        let is_busy = |it: &&Arc<Queue>| {
            stats.queues.get(&**it.name()).is_some_and(|it| it.accepted > it.ended())
        };
        let busy: Vec<_> = queues.iter().filter(is_busy).collect();
        let mut requests = Traffic::default();
        for queue in busy.iter().take(limit) {
            queue.browse((limit / busy.len()).max(1), &mut requests);
        }
        let failures = run.iter().flat_map(|run| run.commons.failures.list());
        let stalled =
            stalled.newest(scope.failures, is_wanted).into_iter().map(|it| StalledEntry {
                id: it.id.to_string(),
                name: it.name,
                status: it.error.status().to_string(),
                error: it.error.message().to_string_lossy().into(),
            });
        Ok(Snapshot {
            version: Snapshot::VERSION,
            name: self.name.clone(),
            pid: std::process::id(),
            time: unix_time(),
            requests,
            failures: failures.filter(|it| is_wanted(&it.queue)).take(scope.failures).collect(),
            stalled: stalled.collect(),
            stats,
        })
    }

    /// Says whether any part of the request has been cancelled.
    pub fn cancel(&self, id: Id, force: bool) -> Result<bool> {
        let queues = self.unforked()?.started();
        let mut found = None;
        for queue in queues {
            found = found.max(queue.cancel(id, force)?);
        }
        found.ok_or_else(|| {
            let message = format_args!("no request with the id {id} is waiting or running");
            Error::new(Status::NotFound, message)
        })
    }
}
