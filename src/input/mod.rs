//! Checks what callers pass, and turns it into what the rest of the crate works with.
//!
//! All of it runs on JavaScript's thread, inside the call. Bad input is refused here, by name,
//! before anything is sent.

mod argument;
mod invocation;
mod options;
mod session;
mod tuning;

pub use argument::Arg;
pub use invocation::Invocation;
pub use options::Options;
pub use session::Session;
