//! Gets a part to the server once, and brings back the event.

pub mod attempt;
pub mod dispatcher;
mod exchange;
mod hedge;
mod receipt;
