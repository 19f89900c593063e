//! Reads and writes of any number of keys or members, in bounded memory.

pub mod entries;
pub mod feed;
pub mod get_many;
pub mod paging;
pub mod scan;
