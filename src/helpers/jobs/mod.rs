//! Locks, what `run` records of each job, and what `status` makes of both.

pub(crate) mod locks;
mod record;
mod status;
mod verdict;

pub(crate) use record::{Ending, RUN_PREFIX, has_record_fields, store_run};
pub(crate) use status::status;
