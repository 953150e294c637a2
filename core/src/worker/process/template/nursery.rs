//! A template's main loop. It forks workers, relays their standard error, accounts for their deaths,
//! and sees to it that neither they nor their descendants outlive their use.

use std::collections::HashSet;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, OwnedFd};

use super::black_box::BlackBox;
use super::messages::{Order, Report};
use super::newborn::Newborn;
use super::post_mortem::Coroner;
use super::relay::Relay;
use super::ward::Ward;
use crate::os::process::{self, Pid};
use crate::os::{self, Death, Received, Socket, TemplateSignals, Time};
use crate::worker::Handler;

pub struct Nursery<'a> {
    host: Option<Pid>,
    socket: &'a Socket,
    signals: TemplateSignals,
    wards: Vec<Ward>,
    relay: Relay,
    /// Never freed, since in a child that would only copy its pages.
    coroner: ManuallyDrop<Coroner<'a>>,
}

/// Why this process leaves the loop.
enum Exit {
    HostIsDone,
    Born(Newborn),
}

/// Which side of a fork this process is on.
enum Side {
    Template(Pid),
    Child(Newborn),
}

impl<'a> Nursery<'a> {
    pub fn watch(
        host: Option<Pid>,
        socket: &'a Socket,
        handler: &'a dyn Handler,
    ) -> io::Result<Self> {
        let signals = TemplateSignals::catch()?;
        // The socket's end would not show the host's death if a forked copy of it lived on.
        process::hear_of_parents_end();
        process::adopt_orphans()?;
        let (wards, relay, symbols) = Default::default();
        let coroner = ManuallyDrop::new(Coroner { interpreter: handler.interpreter(), symbols });
        Ok(Self { host, socket, signals, wards, relay, coroner })
    }

    /// Returns only in a new child.
    pub fn serve(mut self) -> Newborn {
        let mut turn = self.report(&Report::Loaded);
        while turn.is_ok() {
            turn = self.turn();
        }
        if let Err(Exit::Born(newborn)) = turn {
            self.wards.drain(..).for_each(|ward| ward.black_box.disown());
            return newborn;
        }
        self.kill_everything();
        process::exit_now(0)
    }

    fn turn(&mut self) -> Result<(), Exit> {
        if process::parent() != self.host {
            return Err(Exit::HostIsDone);
        }
        let heard = self.wards.iter().enumerate().filter(|_| !self.relay.is_full());
        let (places, mut fds): (Vec<_>, Vec<_>) =
            heard.filter_map(|(place, ward)| Some((place, ward.stderr.as_ref()?.as_fd()))).unzip();
        fds.extend([self.socket.as_fd(), self.signals.as_fd()]);
        let outlet = (!self.relay.is_empty()).then(os::standard_error);
        let deadline = self.wards.iter().map(Ward::next_look).fold(Time::NEVER, Time::min);
        let ready = os::wait_for_any(&fds, outlet, deadline);
        self.signals.clear();

        self.relay.pass_on(&self.signals);
        for (place, _) in places.into_iter().zip(ready).filter(|(_, is_ready)| *is_ready) {
            self.wards[place].relay(&mut self.relay, &self.signals);
        }
        self.take_orders()?;
        for place in 0..self.wards.len() {
            if self.wards[place].has_had_its_say() {
                self.account_for(place, None)?;
            }
            if let Some(stack) = self.wards[place].glimpse(&mut self.coroner) {
                self.report(&Report::Stack { child: self.wards[place].number, stack })?;
            }
        }
        self.bury_the_dead()
    }

    fn report(&self, report: &Report) -> Result<(), Exit> {
        self.socket.send(report).map_err(|_| Exit::HostIsDone)
    }

