//! An Upstash Redis client for batch jobs, as a Node.js addon.
//!
//! Each module imports only those above it in this list, and only `node` knows of Node.
//! `scripts/check-layers.mjs` reads the order from here. `docs/architecture.md` has the map.

mod limits;

mod coverage;

mod error;

mod observer;

mod protocol;

mod transport;

mod retry;

mod client;

mod helpers;

mod check;

#[cfg(all(test, unix))]
mod sim;

pub mod node;
