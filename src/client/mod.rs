//! What stands between a helper's operations and the transport.
//!
//! A `Call` prepares an `Operation`, which reserves its keys at once. The `Driver` in `driver.rs`
//! then drives it: its ledger yields a part, the dispatcher sends that, the ledger takes the event,
//! and `decide` says what follows.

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
pub mod scripted;
mod send;
mod settings;
mod shrinking;
#[cfg(test)]
mod tests;
mod text_check;
mod wire;

pub use call::{Call, Place, Setup};
pub use credentials::{Credentials, Databases};
pub use database::abilities::Ability;
pub use database::admission::{CONNECTIONS, Priority};
pub use defaults::{Defaults, Owner};
pub use driver::Driver;
pub use fence::Fence;
pub use meter::Meter;
pub use moment::now_ms;
pub use operation::{Forwarded, Operation, Order, Reading};
pub use pace::Pace;
pub use plan::part::ExactlyOnce;
pub use quirks::Quirks;
pub use settings::Settings;
pub use wire::destination::Link;
pub use wire::verbatim::Answer;
