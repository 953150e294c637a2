//! Every system call that the core makes. Linux only.

mod clock;
mod death;
mod descriptors;
pub mod futex;
pub mod glance;
pub mod last_gasp;
pub mod local;
mod memory;
mod pipe;
mod poll;
pub mod process;
pub mod recycling;
mod reserve;
mod signals;
mod socket;
pub mod stack;
mod stream;
mod thread;
mod usage;

pub use clock::Time;
pub use death::Death;
pub use descriptors::{
    adopt, file_of, give_up_standard_input, is_open, keep_only, read_all, reserve_standard_streams,
};
pub use memory::{Mapping, SharedFile, prefer_huge_pages};
pub use pipe::{PipeReader, PipeWriter, offer_to_standard_error, pipe, standard_error};
pub use poll::{Doorbell, Poller, wait_for_any, wait_readable};
pub use process::fork_epoch;
pub use reserve::has_memory_in_reserve;
pub use signals::{TemplateSignals, reset_signals};
pub use socket::{Received, Socket};
pub use stream::Stream;
pub use thread::{Thread, spawn_thread, this_thread, usable_cpus};
pub use usage::{private_memory, usable_memory};

/// Sixteen bytes that nobody can guess.
pub fn random_key() -> [u64; 2] {
    let mut bytes = [0; 16];
    rustix::io::retry_on_intr(|| {
        rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
    })
    .expect("getrandom does not fail on short reads");
    let key = u128::from_ne_bytes(bytes);
    [key as u64, (key >> 64) as u64]
}
