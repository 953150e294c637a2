//! The pump's dealings with workers' uplinks: their requests, their waits and their deferred jobs.

use std::sync::{Arc, Weak};

use super::Processes;
use super::deaths::killed_over;
use super::pump::Pump;
use super::seat::Stage;
use crate::error::{Error, Status};
use crate::port::{Line, ToHost, ToWorker};
use crate::request::{Hold, Request, Watch, Watcher};
use crate::services::EventKind;
use crate::worker::Worker;
use crate::worker::docket::Minder;

/// One worker of a crew.
#[derive(Clone)]
pub struct Member {
    pub crew: Weak<Processes>,
    pub worker: Arc<Worker>,
}

impl Member {
    /// For the reactor's thread. What the worker asks for is done outside the pump, since it may
    /// well need this one or another.
    pub fn serve(&self, line: &Arc<Line>) {
        let Some(crew) = self.crew.upgrade() else { return };
        match line.serve(crew.source.port(), self) {
            Ok(news) if news.is_empty() => {}
            Ok(news) => self.with_seat(|pump, place| pump.hear(place, news)),
            Err(cause) => self.with_seat(|pump, place| {
                let message = format_args!("the host cannot read what the worker sent: {cause}");
                let (error, seat) = (Error::new(Status::WorkerCrash, message), &pump.seats[place]);
                if seat.deferred > 0 || seat.stage == Stage::Opening {
                    pump.kill(place, &error);
                } else if seat.stage == Stage::Open {
                    // The job that wrote it may be over, and the present one is not to blame.
                    pump.source.report(EventKind::Fault, "a worker retires", &error);
                    pump.dismiss(place);
                }
            }),
        }
    }

    /// The worker's replies are collected first, since it gave them first.
    fn with_seat(&self, action: impl FnOnce(&mut Pump, usize)) {
        let Some(crew) = self.crew.upgrade() else { return };
        crew.with_pump(|pump| {
            if let Some(place) = pump.place_of(self.worker.id) {
                pump.collect_from(place);
                action(pump, place);
            }
        });
    }
}

impl Watcher for Member {
    fn watch(&self, request: &Request, hold: Hold) -> Option<Watch> {
        if hold.blocks_worker() {
            self.with_seat(|pump, place| match &mut pump.seats[place] {
                seat if seat.defers => seat.mark_away(&*pump.source, &pump.settings),
                seat => seat.relieve(&*pump.source),
            });
        }
        self.crew.upgrade()?.source.watch(&self.worker, request, hold)
    }
}

impl Minder for (Member, Weak<Line>) {
    fn tell(&self, news: ToWorker) {
        self.1.upgrade().inspect(|line| line.tell(news));
    }

    fn set_unresponsive(&self, cause: Option<Error>) {
        if let Some(cause) = cause {
            self.0.with_seat(|pump, place| pump.kill(place, &killed_over(&cause)));
        }
    }
}

impl Pump {
    pub fn hear(&mut self, place: usize, news: impl IntoIterator<Item = ToHost>) {
        let seat = &mut self.seats[place];
        if seat.stage == Stage::Killed {
            return;
        }
        let mut is_leaving = seat.stage == Stage::Leaving;
        for item in news {
            seat.is_away &= !matches!(item, ToHost::Here);
            is_leaving |= matches!(item, ToHost::Retiring);
            seat.docket.hear(match item {
                ToHost::Finished(serial, outcome) if !self.is_remote => {
                    ToHost::Finished(serial, outcome.map_err(Error::distrusted))
                }
                other => other,
            });
        }
        seat.count_places(&*self.source, &self.settings);
        if is_leaving {
            self.dismiss(place);
        }
    }
}
