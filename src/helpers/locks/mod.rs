//! The locks that keep two runs of one job apart.

mod by_run_id;
mod lock;
mod renewal;
mod with_lock;

pub use by_run_id::{Acquired, acquire_lock, acquire_lock_safely, release_lock};
pub use lock::{LOCK_PREFIX, Lock, warn_of_failed_release};
pub use with_lock::{LockOptions, Ran, with_lock};
