//! Reads what JavaScript passes, without coercion.

pub mod argument;
pub mod envelope;
pub mod items;
pub mod meta;
pub mod options;
mod payload;
pub mod rows;
