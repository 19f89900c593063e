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

pub(crate) use self::dump::{DumpError, dump};
pub(crate) use self::members::{groups_in, is_time, members_in};
pub(crate) use self::restore::Restore;
pub(crate) use self::row::{Content, JSON, Piece, Row, STRING, Stream};
pub(crate) use self::sequence::{Choices, RowFilter};
pub(crate) use self::verify::{Expectations, Expected, count_existing, verify};
