//! The addon's functions, a file for each subject. napi names each in camel case.
//!
//! An export reads its arguments, calls a helper, and converts the result.

pub mod audit;
pub mod bulk;
pub mod check;
pub mod commands;
pub mod jobs;
pub mod locks;
pub mod plumbing;
pub mod publish;
pub mod reads;
pub mod requester;
pub mod scans;
pub mod toolkit;
pub mod ttl;
pub mod wrap_fetch;
pub mod writes;
