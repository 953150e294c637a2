//! Passing the workers' standard error on to the host's, which may be slow, or never read.

use std::collections::VecDeque;
use std::time::Duration;

use crate::os::{self, TemplateSignals, Time};

/// With this much waiting, the workers' pipes are not read, and they block as they would have on
/// the host's own standard error.
const FULL: usize = 64 << 10;
/// What dying workers leave is still taken, up to this.
const MAX_BACKLOG: usize = 4 << 20;
/// A pipe takes this much at once, whole.
const PIECE: usize = 4096;
const LAST_CHANCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Relay(VecDeque<u8>);

impl Relay {
    pub fn is_full(&self) -> bool {
        self.0.len() >= FULL
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, bytes: &[u8]) {
        if self.0.len() < MAX_BACKLOG {
            self.0.extend(bytes);
        }
    }

    /// Stops at the first piece that does not go whole.
    pub fn pass_on(&mut self, signals: &TemplateSignals) {
        while !self.0.is_empty() {
            let waiting = self.0.make_contiguous();
            let mut piece = &waiting[..waiting.len().min(PIECE)];
            // Another writer's output then comes between lines.
            if let Some(end) =
                piece.iter().rposition(|byte| *byte == b'\n').filter(|_| waiting.len() > PIECE)
            {
                piece = &piece[..=end];
            }
            let (len, written) = (piece.len(), os::offer_to_standard_error(piece, signals));
            self.0.drain(..written);
            if written < len {
                return;
            }
        }
    }

    pub fn finish(&mut self, signals: &TemplateSignals) {
        let deadline = Time::now() + LAST_CHANCE;
        while !self.is_empty() && !deadline.has_passed() {
            os::wait_for_any(&[], Some(os::standard_error()), deadline);
            self.pass_on(signals);
        }
    }
}
