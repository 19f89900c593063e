//! Everything that touches napi: values in, outcomes out, and the way back to JavaScript's thread.

mod bridge;
mod caller;
mod fetch;
mod output;
mod runtime;
mod scope;
mod value;

pub use bridge::Bridge;
pub use caller::Caller;
pub use fetch::FetchTransport;
pub use output::Output;
pub use scope::Scope;
pub use value::{Js, Type};
