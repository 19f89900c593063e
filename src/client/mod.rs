//! What stands between a helper's operations and the wire.
//!
//! A `Call` prepares an `Operation`, which reserves its keys at once. The `Execution` then runs the
//! retry loop over one `Piece` of it at a time. Each attempt at a piece is a `Member` of one
//! `Exchange`: alone, or joined with others by the `Dispatcher`.

mod attempt;
mod call;
mod credentials;
mod database;
mod dispatcher;
mod exchange;
mod execution;
mod fallback;
mod guard;
mod hedge;
mod hedge_budget;
mod key_order;
mod operation;
mod outcome;
mod pace;
mod pause;
mod pending_hedges;
mod piece;
mod report;
#[cfg(test)]
pub mod scripted;
mod settings;
mod silence;
mod sync_token;
#[cfg(test)]
mod tests;

pub use call::{Call, Context, Link};
pub use credentials::Credentials;
pub use database::CONNECTIONS;
pub use execution::Execution;
pub use guard::{Fence, unique_id};
pub use operation::{Forwarded, Operation, Order, Priority, Reading};
pub use pace::{Pace, REQUESTS_AT_ONCE};
pub use report::{Fate, Report};
pub use settings::Settings;
