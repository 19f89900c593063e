//! The locks that are being renewed in the background, until their runs release them.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

/// By a lock's key and its holder.
#[derive(Default)]
pub struct Renewals(Mutex<HashMap<[String; 2], DropGuard>>);

impl Renewals {
    /// `stop` is cancelled when the renewal ends, or when another renewal replaces it.
    pub fn begin(&self, lock: [&str; 2], stop: CancellationToken) {
        self.0.lock().insert(lock.map(String::from), stop.drop_guard());
    }

    /// False if the lock was not being renewed.
    pub fn end(&self, lock: [&str; 2]) -> bool {
        self.0.lock().remove(&lock.map(String::from)).is_some()
    }
}
