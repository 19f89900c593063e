//! What several helpers are built from.

pub mod batch;
pub mod progress;
pub mod too_large;
