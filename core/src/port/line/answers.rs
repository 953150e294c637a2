//! Answering the questions that come up a line, and sending the outcomes of the requests they make.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Line, Open};
use crate::error::Result;
use crate::port::{Accepted, Annex, Answer, Down, Handle, Port, Question};
use crate::request::Request;

impl Line {
    pub(super) fn reply(self: &Arc<Self>, number: u64, question: Question, port: &dyn Port) {
        let answer = match question {
            Question::Ask(address, command) => port.ask(&address, command),
            Question::Begin(address, errand) => match port.begin(&address, errand) {
                Ok(request) => return self.accept(number, &request),
                Err(refusal) => Err(refusal),
            },
            Question::Cancel { request, force } => self.cancel(request, force),
            Question::LetGo(request) => {
                let open = self.outbox.lock().open.remove(&request);
                open.inspect(|open| open.request.let_go());
                Ok(Answer::Done)
            }
            Question::Annex(number) => Ok(Answer::Value(Annex::contents_of(number))),
            Question::Eta(request) => {
                self.find(request).map_or(Ok(None), |it| it.eta()).map(Answer::Span)
            }
            Question::Ping => Ok(Answer::Done),
            Question::IsRunning(request) => {
                Ok(Answer::Flag(self.find(request).is_some_and(|it| it.is_running())))
            }
        };
        self.send(&mut self.outbox.lock(), &Down::Answer(number, answer));
    }

    fn accept(self: &Arc<Self>, number: u64, request: &Request) {
        let accepted = Accepted {
            id: request.id(),
            role: request.role(),
            standing: request.standing(),
            queue: request.queue().map(ToString::to_string),
            parts: request
                .parts()
                .iter()
                .map(|(queue, it)| (queue.to_string(), it.role()))
                .collect(),
        };
        let mut outbox = self.outbox.lock();
        if outbox.is_closed {
            drop(outbox);
            return request.let_go();
        }
        for (handle, request) in with_parts((number, None), request) {
            outbox.open.insert(handle, Open { request: request.clone(), watches: HashMap::new() });
        }
        self.send(&mut outbox, &Down::Accepted(number, accepted));
        drop(outbox);
        for (handle, request) in with_parts((number, None), request) {
            let line = Arc::downgrade(self);
            request.add_sink(Box::new(move |ended| {
                line.upgrade().inspect(|line| line.send_outcomes(handle, ended));
            }));
            request.listen();
        }
    }

    fn cancel(&self, handle: Handle, force: bool) -> Result<Answer> {
        if let Some(request) = self.find(handle) {
            request.cancel(force)?;
            self.send_outcomes(handle, &request);
        }
        Ok(Answer::Done)
    }

    /// The parts go first, so that whoever sees the whole end can read them.
    fn send_outcomes(&self, handle: Handle, request: &Request) {
        let mut outbox = self.outbox.lock();
        for (handle, request) in with_parts(handle, request) {
            if let Some(outcome) = request.outcome()
                && outbox.open.remove(&handle).is_some()
            {
                self.send(&mut outbox, &Down::Ended(handle, outcome));
            }
        }
    }

    pub(super) fn find(&self, handle: Handle) -> Option<Request> {
        self.outbox.lock().open.get(&handle).map(|open| open.request.clone())
    }
}

/// The parts of a request, and then the request itself.
fn with_parts(handle: Handle, request: &Request) -> impl Iterator<Item = (Handle, &Request)> {
    let parts = request.parts().iter().enumerate();
    parts.map(move |(place, (_, part))| ((handle.0, Some(place)), part)).chain([(handle, request)])
}
