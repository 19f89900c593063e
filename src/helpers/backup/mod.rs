//! `dump`, `restore` and `verify`. docs/architecture.md explains how they fit together.

mod digest;
mod dump;
mod key_types;
mod large_key;
mod left_out;
mod members;
mod reader;
mod restore;
mod row;
mod sequence;
mod shape;
mod small_keys;
mod steps;
mod store;
mod verify;

pub use self::dump::{DumpError, dump};
pub use self::members::{groups_in, is_time, members_in};
pub use self::restore::Restore;
pub use self::row::{Content, JSON, Piece, Row, STRING, Stream};
pub use self::sequence::{Choices, RowFilter};
pub use self::verify::{Expectations, Expected, count_existing, verify};
