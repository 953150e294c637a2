//! How a process ended.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Death {
    Signal(i32),
    Exit(i32),
}

impl Death {
    pub fn signal(self) -> Option<i32> {
        if let Self::Signal(signal) = self { Some(signal) } else { None }
    }

    pub fn exit_code(self) -> Option<i32> {
        if let Self::Exit(status) = self { Some(status) } else { None }
    }
}

impl fmt::Display for Death {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Signal(signal) => write!(out, "was killed by {}", signal_name(signal)),
            Self::Exit(status) => write!(out, "exited with status {status}"),
        }
    }
}

fn signal_name(signal: i32) -> String {
    macro_rules! names {
        ($($name:ident)*) => {
            match signal {
                $(libc::$name => stringify!($name).to_owned(),)*
                _ => format!("signal {signal}"),
            }
        };
    }
    names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV
           SIGUSR2 SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGSYS)
}
