//! What several helpers are built from.

pub(crate) mod batch;
pub(crate) mod progress;
pub(crate) mod too_large;
