//! Single values, commands and pipelines.

pub(crate) mod bytes;
pub(crate) mod command;
pub(crate) mod get;
pub(crate) mod get_bytes;
pub(crate) mod pipeline;
pub(crate) mod set;
pub(crate) mod update;
