//! Tymeac's C interface: argument checks and one panic guard over the core.
//!
//! `include/tymeac.h` is generated from this crate by `make generate`, so the documentation of
//! each exported item is written for C programmers. That includes what they must uphold, which is
//! why there are no Rust `# Safety` sections.

#![allow(non_camel_case_types, clippy::missing_safety_doc)]

// In the order of the header.
mod scheduler;

mod remote;

mod configuring;

mod registry;

mod operating;

mod binding;

mod function;

mod request;

mod delegating;

mod event_loop;

mod handler;

mod job;

mod storage;

mod notifications;

mod stalled;

mod status;

// These add no function to it.
mod arguments;
mod handle;
mod inbox;
mod plugin;

pub use binding::CBinding;
pub use configuring::Means;
pub use handle::{Reloadable, tymeac_scheduler};
pub use plugin::{AS_TEMPLATE, Plugin, TABLE_NAMES, run_plugin_template};
pub use remote::{AS_COURIER, remote_of};
