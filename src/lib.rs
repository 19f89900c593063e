//! An Upstash Redis client for batch jobs, as a Node.js addon.
//!
//! A call flows one way: `node` → `helpers` → `call` → `transport`. `docs/architecture.md` has the
//! map. Only `node` imports napi.

mod call;
mod database;
mod error;
mod helpers;
mod input;
mod limits;
mod node;
mod observer;
mod retry;
mod transport;
mod upstash;

pub use node::Bridge;
