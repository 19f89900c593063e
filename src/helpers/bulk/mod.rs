//! Reads and writes of any number of keys or members, in bounded memory.

pub(crate) mod entries;
pub(crate) mod feed;
pub(crate) mod get_many;
pub(crate) mod paging;
pub(crate) mod scan;
