//! The locks that keep two runs of one job apart.

mod by_run_id;
mod holder;
mod inherited;
mod lock;
mod renewal;
mod with_lock;

pub(crate) use by_run_id::{Acquired, acquire_lock, acquire_lock_safely, release_lock};
pub(crate) use holder::Holder;
pub(crate) use inherited::{INHERITED_LOCKS, InheritedLocks};
pub(crate) use lock::{LOCK_PREFIX, Lock, warn_of_failed_release};
pub(crate) use with_lock::{DEFAULT_TTL, LockOptions, Ran, Turn, with_lock};
