//! Everything that knows of Node: values in, outcomes out, and the way back to JavaScript's thread.

mod bridge;
mod client;
pub mod exports;
mod input;
mod js_call;
mod output;
mod values;
