//! Gets a part to the server once, and brings back the event.

pub(super) mod attempt;
pub(super) mod dispatcher;
mod exchange;
mod hedge;
mod receipt;
