//! The two threads, and what passes between them.

pub mod engine;
pub mod fetch;
pub mod js_channel;
mod local_tasks;
pub mod mailbox;
mod raw;
pub mod runtime;
pub mod scope;
pub mod thread;
pub mod threadsafe_function;
pub mod value;