    fn take_orders(&mut self) -> Result<(), Exit> {
        loop {
            match self.socket.receive() {
                Received::Message(Order::Fork { child, stack_size }, fds) => {
                    let report = match self.fork(child, stack_size, fds) {
                        Ok(Side::Template(pid)) => {
                            Report::Forked { child, pid: pid.as_raw_pid() as u32 }
                        }
                        Ok(Side::Child(newborn)) => return Err(Exit::Born(newborn)),
                        Err(cause) => Report::CannotFork { child, cause: cause.to_string() },
                    };
                    self.report(&report)?;
                }
                Received::Message(Order::Kill { child, wants_stack }, _) => {
                    match self.wards.iter_mut().find(|ward| ward.number == child) {
                        Some(ward) if wants_stack => ward.ask(),
                        Some(ward) => process::kill(ward.pid),
                        None => {}
                    }
                }
                Received::Message(Order::Glance { child }, _) => {
                    self.wards.iter_mut().filter(|it| it.number == child).for_each(Ward::glance);
                }
                Received::Nothing => return Ok(()),
                Received::End => return Err(Exit::HostIsDone),
            }
        }
    }

    fn fork(&mut self, number: u64, stack_size: u64, fds: Vec<OwnedFd>) -> io::Result<Side> {
        // The kernel drops those that there is no room for.
        let [channel, uplink] = <[OwnedFd; 2]>::try_from(fds)
            .map_err(|_| io::Error::from_raw_os_error(libc::EMFILE))?;
        let ((reader, stderr), black_box) = (os::pipe()?, BlackBox::new()?);
        let template = Some(process::this_one());
        // SAFETY: a template has one thread.
        let Some(pid) = (unsafe { super::fork(self.coroner.interpreter) })? else {
            return Ok(Side::Child(Newborn {
                template,
                channel,
                uplink,
                stack_size,
                black_box,
                stderr,
            }));
        };
        self.wards.push(Ward::new(number, pid, black_box, reader));
        Ok(Side::Template(pid))
    }

    /// Tells the host of a ward's death, unless that has been done.
    fn account_for(&mut self, place: usize, reaped: Option<Death>) -> Result<(), Exit> {
        let ward = &mut self.wards[place];
        ward.relay(&mut self.relay, &self.signals);
        if std::mem::replace(&mut ward.is_accounted_for, true) {
            return Ok(());
        }
        let (child, account) = (ward.number, ward.account(&mut self.coroner, reaped));
        self.report(&Report::Dying { child, account })
    }

    fn bury_the_dead(&mut self) -> Result<(), Exit> {
        let mut any_died = false;
        while let Some((pid, death)) = process::reap_any() {
            any_died = true;
            if let Some(place) = self.wards.iter().position(|ward| ward.pid == pid) {
                // Before its place is free, since they may share its licence.
                process::kill_group(pid.as_raw_pid() as u32);
                let accounted = self.account_for(place, Some(death));
                let ward = self.wards.swap_remove(place);
                accounted?;
                self.report(&Report::Gone { child: ward.number })?;
            }
        }
        if any_died {
            self.kill_orphans();
        }
        Ok(())
    }

    /// Kills the adopted children, but for the template's own and those of a living worker. As each
    /// dies its own children are adopted in turn.
    fn kill_orphans(&self) {
        let own_session = Some(process::this_one());
        let living: HashSet<_> = self.wards.iter().map(|ward| ward.pid).collect();
        for (pid, session) in process::children() {
            let is_living = |leader: Option<Pid>| leader.is_some_and(|it| living.contains(&it));
            if session != own_session && !is_living(session) && !is_living(process::family_of(pid))
            {
                process::kill(pid);
            }
        }
    }

    fn kill_everything(&mut self) {
        let mut living: Vec<Pid> = self.wards.iter().map(|ward| ward.pid).collect();
        loop {
            living.iter().for_each(|pid| process::kill(*pid));
            living.iter().for_each(|pid| _ = process::reap(*pid));
            living = process::children().into_iter().map(|(pid, _)| pid).collect();
            if living.is_empty() {
                break;
            }
        }
        self.wards.iter_mut().for_each(|ward| ward.relay(&mut self.relay, &self.signals));
        self.relay.finish(&self.signals);
    }
}
