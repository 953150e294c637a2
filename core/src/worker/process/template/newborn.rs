//! A child of a template, from its fork to its end.

use std::io;
use std::os::fd::OwnedFd;

use super::black_box::{BlackBox, Recorder};
use crate::os::process::{self, Pid};
use crate::os::{self, Doorbell, PipeWriter};
use crate::worker::Handler;
use crate::worker::process::channel::WorkerEnd;
use crate::worker::process::child::{BROKEN, ChildFeed};
use crate::worker::work::work;

pub struct Newborn {
    pub template: Option<Pid>,
    pub channel: OwnedFd,
    pub uplink: OwnedFd,
    pub stack_size: u64,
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
        let Self { template, channel, uplink, stack_size, black_box, stderr } = self;
        process::start_session();
        process::mark_family();
        process::die_with_parent();
        if process::parent() != template {
            process::exit_now(BROKEN);
        }
        let recorder =
            Recorder::install(black_box.inherit()?, stderr, handler.interpreter(), stack_base)?;
        process::set_stack_size(stack_size);
        let channel = WorkerEnd::new(channel.into(), doorbell)?;
        let mut feed = ChildFeed::new(channel, uplink.into(), recorder, handler);
        // In a spare, what would be one more copy of the code is left until it is needed.
        if !is_loaded {
            feed.await_need();
        }
        feed.load(handler);
        feed.await_need();
        Ok(feed)
    }
}

/// A frame of its own, so that all of the handler's are below the base of the stack.
#[inline(never)]
fn serve(handler: &dyn Handler, feed: &mut ChildFeed) {
    os::last_gasp::outliving_no_thread(|| work(handler, feed));
}
