//! A caller's own request, as it stands to the work that it shares.

use std::sync::Arc;
use std::time::Duration;

use super::{Seats, Work};
use crate::error::{Error, Status};
use crate::request::{Companion, Force, Home, Id, NamedPart, Request, Role, Serial, Standing};
use crate::services::Services;
use crate::sync::Mutex;

pub struct Holder {
    pub work: Arc<Work>,
    /// Of its seat.
    pub number: u64,
    /// The work's request, or the export of that.
    pub source: Request,
    pub standing: Standing,
    pub companion: Mutex<Option<Arc<dyn Companion>>>,
}

impl Home for Holder {
    fn services(&self) -> &Arc<Services> {
        self.work.services()
    }

    fn id(&self, _: Serial) -> Id {
        self.work.request.id()
    }

    /// To cancel what `fetch` returned is to cancel all that was delegated under its id.
    fn stop(&self, request: &Request, reason: &Error, force: Force) {
        let delegated = |seats: &Seats| {
            let delegated = seats.holders.iter().filter(|(_, seat)| seat.tab.is_some());
            delegated.map(|(number, _)| *number).collect()
        };
        match (request.role(), reason.status()) {
            (Role::Onlooker, Status::Cancelled) => self.work.leave(delegated, reason, force),
            (Role::Onlooker, _) => self.work.dismiss_onlooker(self.number, reason),
            _ => self.work.leave(|_| vec![self.number], reason, force),
        }
    }

    fn queue(&self) -> Option<&Arc<str>> {
        self.source.queue()
    }

    fn parts(&self) -> &[NamedPart] {
        self.source.parts()
    }

    fn has_started(&self, _: &Request) -> bool {
        self.work.request.is_running()
    }

    fn eta(&self, _: &Request) -> Option<Duration> {
        self.work.request.eta().ok()?
    }

    fn standing(&self) -> Standing {
        self.standing
    }

    fn behind(&self) -> Option<&Request> {
        Some(&self.source)
    }

    fn take_companion(&self) -> Option<Arc<dyn Companion>> {
        self.companion.lock().take()
    }

    fn eager_polls(&self) -> u32 {
        self.work.request.home().eager_polls()
    }

    fn collect(&self) {
        self.work.request.home().collect();
    }

    fn let_go(&self) {
        self.work.dismiss_onlooker(self.number, &Error::let_go());
    }

    fn listen(&self, _: &Request) {
        self.work.request.listen();
    }
}
