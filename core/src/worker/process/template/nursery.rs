//! A template's main loop. It forks workers, relays their standard error, accounts for their deaths,
//! and sees to it that neither they nor their descendants outlive their use.

use std::collections::HashSet;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use super::black_box::BlackBox;
use super::messages::{Order, Report};
use super::newborn::Newborn;
use super::post_mortem::Coroner;
use super::relay::Relay;
use super::ward::Ward;
use crate::error::Death;
use crate::os::process::{self, Pid};
use crate::os::{self, Received, Socket, TemplateSignals, Time};
use crate::worker::Handler;

/// The next spare is forked this long after a worker has started, so as not to slow that one.
const SPARE_DELAY: Duration = Duration::from_millis(3);

pub struct Nursery<'a> {
    host: Option<Pid>,
    socket: &'a Socket,
    signals: TemplateSignals,
    wards: Vec<Ward>,
    spare: Option<Spare>,
    spare_due: Time,
    relay: Relay,
    /// Never freed, since in a child that would only copy its pages.
    coroner: ManuallyDrop<Coroner<'a>>,
}

/// A ward that has been forked ahead of need, and has not opened.
struct Spare {
    pid: Pid,
    socket: Socket,
}

/// Why this process leaves the loop.
enum Exit {
    HostIsDone,
    Born(Newborn),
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
        let (wards, spare, relay, symbols) = Default::default();
        let coroner = ManuallyDrop::new(Coroner { interpreter: handler.interpreter(), symbols });
        Ok(Self { host, socket, signals, wards, spare, spare_due: Time::NEVER, relay, coroner })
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
        let deadline = self.wards.iter().map(Ward::next_look).fold(self.spare_due, Time::min);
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
        }
        self.bury_the_dead()?;
        if self.spare_due.has_passed() {
            // If it cannot be had, that comes up again when a worker is needed.
            (self.spare, self.spare_due) = (self.fork()?.ok(), Time::NEVER);
        }
        Ok(())
    }

    fn report(&self, report: &Report) -> Result<(), Exit> {
        self.socket.send(report).map_err(|_| Exit::HostIsDone)
    }

    fn take_orders(&mut self) -> Result<(), Exit> {
        loop {
            match self.socket.receive() {
                Received::Message(Order::Start { worker, stack_size }, fds) => {
                    let report = match self.start(worker, stack_size, &fds)? {
                        Ok(Spare { pid, .. }) => {
                            Report::Started { worker, pid: pid.as_raw_pid() as u32 }
                        }
                        Err(cause) => Report::CannotFork { worker, cause: cause.to_string() },
                    };
                    self.report(&report)?;
                }
                Received::Message(Order::Kill { worker, wants_stack }, _) => {
                    match self.wards.iter_mut().find(|ward| ward.worker == Some(worker)) {
                        Some(ward) if wants_stack => ward.ask(),
                        Some(ward) => process::kill(ward.pid),
                        None => {}
                    }
                }
                Received::Nothing => return Ok(()),
                Received::End => return Err(Exit::HostIsDone),
            }
        }
    }

    /// Makes a worker of the spare, or of a new child if there is none or it has died.
    fn start(
        &mut self,
        worker: u64,
        stack_size: u64,
        fds: &[OwnedFd],
    ) -> Result<io::Result<Spare>, Exit> {
        let fds: Vec<_> = fds.iter().map(AsFd::as_fd).collect();
        let appoint = |spare: Spare| {
            spare.socket.try_send(&Order::Start { worker, stack_size }, &fds).map(|()| spare)
        };
        let appointed = match self.spare.take().map(appoint) {
            Some(Ok(spare)) => Ok(spare),
            _ => self.fork()?.and_then(appoint),
        };
        if let Ok(Spare { pid, .. }) = &appointed {
            self.wards
                .iter_mut()
                .filter(|ward| ward.pid == *pid)
                .for_each(|ward| ward.worker = Some(worker));
            self.spare_due = Time::now() + SPARE_DELAY;
        }
        Ok(appointed)
    }

    fn fork(&mut self) -> Result<io::Result<Spare>, Exit> {
        let equip = || Ok((Socket::pair()?, os::pipe()?, BlackBox::new()?));
        let ((ours, socket), (reader, stderr), black_box) = match equip() {
            Ok(equipment) => equipment,
            Err(cause) => return Ok(Err(cause)),
        };
        let (template, mut forked) = (Pid::from_raw(std::process::id() as i32), Ok(None));
        let mut fork = || {
            // SAFETY: a template has one thread.
            forked = unsafe { process::fork() };
            matches!(forked, Ok(None))
        };
        process::flush_streams();
        match self.coroner.interpreter {
            Some(interpreter) => interpreter.around_fork(&mut fork),
            None => _ = fork(),
        }
        match forked {
            Ok(None) => Err(Exit::Born(Newborn { template, socket, black_box, stderr })),
            Ok(Some(pid)) => {
                self.wards.push(Ward::new(pid, black_box, reader));
                Ok(Ok(Spare { pid, socket: ours }))
            }
            Err(cause) => Ok(Err(cause)),
        }
    }

    /// Tells the host of a ward's death, unless that has been done.
    fn account_for(&mut self, place: usize, reaped: Option<Death>) -> Result<(), Exit> {
        let ward = &mut self.wards[place];
        ward.relay(&mut self.relay, &self.signals);
        let Some(worker) = ward.worker.filter(|_| !ward.is_accounted_for) else { return Ok(()) };
        ward.is_accounted_for = true;
        let account = ward.account(&mut self.coroner, reaped);
        self.report(&Report::Dying { worker, account })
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
                self.spare.take_if(|spare| spare.pid == pid);
                accounted?;
                ward.worker.map(|worker| self.report(&Report::Gone { worker })).transpose()?;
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
        let own_session = Pid::from_raw(std::process::id() as i32);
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
