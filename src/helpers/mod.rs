//! What each export does, in plain Rust values.
//!
//! A helper that returns `impl Future` has reserved its keys by the time it returns. So writes take
//! effect in the order of the calls, whenever their futures start.

pub mod backup;
mod batch;
pub mod bytes;
pub mod check;
pub mod command;
pub mod entries;
pub mod feed;
pub mod forward;
pub mod jobs;
pub mod locks;
pub mod paging;
pub mod pipeline;
mod progress;
pub mod publish;
pub mod read;
pub mod read_bytes;
pub mod read_many;
pub mod scan;
#[cfg(test)]
mod tests;
mod too_large;
pub mod ttl;
pub mod update;
pub mod write;
pub mod write_many;

pub use batch::BatchOptions;
pub use progress::OnProgress;

use crate::retry::Policy;

/// The default retry policy of the helpers.
const STANDARD: Policy = Policy::with_timeout_secs(15);
/// The policy for backups and bulk methods. Its waits add up to 63 s, so a long job survives a one-minute outage.
const PATIENT: Policy = Policy { retries: 6, ..STANDARD };
