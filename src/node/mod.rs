//! Everything that knows of Node: values in, outcomes out, and the way back to JavaScript's thread.

mod argument;
mod client;
mod description;
mod engine;
mod envelope;
pub mod exports;
mod fetch;
mod invocation;
mod mailbox;
mod meta;
mod options;
mod output;
mod payload;
mod runtime;
mod scope;
mod thread;
mod value;
