//! Turning what a worker left behind into an account of its death.

use super::black_box::Recording;
use super::messages::Account;
use super::symbols::Symbols;
use crate::error::{PostMortem, c_string};
use crate::os::Death;
use crate::os::last_gasp::End;
use crate::os::stack::place_of;
use crate::worker::Interpreter;

/// For the native frames, and again for an interpreter's. With standard error they fit a message.
const MAX_STACK: usize = 8 << 10;
/// The longest cycle of frames that is shown once, however often it recurs.
const MAX_CYCLE: usize = 8;

pub struct Coroner<'a> {
    pub interpreter: Option<&'a dyn Interpreter>,
    pub symbols: Symbols,
}

impl Coroner<'_> {
    /// `reaped` is the worker's status, if it has been. What it recorded comes first, since it may
    /// have died of something else while it did that.
    pub fn account(
        &mut self,
        recording: &Recording<'_>,
        reaped: Option<Death>,
        stderr: &[u8],
    ) -> Account {
        let death = match recording.end {
            Some(End::Signal(signal, _)) => Death::Signal(signal),
            Some(End::Exit(status)) => Death::Exit(status),
            Some(End::ThreadExit) => Death::Exit(0),
            Some(End::Asked) | None => reaped.unwrap_or(Death::Signal(libc::SIGKILL)),
        };
        let circumstance = match recording.end {
            _ if recording.has_overflowed => " (a stack overflow)".to_owned(),
            Some(End::Signal(_, Some(address))) => format!(" at address {address:#x}"),
            Some(End::ThreadExit) => " (by pthread_exit)".to_owned(),
            _ => String::new(),
        };
        let post_mortem = PostMortem {
            stack: c_string(&self.stack(recording)),
            stderr: c_string(&String::from_utf8_lossy(stderr)),
        };
        Account { death, circumstance, post_mortem }
    }

    pub fn stack(&mut self, recording: &Recording<'_>) -> String {
        let interpreted =
            self.interpreter.map(|it| it.read_stack(&String::from_utf8_lossy(recording.appendix)));
        let lines = [self.native_frames(recording), interpreted.unwrap_or_default()];
        lines.iter().map(|lines| condense(lines)).collect()
    }

    fn native_frames(&mut self, recording: &Recording<'_>) -> Vec<String> {
        let interpreter = self.interpreter.map(|it| place_of(it.address()).file);
        let has_faulted = matches!(recording.end, Some(End::Signal(..)));
        let frames = recording.frames.iter().enumerate();
        let shown = frames
            .filter(|(depth, it)| Some(it.file) != interpreter || (*depth == 0 && has_faulted));
        shown.flat_map(|(_, place)| self.symbols.describe(*place)).collect()
    }
}

/// The lines as text of a bounded length, with each recursion shown once.
fn condense(mut lines: &[String]) -> String {
    let mut text = String::new();
    while !lines.is_empty() {
        let rounds = |period: usize| {
            lines
                .chunks(period)
                .take_while(|it| *it == &lines[..it.len()] && it.len() == period)
                .count()
        };
        let cycle =
            (1..=MAX_CYCLE).map(|period| (period, rounds(period))).find(|(_, rounds)| *rounds > 3);
        let (period, rounds) = cycle.unwrap_or((1, 1));
        let mut piece = lines[..period].join("\n") + "\n";
        if rounds > 1 {
            piece += &format!("[the {period} above, {} more times]\n", rounds - 1);
        }
        if text.len() + piece.len() > MAX_STACK {
            return text + "...\n";
        }
        text += &piece;
        lines = &lines[period * rounds..];
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn condensed(frames: &str) -> String {
        condense(&frames.chars().map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn a_recursion_is_shown_once() {
        assert_eq!(condensed("xaaay"), "x\na\na\na\ny\n");
        assert_eq!(condensed("xababababay"), "x\na\nb\n[the 2 above, 3 more times]\na\ny\n");
    }

    #[test]
    fn a_long_stack_keeps_its_top() {
        let text = condense(&(0..10_000).map(|depth| depth.to_string()).collect::<Vec<_>>());
        assert!(
            text.starts_with("0\n1\n") && text.ends_with("\n...\n") && text.len() <= MAX_STACK + 4
        );
    }
}
