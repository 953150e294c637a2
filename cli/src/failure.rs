//! Why the command failed, and its exit status.

use std::fmt::Display;
use std::io::{self, Write};

use tymeac_core::{Error, Status, printable};

pub type Outcome<T = ()> = Result<T, Failure>;

pub struct Failure {
    status: u8,
    message: String,
}

impl Failure {
    pub fn of(what: impl Display, cause: impl Display) -> Self {
        Self { status: 1, message: printable(&format!("{what}: {cause}")) }
    }

    /// Returns the exit status.
    pub fn report(self) -> u8 {
        if !self.message.is_empty() {
            let _ = writeln!(io::stderr(), "tymeac: {}", self.message);
        }
        self.status
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.status() {
            Status::Invalid => 2,
            Status::NotFound => 3,
            Status::ConnectionLost => 4,
            _ => 1,
        };
        Self { status, message: error.to_printable() }
    }
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            // As a shell shows it for a program that SIGPIPE has ended.
            io::ErrorKind::BrokenPipe => Self { status: 141, message: String::new() },
            _ => Self { status: 1, message: cause.to_string() },
        }
    }
}
