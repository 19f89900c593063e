//! What each export does, in plain Rust values. worldmonitor's helpers are in `seeder/`.
//!
//! A helper that returns `impl Future` has reserved its keys by the time it returns. So writes take
//! effect in the order of the calls, whenever their futures start.
//!
//! Each module imports only those above it in this list.

pub(crate) mod common;

pub(crate) mod values;

pub(crate) mod seeder;

pub(crate) mod bulk;

pub(crate) mod jobs;

pub(crate) mod backup;

pub(crate) mod forward;

#[cfg(test)]
mod tests;

use crate::retry::Policy;

/// The default retry policy of the helpers.
pub(crate) const STANDARD: Policy = Policy::with_timeout_secs(15);
/// The policy for backups and bulk methods. Its waits add up to 63 s, so a long job survives a one-minute outage.
const PATIENT: Policy = Policy { retries: 6, ..STANDARD };
