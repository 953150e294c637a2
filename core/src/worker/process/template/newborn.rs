//! A child of a template, from its fork to its end. It waits as the *spare* until a worker is needed.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use super::black_box::{BlackBox, Recorder};
use super::messages::Order;
use crate::os::process::{self, Pid};
use crate::os::{self, Doorbell, PipeWriter, Received, Socket, Time};
use crate::worker::Handler;
use crate::worker::process::channel::WorkerEnd;
use crate::worker::process::child::{BROKEN, ChildFeed};
use crate::worker::work::work;

pub struct Newborn {
    pub template: Option<Pid>,
    /// Brings its [`Order::Start`].
    pub socket: Socket,
    pub black_box: BlackBox,
    pub stderr: PipeWriter,
}

impl Newborn {
    #[inline(never)]
    pub fn live(self, doorbell: Doorbell, handler: &dyn Handler, is_loaded: bool) -> ! {
        let stack_base = 0u8;
        match self.prepare(doorbell, handler, is_loaded, &raw const stack_base as usize) {
            Ok(mut feed) => {
                serve(handler, &mut feed);
                process::close_streams();
                process::exit_now(0)
            }
            Err(cause) => {
                eprintln!("tymeac: a worker cannot start: {cause}");
                process::exit_now(BROKEN)
            }
        }
    }

    fn prepare(
        self,
        doorbell: Doorbell,
        handler: &dyn Handler,
        is_loaded: bool,
        stack_base: usize,
    ) -> io::Result<ChildFeed> {
        let Self { template, socket, black_box, stderr } = self;
        process::start_session();
        process::mark_family();
        process::die_with_parent();
        if process::parent() != template {
            process::exit_now(BROKEN);
        }
        let recorder =
            Recorder::install(black_box.inherit()?, stderr, handler.interpreter(), stack_base)?;
        let load = || handler.preload().map(|()| os::private_memory("self").unwrap_or(0));
        // What would only be a second copy of the code is left until the worker is needed.
        let loading = is_loaded.then(load);
        let (stack_size, fds) = loop {
            match socket.receive() {
                Received::Message(Order::Start { stack_size, .. }, fds) => break (stack_size, fds),
                Received::Nothing => os::wait_readable([socket.as_fd()], Time::NEVER),
                _ => process::exit_now(0),
            }
        };
        let [channel, uplink] = <[OwnedFd; 2]>::try_from(fds)
            .map_err(|_| io::Error::other("no descriptor is left for its channel"))?;
        process::set_stack_size(stack_size);
        let channel = WorkerEnd::new(channel.into(), doorbell)?;
        Ok(ChildFeed::new(channel, uplink.into(), recorder, handler, || {
            loading.unwrap_or_else(load)
        }))
    }
}

/// A frame of its own, so that all of the handler's are below the base of the stack.
#[inline(never)]
fn serve(handler: &dyn Handler, feed: &mut ChildFeed) {
    os::last_gasp::outliving_no_thread(|| work(handler, feed));
}
