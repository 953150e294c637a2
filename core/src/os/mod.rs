//! Every system call that the core makes. Linux only.

mod clock;
mod descriptors;
pub mod futex;
mod memory;
mod poll;
pub mod process;
mod signals;
mod socket;
mod stream;
mod thread;

pub use clock::Time;
pub use descriptors::{adopt, file_of, is_open, keep_only, read_all};
pub use memory::{Mapping, SharedFile, prefer_huge_pages};
pub use poll::{Doorbell, Poller, wait_readable};
pub use process::fork_epoch;
pub use signals::{ChildSignals, reset_signals, signal_name};
pub use socket::{Received, Socket};
pub use stream::Stream;
pub use thread::{Thread, spawn_thread, usable_cpus};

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
