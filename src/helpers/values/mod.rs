//! Single values, commands and pipelines.

pub mod bytes;
pub mod command;
pub mod get;
pub mod get_bytes;
pub mod pipeline;
pub mod set;
pub mod update;
