//! Reads what JavaScript passes, without coercion.

pub(super) mod argument;
pub(super) mod envelope;
pub(super) mod items;
pub(super) mod meta;
pub(super) mod options;
mod payload;
pub(super) mod rows;
