//! The two threads, and what passes between them.

pub(super) mod engine;
pub(super) mod fetch;
pub(super) mod js_channel;
mod local_tasks;
pub(super) mod mailbox;
mod raw;
pub(super) mod runtime;
pub(super) mod scope;
pub(super) mod thread;
pub(super) mod threadsafe_function;
pub(super) mod value;
