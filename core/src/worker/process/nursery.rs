//! A template's main loop. It forks workers, reports their deaths, and sees to it that neither
//! they nor their descendants outlive their use.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use serde::{Deserialize, Serialize};

use super::channel::WorkerEnd;
use super::child::{BROKEN, ChildFeed};
use crate::error::Death;
use crate::os::process::{self, Pid};
use crate::os::{self, ChildSignals, Doorbell, Received, Socket, Time};
use crate::worker::Handler;
use crate::worker::work::work;

/// From the host. A worker goes by its id: only its parent knows that a pid is still its own.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Comes with the worker's channel and its uplink.
    Fork {
        worker: u64,
        stack_size: u64,
    },
    Kill {
        worker: u64,
    },
}

/// To the host.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Forked {
        worker: u64,
        pid: u32,
    },
    CannotFork {
        worker: u64,
        cause: String,
    },
    Died {
        worker: u64,
        death: Death,
    },
    /// The template's last words.
    Broken {
        cause: String,
    },
}

impl Report {
    /// Keeps the start of a long cause, so that it fits a message.
    pub fn broken(cause: &io::Error) -> Self {
        Self::Broken { cause: cause.to_string().chars().take(Socket::MAX_MESSAGE / 5).collect() }
    }
}

pub struct Nursery {
    host: Option<Pid>,
    signals: ChildSignals,
    workers: HashMap<Pid, u64>,
}

/// What the child of a fork goes on with.
struct Newborn {
    channel: OwnedFd,
    uplink: OwnedFd,
    stack_size: u64,
}

impl Nursery {
    pub fn watch(host: Option<Pid>) -> io::Result<Self> {
        let signals = ChildSignals::catch()?;
        // The socket's end would not show the host's death if a forked copy of it lived on.
        process::hear_of_parents_end();
        process::adopt_orphans()?;
        Ok(Self { host, signals, workers: HashMap::new() })
    }

    pub fn serve(mut self, socket: Socket, doorbell: Doorbell, handler: &dyn Handler) -> ! {
        let template = Pid::from_raw(std::process::id() as i32);
        let Some(newborn) = self.take_orders(&socket, handler) else {
            self.kill_everything();
            process::exit_now(0)
        };
        drop((self, socket));
        process::start_session();
        process::die_with_parent();
        process::set_stack_size(newborn.stack_size);
        match WorkerEnd::new(newborn.channel.into(), doorbell) {
            Ok(channel) if process::parent() == template => {
                work(handler, &mut ChildFeed::new(channel, newborn.uplink.into(), handler));
                process::flush_streams();
                process::exit_now(0)
            }
            _ => process::exit_now(BROKEN),
        }
    }

    /// Returns in each new worker, and with `None` in the template once the host is done with it.
    fn take_orders(&mut self, socket: &Socket, handler: &dyn Handler) -> Option<Newborn> {
        while process::parent() == self.host {
            match socket.receive() {
                Received::Message(Order::Fork { worker, stack_size }, fds) => {
                    let forked = <[OwnedFd; 2]>::try_from(fds)
                        .map_err(|_| io::Error::other("no descriptor is left for its channel"))
                        .and_then(|fds| Ok((fork(handler)?, fds)));
                    let report = match forked {
                        Ok((None, [channel, uplink])) => {
                            return Some(Newborn { channel, uplink, stack_size });
                        }
                        Ok((Some(pid), _)) => {
                            self.workers.insert(pid, worker);
                            Report::Forked { worker, pid: pid.as_raw_pid() as u32 }
                        }
                        Err(cause) => Report::CannotFork { worker, cause: cause.to_string() },
                    };
                    socket.send(&report).ok()?;
                }
                Received::Message(Order::Kill { worker }, _) => {
                    let found = self.workers.iter().find(|(_, id)| **id == worker);
                    found.inspect(|(pid, _)| process::kill(**pid));
                }
                Received::Nothing => {
                    os::wait_readable([socket.as_fd(), self.signals.as_fd()], Time::NEVER);
                    self.signals.clear();
                    self.bury_the_dead(socket).ok()?;
                }
                Received::End => break,
            }
        }
        None
    }

    fn bury_the_dead(&mut self, socket: &Socket) -> io::Result<()> {
        let mut any_died = false;
        while let Some((pid, death)) = process::reap_any() {
            any_died = true;
            if let Some(worker) = self.workers.remove(&pid) {
                socket.send(&Report::Died { worker, death })?;
            }
        }
        if any_died {
            self.kill_orphans();
        }
        Ok(())
    }

    /// Kills the adopted children, but for those in the session of the template or of a living
    /// worker. As each dies its own children are adopted in turn.
    fn kill_orphans(&self) {
        let own_session = Pid::from_raw(std::process::id() as i32);
        for (pid, session) in process::children() {
            let is_in_use = session.is_some_and(|leader| self.workers.contains_key(&leader));
            if !is_in_use && session != own_session {
                process::kill(pid);
            }
        }
    }

    fn kill_everything(&mut self) {
        let mut living: Vec<Pid> = self.workers.keys().copied().collect();
        loop {
            living.iter().for_each(|pid| process::kill(*pid));
            living.iter().for_each(|pid| _ = process::reap(*pid));
            living = process::children().into_iter().map(|(pid, _)| pid).collect();
            if living.is_empty() {
                return;
            }
        }
    }
}

fn fork(handler: &dyn Handler) -> io::Result<Option<Pid>> {
    let mut forked = Ok(None);
    process::flush_streams();
    handler.around_fork(&mut || {
        // SAFETY: a template has one thread.
        forked = unsafe { process::fork() };
        matches!(forked, Ok(None))
    });
    forked
}
