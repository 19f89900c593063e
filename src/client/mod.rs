//! What stands between a helper's operations and the transport.
//!
//! A helper gives an `Operation` to a `Driver`, which reserves the operation's keys at once. Then the
//! driver's ledger yields a part, the dispatcher sends that part, the ledger takes the event, and
//! `decide` says what follows.

mod call;
mod cancellation;
mod credentials;
mod database;
mod defaults;
mod driver;
mod fence;
mod forwarding;
mod meter;
mod moment;
mod operation;
mod pace;
mod plan;
mod probe;
mod quirks;
mod report;
#[cfg(test)]
pub(crate) mod scripted;
mod send;
mod settings;
mod shrinking;
#[cfg(test)]
mod tests;
mod text_check;
mod wire;

pub(crate) use call::{Call, Place, Setup};
pub(crate) use credentials::{Credentials, Databases};
pub(crate) use database::abilities::Ability;
pub(crate) use database::admission::{CONNECTIONS, Priority};
pub(crate) use defaults::{Defaults, Owner};
pub(crate) use driver::Driver;
pub(crate) use fence::Fence;
pub(crate) use meter::Meter;
pub(crate) use moment::now_ms;
pub(crate) use operation::{Forwarded, Operation, Order, Reading};
pub(crate) use pace::Pace;
pub(crate) use plan::part::ExactlyOnce;
pub(crate) use quirks::Quirks;
pub(crate) use settings::Settings;
pub(crate) use wire::destination::Link;
pub(crate) use wire::verbatim::Answer;
