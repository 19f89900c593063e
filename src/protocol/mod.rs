//! Upstash's REST protocol: what to send, what is safe to send twice, and what a reply means.

mod command;
mod effect;
mod nesting;
pub mod reply;
mod request;
mod split;

pub use command::{Command, Encoded, Ttl, Word};
pub use effect::Effect;
pub use request::{Request, Wording};
pub use split::{DEFAULT_MAX_BYTES, split};
